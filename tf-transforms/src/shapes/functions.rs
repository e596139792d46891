//! Carries types into the functions that an op runs, and back out of them.

use tf_dialect::prelude::*;
use tf_dialect::types::{compatible_shapes, join};

use super::Inference;
use super::dims::{is_handle, meet};
use crate::calls::{functions_run_by, passed_operands, referenced_functions};
use crate::edit::skip_identities;

/// A callee is walked from its call while calls and regions nest less deeply than this, and later from the queue otherwise.
const DEEPEST_DESCENT: usize = 64;

impl<'s> Inference<'_, 's> {
    pub(super) fn infer_function(&mut self, func: Func<'s>) {
        self.active.push(func);
        self.infer_body(func);
        let returns: Few<Op> = func.blocks().filter_map(Block::last).filter(|op| op.is(Kind::Return)).collect();
        let before = func.output_types();
        match returns[..] {
            [only] => skip_returned_casts(only),
            // Several returns must keep to one signature.
            _ => {
                for &op in &returns {
                    cast_operands(op, before);
                }
            }
        }
        let outputs: Vec<Type> = returns.first().map_or(before.to_vec(), |op| op.operand_types().collect());
        if outputs != before || !func.body().arg_types().eq(func.input_types().iter().copied()) {
            func.set_type(&Vec::from_iter(func.body().arg_types()), &outputs);
            self.ever_changed = true;
        }
        self.active.pop();
        if outputs != before {
            let users = self.graph.users(func);
            let callers = users.iter().filter_map(|&user| Func::around(user));
            // The one call that this was walked from is about to take the new types.
            self.queue.extend(callers.filter(|caller| users.len() > 1 || self.active.last() != Some(caller)));
        }
    }

    /// Gives `func` the argument types that one user passes, unless others may pass different ones, and walks it.
    fn infer_callee(&mut self, func: Func<'s>, types: &[Type<'s>]) {
        // A nested module has users and names of its own, which are not known here.
        if func.parent() != Some(self.symbols.module().op()) {
            return;
        }
        let passes_same = |&user: &Op| {
            user.kind().has(Traits::CALL) && passed_operands(user).map(Value::ty).eq(types.iter().copied())
        };
        let users = self.graph.users(func);
        let differs = func.input_types() != types && func.input_types().len() == types.len();
        // Users are visited in order, so the last is the likeliest to differ still.
        if differs && !self.active.contains(&func) && (users.len() == 1 || users.iter().rev().all(passes_same)) {
            self.take_argument_types(func, types);
            self.queue.insert(func);
        }
        if self.depth < DEEPEST_DESCENT && !self.active.contains(&func) && self.queue.swap_remove(&func) {
            self.infer_function(func);
        }
    }

    /// Walks a function that has no user here, with the types that its one user elsewhere passes.
    pub(super) fn infer_lent(&mut self, func: Func<'s>, types: &[Type<'s>]) {
        if func.input_types().len() == types.len() {
            self.take_argument_types(func, types);
        }
        self.queue.swap_remove(&func);
        self.infer_function(func);
    }

    fn take_argument_types(&mut self, func: Func<'s>, types: &[Type<'s>]) {
        for (arg, &ty) in func.args().zip(types) {
            self.assign(arg, ty);
        }
        func.set_type(types, func.output_types());
    }

    pub(super) fn visit_functions_of(&mut self, op: Op<'s>) {
        use Kind::*;
        if let Some(funcs) = functions_run_by(self.symbols, op) {
            let types = passed_types(op, &funcs);
            for &func in &funcs {
                self.infer_callee(func, &types);
            }
            let outputs: Few<&[Type]> = funcs.iter().map(|func| func.output_types()).collect();
            return match op.kind() {
                While => self.refine_loop_results(op, outputs[1].iter().copied()),
                Call => {
                    for (result, &ty) in op.results().zip(outputs[0]) {
                        self.assign(result, ty);
                    }
                }
                _ => self.refine_where_branches_agree(op, &outputs),
            };
        }
        for func in referenced_functions(self.symbols, op).into_iter().filter(|func| !func.is_declaration()) {
            let own = func.input_types();
            let types = match op.kind() {
                XlaReduceWindow | XlaSelectAndScatter | XlaVariadicReduceV2 | XlaVariadicSort => {
                    own.iter().map(|ty| ty.with_shape(&[])).collect()
                }
                MapDataset | TakeWhileDataset => dataset_function_types(op, 0, own),
                ReduceDataset => dataset_function_types(op, op.num_results(), own),
                XlaHostCompute if self.graph.users(func).len() == 1 => {
                    if pass_constants_to_host(op, func) {
                        self.queue.insert(func);
                    }
                    op.operand_types().collect()
                }
                _ => continue,
            };
            self.infer_callee(func, &types);
        }
    }

    pub(super) fn refine_loop_results(&mut self, op: Op<'s>, body_results: impl Iterator<Item = Type<'s>>) {
        let shapes_vary = op.has_attr("shape_invariant");
        // The variables' types then depend on those of the results.
        self.awaits_later_ops |= shapes_vary;
        for ((result, initial), next) in op.results().zip(op.operand_types()).zip(body_results) {
            let ty = match shapes_vary {
                false => initial,
                true if says_as_much(next, result.ty()) => {
                    // A loop may run no iteration, so only what its operand allows too is certain.
                    let certain = compatible_shapes(initial.shape(), next.shape());
                    if certain { next } else { join(initial, next).unwrap_or(result.ty()) }
                }
                true => with_subtypes_of(initial, result.ty()),
            };
            self.refine(result, ty);
        }
    }
}

