//! Replaces the handles and lists that a branch only pretends to give.
//!
//! For its gradient, a conditional returns what each branch computes on the way, and the other branches fill those
//! places with a `FakeParam`, which nothing looks at. XLA has no such handle or list. The variable of the real branch
//! serves as well, and so does a list that is made as the real one is.
//! ```text
//! If { yield %v, PushBack(EmptyTensorList(%shape, %size), %x) }
//! else { yield FakeParam, FakeParam }              =>        else { yield %v, EmptyTensorList(%shape, %size) }
//! ```

use tf_dialect::prelude::*;

/// `branches` are the regions of one conditional, or the bodies of its functions. `first_branch` gives that of another.
pub fn replace<'s>(branches: &[Block<'s>], first_branch: impl Fn(Op<'s>) -> Option<Block<'s>>) {
    let given = |block: Block<'s>, index: usize| block.terminator().get_operand(index).map(uncast);
    for &block in branches {
        let last = block.terminator();
        for index in 0..last.num_operands() {
            let value = last.operand(index);
            let is_handle = value.is_resource() || value.is_variant();
            let Some(fake) = uncast(value).def_of(Kind::FakeParam) else { continue };
            if !is_handle {
                continue;
            }
            let stand_in = branches.iter().filter(|&&other| other != block).find_map(|&other| {
                let real = origin(given(other, index)?, &first_branch);
                repeat(real, other, Builder::before(last).at(fake.loc()), block)
            });
            if let Some(stand_in) = stand_in {
                // A handle must stay recognizable, and a function's signature must stay true.
                last.set_operand(index, stand_in);
                if let Some(func) = block.parent_op().and_then(Func::cast) {
                    func.sync_type();
                }
                erase_unused(value);
            }
        }
    }
}

fn uncast(mut value: Value) -> Value {
    while let Some(cast) = value.def_of(Kind::Cast) {
        value = cast.operand(0);
    }
    value
}

/// Erases a fake, with its casts.
fn erase_unused(value: Value) {
    let mut next = value.def();
    while let Some(op) = next.filter(|op| op.is_unused()) {
        next = op.get_operand(0).and_then(Value::def);
        op.erase();
    }
}

/// The handle or the new list that `value` comes from.
fn origin<'s>(mut value: Value<'s>, first_branch: impl Fn(Op<'s>) -> Option<Block<'s>>) -> Value<'s> {
    use Kind::*;
    while let Some(op) = value.def() {
        let earlier = match op.kind() {
            Cast | TensorListPushBack | TensorListPopBack | TensorListSetItem => op.get_operand(0),
            While | WhileRegion => op.get_operand(value.index()),
            If | Case | IfRegion | CaseRegion => {
                first_branch(op).and_then(|block| block.terminator().get_operand(value.index()))
            }
            _ => None,
        };
        let Some(earlier) = earlier else { break };
        value = earlier;
    }
    value
}

/// What stands in `block` for a value of its sibling `other`.
fn repeat<'s>(real: Value<'s>, other: Block<'s>, b: Builder<'s>, block: Block<'s>) -> Option<Value<'s>> {
    let owner = other.parent_op()?;
    let shared = |value: Value<'s>| match value.arg_of() {
        Some(home) if home == other => block.args().nth(value.index()),
        _ if owner.is(Kind::Func) || value.is_defined_in(owner) => None,
        _ => Some(value),
    };
    if let Some(value) = shared(real) {
        return Some(value);
    }
    let maker = real.def()?;
    let contents = match maker.kind() {
        Kind::EmptyTensorList | Kind::TensorListReserve => None,
        Kind::TensorListFromTensor => Some((maker.operand(0), maker.operand(0).ty().static_shape()?)),
        _ => return None,
    };
    let sizes = maker.operands().skip(usize::from(contents.is_some()));
    if !sizes.clone().all(|size| size.constant_attr().is_some() || shared(size).is_some()) {
        return None;
    }
    let fake = |(tensor, dims): (Value<'s>, &[i64])| {
        b.op(Kind::FakeParam).attr("shape", tf_dialect::attrs::shape(real.cx(), Some(dims))).result(tensor.ty()).value()
    };
    let copied = |size: Value<'s>| shared(size).or_else(|| Some(b.copy(size.def()?).result(0)));
    let sizes: Few<Value> = sizes.map(copied).collect::<Option<_>>()?;
    Some(b.op_like(maker).operands(contents.map(fake)).operands(sizes).result(real.ty()).value())
}
