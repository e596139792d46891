//! Tells XLA which arguments hold the same data in all replicas: shared values and mirrored variables.

use tf_dialect::prelude::*;

pub const PASS: Pass =
    Pass::module("tf-annotate-parameter-replication", "Marks the arguments that are equal in all replicas", run);

fn run<'s>(module: Module<'s>) -> Result<()> {
    for (cluster, func) in super::outlined_clusters(module) {
        let Some(replicate) = cluster.enclosing(Kind::Replicate) else { continue };
        let mirrored: Set<i64> =
            replicate.attr(names::MIRRORED_VARIABLE_INDICES).and_then(Attr::as_ints).into_iter().flatten().collect();
        let is_same = |value: Value<'s>| {
            let earlier = |value: &Value<'s>| {
                value
                    .def()
                    .filter(|def| matches!(def.kind(), Kind::Identity | Kind::ReadVariableOp))
                    .map(|def| def.operand(0))
            };
            let source = std::iter::successors(Some(value), earlier).last().unwrap_or(value);
            if source.arg_of() == Some(replicate.body()) {
                mirrored.contains(&(source.index() as i64))
            } else {
                !source.is_defined_in(replicate)
            }
        };
        let same = cluster.operands().enumerate().filter(|&(_, value)| is_same(value));
        super::annotate_args(
            func,
            names::SAME_ACROSS_REPLICAS,
            same.map(|(index, _)| (index, Attr::of(module.cx(), true))),
        );
    }
    Ok(())
}