/// The types that a call, If, Case or While gives its functions.
pub(super) fn passed_types<'s>(op: Op<'s>, funcs: &[Func<'s>]) -> Vec<Type<'s>> {
    match op.kind() {
        Kind::While => loop_variable_types(op, funcs[1].input_types().iter().copied()),
        // These must match their callee's signature exactly, and are given casts that keep it so.
        Kind::Call | Kind::ClusterFunc => funcs[0].input_types().to_vec(),
        _ => passed_operands(op).map(Value::ty).collect(),
    }
}

/// Whether `ty` states each size that `other` does.
fn says_as_much(ty: Type, other: Type) -> bool {
    let Some(wanted) = other.shape() else { return true };
    let has = |(&size, &wanted): (&i64, &i64)| wanted == DYNAMIC || size == wanted;
    ty.shape().is_some_and(|shape| shape.len() == wanted.len() && shape.iter().zip(wanted).all(has))
}

/// `ty`, with the subtypes of `source` if that has any.
fn with_subtypes_of<'s>(source: Type<'s>, ty: Type<'s>) -> Type<'s> {
    if is_handle(ty) && !source.subtypes().is_empty() { ty.with_subtypes(source.subtypes()) } else { ty }
}

/// The types of a loop's variables. With `shape_invariant`, their shapes may change within those of the results.
pub(super) fn loop_variable_types<'s>(op: Op<'s>, stated: impl Iterator<Item = Type<'s>>) -> Vec<Type<'s>> {
    if !op.has_attr("shape_invariant") {
        return op.operand_types().collect();
    }
    let variable = |((initial, result), stated): ((Type<'s>, Type<'s>), Type<'s>)| match join(initial, result) {
        _ if initial == result => initial,
        Some(common) if common.rank().is_some() && result.subtypes().is_empty() => {
            common.with_element(initial.element())
        }
        Some(common) if common.rank().is_some() => common,
        _ => with_subtypes_of(initial, stated),
    };
    op.operand_types().zip(op.result_types()).zip(stated).map(variable).collect()
}

/// The arguments of a dataset op's function are its states, an element of its input, and the values it captures.
fn dataset_function_types<'s>(op: Op<'s>, num_states: usize, own: &[Type<'s>]) -> Vec<Type<'s>> {
    let mut types = own.to_vec();
    let passed: Vec<Type> = op.operand_types().skip(1).collect();
    let (Some(dataset), Some(captured)) = (op.get_operand(0), passed.get(num_states..)) else {
        return types;
    };
    let Some(num_parts) = own.len().checked_sub(passed.len()) else { return types };
    let shapes = skip_identities(dataset).def().and_then(|input| input.attr("output_shapes")?.as_array());
    if shapes.is_none() && !op.is(Kind::ReduceDataset) {
        return types;
    }
    // A state may change its shape from one element to the next, so its initial value tells nothing.
    let (parts, last) = types[num_states..].split_at_mut(num_parts);
    for (ty, shape) in parts.iter_mut().zip(shapes.filter(|shapes| shapes.len() == num_parts).unwrap_or_default()) {
        *ty = meet(*ty, Type::tensor(shape.as_shape().flatten(), ty.element()));
    }
    for (ty, &given) in last.iter_mut().zip(captured) {
        *ty = meet(*ty, given);
    }
    types
}

/// Gives the host side of a host computation its own copy of the constants that it is sent.
fn pass_constants_to_host(op: Op, host: Func) -> bool {
    let [receive] = host.ops_of(Kind::_XlaRecvAtHost)[..] else { return false };
    let start = Builder::at_start(host.body());
    let mut changed = false;
    for (sent, received) in op.operands().zip(receive.results()).filter(|(_, received)| !received.is_unused()) {
        if let Some(constant) = sent.def_of(Kind::Const) {
            received.replace_all_uses(start.copy(constant).result(0));
            changed = true;
        }
    }
    changed
}

/// Returns the inputs of casts that only forget a shape, and gives other returned casts the shape of their input.
fn skip_returned_casts(op: Op) {
    for (index, value) in op.operands().enumerate() {
        let Some(cast) = value.def().filter(|def| matches!(def.kind(), Kind::Cast | Kind::TensorCast)) else {
            continue;
        };
        let (input, refined) = (cast.operand(0), meet(value.ty(), cast.operand(0).ty()));
        if refined != value.ty() {
            op.set_operand(index, if refined == input.ty() { input } else { recast(cast, op, refined) });
            if value.is_unused() {
                cast.erase();
            }
        }
    }
}

/// A copy of `cast`, just before `user`, that gives another type.
fn recast<'s>(cast: Op<'s>, user: Op<'s>, ty: Type<'s>) -> Value<'s> {
    let mut copy = Builder::before(user).op_like(cast).operands(cast.operands()).result(ty);
    if cast.is(Kind::Cast) {
        copy = copy.attr("Truncate", cast.flag("Truncate"));
    }
    if cast.device().is_none() { copy.without_attr(names::DEVICE) } else { copy }.value()
}

pub(super) fn cast_operands(op: Op, types: &[Type]) {
    op.set_operands(op.operands().zip(types).map(|(value, &ty)| Builder::before(op).cast(value, ty)));
}
