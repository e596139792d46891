//! What the flow of a cluster's values tells of its variables, where names tell nothing. A variable is given as the
//! index of its argument.

use tf_dialect::prelude::*;

use crate::metrics::is_product;

/// Far fewer ops lie between a weight and its products, or in an optimizer's update.
const MOST_OPS: usize = 128;

/// Each variable that is an optimizer's state, with the variable that it is kept for. `updates` has each variable that
/// `func` updates, with its new value.
///
/// Such a variable only meets values of its own type, and its new value goes into the new value of the other.
pub fn optimizer_state<'s>(func: Func<'s>, updates: &[(usize, Value<'s>)]) -> Map<usize, usize> {
    let is_state = |&&(variable, new): &&(usize, Value)| {
        let keeps_type = |user: &Op| user.result_types().all(|ty| ty == new.ty());
        func.body().arg(variable).users().iter().all(keeps_type)
    };
    let states: Map<Value, usize> = updates.iter().filter(is_state).map(|&(variable, new)| (new, variable)).collect();
    let mut owners = Map::default();
    for &(owner, new) in updates.iter().filter(|(_, new)| !states.contains_key(new)) {
        for state in ingredients(new).iter().filter_map(|value| states.get(value)) {
            owners.entry(*state).or_insert(owner);
        }
    }
    owners
}

/// The products and convolutions that take one of `weights` or give its gradient, each by its id.
pub fn products<'s>(
    func: Func<'s>,
    weights: impl Iterator<Item = usize>,
    updates: impl Iterator<Item = (usize, Value<'s>)>,
) -> Map<usize, usize> {
    let mut owners = Map::default();
    for (weight, new) in updates {
        let products = ingredients(new).into_iter().filter_map(Value::def).filter(|&op| is_product(op));
        owners.extend(products.map(|op| (op.id(), weight)));
    }
    for weight in weights {
        owners.extend(products_of(func.body().arg(weight)).into_iter().map(|op| (op.id(), weight)));
    }
    owners
}

fn products_of(weight: Value) -> Vec<Op> {
    use Kind::*;
    let copies = nearest(weight, |value| {
        let is_copy =
            |op: &Op| matches!(op.kind(), ReadVariableOp | Identity | Cast | Reshape | Transpose | XlaSharding);
        value.users().into_iter().filter(is_copy).map(|op| op.result(0)).collect()
    });
    copies.into_iter().flat_map(Value::users).filter(|&op| is_product(op)).collect()
}

/// The values of its own size that a variable's new value is made of, back to its gradient. A scalar has none.
fn ingredients(new: Value) -> IndexSet<Value> {
    let elements =
        |value: Value| value.ty().static_shape()?.iter().try_fold(1i64, |count, &size| count.checked_mul(size));
    let Some(size @ 2..) = elements(new) else { return IndexSet::default() };
    nearest(new, |value| {
        let operands = value.def().filter(|&op| !is_product(op)).into_iter().flat_map(Op::operands);
        operands.take(MOST_OPS).filter(|&operand| elements(operand) == Some(size)).collect()
    })
}

/// `start` and the first values that `next` leads to from it.
fn nearest<'s>(start: Value<'s>, next: impl Fn(Value<'s>) -> Vec<Value<'s>>) -> IndexSet<Value<'s>> {
    let mut found = IndexSet::from_iter([start]);
    for index in 0..MOST_OPS {
        let Some(&value) = found.get_index(index) else { break };
        found.extend(next(value));
    }
    found
}
