//! How blocks use variables.

use tf_dialect::prelude::*;
use tf_dialect::types;

/// How one block uses one variable, once its writes are forwarded: the reads all see the value at the block's start.
#[derive(Default)]
pub struct Accesses<'s> {
    pub reads: Few<Op<'s>>,
    pub write: Option<Op<'s>>,
    /// A use that is not a plain read or write in the block itself.
    pub other: Option<Op<'s>>,
}

pub type AccessesByHandle<'s> = IndexMap<Value<'s>, Accesses<'s>>;

/// Forwards the block's writes, and lists what is left in order of first use. Passing a handle to the block's
/// terminator is no use of it.
pub fn of_block(block: Block) -> AccessesByHandle {
    forward_writes(block);
    let mut found = AccessesByHandle::default();
    for op in block.ops_without_terminator() {
        match op.kind() {
            Kind::ReadVariableOp => found.entry(op.operand(0)).or_default().reads.push(op),
            Kind::AssignVariableOp => found.entry(op.operand(0)).or_default().write = Some(op),
            _ => for_each_handle(op, |user, handle| found.entry(handle).or_default().other = Some(user)),
        }
    }
    found
}

fn for_each_handle<'s>(op: Op<'s>, mut visit: impl FnMut(Op<'s>, Value<'s>)) {
    op.walk(|inner| {
        for handle in inner.operands().filter(|operand| operand.is_resource()) {
            visit(inner, handle);
        }
    });
}

/// Replaces each read after a write with the written value, and drops each write that another overwrites.
pub fn forward_writes(block: Block) {
    let mut last_writes = Map::<Value, Op>::default();
    for op in block.ops() {
        match op.kind() {
            Kind::ReadVariableOp => {
                if let Some(write) = last_writes.get(&op.operand(0)) {
                    op.replace_with([Builder::before(op).cast(write.operand(1), op.result(0).ty())]);
                }
            }
            Kind::AssignVariableOp => {
                if let Some(overwritten) = last_writes.insert(op.operand(0), op) {
                    overwritten.erase();
                }
            }
            _ if last_writes.is_empty() => {}
            _ => for_each_handle(op, |_, handle| {
                last_writes.remove(&handle);
            }),
        }
    }
}

impl Accesses<'_> {
    /// Erases the reads, given the variable's value at the start of the block.
    pub fn replace_reads(&self, initial: Option<Value>) {
        for read in &self.reads {
            read.replace_with(initial);
        }
    }
}

/// Erases a write, and returns the variable's value at the end of the block. The written value may be a read of
/// another variable, so the reads of all must be replaced first.
pub fn final_value<'s>(write: Option<Op<'s>>, initial: Option<Value<'s>>) -> Value<'s> {
    let written = write.map(|write| (write.operand(1), write.erase()).0);
    written.or(initial).expect("a variable that is not written is read")
}

/// The most that is known of a variable's type: from its handle, and from its reads and writes.
pub fn value_type<'a, 's: 'a>(
    handle: Value<'s>,
    accesses: impl IntoIterator<Item = &'a Accesses<'s>>,
) -> Option<Type<'s>> {
    let seen = |accesses: &'a Accesses<'s>| {
        accesses.reads.iter().map(|read| read.result(0)).chain(accesses.write.map(|write| write.operand(1)))
    };
    let types = handle.subtype().into_iter().chain(accesses.into_iter().flat_map(seen).map(Value::ty));
    types.reduce(|known, ty| types::refine(known, ty).unwrap_or(known))
}
