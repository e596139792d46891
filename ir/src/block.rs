//! Blocks, and the regions that hold them.

use std::fmt;

use melior::ir::{BlockLike, BlockRef, Location, RegionLike, RegionRef, ValueLike};
use mlir_sys::*;

use crate::indexed::indexed;
use crate::scope::{Loose, Scope};
use crate::{Builder, Context, Few, Op, Type, Value, shim};

handle! {
    /// A list of ops, with arguments.
    Block(MlirBlock, BlockRef<'s, 's>)
}

handle! {
    /// A list of blocks that an op holds.
    Region(MlirRegion, RegionRef<'s, 's>)
}

/// The ops that a block held when this was made, less those erased since.
pub struct Ops<'s>(std::vec::IntoIter<Op<'s>>);

impl<'s> Iterator for Ops<'s> {
    type Item = Op<'s>;

    #[inline]
    fn next(&mut self) -> Option<Op<'s>> {
        self.0.find(|op| !op.is_erased())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.0.len()))
    }
}

impl<'s> DoubleEndedIterator for Ops<'s> {
    fn next_back(&mut self) -> Option<Op<'s>> {
        self.0.rfind(|op| !op.is_erased())
    }
}

/// Which ops [`Block::push_ops`] gives.
#[derive(Clone, Copy)]
pub(crate) enum Listed<'a> {
    /// Those directly in the block.
    Own,
    /// Each of those, followed by the ops in it.
    Nested,
    /// Of all these, the ones with one of some [`Name::of_op`](crate::Name::of_op), which are sorted.
    NestedOf(&'a [*const std::ffi::c_void]),
}

