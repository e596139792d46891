//! Operations: reading, changing and moving them.

use std::fmt;

use melior::ir::operation::{OperationLike, OperationMutLike, OperationRefMut};
use melior::ir::{BlockLike, OperationRef, RegionLike};
use mlir_sys::*;

use crate::indexed::indexed;
use crate::scope::{Access, Loose, Scope};
use crate::{Attr, AttrKey, AttrView, Block, Builder, Few, IntoAttr, Loc, Map, Name, Region, Type, Value, shim};

handle! {
    /// An operation.
    Op(MlirOperation, OperationRef<'s, 's>)
}

/// Which value stands for which in a copy.
pub type Mapping<'s> = Map<Value<'s>, Value<'s>>;

/// Operands, results and regions.
impl<'s> Op<'s> {
    #[inline]
    pub(crate) fn scope(self) -> &'s Scope<'s> {
        // SAFETY: this is a handle, and no caller keeps the scope.
        unsafe { Scope::current() }
    }

    /// The op for one change that leaves all operands and places as they are.
    #[inline]
    #[track_caller]
    fn changed(self) -> OperationRefMut<'s, 's> {
        self.scope().will_change();
        // SAFETY: live handle, which no other thread can reach.
        unsafe { OperationRefMut::from_raw(self.raw()) }
    }

    /// The op for one change to its operands or its place.
    #[inline]
    #[track_caller]
    fn relinked(self) -> OperationRefMut<'s, 's> {
        self.scope().will_link();
        self.changed()
    }

    #[inline]
    pub(crate) fn from_melior(op: Option<OperationRef>) -> Option<Op<'s>> {
        Op::from_nullable(op?.to_raw())
    }

    /// The name with its dialect, such as `tf.MatMul`.
    #[inline]
    pub fn name(self) -> Name<'s> {
        Name::from_melior(self.cx(), self.melior().name())
    }

    /// Where the op came from.
    #[inline]
    pub fn loc(self) -> Loc<'s> {
        self.cx().0.locations.of(self)
    }

    /// Replaces the location.
    pub fn set_loc(self, loc: Loc<'s>) {
        self.scope().will_change().cx.0.locations.set(self, loc);
    }

    /// The number of operands.
    #[inline]
    pub fn num_operands(self) -> usize {
        self.melior().operand_count()
    }

    /// An operand, if there is one at that position.
    #[inline]
    pub fn get_operand(self, index: usize) -> Option<Value<'s>> {
        // SAFETY: live handle; the shim checks the index.
        Value::from_nullable(unsafe { shim::bridgeOperationGetOperand(self.raw(), index) })
    }

    /// The number of results.
    #[inline]
    pub fn num_results(self) -> usize {
        self.melior().result_count()
    }

    /// A result that the op has.
    #[inline]
    #[track_caller]
    pub fn result(self, index: usize) -> Value<'s> {
        // SAFETY: live handle; the shim checks the index.
        Value::from_nullable(unsafe { shim::bridgeOperationGetResult(self.raw(), index) }).expect("no such result")
    }

    /// The number of regions.
    #[inline]
    pub fn num_regions(self) -> usize {
        self.melior().region_count()
    }

    /// An operand that the op has.
    #[inline]
    #[track_caller]
    pub fn operand(self, index: usize) -> Value<'s> {
        self.get_operand(index).expect("no such operand")
    }

    /// The operands, in order.
    #[inline]
    pub fn operands(self) -> impl DoubleEndedIterator<Item = Value<'s>> + ExactSizeIterator + Clone {
        indexed(self.num_operands(), move |index| self.operand(index))
    }

    /// The type of each operand.
    #[inline]
    pub fn operand_types(self) -> impl DoubleEndedIterator<Item = Type<'s>> + ExactSizeIterator + Clone {
        indexed(self.num_operands(), move |index| self.operand(index).ty())
    }

    /// Replaces an operand that the op has.
    #[track_caller]
    pub fn set_operand(self, index: usize, value: Value<'s>) {
        assert!(index < self.num_operands(), "no such operand");
        self.relinked().set_operand(index, value.melior());
    }

    /// Replaces the operands with any number of others.
    pub fn set_operands(self, values: impl IntoIterator<Item = Value<'s>>) {
        let values: Few<_> = values.into_iter().map(Value::melior).collect();
        self.relinked().set_operands(&values);
    }

    /// The results, in order.
    #[inline]
    pub fn results(self) -> impl DoubleEndedIterator<Item = Value<'s>> + ExactSizeIterator + Clone {
        indexed(self.num_results(), move |index| self.result(index))
    }

    /// The type of each result.
    #[inline]
    pub fn result_types(self) -> impl DoubleEndedIterator<Item = Type<'s>> + ExactSizeIterator + Clone {
        indexed(self.num_results(), move |index| self.result(index).ty())
    }

    /// Whether no result has a use.
    #[inline]
    pub fn is_unused(self) -> bool {
        // SAFETY: live handle.
        unsafe { shim::bridgeOperationIsUnused(self.raw()) }
    }

    /// The op of each use of each result.
    pub fn users(self) -> Few<Op<'s>> {
        let mut users = Few::new();
        self.results().for_each(|result| result.push_users(&mut users));
        users
    }

    /// A region that the op has.
    #[inline]
    #[track_caller]
    pub fn region(self, index: usize) -> Region<'s> {
        Region::from_raw(self.melior().region(index).expect("no such region").to_raw())
    }

    /// The regions, in order.
    #[inline]
    pub fn regions(self) -> impl DoubleEndedIterator<Item = Region<'s>> + ExactSizeIterator + Clone {
        (0..self.num_regions()).map(move |index| self.region(index))
    }

    /// The first block of the first region.
    #[track_caller]
    pub fn body(self) -> Block<'s> {
        self.region(0).entry()
    }

    /// The blocks of all regions.
    pub fn blocks(self) -> impl Iterator<Item = Block<'s>> {
        self.regions().flat_map(Region::blocks)
    }

    /// The blocks that a branch may go to.
    pub fn successors(self) -> impl ExactSizeIterator<Item = Block<'s>> {
        let op = self.melior();
        (0..op.successor_count())
            .map(move |index| Block::from_raw(op.successor(index).expect("it is counted").to_raw()))
    }
}

