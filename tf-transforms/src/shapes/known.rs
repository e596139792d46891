//! What is known of the contents of values, worked out only when a shape rule asks.

use std::cell::RefCell;

use tf_dialect::limits::RANK;
use tf_dialect::prelude::*;

use crate::calls::{CallGraph, callee, passed_operands};
use crate::fold::{Folded, fold, may_evaluate, vector};
use tf_dialect::semantics::strided_slice::{self, Masks};

/// The elements of an integer scalar or vector, some of which may be unknown.
pub(super) type Entries = Few<Option<i64>>;

/// How many ops a partly known vector is traced through.
const DEEPEST_TRACE: usize = 12;

pub(super) struct Known<'a, 's> {
    symbols: &'a SymbolTable<'s>,
    graph: &'a CallGraph<'s>,
    constants: RefCell<Map<Value<'s>, Option<Attr<'s>>>>,
    entries: RefCell<Map<Value<'s>, Option<Entries>>>,
}

impl<'a, 's> Known<'a, 's> {
    pub(super) fn new(symbols: &'a SymbolTable<'s>, graph: &'a CallGraph<'s>) -> Known<'a, 's> {
        Known { symbols, graph, constants: RefCell::default(), entries: RefCell::default() }
    }

    /// Drops the answers so far, which refined types may improve.
    pub(super) fn forget(&mut self) {
        (self.constants, self.entries) = Default::default();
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

    /// The contents of a value, if it is a constant op's, or is small and computed from such.
    pub(super) fn constant(&self, value: Value<'s>) -> Option<Attr<'s>> {
        let so_far = |value: Value<'s>| value.constant_attr().or_else(|| *self.constants.borrow().get(&value)?);
        // Each value is on the stack twice: to queue what it needs, and then to compute it. Chains may be long.
        let mut stack = vec![(value, false)];
        while let Some((value, ready)) = stack.pop() {
            if ready {
                let found = self.source(value).map_or_else(|| computed(value, &so_far), so_far);
                self.constants.borrow_mut().insert(value, found);
            } else if value.constant_attr().is_none()
                && is_small(value)
                && !self.constants.borrow().contains_key(&value)
            {
                self.constants.borrow_mut().insert(value, None);
                stack.push((value, true));
                match (self.source(value), value.def().filter(|&op| may_evaluate(op))) {
                    (Some(source), _) => stack.push((source, false)),
                    (_, Some(op)) => stack.extend(op.operands().map(|operand| (operand, false))),
                    _ => {}
                }
            }
        }
        so_far(value)
    }

    pub(super) fn entries(&self, value: Value<'s>) -> Option<Entries> {
        self.trace(value, DEEPEST_TRACE)
    }

    fn trace(&self, value: Value<'s>, depth: usize) -> Option<Entries> {
        let of_constant = |attr: Attr| {
            let tensor = attr.as_tensor().filter(|tensor| tensor.len() <= 2 * RANK)?;
            (0..tensor.len()).map(|index| tensor.int(index).map(Some)).collect()
        };
        if let Some(attr) = value.constant_attr() {
            return of_constant(attr);
        }
        if let Some(entries) = self.entries.borrow().get(&value) {
            return entries.clone();
        }
        let traced = depth.checked_sub(1).and_then(|depth| self.trace_definition(value, depth));
        let complete = traced.clone().filter(|entries| entries.iter().all(Option::is_some));
        let entries = complete.or_else(|| of_constant(self.constant(value)?)).or(traced).or_else(|| {
            let count = value.ty().num_elements().filter(|&count| count <= RANK as i64)?;
            Some(Entries::from_elem(None, count as usize))
        });
        self.entries.borrow_mut().insert(value, entries.clone());
        entries
    }

    fn trace_definition(&self, value: Value<'s>, depth: usize) -> Option<Entries> {
        if let Some(source) = self.source(value) {
            return self.trace(source, depth);
        }
        let op = value.def()?;
        let of_rank = |rank: usize, value: Value<'s>| {
            if value.ty().rank() == Some(rank) { self.trace(value, depth) } else { None }
        };
        let int = |value: Value<'s>| if let [only] = self.trace(value, depth)?[..] { only } else { None };
        let joined = |rank: usize, count: usize| {
            let pieces: Option<Vec<Entries>> = op.operands().take(count).map(|piece| of_rank(rank, piece)).collect();
            let all: Entries = pieces?.into_iter().flatten().collect();
            if all.len() <= 2 * RANK { Some(all) } else { None }
        };
        match op.kind() {
            Kind::Shape | Kind::ShapeN => {
                let sizes = op.operand(value.index()).ty().shape()?;
                Some(sizes.iter().map(|&size| (size >= 0).then_some(size)).collect())
            }
            // Rows make a table of paddings, as where the host pads a partial batch.
            Kind::Pack
                if op.get_operand(0)?.ty().rank() == Some(1) && op.attr_or_default("axis")?.as_int() == Some(0) =>
            {
                joined(1, op.num_operands())
            }
            Kind::Pack => joined(0, op.num_operands()),
            Kind::ConcatV2 => joined(1, op.num_operands() - 1),
            Kind::Unpack => Some(Entries::from_elem(*of_rank(1, op.operand(0))?.get(value.index())?, 1)),
            Kind::StridedSlice => Some(slice_of_vector(op, &of_rank(1, op.operand(0))?, &int)?.0),
            Kind::GatherV2 => {
                let entries = of_rank(1, op.operand(0))?;
                let pick = |index: Option<i64>| *entries.get(usize::try_from(index?).ok()?)?;
                Some(self.trace(op.operand(1), depth)?.into_iter().map(pick).collect())
            }
            Kind::Cast if matches!(value.dtype(), DType::I32 | DType::I64) => {
                let fits = |entry: Option<i64>| entry.filter(|&number| i32::try_from(number).is_ok());
                Some(self.trace(op.operand(0), depth)?.into_iter().map(fits).collect())
            }
            _ => None,
        }
    }
}

/// Whether a value could be, or lead to, a shape.
fn is_small(value: Value) -> bool {
    value.ty().num_elements().map_or(value.dtype().is_integer(), |count| count <= 2 * RANK as i64)
}

fn computed<'s>(value: Value<'s>, constants: &dyn Fn(Value<'s>) -> Option<Attr<'s>>) -> Option<Attr<'s>> {
    let op = value.def()?;
    if op.is(Kind::ShapeN) {
        return Some(vector(value.ty(), op.operand(value.index()).ty().static_shape()?)?.to_attr());
    }
    match *fold(op, constants)?.get(value.index())? {
        Folded::Constant(attr) => Some(attr),
        Folded::Value(other) => constants(other),
    }
}

/// The items of a vector that a StridedSlice picks, and whether it gives a scalar. `int` reads a constant bound.
pub(crate) fn slice_of_vector<'s, T: Copy>(
    op: Op<'s>,
    items: &[T],
    int: &dyn Fn(Value<'s>) -> Option<i64>,
) -> Option<(Few<T>, bool)> {
    let (begin, end, stride) = (int(op.operand(1)), int(op.operand(2)), int(op.operand(3))?);
    let masks = Masks::read(|name| op.int_attr(name));
    let slice = strided_slice::resolve(&[items.len() as i64], &[begin], &[end], &[stride], masks).ok()?;
    let axis = slice.axes[0];
    if axis.count < 0 || slice.result.len() > 1 {
        return None;
    }
    let start = axis.start?;
    Some(((0..axis.count).map(|step| items[(start + step * axis.stride) as usize]).collect(), slice.result.is_empty()))
}
