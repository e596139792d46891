//! Rewrites partitioned inputs and outputs that cut one dimension as those that have a count for each.
//! ```text
//! tf.TPUPartitionedInput(%a, %b) {partition_dim = 0}  =>  tf.TPUPartitionedInputV2(%a, %b) {partition_dims = [2, 1]}
//! ```

use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-partitioned-op-conversion",
    "Rewrites partitioned inputs and outputs as their V2 ops",
    run,
);

fn run(func: Func) -> Result<()> {
    for op in func.ops_of_any([Kind::TPUPartitionedInput, Kind::TPUPartitionedOutput]) {
        match op.kind() {
            Kind::TPUPartitionedInput => convert(op, Kind::TPUPartitionedInputV2, op.num_operands())?,
            _ => convert(op, Kind::TPUPartitionedOutputV2, op.num_results())?,
        }
    }
    Ok(())
}

fn convert(op: Op, kind: Kind, parts: usize) -> Result<()> {
    let mut counts = Vec::new();
    if let Ok(dimension) = usize::try_from(op.required("partition_dim", Attr::as_int)?) {
        let Some(ty) = op.get_operand(0).map(|first| first.subtype().unwrap_or(first.ty())) else {
            bail!(op, "has no operands")
        };
        let Some(rank) = ty.rank() else {
            bail!(op, "cannot cut a {ty}, whose rank is not known"; "give the value a shape")
        };
        ensure!(dimension < rank, op, "cuts dimension {dimension} of a {ty}"; "use a partition_dim below {rank}");
        counts = vec![1; rank];
        counts[dimension] = parts as i64;
    }
    let new = Builder::before(op).op(kind).operands(op.operands()).results(op.result_types());
    let new = new
        .attrs(tf_transforms::edit::attrs_named(op, &[names::XLA_SHARDING]))
        .attr("partition_dims", Attr::array(op.cx(), counts));
    op.replace_with(
        (if kind == Kind::TPUPartitionedInputV2 { new.attr("is_packed", false) } else { new }).build().results(),
    );
    Ok(())
}
