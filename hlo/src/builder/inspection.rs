//! How a value was made, for callers that reason about the counters of loops.

use super::Value;
use crate::{Binary, Direction, Element, Op, Unary};

/// The instruction that made a value, if it is simple arithmetic.
#[derive(Clone, Copy)]
pub enum Definition<'b> {
    /// Arithmetic or logic, with its left and right operands.
    Binary(Binary, Value<'b>, Value<'b>),
    /// A comparison, with its left and right operands.
    Compare(Direction, Value<'b>, Value<'b>),
    /// This value, in another element type.
    Convert(Value<'b>),
    /// The logical or bitwise opposite of this value.
    Not(Value<'b>),
    /// A boolean from a choice of two branches, of which the second gives false: it holds only if the index is 0.
    OnlyIfZero(Value<'b>),
    /// Any instruction that the variants above do not describe.
    Other,
}

impl<'b> Value<'b> {
    /// The instruction that made this value.
    pub fn definition(self) -> Definition<'b> {
        let graph = self.b.graph.borrow();
        let source = &graph[self.id];
        let operand = |index: usize| self.b.value(source.operands[index]);
        match &source.op {
            Op::Binary(binary) => Definition::Binary(*binary, operand(0), operand(1)),
            Op::Compare(direction, _) => Definition::Compare(*direction, operand(0), operand(1)),
            Op::Convert => Definition::Convert(operand(0)),
            Op::Unary(Unary::Not) => Definition::Not(operand(0)),
            Op::Case(branches) if branches.len() == 2 && self.element() == Element::Pred => {
                match &graph[graph.regions[branches[1]].results[0]].op {
                    Op::Constant(data) if data[..] == [0] => Definition::OnlyIfZero(operand(0)),
                    _ => Definition::Other,
                }
            }
            _ => Definition::Other,
        }
    }
}