/// Attributes. The getters are always inlined, which turns the search for a literal name into a few instructions.
impl<'s> Op<'s> {
    /// All attributes as one interned value, which ops with the same attributes share.
    #[inline]
    pub fn dictionary(self) -> Attr<'s> {
        // SAFETY: live handle.
        Attr::dictionary_from_raw(self.cx(), unsafe { shim::bridgeOperationGetDictionary(self.raw()) })
    }

    /// Replaces all attributes.
    #[inline]
    #[track_caller]
    pub fn set_dictionary(self, dictionary: Attr<'s>) {
        assert!(matches!(dictionary.view(), AttrView::Dict(_)), "not a dictionary");
        let dictionary = dictionary.stored_in(self.scope().will_change().cx);
        // SAFETY: live handles, and the attribute is a dictionary.
        unsafe { shim::bridgeOperationSetDictionary(self.raw(), dictionary.raw()) }
    }

    /// An attribute, if the op has it.
    #[inline(always)]
    pub fn attr(self, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        self.dictionary().get(name)
    }

    /// All attributes as they are now, sorted by name.
    #[inline]
    pub fn attrs(self) -> impl DoubleEndedIterator<Item = (Name<'s>, Attr<'s>)> + ExactSizeIterator + Clone {
        self.dictionary().entries().iter().copied()
    }

    /// Adds or replaces an attribute.
    pub fn set_attr(self, name: impl AttrKey<'s>, value: impl IntoAttr<'s>) {
        self.set_dictionary(self.dictionary().with(name, value));
    }

    /// Removes an attribute, and returns it if the op had it.
    #[inline(always)]
    pub fn remove_attr(self, name: impl AttrKey<'s>) -> Option<Attr<'s>> {
        let dictionary = self.dictionary();
        let removed = dictionary.get(name)?;
        self.set_dictionary(dictionary.without(name));
        Some(removed)
    }

    /// Whether the op carries the attribute, whatever its value.
    #[inline(always)]
    pub fn has_attr(self, name: impl AttrKey<'s>) -> bool {
        self.attr(name).is_some()
    }

    /// An attribute, if it is there and is text.
    #[inline(always)]
    pub fn str_attr(self, name: impl AttrKey<'s>) -> Option<&'s str> {
        self.attr(name)?.as_str()
    }

    /// An attribute, if it is there and is an integer.
    #[inline(always)]
    pub fn int_attr(self, name: impl AttrKey<'s>) -> Option<i64> {
        self.attr(name)?.as_int()
    }

    /// Whether the attribute is there and `true`.
    #[inline(always)]
    pub fn flag(self, name: impl AttrKey<'s>) -> bool {
        self.attr(name).and_then(Attr::as_bool) == Some(true)
    }
}

/// The place in the IR.
impl<'s> Op<'s> {
    /// `None` for the outermost module and for an erased op.
    #[inline]
    pub fn parent_block(self) -> Option<Block<'s>> {
        Block::from_nullable(self.melior().block()?.to_raw())
    }

    /// The op after this one in its block.
    #[inline]
    pub fn next(self) -> Option<Op<'s>> {
        Op::from_melior(self.melior().next_in_block())
    }

    /// The block of an op that is in one.
    #[inline]
    #[track_caller]
    pub fn block(self) -> Block<'s> {
        self.parent_block().expect("the op is in no block")
    }

    /// Whether the op is in no block.
    #[inline]
    pub fn is_erased(self) -> bool {
        self.parent_block().is_none()
    }

    /// The op whose region holds this one.
    #[inline]
    pub fn parent(self) -> Option<Op<'s>> {
        Op::from_melior(self.melior().parent_operation())
    }

    /// The enclosing ops, innermost first.
    pub fn ancestors(self) -> impl Iterator<Item = Op<'s>> {
        std::iter::successors(self.parent(), |op| op.parent())
    }

    /// Whether `other` is this op or is nested in it.
    pub fn contains(self, other: Op<'s>) -> bool {
        self == other || other.ancestors().any(|ancestor| ancestor == self)
    }

    /// This op, or the one around it, that is directly in `block`.
    pub fn ancestor_in(self, block: Block<'s>) -> Option<Op<'s>> {
        std::iter::once(self).chain(self.ancestors()).find(|op| op.parent_block() == Some(block))
    }

    /// Whether this comes before `other`, in the same block. Constant time, except that moving or inserting ops can
    /// make the next call renumber the block: do not alternate the two in a loop.
    #[track_caller]
    pub fn is_before(self, other: Op<'s>) -> bool {
        assert!(self.block() == other.block(), "the ops are in different blocks");
        match self.scope().access {
            Access::Change => self.melior().is_before_in_block(other.melior()),
            // Renumbering would be a change.
            Access::Read => std::iter::successors(self.next(), |op| op.next()).any(|later| later == other),
        }
    }

    /// Moves the op directly in front of another, in any block.
    pub fn move_before(self, other: Op<'s>) {
        if self != other {
            Builder::before(other).insert(self);
        }
    }

    /// Moves the op directly behind another, in any block.
    pub fn move_after(self, other: Op<'s>) {
        if self != other {
            Builder::after(other).insert(self);
        }
    }

    /// Makes the op the last of a block.
    pub fn move_to_end(self, block: Block<'s>) {
        Builder::at_end(block).insert(self);
    }

    /// Takes the op out of its block. The caller must put it in another, or let it loose.
    #[inline]
    pub(crate) fn unlink(self) {
        let mut op = self.relinked();
        if !self.is_erased() {
            op.remove_from_parent();
        }
    }

    pub(crate) fn let_loose(self) {
        self.scope().let_loose(Loose::Op(self.raw().ptr));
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
        self.let_loose();
    }

    /// Replaces the uses of each result, and erases the op.
    #[track_caller]
    pub fn replace_with(self, values: impl IntoIterator<Item = Value<'s>>) {
        let mut values = values.into_iter();
        for result in self.results() {
            result.replace_all_uses(values.next().expect("fewer values than results"));
        }
        self.erase();
    }

    /// A deep copy that is in no block; see [`Builder::copy`].
    pub(crate) fn detached_copy(self) -> Op<'s> {
        // The copy uses the values that this op does.
        let copy = Op::from_raw(melior::ir::Operation::clone(&self.relinked()).into_raw());
        copy.let_loose();
        for (original, copied) in self.with_nested().into_iter().zip(copy.with_nested()) {
            copied.set_loc(original.loc());
            copied.name().0.made_ops.add(copied);
        }
        copy
    }
}

impl<'s> fmt::Debug for Op<'s> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at {}", self.name(), self.loc())
    }
}
