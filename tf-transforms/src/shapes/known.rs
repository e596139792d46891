//! What is known of the contents of values, worked out only when a shape rule asks.

use std::cell::RefCell;

use phase2_lowering::Want;
use tf_dialect::limits::RANK;
use tf_dialect::prelude::*;

use crate::calls::{CallGraph, callee, passed_operands};
use crate::fold::{Fact, Folded, fold, may_evaluate, remembered};

pub(super) struct Known<'a, 's> {
    symbols: &'a SymbolTable<'s>,
    graph: &'a CallGraph<'s>,
    /// `None` for a value of which no element is known.
    contents: RefCell<Map<Value<'s>, Option<Fact<'s>>>>,
}

impl<'a, 's> Known<'a, 's> {
    pub(super) fn new(symbols: &'a SymbolTable<'s>, graph: &'a CallGraph<'s>) -> Known<'a, 's> {
        Known { symbols, graph, contents: RefCell::default() }
    }

    /// Drops the answers so far, which refined types may improve.
    pub(super) fn forget(&mut self) {
        self.contents.take();
    }

    /// The value that `value` is a plain copy of, perhaps in another function.
    fn source(&self, value: Value<'s>) -> Option<Value<'s>> {
        let index = value.index();
        let Some(op) = value.def() else {
            let func = Func::cast(value.arg_of()?.parent_op()?).filter(|func| value.arg_of() == Some(func.body()))?;
            let &[call] = self.graph.users(func) else { return None };
            return if call.kind().has(Traits::CALL) { call.get_operand(index) } else { None };
        };
        match op.kind() {
            Kind::Identity | Kind::IdentityN | Kind::StopGradient | Kind::Snapshot => op.get_operand(index),
            Kind::Island | Kind::Graph | Kind::Launch | Kind::Cluster => op.body().terminator().get_operand(index),
            _ => {
                let func = callee(self.symbols, op).filter(|func| func.region(0).blocks().len() == 1)?;
                func.terminator().get_operand(index)
            }
        }
    }

    /// The value that `value` is a copy of, through any number of copies and calls.
    pub(super) fn origin(&self, value: Value<'s>) -> Value<'s> {
        let copies = std::iter::successors(Some(value), |&copy| self.source(copy));
        copies.take(tf_dialect::limits::NESTING).last().unwrap_or(value)
    }

    /// [`origin`](Self::origin), also out of the branches that the value is passed to.
    pub(super) fn origin_outside_branches(&self, value: Value<'s>) -> Value<'s> {
        let passed_for = |arg: Value<'s>| {
            let func = Func::cast(arg.arg_of()?.parent_op()?).filter(|func| arg.arg_of() == Some(func.body()))?;
            let &[user] = self.graph.users(func) else { return None };
            if matches!(user.kind(), Kind::If | Kind::Case) { passed_operands(user).nth(arg.index()) } else { None }
        };
        let copies = std::iter::successors(Some(value), |&copy| self.source(copy).or_else(|| passed_for(copy)));
        copies.take(tf_dialect::limits::NESTING).last().unwrap_or(value)
    }

    /// The type of a value, and its elements as far as they follow from constants and shapes through small tensors.
    pub(super) fn fact(&self, value: Value<'s>) -> Fact<'s> {
        // Each value is on the stack twice: to queue what it needs, and then to compute it. Chains may be long.
        let mut stack = Few::from_elem((value, false), 1);
        while let Some((value, ready)) = stack.pop() {
            if ready {
                let found = self.source(value).map_or_else(|| self.computed(value), |source| self.so_far(source));
                self.contents.borrow_mut().insert(value, found);
            } else if value.constant_attr().is_none() && is_small(value) && !self.contents.borrow().contains_key(&value)
            {
                self.contents.borrow_mut().insert(value, None);
                stack.push((value, true));
                match (self.source(value), value.def().filter(|&op| may_evaluate(op))) {
                    (Some(source), _) => stack.push((source, false)),
                    (_, Some(op)) => stack.extend(op.operands().map(|operand| (operand, false))),
                    _ => {}
                }
            }
        }
        self.so_far(value).unwrap_or(Fact::Type(value.ty()))
    }

    fn so_far(&self, value: Value<'s>) -> Option<Fact<'s>> {
        match value.constant_attr() {
            Some(attr) => Fact::of_constant(attr),
            None => *self.contents.borrow().get(&value)?,
        }
    }

    /// The elements of an op's result, from what is known of its operands' by now.
    fn computed(&self, value: Value<'s>) -> Option<Fact<'s>> {
        let op = value.def()?;
        if matches!(op.kind(), Kind::Shape | Kind::ShapeN) {
            return Fact::of_shape(value.ty(), op.get_operand(value.index())?.ty().shape()?);
        }
        if let Some(folded) = fold(op, &|operand| self.so_far(operand)?.constant()) {
            return match *folded.get(value.index())? {
                Folded::Constant(attr) => Fact::of_constant(attr),
                Folded::Value(other) => self.so_far(other),
            };
        }
        let may_be_sizes = |value: Value| value.dtype().is_integer() && is_small(value);
        if !may_evaluate(op) || !op.operands().chain([value]).all(may_be_sizes) {
            return None;
        }
        let operands: Few<Fact> =
            op.operands().map(|operand| self.so_far(operand).unwrap_or(Fact::Type(operand.ty()))).collect();
        let result = *remembered(op, &operands, Want::Values)?.get(value.index())?;
        if matches!(result, Fact::Type(_)) { None } else { Some(result) }
    }
}

/// Whether a value could be, or lead to, a shape.
fn is_small(value: Value) -> bool {
    value.ty().num_elements().map_or(value.dtype().is_integer(), |count| count <= 2 * RANK as i64)
}
