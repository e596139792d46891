//! Types that follow from what later ops do with a value: tensor lists, variables and restored tensors.

use tf_dialect::prelude::*;
use tf_dialect::types::join;

pub(super) fn applies(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, EmptyTensorList | TensorListReserve | TensorListFromTensor | VarHandleOp | Restore | RestoreV2)
}

pub(super) fn result_types<'s>(op: Op<'s>) -> Option<Few<Type<'s>>> {
    let holding = |subtype: Type<'s>| Few::from_elem(op.result(0).ty().with_subtypes(&[subtype]), 1);
    match op.kind() {
        Kind::Restore | Kind::RestoreV2 => {
            Some(op.results().map(|value| restored_type(value).unwrap_or(value.ty())).collect())
        }
        Kind::VarHandleOp => variable_contents(op.result(0)).map(holding),
        _ => Some(holding(list_element(op)?).into_iter().map(|list| list.with_shape(&[])).collect()),
    }
}

/// A restored tensor has the shape of the variable that it is assigned to.
fn restored_type(restored: Value) -> Option<Type> {
    let mut copies = vec![restored];
    while let Some(value) = copies.pop() {
        for user in value.users() {
            match user.kind() {
                Kind::Identity | Kind::Cast => copies.push(user.result(0)),
                Kind::AssignVariableOp => return user.operand(0).subtype(),
                _ => {}
            }
        }
    }
    None
}

/// What a variable holds, if it is only read and assigned.
fn variable_contents<'s>(handle: Value<'s>) -> Option<Type<'s>> {
    let (mut assigned, mut read) = (Vec::new(), Vec::new());
    for user in handle.users() {
        match user.kind() {
            Kind::AssignVariableOp => assigned.push(user.operand(1).ty()),
            Kind::ReadVariableOp => read.push(user.result(0).ty()),
            _ => return None,
        }
    }
    let common = |types: Vec<Type<'s>>| types.iter().try_fold(*types.first()?, |all, &ty| join(all, ty));
    [common(assigned), common(read)].into_iter().flatten().reduce(super::dims::meet)
}

/// The one static type of all that is put into a new list, if the list goes nowhere else.
fn list_element<'s>(init: Op<'s>) -> Option<Type<'s>> {
    use Kind::*;
    let row_of = |rows: Value<'s>| Some(rows.ty().with_shape(rows.ty().shape()?.get(1..)?));
    let mut written = Vec::new();
    if init.is(TensorListFromTensor) {
        written.push(row_of(init.operand(0))?);
    }
    let (mut versions, mut shape_queries) = (IndexSet::from_iter([init.result(0)]), Vec::new());
    let mut done = 0;
    while let Some(&list) = versions.get_index(done) {
        done += 1;
        for Use { op, index } in list.uses() {
            match op.kind() {
                TensorListPushBack | TensorListSetItem | TensorListScatterIntoExistingList if index == 0 => {
                    let last = op.operands().next_back()?;
                    written.push(if op.is(TensorListScatterIntoExistingList) {
                        row_of(op.operand(1))?
                    } else {
                        last.ty()
                    });
                    versions.insert(op.result(0));
                }
                TensorListPopBack | TensorListResize | Identity | IdentityN | StopGradient => {
                    versions.extend(op.results().nth(index))
                }
                WhileRegion => versions.extend(op.blocks().map(|block| block.arg(index)).chain([op.result(index)])),
                Yield => {
                    let parent = op.parent()?;
                    if !parent.is(WhileRegion) {
                        versions.extend(parent.results().nth(index));
                    } else if op.block() == parent.region(1).entry() {
                        versions.extend(parent.blocks().map(|block| block.arg(index)).chain([parent.result(index)]));
                    }
                }
                TensorListElementShape => shape_queries.push(op),
                TensorListStack | TensorListGather | TensorListConcatV2 | TensorListLength | TensorListGetItem => {}
                _ => return None,
            }
        }
    }
    let element =
        *written.first().filter(|first| first.static_shape().is_some() && written.iter().all(|ty| ty == *first))?;
    // A query answers with the shape that the list was declared with, which the refined type no longer tells.
    let declared = init.operand(usize::from(init.is(TensorListFromTensor)));
    for query in shape_queries.into_iter().filter(|query| !query.is_unused()) {
        let answer = query.result(0);
        answer.replace_all_uses(Builder::before(query).cast(declared, declared.with_dtype(answer.dtype())));
    }
    Some(element)
}
