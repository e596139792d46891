//! Blocks, and the regions that hold them.

use std::fmt;

use mlir_sys::*;

use crate::{Builder, Few, Loc, Op, Type, Value};

handle! {
    /// A list of ops, with arguments.
    Block(MlirBlock)
}

handle! {
    /// A list of blocks that an op holds.
    Region(MlirRegion)
}

/// The ops that a block held when this was made, less those erased since.
pub struct Ops(std::vec::IntoIter<Op>);

impl Iterator for Ops {
    type Item = Op;

    #[inline]
    fn next(&mut self) -> Option<Op> {
        self.0.find(|op| !op.is_erased())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.0.len()))
    }
}

impl DoubleEndedIterator for Ops {
    fn next_back(&mut self) -> Option<Op> {
        self.0.rfind(|op| !op.is_erased())
    }
}

impl Block {
    /// An empty block that is in no region yet; see [`crate::NewOp::region`].
    pub fn new(arg_types: impl IntoIterator<Item = Type>) -> Block {
        // SAFETY: no arguments are read.
        let block = Block::from_raw(unsafe { mlirBlockCreate(0, std::ptr::null(), std::ptr::null()) });
        arg_types.into_iter().for_each(|ty| _ = block.add_arg(ty));
        block
    }

    #[inline]
    pub fn num_args(self) -> usize {
        // SAFETY: live handle.
        unsafe { mlirBlockGetNumArguments(self.raw()) as usize }
    }

    #[inline]
    #[track_caller]
    pub fn arg(self, index: usize) -> Value {
        assert!(index < self.num_args(), "no such argument");
        // SAFETY: the index is in range.
        Value::from_raw(unsafe { mlirBlockGetArgument(self.raw(), index as isize) })
    }

    pub fn args(self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + Clone {
        (0..self.num_args()).map(move |index| self.arg(index))
    }

    pub fn arg_types(self) -> impl DoubleEndedIterator<Item = Type> + ExactSizeIterator + Clone {
        self.args().map(Value::ty)
    }

    pub fn add_arg(self, ty: Type) -> Value {
        // SAFETY: live handles.
        Value::from_raw(unsafe { mlirBlockAddArgument(self.raw(), ty.raw(), Loc::unknown().raw()) })
    }

    #[track_caller]
    pub fn insert_arg(self, index: usize, ty: Type) -> Value {
        assert!(index <= self.num_args(), "no such argument");
        // SAFETY: the index is in range.
        Value::from_raw(unsafe { mlirBlockInsertArgument(self.raw(), index as isize, ty.raw(), Loc::unknown().raw()) })
    }

    /// Drops the arguments that `keep` rejects, which must be unused, from a region's first block.
    ///
    /// MLIR frees an argument that it erases, and takes quadratic time to erase many. So the ops move to a **new
    /// block**, which is returned; handles to this block and its arguments go stale.
    #[must_use = "the ops are now in the returned block"]
    pub fn retain_args(self, mut keep: impl FnMut(usize) -> bool) -> Block {
        let kept: Vec<Value> = self.args().filter(|arg| keep(arg.index())).collect();
        if kept.len() == self.num_args() {
            return self;
        }
        let block = Block::new(kept.iter().map(|arg| arg.ty()));
        kept.iter().zip(block.args()).for_each(|(old, new)| old.replace_all_uses(new));
        self.ops().for_each(|op| op.move_to_end(block));
        if let Some(region) = self.region() {
            // SAFETY: the new block is in no region, and the old one is in this one.
            unsafe { mlirRegionInsertOwnedBlockBefore(region.raw(), self.raw(), block.raw()) }
            self.unlink();
        }
        block
    }

    /// The ops as they are now. The block may be changed while iterating.
    #[inline]
    pub fn ops(self) -> Ops {
        // SAFETY: each op is in this block, which does not change during the loop.
        let mut ops = Vec::new();
        self.push_ops(&mut ops);
        Ops(ops.into_iter())
    }

    #[inline]
    pub(crate) fn push_ops(self, ops: &mut Vec<Op>) {
        let mut next = self.first();
        while let Some(op) = next {
            ops.push(op);
            next = op.next();
        }
    }

    /// The block after this one in its region.
    #[inline]
    pub(crate) fn next(self) -> Option<Block> {
        // SAFETY: live handle; callers reach it through its region.
        Block::from_nullable(unsafe { mlirBlockGetNextInRegion(self.raw()) })
    }

    /// [`Block::ops`] less the last.
    pub fn ops_without_terminator(self) -> Ops {
        let mut ops = self.ops();
        ops.next_back();
        ops
    }

    /// The last op of a block that has one, as every verified block outside a module does.
    #[track_caller]
    pub fn terminator(self) -> Op {
        self.last().expect("the block is empty")
    }

    pub fn region(self) -> Option<Region> {
        // SAFETY: live handle.
        Region::from_nullable(unsafe { mlirBlockGetParentRegion(self.raw()) })
    }

    #[inline]
    pub fn parent_op(self) -> Option<Op> {
        // SAFETY: live handle.
        Op::from_nullable(unsafe { mlirBlockGetParentOperation(self.raw()) })
    }

    /// Moves all ops but the terminator to the builder's position, with `args` in place of the arguments, and
    /// returns the terminator's operands.
    pub fn inline_at(self, builder: Builder, args: impl IntoIterator<Item = Value>) -> Vec<Value> {
        self.args().zip(args).for_each(|(arg, value)| arg.replace_all_uses(value));
        self.ops_without_terminator().for_each(|op| _ = builder.insert(op));
        self.terminator().operands().collect()
    }

    pub(crate) fn unlink(self) {
        if self.region().is_some() {
            // SAFETY: the block is in a region.
            unsafe { mlirBlockDetach(self.raw()) }
        }
    }
}

impl Region {
    #[inline]
    pub fn first(self) -> Option<Block> {
        // SAFETY: live handle.
        Block::from_nullable(unsafe { mlirRegionGetFirstBlock(self.raw()) })
    }

    /// The first block of a region that has one.
    #[track_caller]
    pub fn entry(self) -> Block {
        self.first().expect("the region is empty")
    }

    #[inline]
    pub fn blocks(self) -> smallvec::IntoIter<[Block; 4]> {
        let (mut blocks, mut next) = (Few::new(), self.first());
        while let Some(block) = next {
            blocks.push(block);
            next = block.next();
        }
        blocks.into_iter()
    }

    /// Moves a block to the end of this region.
    pub fn push(self, block: Block) {
        block.unlink();
        // SAFETY: the block is in no region.
        unsafe { mlirRegionAppendOwnedBlock(self.raw(), block.raw()) }
    }

    /// Erases all blocks.
    pub fn clear(self) {
        for block in self.blocks() {
            block.ops().for_each(Op::erase);
            block.unlink();
        }
    }

    /// Replaces this region's blocks with those of another, which is left empty.
    pub fn take_body(self, from: Region) {
        self.clear();
        from.blocks().for_each(|block| self.push(block));
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "block of {:?}", self.parent_op())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_op_follows_every_change() {
        let block = Block::new([]);
        assert_eq!(block.last(), None);
        let ops = ["test.a", "test.b", "test.c"].map(|name| {
            let op = Builder::at_end(block).op(name).result(Type::int(1)).build();
            assert_eq!(block.last(), Some(op));
            op
        });
        ops[2].erase();
        assert_eq!(block.last(), Some(ops[1]));
        ops[0].move_after(ops[1]);
        assert_eq!(block.last(), Some(ops[0]));
    }
}