impl<'s> Block<'s> {
    /// An empty block that is in no region yet; see [`crate::NewOp::region`].
    pub fn new(cx: Context<'s>, arg_types: impl IntoIterator<Item = Type<'s>>) -> Block<'s> {
        let scope = Scope::of(cx).will_change();
        let block = Block::from_raw(melior::ir::Block::new(&[]).into_raw());
        scope.let_loose(Loose::Block(block.raw().ptr));
        arg_types.into_iter().for_each(|ty| _ = block.add_arg(ty));
        block
    }

    /// The number of arguments.
    #[inline]
    pub fn num_args(self) -> usize {
        self.melior().argument_count()
    }

    /// An argument that the block has.
    #[inline]
    #[track_caller]
    pub fn arg(self, index: usize) -> Value<'s> {
        Value::from_raw(self.melior().argument(index).expect("no such argument").to_raw())
    }

    /// The first op.
    #[inline]
    pub fn first(self) -> Option<Op<'s>> {
        Op::from_melior(self.melior().first_operation())
    }

    /// The last op.
    #[inline]
    pub fn last(self) -> Option<Op<'s>> {
        // SAFETY: live handle.
        Op::from_nullable(unsafe { shim::bridgeBlockGetLastOperation(self.raw()) })
    }

    /// The arguments, in order.
    pub fn args(self) -> impl DoubleEndedIterator<Item = Value<'s>> + ExactSizeIterator + Clone {
        indexed(self.num_args(), move |index| self.arg(index))
    }

    /// The type of each argument.
    pub fn arg_types(self) -> impl DoubleEndedIterator<Item = Type<'s>> + ExactSizeIterator + Clone {
        indexed(self.num_args(), move |index| self.arg(index).ty())
    }

    /// Adds an argument after the others.
    pub fn add_arg(self, ty: Type<'s>) -> Value<'s> {
        self.insert_arg(self.num_args(), ty)
    }

    /// Adds an argument at a position.
    #[track_caller]
    pub fn insert_arg(self, index: usize, ty: Type<'s>) -> Value<'s> {
        assert!(index <= self.num_args(), "no such argument");
        let cx = Scope::of(self.cx()).will_change().cx;
        let arg = self.melior().insert_argument(index, ty.stored_in(cx).melior(), Location::unknown(cx.mlir()));
        Value::from_raw(arg.to_raw())
    }

    /// Drops the arguments that `keep` rejects, which must be unused, from a region's first block.
    ///
    /// MLIR frees an argument that it erases, and takes quadratic time to erase many. So the ops move to a **new
    /// block**, which is returned; handles to this block and its arguments go stale.
    #[must_use = "the ops are now in the returned block"]
    pub fn retain_args(self, mut keep: impl FnMut(usize) -> bool) -> Block<'s> {
        let kept: Vec<Value> = self.args().filter(|arg| keep(arg.index())).collect();
        if kept.len() == self.num_args() {
            return self;
        }
        let block = Block::new(self.cx(), kept.iter().map(|arg| arg.ty()));
        kept.iter().zip(block.args()).for_each(|(old, new)| old.replace_all_uses(new));
        self.ops().for_each(|op| op.move_to_end(block));
        if let Some(region) = self.region() {
            region.melior().insert_block_before(self.melior(), block.taken());
            self.unlink();
        }
        block
    }

    /// The ops as they are now. The block may be changed while iterating.
    #[inline]
    pub fn ops(self) -> Ops<'s> {
        let mut ops = Vec::new();
        self.push_ops(&mut ops, Listed::Own);
        Ops(ops.into_iter())
    }

    /// Appends the ops in order.
    pub(crate) fn push_ops(self, ops: &mut Vec<Op<'s>>, which: Listed) {
        unsafe extern "C" fn append(list: *mut std::ffi::c_void, ops: *const MlirOperation, count: usize) {
            // SAFETY: `list` is the vector that is passed below. The shim gives that many ops, each a pointer that is
            // not null, as a handle is.
            let (list, ops) = unsafe { (&mut *list.cast::<Vec<Op>>(), std::slice::from_raw_parts(ops.cast(), count)) };
            if count > list.capacity() - list.len() {
                // These lists are short-lived, so copying costs more than room.
                list.reserve(count + 7 * list.len());
            }
            list.extend_from_slice(ops);
        }
        let (nested, names) = match which {
            Listed::Own => (false, &[][..]),
            Listed::Nested => (true, &[][..]),
            Listed::NestedOf(names) => (true, names),
        };
        let list = std::ptr::from_mut(ops).cast();
        // SAFETY: live handle; the names are only compared.
        unsafe { crate::shim::bridgeBlockListOperations(self.raw(), nested, names.as_ptr(), names.len(), append, list) }
    }

    /// The block after this one in its region.
    #[inline]
    pub(crate) fn next(self) -> Option<Block<'s>> {
        Block::from_nullable(self.melior().next_in_region()?.to_raw())
    }

    /// [`Block::ops`] less the last.
    pub fn ops_without_terminator(self) -> Ops<'s> {
        let mut ops = self.ops();
        ops.next_back();
        ops
    }

    /// The last op of a block that has one, as every verified block outside a module does.
    #[track_caller]
    pub fn terminator(self) -> Op<'s> {
        self.last().expect("the block is empty")
    }

    /// `None` until the block is put in one.
    pub fn region(self) -> Option<Region<'s>> {
        Region::from_nullable(self.melior().parent_region()?.to_raw())
    }

    pub(crate) fn is_in(self, op: Op<'s>) -> bool {
        self.parent_op().is_some_and(|parent| op.contains(parent))
    }

    /// The op whose region has this block.
    #[inline]
    pub fn parent_op(self) -> Option<Op<'s>> {
        Op::from_melior(self.melior().parent_operation())
    }

    /// Moves all ops but the terminator to the builder's position, with `args` in place of the arguments, and
    /// returns the terminator's operands.
    pub fn inline_at(self, builder: Builder<'s>, args: impl IntoIterator<Item = Value<'s>>) -> Vec<Value<'s>> {
        self.args().zip(args).for_each(|(arg, value)| arg.replace_all_uses(value));
        self.ops_without_terminator().for_each(|op| _ = builder.insert(op));
        self.terminator().operands().collect()
    }

    fn unlink(self) {
        let scope = Scope::of(self.cx()).will_link();
        if self.region().is_some() {
            // SAFETY: the block is in a region.
            unsafe { mlirBlockDetach(self.raw()) }
            scope.let_loose(Loose::Block(self.raw().ptr));
        }
    }

    /// The block, for a region to own.
    fn taken(self) -> melior::ir::Block<'s> {
        self.unlink();
        // SAFETY: no region owns the block, and the callers give it to one at once.
        unsafe { melior::ir::Block::from_raw(self.raw()) }
    }
}

impl<'s> Region<'s> {
    /// `None` for an empty region.
    #[inline]
    pub fn first(self) -> Option<Block<'s>> {
        Block::from_nullable(self.melior().first_block()?.to_raw())
    }

    /// The first block of a region that has one.
    #[track_caller]
    pub fn entry(self) -> Block<'s> {
        self.first().expect("the region is empty")
    }

    /// The blocks as they are now.
    #[inline]
    pub fn blocks(self) -> smallvec::IntoIter<[Block<'s>; 4]> {
        let (mut blocks, mut next) = (Few::new(), self.first());
        while let Some(block) = next {
            blocks.push(block);
            next = block.next();
        }
        blocks.into_iter()
    }

    /// Moves a block to the end of this region.
    pub fn push(self, block: Block<'s>) {
        // SAFETY: live handle.
        let holder = Op::from_raw(unsafe { crate::shim::bridgeRegionGetParentOperation(self.raw()) });
        assert!(holder.ancestor_in(block).is_none(), "a block cannot move into itself");
        self.melior().append_block(block.taken());
    }

    /// Erases all blocks.
    pub fn clear(self) {
        for block in self.blocks() {
            block.ops().for_each(Op::erase);
            block.unlink();
        }
    }

    /// Replaces this region's blocks with those of another, which is left empty.
    pub fn take_body(self, from: Region<'s>) {
        self.clear();
        from.blocks().for_each(|block| self.push(block));
    }
}

impl<'s> fmt::Debug for Block<'s> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "block of {:?}", self.parent_op())
    }
}
