//! Finds the arguments of a function whose values XLA must know as it compiles: those that a size, an axis or the like
//! is computed from.

use tf_dialect::prelude::*;
use tf_transforms::calls::{functions_run_by, may_name_functions, passed_operands, with_callees};
use tf_transforms::edit::skip_identities;

/// For each argument of `entry`, whether it must be constant.
pub fn constant_arguments(symbols: &SymbolTable, entry: Func) -> Vec<bool> {
    let (mut pending, mut callers) = (Vec::new(), Map::<Func, Few<Op>>::default());
    for func in with_callees(symbols, [entry]) {
        func.walk(|op| {
            add_constant_operands(op, &mut pending);
            if may_name_functions(op) {
                for callee in functions_run_by(symbols, op).unwrap_or_default() {
                    callers.entry(callee).or_default().push(op);
                }
            }
        });
    }
    let mut needed = Set::default();
    while let Some(value) = pending.pop() {
        if !needed.insert(value) {
            continue;
        }
        if let Some(op) = value.def() {
            add_sources_of_result(symbols, op, value.index(), &mut pending);
        } else if let Some(owner) = value.arg_of().and_then(Block::parent_op) {
            let users = Func::cast(owner)
                .map_or(Few::from_elem(owner, 1), |func| callers.get(&func).cloned().unwrap_or_default());
            pending.extend(users.into_iter().filter_map(|user| source_of_argument(symbols, user, value.index())));
        }
    }
    entry.args().map(|arg| needed.contains(&arg) && !arg.is_resource()).collect()
}

fn add_constant_operands<'s>(op: Op<'s>, pending: &mut Vec<Value<'s>>) {
    let inputs = op.kind().def().inputs;
    if !inputs.iter().any(|input| input.is_constant) {
        return;
    }
    for (input, operands) in inputs.iter().zip(op.operand_segments().unwrap_or_default()) {
        if input.is_constant && !may_vary(op, input.name) {
            pending.extend(operands.map(|index| op.operand(index)));
        }
    }
}

/// The kernels of slices ask for their bounds, but do without if the slice's size is fixed. To list such a bound would
/// compile the function anew for each position.
fn may_vary(op: Op, input: &str) -> bool {
    matches!(op.kind(), Kind::Slice | Kind::StridedSlice | Kind::StridedSliceGrad)
        && matches!(input, "begin" | "end")
        && (op.result(0).ty().static_shape().is_some() || !op.is(Kind::StridedSlice) || picks_one_index(op))
}

fn picks_one_index(slice: Op) -> bool {
    slice.operand(1).ty().num_elements() == Some(1) && slice.int_attr("shrink_axis_mask") == Some(1)
}

fn add_sources_of_result<'s>(symbols: &SymbolTable<'s>, op: Op<'s>, index: usize, pending: &mut Vec<Value<'s>>) {
    use Kind::*;
    let blocks = blocks_of(symbols, op);
    match op.kind() {
        kind if kind.has(Traits::READS_ONLY_SHAPES) => {}
        IdentityN => pending.push(op.operand(index)),
        While | WhileRegion => pending.extend(source_of_argument(symbols, op, index)),
        _ if blocks.is_empty() => pending.extend(op.operands()),
        kind => {
            pending.extend(blocks.iter().filter_map(|block| block.terminator().get_operand(index)));
            if matches!(kind, If | IfRegion | Case | CaseRegion) {
                pending.push(op.operand(0));
            }
        }
    }
}

/// The operand of a call, a branch or a loop that an argument always equals. What a loop changes is never constant.
fn source_of_argument<'s>(symbols: &SymbolTable<'s>, op: Op<'s>, index: usize) -> Option<Value<'s>> {
    if matches!(op.kind(), Kind::While | Kind::WhileRegion) {
        let body = *blocks_of(symbols, op).get(1)?;
        if skip_identities(body.terminator().get_operand(index)?) != body.args().nth(index)? {
            return None;
        }
    }
    passed_operands(op).nth(index)
}

/// The bodies of the functions that `op` runs, or else its own.
fn blocks_of<'s>(symbols: &SymbolTable<'s>, op: Op<'s>) -> Few<Block<'s>> {
    match functions_run_by(symbols, op) {
        Some(funcs) => funcs.iter().map(|func| func.body()).collect(),
        None => op.blocks().collect(),
    }
}
