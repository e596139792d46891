//! Finds the shapes of the variables that a traced function captures, whose handles come with no type.
//! ```text
//! @main(%w: resource) {                         @main(%w: resource<tensor<4x4xf32>>) {
//!   ReadVariableOp(%w) : tensor<4x4xf32>   =>     ...
//! ```
//! A read tells the shape if the file notes its result. Otherwise an update does, once its operand's shape has been
//! inferred, which may in turn need the shapes of other variables.

use tf_dialect::prelude::*;
use tf_dialect::types::refine;

use crate::calls::{functions_run_by, passed_operands};
use crate::shapes;

/// Each round infers the shapes of the whole module, so their number must not grow with it.
const MOST_ROUNDS: usize = 16;

/// Gives each untyped handle of the entry function the type that its uses imply, if they imply a shape.
pub fn infer(module: Module, entry: Func) -> Result<()> {
    let mut handles = untyped_handles(entry);
    for round in 0..MOST_ROUNDS {
        if handles.is_empty() {
            break;
        }
        let symbols = SymbolTable::new(module);
        let (before, mut awaits_updates) = (handles.len(), false);
        handles.retain(|&handle| {
            let uses = Uses::of(&symbols, handle);
            if let Some(held) = uses.held() {
                set_held(handle, held);
                return false;
            }
            awaits_updates |= uses.updated.is_some();
            uses.updated.is_some()
        });
        entry.sync_type();
        if !awaits_updates || (round > 0 && handles.len() == before) {
            break;
        }
        shapes::run(module)?;
    }
    Ok(())
}

/// The handles of the variables that are used and whose shape is not known, each with its element type.
pub fn without_shape<'s>(module: Module<'s>, entry: Func<'s>) -> Vec<(Value<'s>, DType)> {
    let handles = untyped_handles(entry);
    if handles.is_empty() {
        return Vec::new();
    }
    let symbols = SymbolTable::new(module);
    let with_dtype = |handle: Value<'s>| {
        let uses = Uses::of(&symbols, handle);
        Some((handle, uses.read.or(uses.updated)?.dtype()))
    };
    handles.into_iter().filter_map(with_dtype).collect()
}

/// The function's parameters, and in a whole session graph its placeholders.
fn untyped_handles(entry: Func) -> Vec<Value> {
    let mut inputs: Vec<Value> = entry.args().collect();
    if inputs.is_empty() {
        inputs.extend(entry.ops_of(Kind::Placeholder).into_iter().flat_map(Op::results));
    }
    inputs.retain(|input| input.is_resource() && input.subtypes().is_empty());
    inputs
}

fn set_held(handle: Value, held: Type) {
    let ty = handle.with_subtypes(&[held]);
    handle.set_type(ty);
    if let Some(island) = handle.def().and_then(Op::parent).filter(|parent| parent.is(Kind::Island)) {
        island.result(0).set_type(ty);
    }
}

/// What the ops that a handle reaches say of its variable.
#[derive(Default)]
struct Uses<'s> {
    /// The type of what is read.
    read: Option<Type<'s>>,
    /// The type of what is written.
    updated: Option<Type<'s>>,
}

impl<'s> Uses<'s> {
    fn of(symbols: &SymbolTable<'s>, handle: Value<'s>) -> Uses<'s> {
        let (mut uses, mut seen) = (Uses::default(), Set::default());
        // Each handle, with the op that joins this variable and others into the one that it refers to.
        let mut pending: Vec<(Value, Option<Op>)> = vec![(handle, None)];
        while let Some((handle, joined_by)) = pending.pop() {
            if !seen.insert(handle) {
                continue;
            }
            let own_part = |whole: Type<'s>| joined_by.map_or(whole, |join| part_of(whole, join));
            learn(&mut uses.read, handle.subtype().map(own_part));
            for Use { op, index } in handle.uses() {
                if matches!(op.kind(), Kind::TPUPartitionedInput | Kind::TPUPartitionedInputV2) {
                    pending.push((op.result(0), Some(op)));
                }
                pending.extend(copies(symbols, op, index).into_iter().map(|copy| (copy, joined_by)));
                learn(&mut uses.read, type_read_by(op).map(own_part));
                learn(&mut uses.updated, type_written_by(op).map(own_part));
            }
        }
        uses
    }

    /// An assignment may resize a variable whose reads say that its shape is open, so they come first.
    fn held(&self) -> Option<Type<'s>> {
        let read = self.read.filter(|ty| ty.rank().is_some());
        read.or(self.updated.filter(|ty| ty.static_shape().is_some()))
    }
}

