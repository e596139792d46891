//! Optionals, in which the gradient of a branch keeps its intermediate values: lists with room for one element.

use super::prelude::*;
use super::tensor_lists::{pop, push};
use crate::types::fits;
use crate::walk::{Length, List};
use tf_dialect::TfType;

family! { "lists, arrays and stacks":
    OptionalNone => Items(|op| Ok(vec![Item::List(List::none(op.cx()))])),
    OptionalFromValue => Items(|op| op.for_each_alternative(0, &[1], from_value)),
    OptionalGetValue => Items(|op| value_of(op, op.item(0)?)),
    OptionalHasValue => One(has_value),
}

fn from_value(op: Node) -> Result<Vec<Item>> {
    require!(op.arity() == 1, "holds {} values, but only one is supported", op.arity(); "make an optional of each");
    push(op, List { element_type: op.op.operand(0).dtype().unranked(op.cx()), ..List::none(op.cx()) }, 0)
}

fn is_present<'a>(op: Node<'a>, optional: List<'a>) -> Value<'a> {
    optional.length.value(op.b).gt(0)
}

fn has_value(op: Node) -> Result<Value> {
    match op.item(0)?.lists().into_iter().map(|optional| is_present(op, optional)).reduce(|any, one| any | one) {
        Some(any) => Ok(any),
        None => refuse!("needs an optional, but gets {}", op.item(0)?.describe()),
    }
}

fn value_of<'a>(op: Node<'a>, optional: Item<'a>) -> Result<Vec<Item<'a>>> {
    let each = match optional {
        Item::List(list) => return content(op, list),
        Item::Alternatives(each) => each,
        other => refuse!("needs an optional, but gets {}", other.describe()),
    };
    if each.depth > 0 {
        let contents: Vec<_> = each.items.iter().map(|&item| value_of(op, item)).try_collect()?;
        return Ok(vec![each.unwrapped(op.walk, contents.concat())]);
    }
    // Each branch of a conditional's gradient reads what the same branch of the conditional gave.
    let is_in_gradient = op.op.loc().node_name().is_some_and(|name| name.contains("_grad/"));
    match op.walk.current_branch() {
        Some(branch) if is_in_gradient && branch.count == each.items.len() => value_of(op, each.items[branch.index]),
        _ => whichever_is_present(op, optional.lists()),
    }
}

fn content<'a>(op: Node<'a>, optional: List<'a>) -> Result<Vec<Item<'a>>> {
    let element_type = if optional.buffer.is_some() { optional.element_type } else { op.result_type(0)? };
    Ok(pop(op, List { length: Length::Static(Dim::ONE), element_type, ..optional })?.split_off(1))
}

/// Chooses at run time among the optionals of the declared type.
fn whichever_is_present<'a>(op: Node<'a>, mut optionals: Vec<List<'a>>) -> Result<Vec<Item<'a>>> {
    let declared = op.result_type(0)?;
    optionals.retain(|optional| match (optional.buffer, optional.inner_lengths) {
        (Some(rows), None) => fits(&Shape::new(rows.element(), &rows.dims()[1..]), declared),
        (Some(_), Some(_)) => declared.is_variant(),
        (None, _) => false,
    });
    let Some(last) = optionals.pop() else { refuse!("declares a {declared}, which no branch puts in the optional") };
    let mut chosen = content(op, last)?[0];
    for optional in optionals {
        chosen = match (content(op, optional)?[0], chosen) {
            (Item::Tensor(x), Item::Tensor(y)) if x.shape() == y.shape() => {
                Item::Tensor(is_present(op, optional).select(x, y))
            }
            (x, y) => refuse!(
                "gives either {} or {}, but XLA needs one static shape", x.describe(), y.describe();
                "pad the values to one shape in every branch"
            ),
        };
    }
    Ok(vec![chosen])
}
