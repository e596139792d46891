//! SSA values and their uses.

use std::fmt;

use melior::ir::ValueLike;
use mlir_sys::*;

use crate::scope::Scope;
use crate::{Block, Few, Loc, Op, Type, shim};

handle! {
    /// An op's result or a block's argument.
    Value(MlirValue, melior::ir::Value<'s, 's>)
}

/// One operand of one op.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Use<'s> {
    /// The user.
    pub op: Op<'s>,
    /// The position among its operands.
    pub index: usize,
}

impl<'s> Use<'s> {
    /// The value that is used here now.
    pub fn get(self) -> Value<'s> {
        self.op.operand(self.index)
    }

    /// Uses another value here.
    pub fn set(self, value: Value<'s>) {
        self.op.set_operand(self.index, value);
    }
}

impl<'s> Value<'s> {
    /// The type.
    #[inline]
    pub fn ty(self) -> Type<'s> {
        // SAFETY: live handle.
        Type::from_raw(self.cx(), unsafe { mlirValueGetType(self.raw()) })
    }

    /// Replaces the type.
    pub fn set_type(self, ty: Type<'s>) {
        self.melior().set_type(ty.stored_in(Scope::of(self.cx()).will_change().cx).melior());
    }

    /// The position among its op's results or its block's arguments.
    #[inline]
    pub fn index(self) -> usize {
        // SAFETY: each getter follows the test for its kind of value.
        let index = unsafe {
            if self.melior().is_block_argument() {
                mlirBlockArgumentGetArgNumber(self.raw())
            } else {
                mlirOpResultGetResultNumber(self.raw())
            }
        };
        index as usize
    }

    /// The op that this is a result of; `None` for a block's argument.
    #[inline]
    pub fn def(self) -> Option<Op<'s>> {
        // SAFETY: live handle.
        Op::from_nullable(unsafe { shim::bridgeValueGetDefiningOperation(self.raw()) })
    }

    /// The block that this is an argument of; `None` for a result.
    #[inline]
    pub fn arg_of(self) -> Option<Block<'s>> {
        // SAFETY: the getter follows the test for its kind of value.
        self.melior().is_block_argument().then(|| Block::from_raw(unsafe { mlirBlockArgumentGetOwner(self.raw()) }))
    }

    /// Whether no op has this as an operand.
    #[inline]
    pub fn is_unused(self) -> bool {
        // SAFETY: live handle.
        unsafe { mlirValueGetFirstUse(self.raw()) }.ptr.is_null()
    }

    /// Not public, because changing an op's operands would invalidate the cursor.
    #[inline]
    fn live_operands(self) -> impl Iterator<Item = MlirOpOperand> {
        let unless_null = |operand: MlirOpOperand| Some(operand).filter(|operand| !operand.ptr.is_null());
        // SAFETY: the callers finish with the list before any change, so each link is live.
        unsafe {
            std::iter::successors(unless_null(mlirValueGetFirstUse(self.raw())), move |&operand| {
                unless_null(mlirOpOperandGetNextUse(operand))
            })
        }
    }

    #[inline]
    fn live_uses(self) -> impl Iterator<Item = Use<'s>> {
        // SAFETY: as in `live_operands`.
        self.live_operands().map(|operand| unsafe {
            Use {
                op: Op::from_raw(mlirOpOperandGetOwner(operand)),
                index: mlirOpOperandGetOperandNumber(operand) as usize,
            }
        })
    }

    /// The block that defines this; `None` for a result of an erased op.
    pub fn block(self) -> Option<Block<'s>> {
        self.def().map_or_else(|| self.arg_of(), Op::parent_block)
    }

    /// Whether this is defined inside one of the regions of `op`, at any depth.
    pub fn is_defined_in(self, op: Op<'s>) -> bool {
        self.block().and_then(Block::parent_op).is_some_and(|parent| op.contains(parent))
    }

    /// That of the op that defines it, or that holds its block.
    pub fn loc(self) -> Loc<'s> {
        self.def().or_else(|| self.arg_of()?.parent_op()).map_or_else(Loc::unknown, Op::loc)
    }

    /// The uses as they are now, most recently made first.
    pub fn uses(self) -> Few<Use<'s>> {
        self.live_uses().collect()
    }

    /// The op of each use as it is now; an op appears once for each operand.
    pub fn users(self) -> Few<Op<'s>> {
        let mut users = Few::new();
        self.push_users(&mut users);
        users
    }

    pub(crate) fn push_users(self, users: &mut Few<Op<'s>>) {
        // SAFETY: as in `live_operands`.
        self.live_operands().for_each(|operand| users.push(Op::from_raw(unsafe { mlirOpOperandGetOwner(operand) })));
    }

    /// The use, if there is exactly one.
    pub fn only_use(self) -> Option<Use<'s>> {
        let mut uses = self.live_uses();
        uses.next().filter(|_| uses.next().is_none())
    }

    /// Makes each user of this use `with`.
    pub fn replace_all_uses(self, with: Value<'s>) {
        if self != with {
            Scope::of(self.cx()).will_link();
            // SAFETY: live handles; MLIR would loop for ever on equal ones.
            unsafe { mlirValueReplaceAllUsesOfWith(self.raw(), with.raw()) }
        }
    }

    /// [`Value::replace_all_uses`] for the wanted uses.
    pub fn replace_uses_if(self, with: Value<'s>, mut wanted: impl FnMut(Use<'s>) -> bool) {
        self.uses().into_iter().filter(|&operand| wanted(operand)).for_each(|operand| operand.set(with));
    }

    /// Replaces the uses by `op` and by the ops nested in it.
    pub fn replace_uses_within(self, op: Op<'s>, with: Value<'s>) {
        self.replace_uses_if(with, |operand| op.contains(operand.op));
    }
}

impl<'s> fmt::Debug for Value<'s> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.def() {
            Some(op) => write!(f, "{op:?}#{}: {}", self.index(), self.ty()),
            None => write!(f, "%arg{}: {}", self.index(), self.ty()),
        }
    }
}
