//! Reading and rebuilding the ops that wrap a host program's work.

use tf_dialect::prelude::*;
use tf_dialect::views::{Launch, Replicate};

/// Remakes a launch or parallel_execute with the results that `keep` accepts, followed by `extra`, which its last
/// region computes. The others must be unused.
pub fn with_results<'s>(op: Op<'s>, keep: impl Fn(Value<'s>) -> bool, extra: &[Value<'s>]) -> Op<'s> {
    let mut results = op.results();
    let mut kept = Vec::new();
    let mut blocks = op.blocks().peekable();
    while let Some(block) = blocks.next() {
        let terminator = block.terminator();
        let start = kept.len();
        kept.extend(terminator.operands().zip(results.by_ref()).filter(|&(_, result)| keep(result)));
        let extra = if blocks.peek().is_none() { extra } else { &[] };
        terminator.set_operands(kept[start..].iter().map(|pair| pair.0).chain(extra.iter().copied()));
    }
    let types = kept.iter().map(|pair| pair.1.ty()).chain(extra.iter().map(|value| value.ty()));
    let new = Builder::before(op).op_like(op).results(types).regions_of(op).build();
    kept.iter().zip(new.results()).for_each(|(pair, result)| pair.1.replace_all_uses(result));
    op.erase();
    new
}

/// The op that a launch wraps, if `op` is such a launch and the op is of this kind.
pub fn launched(op: Op, kind: Kind) -> Option<Op> {
    op.view::<Launch>()?.wrapped().filter(|inner| inner.is(kind))
}

/// The launch that holds nothing but `op`.
pub fn launch_of(op: Op) -> Option<Launch> {
    op.parent()?.view::<Launch>().filter(|launch| launch.wrapped() == Some(op))
}

/// The program that a TPUExecute runs, which is its last operand.
pub fn program_key(execute: Op) -> Value {
    execute.operand(execute.num_operands() - 1)
}

/// The launch of the `_TPUCompileMlir` that makes a program key, and that op.
pub fn compilation_of(key: Value) -> Option<(Op, Op)> {
    let launch = tf_transforms::edit::skip_identities(key).def()?;
    Some((launch, launched(launch, Kind::_TPUCompileMlir)?))
}

/// Whether the `device` of `op` is one of the aliases that `replicate` defines.
pub fn has_virtual_device(replicate: Replicate, op: Op) -> bool {
    op.device().is_some_and(|device| replicate.replica_device(device, 0).is_some())
}
