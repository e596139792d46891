//! Refuses shardings that XLA could not compile, at the op that states them.

use ir::parallel::read_ops;
use tf_dialect::calls::with_callees;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;

use super::{annotations, device_function, explain, recorded};
use crate::Sharding;

/// Runs after [`super::PASS`]. TensorFlow's clustering lets such shardings through, so this is not part of it.
pub const CHECK: Pass = Pass::module(
    "tf-tpu-check-shardings",
    "Checks that each sharding fits the rank of its value and the cores of its cluster",
    run,
);

fn run(module: Module) -> Result<()> {
    let symbols = SymbolTable::new(module);
    read_ops(&module.funcs(), |func| {
        func.ops_of(Kind::ClusterFunc).into_iter().try_for_each(|call| check(&symbols, call))
    })
    .map(drop)
}

fn check<'s>(symbols: &SymbolTable<'s>, call: Op<'s>) -> Result<()> {
    let func = device_function(symbols, call)?;
    let cores = call.int_attr(names::NUM_CORES_PER_REPLICA).unwrap_or(1) as usize;
    let mut checked = Set::default();
    let mut misfit = |attr: Attr<'s>, ty: Type<'s>| {
        let rank = if ty.is_resource() { ty.subtype().and_then(Type::rank) } else { ty.rank() };
        if !checked.insert((attr, rank)) {
            return None;
        }
        Sharding::decode(attr.as_bytes()?).and_then(|sharding| sharding.check(rank, cores)).err()
    };
    let refuse = |op: Op, cause: crate::Error| {
        bail!(op, "has a sharding that does not fit: {cause}";
            "give one tile count for each axis of the value, and name each of the cluster's {cores} core(s) once")
    };

    // On one core, XLA ignores the annotations inside a program.
    if cores > 1 {
        for op in with_callees(symbols, [func]).into_iter().flat_map(|func| func.ops_of(Kind::XlaSharding)) {
            if let Some(cause) = annotations::stated(call, op)?.and_then(|attr| misfit(attr, op.result(0).ty())) {
                return refuse(op, cause);
            }
        }
    }
    if cores > 1 {
        let inputs = call.operands().map(annotations::partitioned_input);
        let partitioned = inputs.chain(call.results().map(annotations::partitioned_output));
        for (op, sharding) in partitioned.zip(recorded(call)) {
            op.map_or(Ok(()), |op| check_partitions(op, sharding))?;
        }
    }
    let types = func.input_types().iter().chain(func.output_types());
    for (index, (attr, &ty)) in recorded(call).zip(types).enumerate() {
        if let Some(cause) = misfit(attr, ty) {
            let found = explain(symbols, call)?;
            let origin = found.inputs.iter().chain(&found.outputs).nth(index).and_then(|choice| choice.origin.op());
            return refuse(origin.unwrap_or(call), cause);
        }
    }
    Ok(())
}

/// Each core takes or gives its part of a partitioned value as it is, so the parts must be the sharding's tiles.
fn check_partitions(op: Op, attr: Attr) -> Result<()> {
    let Some(Ok(sharding)) = attr.as_bytes().map(Sharding::decode) else { return Ok(()) };
    let counts = op.attr("partition_dims").and_then(Attr::as_ints).unwrap_or_default();
    let cuts = |counts: &[i64]| Vec::from_iter(counts.iter().copied().enumerate().filter(|&(_, count)| count > 1));
    let tiles = sharding.as_tiling().map_or(&[][..], |tiling| tiling.splits());
    let source = || Source::of(if op.is(Kind::TPUPartitionedInputV2) { op.result(0) } else { op.operand(0) });
    ensure!(cuts(&counts) == cuts(tiles), op, "cuts {} as {counts:?}, but its sharding is {sharding}", source();
        "make partition_dims the tile counts of the sharding");
    Ok(())
}
