//! Operations: reading, changing, moving and walking them.

use std::fmt;

use mlir_sys::*;

use crate::{Attr, Block, Builder, Few, IndexSet, Loc, Map, Name, Region, Type, Value};

handle! {
    /// An operation.
    Op(MlirOperation)
}

/// Which value stands for which in a copy.
pub type Mapping = Map<Value, Value>;

/// Operands, results and regions.
impl Op {
    pub fn set_loc(self, loc: Loc) {
        // SAFETY: live handles.
        unsafe { mlirOperationSetLocation(self.raw(), loc.raw()) }
    }

    #[inline]
    #[track_caller]
    pub fn operand(self, index: usize) -> Value {
        self.get_operand(index).expect("no such operand")
    }

    #[inline]
    pub fn operands(self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + Clone {
        (0..self.num_operands()).map(move |index| self.operand(index))
    }

    #[inline]
    pub fn operand_types(self) -> impl DoubleEndedIterator<Item = Type> + ExactSizeIterator + Clone {
        self.operands().map(Value::ty)
    }

    #[track_caller]
    pub fn set_operand(self, index: usize, value: Value) {
        assert!(index < self.num_operands(), "no such operand");
        // SAFETY: the index is in range.
        unsafe { mlirOperationSetOperand(self.raw(), index as isize, value.raw()) }
    }

    /// Replaces the operands with any number of others.
    pub fn set_operands(self, values: impl IntoIterator<Item = Value>) {
        let values: Few<Value> = values.into_iter().collect();
        // SAFETY: `Value` has the layout of `MlirValue`, and MLIR copies the list.
        unsafe { mlirOperationSetOperands(self.raw(), values.len() as isize, values.as_ptr().cast()) }
    }

    #[inline]
    pub fn results(self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + Clone {
        (0..self.num_results()).map(move |index| self.result(index))
    }

    #[inline]
    pub fn result_types(self) -> impl DoubleEndedIterator<Item = Type> + ExactSizeIterator + Clone {
        self.results().map(Value::ty)
    }

    /// Whether no result has a use.
    #[inline]
    pub fn is_unused(self) -> bool {
        self.results().all(Value::is_unused)
    }

    /// The op of each use of each result.
    pub fn users(self) -> Few<Op> {
        self.results().flat_map(Value::users).collect()
    }

    #[inline]
    #[track_caller]
    pub fn region(self, index: usize) -> Region {
        assert!(index < self.num_regions(), "no such region");
        // SAFETY: the index is in range.
        Region::from_raw(unsafe { mlirOperationGetRegion(self.raw(), index as isize) })
    }

    #[inline]
    pub fn regions(self) -> impl DoubleEndedIterator<Item = Region> + ExactSizeIterator + Clone {
        (0..self.num_regions()).map(move |index| self.region(index))
    }

    /// The first block of the first region.
    #[track_caller]
    pub fn body(self) -> Block {
        self.region(0).entry()
    }

    /// The blocks of all regions.
    pub fn blocks(self) -> impl Iterator<Item = Block> {
        self.regions().flat_map(Region::blocks)
    }

    /// The blocks that a branch may go to.
    pub fn successors(self) -> impl ExactSizeIterator<Item = Block> {
        // SAFETY: the number of an op's successors never changes.
        unsafe {
            (0..mlirOperationGetNumSuccessors(self.raw()))
                .map(move |i| Block::from_raw(mlirOperationGetSuccessor(self.raw(), i)))
        }
    }
}

/// Attributes.
impl Op {
    #[inline]
    pub fn attr(self, name: &str) -> Option<Attr> {
        self.entries().iter().find(|entry| entry.name == name).map(|entry| entry.value)
    }

    /// All attributes as they are now, sorted by name.
    #[inline]
    pub fn attrs(self) -> smallvec::SmallVec<[(Name, Attr); 8]> {
        self.entries().iter().map(|entry| (entry.name, entry.value)).collect()
    }

    pub fn set_attr(self, name: &str, value: impl Into<Attr>) {
        self.set_dictionary(self.dictionary().with(name, value));
    }

    #[inline]
    pub fn remove_attr(self, name: &str) -> Option<Attr> {
        self.attr(name).inspect(|_| self.set_dictionary(self.dictionary().without(name)))
    }

    #[inline]
    pub fn has_attr(self, name: &str) -> bool {
        self.attr(name).is_some()
    }

    #[inline]
    pub fn str_attr(self, name: &str) -> Option<&'static str> {
        self.attr(name)?.as_str()
    }

    pub fn int_attr(self, name: &str) -> Option<i64> {
        self.attr(name)?.as_int()
    }

    /// Whether the attribute is there and `true`.
    pub fn flag(self, name: &str) -> bool {
        self.attr(name).and_then(Attr::as_bool) == Some(true)
    }
}

/// The place in the IR.
impl Op {
    #[inline]
    #[track_caller]
    pub fn block(self) -> Block {
        self.parent_block().expect("the op is in no block")
    }

    #[inline]
    pub fn is_erased(self) -> bool {
        self.parent_block().is_none()
    }

    #[inline]
    pub fn parent(self) -> Option<Op> {
        // SAFETY: live handle.
        Op::from_nullable(unsafe { mlirOperationGetParentOperation(self.raw()) })
    }

    /// The enclosing ops, innermost first.
    pub fn ancestors(self) -> impl Iterator<Item = Op> {
        std::iter::successors(self.parent(), |op| op.parent())
    }