/// Adds to `known` what `ty` says, unless they contradict each other, which later checks report.
fn learn<'s>(known: &mut Option<Type<'s>>, ty: Option<Type<'s>>) {
    if let Some(ty) = ty {
        *known = Some(known.map_or(ty, |known| refine(known, ty).unwrap_or(known)));
    }
}

/// The handles that an op makes of its operand at `index`, here or in the functions that it runs.
pub fn copies<'s>(symbols: &SymbolTable<'s>, op: Op<'s>, index: usize) -> Few<Value<'s>> {
    use Kind::*;
    let mut copies = Few::new();
    match op.kind() {
        Identity | IdentityN | While | WhileRegion => copies.extend(op.results().nth(index)),
        TPUReplicatedInput | ExecEnter | ExecSwitch => copies.extend(op.results().filter(|copy| copy.is_resource())),
        IslandYield => copies.extend(op.parent().and_then(|island| island.results().nth(index))),
        _ => {}
    }
    if op.is(WhileRegion) {
        copies.extend(op.blocks().filter_map(|block| block.args().nth(index)));
    }
    let skipped = usize::from(matches!(op.kind(), If | Case));
    if let Some(position) = index.checked_sub(skipped).filter(|&position| position < passed_operands(op).len()) {
        let funcs = functions_run_by(symbols, op).unwrap_or_default();
        copies.extend(funcs.into_iter().filter_map(|func| func.args().nth(position)));
    }
    copies
}

fn type_read_by(op: Op) -> Option<Type> {
    match op.kind() {
        Kind::ReadVariableOp => Some(op.result(0).ty()),
        Kind::ResourceGather | Kind::ResourceGatherNd | Kind::ReadVariableXlaSplitND => {
            Some(op.results().next()?.dtype().unranked(op.cx()))
        }
        _ => None,
    }
}

fn type_written_by(op: Op) -> Option<Type> {
    let cx = op.cx();
    const THREEFRY: i64 = 2;
    let input = |name: &str| op.kind().def().inputs.iter().position(|input| input.name == name);
    match op.kind() {
        Kind::AssignVariableOp | Kind::AssignAddVariableOp | Kind::AssignSubVariableOp => Some(op.operand(1).ty()),
        // A generator's state is a counter, of a size that the algorithm sets, and a key.
        Kind::RngReadAndSkip => Some(match op.operand(1).constant().and_then(|algorithm| algorithm.only_int()) {
            Some(THREEFRY) => DType::I64.tensor(cx, &[2]),
            Some(_) => DType::I64.tensor(cx, &[3]),
            None => DType::I64.unranked(cx),
        }),
        // An optimizer's slots have the shape of its gradient, unless that is sparse.
        _ => {
            let update = op.get_operand(input("grad").or(input("delta")).or(input("updates"))?)?;
            let is_dense = input("var").is_some() && input("indices").is_none();
            Some(if is_dense { update.ty() } else { update.dtype().unranked(cx) })
        }
    }
}

/// The type of one core's part of a partitioned variable.
fn part_of<'s>(whole: Type<'s>, join: Op<'s>) -> Type<'s> {
    let Some(sizes) = whole.shape() else { return whole };
    let listed = join.attr("partition_dims").and_then(Attr::as_ints).unwrap_or_default();
    let only_axis = join.attr_or_default("partition_dim").and_then(Attr::as_int);
    let parts = |axis: usize| match listed.get(axis) {
        Some(&parts) => parts.max(1),
        None if only_axis == Some(axis as i64) => join.num_operands() as i64,
        None => 1,
    };
    let part = |(axis, &size): (usize, &i64)| if size == DYNAMIC { size } else { size / parts(axis) };
    whole.with_shape(&sizes.iter().enumerate().map(part).collect::<Few<_>>())
}
