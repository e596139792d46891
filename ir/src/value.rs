//! SSA values and their uses.

use std::fmt;

use mlir_sys::*;

use crate::{Block, Few, Loc, Op, Type};

handle! {
    /// An op's result or a block's argument.
    Value(MlirValue)
}

/// One operand of one op.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Use {
    pub op: Op,
    pub index: usize,
}

impl Use {
    pub fn get(self) -> Value {
        self.op.operand(self.index)
    }

    pub fn set(self, value: Value) {
        self.op.set_operand(self.index, value);
    }
}

impl Value {
    pub fn set_type(self, ty: Type) {
        // SAFETY: live handles.
        unsafe { mlirValueSetType(self.raw(), ty.raw()) }
    }

    /// The block that defines this; `None` for a result of an erased op.
    pub fn block(self) -> Option<Block> {
        self.def().map_or_else(|| self.arg_of(), Op::parent_block)
    }

    /// Whether this is defined inside one of the regions of `op`, at any depth.
    pub fn is_defined_in(self, op: Op) -> bool {
        self.block().and_then(Block::parent_op).is_some_and(|parent| op.contains(parent))
    }

    pub fn loc(self) -> Loc {
        self.def().or_else(|| self.arg_of()?.parent_op()).map_or_else(Loc::unknown, Op::loc)
    }

    /// The uses as they are now, most recently made first.
    pub fn uses(self) -> Few<Use> {
        self.live_uses().collect()
    }

    /// The op of each use as it is now; an op appears once for each operand.
    pub fn users(self) -> Few<Op> {
        self.live_uses().map(|operand| operand.op).collect()
    }

    /// The use, if there is exactly one.
    pub fn only_use(self) -> Option<Use> {
        let mut uses = self.live_uses();
        uses.next().filter(|_| uses.next().is_none())
    }

    pub fn replace_all_uses(self, with: Value) {
        if self != with {
            // SAFETY: live handles; MLIR would loop for ever on equal ones.
            unsafe { mlirValueReplaceAllUsesOfWith(self.raw(), with.raw()) }
        }
    }

    pub fn replace_uses_if(self, with: Value, mut wanted: impl FnMut(Use) -> bool) {
        self.uses().into_iter().filter(|&operand| wanted(operand)).for_each(|operand| operand.set(with));
    }

    /// Replaces the uses by `op` and by the ops nested in it.
    pub fn replace_uses_within(self, op: Op, with: Value) {
        self.replace_uses_if(with, |operand| op.contains(operand.op));
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.def() {
            Some(op) => write!(f, "{op:?}#{}: {}", self.index(), self.ty()),
            None => write!(f, "%arg{}: {}", self.index(), self.ty()),
        }
    }
}
