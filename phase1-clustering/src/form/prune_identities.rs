//! Drops `Identity` and `IdentityN` from clusters and from the functions that they call.

use tf_dialect::prelude::*;
use tf_transforms::calls::functions_reached_from;

pub const PASS: Pass =
    Pass::module("tf-tpu-identity-pruning", "Drops Identity ops from clusters and what they call", run);

fn run(module: Module) -> Result<()> {
    let symbols = SymbolTable::new(module);
    for cluster in module.ops_of(Kind::Cluster) {
        for root in functions_reached_from(&symbols, cluster).into_iter().map(Func::op).chain([cluster]) {
            root.find_all(|op| matches!(op.kind(), Kind::Identity | Kind::IdentityN)).into_iter().for_each(bypass);
        }
    }
    Ok(())
}

/// Gives the users of an op that passes its operands on those operands, with a cast where the exact type matters.
pub fn bypass(op: Op) {
    if op.num_operands() != op.num_results() {
        return;
    }
    for (operand, result) in op.operands().zip(op.results()) {
        let exact = |user: Use| {
            operand.ty() != result.ty() && !operand.is_resource() && matches!(user.op.kind(), Kind::Return | Kind::Call)
        };
        if result.uses().into_iter().any(exact) {
            result.replace_uses_if(Builder::before(op).cast(operand, result.ty()), exact);
        }
    }
    op.replace_with(op.operands());
}
