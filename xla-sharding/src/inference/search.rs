//! Follows a value to an annotation, through calls, loops and the ops that keep each element where it is.

use std::collections::VecDeque;

use tf_dialect::calls::callee;
use tf_dialect::prelude::*;

use super::{Choice, Origin, annotations};

pub struct Search<'a, 's> {
    symbols: &'a SymbolTable<'s>,
    call: Op<'s>,
    /// The values that are known to lead to no annotation, so that each is visited once however many lead to it.
    barren_after: Set<Value<'s>>,
    barren_before: Set<Value<'s>>,
}

impl<'a, 's> Search<'a, 's> {
    pub fn new(symbols: &'a SymbolTable<'s>, call: Op<'s>) -> Self {
        Search { symbols, call, barren_after: Set::default(), barren_before: Set::default() }
    }

    /// The nearest annotation among the users of an argument.
    pub fn after(&mut self, arg: Value<'s>) -> Result<Option<Choice<'s>>> {
        let (mut pending, mut visited) = (VecDeque::from([arg]), Few::new());
        while let Some(value) = pending.pop_front() {
            if !self.barren_after.insert(value) {
                continue;
            }
            visited.push(value);
            for Use { op, index } in value.uses() {
                let found = if op.is(Kind::XlaSharding) {
                    Some(self.annotation(op)?)
                } else {
                    annotations::placed(op).map(Some)
                };
                if let Some(choice) = found {
                    for value in &visited {
                        self.barren_after.remove(value);
                    }
                    return Ok(choice);
                }
                if op.is(Kind::WhileRegion) {
                    pending.extend(op.blocks().filter_map(|block| block.args().nth(index)));
                } else if matches!((op.kind(), index), (Kind::Cast | Kind::XlaAllReduce, 0))
                    || is_elementwise(op) && keeps_shape(op, value)
                {
                    pending.push_back(op.result(0));
                } else if let Some(func) = callee(self.symbols, op) {
                    pending.extend(func.args().nth(index));
                }
            }
        }
        Ok(None)
    }

    /// The first annotation among the sources of a returned value.
    pub fn before(&mut self, returned: Value<'s>) -> Result<Option<Choice<'s>>> {
        let (mut pending, mut visited) = (vec![returned], Few::new());
        while let Some(value) = pending.pop() {
            let Some(op) = value.def() else { continue };
            if !self.barren_before.insert(value) {
                continue;
            }
            visited.push(value);
            let choice = self.annotation(op)?.or_else(|| annotations::placed(op));
            if choice.is_some() || op.is(Kind::XlaSharding) {
                for value in &visited {
                    self.barren_before.remove(value);
                }
                return Ok(choice);
            }
            if op.is(Kind::WhileRegion) {
                pending.extend(op.region(1).entry().terminator().get_operand(value.index()));
            } else if is_elementwise(op) {
                pending.extend(op.operands());
            } else if let Some(func) = callee(self.symbols, op) {
                pending.extend(func.terminator().get_operand(value.index()));
            }
        }
        Ok(None)
    }

    fn annotation(&self, op: Op<'s>) -> Result<Option<Choice<'s>>> {
        Ok(annotations::stated(self.call, op)?.map(|attr| Choice { attr, origin: Origin::Annotation(op.sent()) }))
    }
}

/// The set is TensorFlow's. A larger one would be as sound, but would shard a program's interface differently.
fn is_elementwise(op: Op) -> bool {
    let kind = op.kind();
    matches!(kind, Kind::Identity | Kind::ReadVariableOp | Kind::AddV2 | Kind::Mul | Kind::Sub)
        || kind.has(Traits::SAME_OPERANDS_AND_RESULT_TYPE) && op.num_operands() <= 2 && op.num_results() == 1
}

/// Whether `op` does not broadcast its `operand`, as far as static sizes tell.
fn keeps_shape<'s>(op: Op<'s>, operand: Value<'s>) -> bool {
    let known =
        |value: Value<'s>| Some(value.ty().shape()?.iter().filter(|&&size| size != DYNAMIC).collect::<Few<_>>());
    !op.kind().has(Traits::BROADCASTS) || known(operand).is_some_and(|sizes| Some(sizes) == known(op.result(0)))
}
