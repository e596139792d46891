//! Rewrites the ops that receive activations and send gradients into those that XLA compiles, which share the data
//! that undoes the deduplication of ids.
//! ```text
//!                                             %data = XlaRecvTPUEmbeddingDeduplicationData
//! %a = RecvTPUEmbeddingActivations    =>      %a = XlaRecvTPUEmbeddingActivations(%data)
//! SendTPUEmbeddingGradients(%g)               XlaSendTPUEmbeddingGradients(%g, %data)
//! ```

use tf_dialect::prelude::*;

pub const PASS: Pass =
    Pass::per_function("tf-rewrite-tpu-embedding-ops", "Gives embedding ops their deduplication data", run);

fn run(func: Func) -> Result<()> {
    let cx = func.cx();
    let mut by_region: IndexMap<Option<Region>, Few<Op>> = IndexMap::default();
    for op in func.ops_of_any([Kind::RecvTPUEmbeddingActivations, Kind::SendTPUEmbeddingGradients]) {
        let ops = by_region.entry(op.block().region()).or_default();
        if let Some(earlier) = ops.iter().find(|earlier| earlier.kind() == op.kind()) {
            let error = op.error("is the second of its kind in one region").note(earlier.loc(), "the first is here");
            return Err(error.help("look up all embeddings of a step, and apply all their gradients, in one call each"));
        }
        ops.push(op);
    }
    for (region, ops) in by_region {
        let first = *ops.iter().find(|op| op.is(Kind::RecvTPUEmbeddingActivations)).unwrap_or(&ops[0]);
        let start = Builder::at_start(region.map_or(first.block(), Region::entry)).at(first.loc());
        let data = start.op(Kind::XlaRecvTPUEmbeddingDeduplicationData).attr("config", first.required("config", Some)?);
        let data = data.result(DType::Variant.scalar(cx)).value();
        for op in ops {
            let sends = op.is(Kind::SendTPUEmbeddingGradients);
            let kind = if sends { Kind::XlaSendTPUEmbeddingGradients } else { Kind::XlaRecvTPUEmbeddingActivations };
            let mut new = Builder::before(op).op(kind).attrs(op.attrs()).operands(op.operands()).operand(data);
            if sends {
                let sizes = [op.inputs("inputs").len() as i32, op.inputs("learning_rates").len() as i32, 1];
                new = new.attr(names::OPERAND_SEGMENT_SIZES, Attr::i32_array(cx, &sizes));
            }
            op.replace_with(new.results(op.result_types()).build().results());
        }
    }
    Ok(())
}