    /// Whether `other` is this op or is nested in it.
    pub fn contains(self, other: Op) -> bool {
        self == other || other.ancestors().any(|ancestor| ancestor == self)
    }

    /// This op, or the one around it, that is directly in `block`.
    pub fn ancestor_in(self, block: Block) -> Option<Op> {
        std::iter::once(self).chain(self.ancestors()).find(|op| op.parent_block() == Some(block))
    }

    /// Whether this comes before `other`, in the same block. Constant time, except that moving or inserting ops can
    /// make the next call renumber the block: do not alternate the two in a loop.
    #[track_caller]
    pub fn is_before(self, other: Op) -> bool {
        assert!(self.block() == other.block(), "the ops are in different blocks");
        // SAFETY: both are in one block.
        unsafe { mlirOperationIsBeforeInBlock(self.raw(), other.raw()) }
    }

    pub fn move_before(self, other: Op) {
        if self != other {
            Builder::before(other).insert(self);
        }
    }

    pub fn move_after(self, other: Op) {
        if self != other {
            self.unlink();
            // SAFETY: this op is in no block, and the other is in that one.
            unsafe { mlirBlockInsertOwnedOperationAfter(other.block().raw(), other.raw(), self.raw()) }
        }
    }

    pub fn move_to_end(self, block: Block) {
        Builder::at_end(block).insert(self);
    }

    #[inline]
    pub(crate) fn unlink(self) {
        if !self.is_erased() {
            // SAFETY: the op is in a block.
            unsafe { mlirOperationRemoveFromParent(self.raw()) }
        }
    }

    /// Takes the op and those nested in it out of the IR, and drops their operands. Its name, attributes and result
    /// types stay readable. Ops that use its results must be erased or changed too.
    pub fn erase(self) {
        for index in 0..self.num_regions() {
            for block in self.region(index).blocks() {
                while let Some(op) = block.first() {
                    op.erase();
                }
            }
        }
        if self.num_operands() > 0 {
            self.set_operands([]);
        }
        self.unlink();
    }

    /// Replaces the uses of each result, and erases the op.
    #[track_caller]
    pub fn replace_with(self, values: impl IntoIterator<Item = Value>) {
        let mut values = values.into_iter();
        for result in self.results() {
            result.replace_all_uses(values.next().expect("fewer values than results"));
        }
        self.erase();
    }

    /// A deep copy that is in no block; see [`Builder::copy`].
    pub(crate) fn detached_copy(self) -> Op {
        // SAFETY: live handle.
        Op::from_raw(unsafe { mlirOperationClone(self.raw()) })
    }
}

/// Walks. The visitor may erase, move and add ops: erased ones are skipped, and added ones may not be visited.
impl Op {
    /// Visits this op, then those nested in it.
    pub fn walk(self, mut visit: impl FnMut(Op)) {
        let Ok(()) = self.try_walk::<std::convert::Infallible>(|op| {
            visit(op);
            Ok(())
        });
    }

    /// [`Op::walk`], stopping at the first error.
    pub fn try_walk<E>(self, mut visit: impl FnMut(Op) -> Result<(), E>) -> Result<(), E> {
        visit(self)?;
        // The ops still to visit, the next one last.
        let mut pending = Vec::new();
        self.push_children_reversed(&mut pending);
        while let Some(op) = pending.pop() {
            if !op.is_erased() {
                visit(op)?;
                op.push_children_reversed(&mut pending);
            }
        }
        Ok(())
    }

    #[inline]
    fn push_children_reversed(self, ops: &mut Vec<Op>) {
        let start = ops.len();
        for index in 0..self.num_regions() {
            let mut next = self.region(index).first();
            while let Some(block) = next {
                block.push_ops(ops);
                next = block.next();
            }
        }
        ops[start..].reverse();
    }

    /// Visits the ops nested in this one, each after those nested in it, and then this one.
    pub fn walk_post(self, mut visit: impl FnMut(Op)) {
        fn descend(op: Op, visit: &mut impl FnMut(Op)) {
            if op.num_regions() > 0 {
                op.blocks().flat_map(Block::ops).for_each(|inner| descend(inner, visit));
            }
            visit(op);
        }
        descend(self, &mut visit);
    }

    /// The ops that [`Op::walk`] would visit and that `wanted` accepts.
    pub fn find_all(self, mut wanted: impl FnMut(Op) -> bool) -> Vec<Op> {
        let mut found = Vec::new();
        self.walk(|op| found.extend(wanted(op).then_some(op)));
        found
    }

    /// The first op that [`Op::walk`] would visit and that `wanted` accepts.
    pub fn find(self, mut wanted: impl FnMut(Op) -> bool) -> Option<Op> {
        self.try_walk(|op| if wanted(op) { Err(op) } else { Ok(()) }).err()
    }

    /// The values that the regions use and do not define, in the order of [`Op::walk_post`].
    pub fn captured_values(self) -> IndexSet<Value> {
        let mut captured = IndexSet::default();
        self.walk_post(|op| {
            if op != self {
                captured.extend(op.operands().filter(|value| !value.is_defined_in(self)));
            }
        });
        captured
    }

    /// Replaces the operands of this op and of those nested in it, where the mapping has another value.
    pub fn remap_operands(self, mapping: &Mapping) {
        self.walk(|op| {
            for (index, operand) in op.operands().enumerate() {
                if let Some(&mapped) = mapping.get(&operand) {
                    op.set_operand(index, mapped);
                }
            }
        });
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at {}", self.name(), self.loc())
    }
}
