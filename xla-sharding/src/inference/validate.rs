//! Refuses shardings that XLA could not compile, at the op that states them.

use tf_dialect::prelude::*;
use tf_transforms::calls::functions_reached_from;

use super::{ClusterShardings, annotations};
use crate::Sharding;

pub fn check(symbols: &SymbolTable, call: Op, func: Func, shardings: &ClusterShardings) -> Result<()> {
    let cores = call.int_attr(names::NUM_CORES_PER_REPLICA).unwrap_or(1) as usize;
    let mut checked = Set::default();
    let mut check_one = |op: Op, attr: Attr, rank: Option<usize>| {
        if !checked.insert((attr, rank)) {
            return Ok(());
        }
        let sharding = Sharding::decode(attr.as_bytes().unwrap_or_default());
        sharding.and_then(|sharding| sharding.check(rank, cores)).or_else(|cause| {
            bail!(op, "has a sharding that does not fit: {cause}";
                "give one tile count for each axis of the value, and name each of the cluster's {cores} core(s) once")
        })
    };
    // Only the partitioner looks at the annotations inside a program.
    if call.flag(names::USE_SPMD) && cores > 1 {
        for func in std::iter::once(func).chain(functions_reached_from(symbols, func.op())) {
            for op in func.ops_of(Kind::XlaSharding) {
                annotations::stated(call, op)?
                    .into_iter()
                    .try_for_each(|attr| check_one(op, attr, op.result(0).ty().rank()))?;
            }
        }
    }
    let typed =
        shardings.inputs.iter().zip(func.input_types()).chain(shardings.outputs.iter().zip(func.output_types()));
    for (choice, ty) in typed {
        let held = if ty.is_resource() { ty.subtype().and_then(Type::rank) } else { ty.rank() };
        choice.origin.op().into_iter().try_for_each(|op| check_one(op, choice.attr, held))?;
    }
    Ok(())
}
