//! What a single op does besides computing its results.

use tf_dialect::prelude::*;
use tf_dialect::table::{Access, State};

/// Whether the op's declaration says that it has no effects, so that it may be merged, moved or dropped.
pub fn is_pure(op: Op) -> bool {
    let kind = op.kind();
    match kind.has(Traits::PURE) {
        // TensorFlow declares some calls pure whatever their callee does. One that is given a resource is not.
        true => !kind.has(Traits::NAMES_FUNCTIONS) || !op.operand_types().any(|ty| ty.is_resource()),
        false => kind == Kind::XlaCallModule && !calls_back_to_host(op),
    }
}

/// Whether the op must keep its order among ops with effects. Unlike [`is_pure`], this trusts `is_stateless`.
pub fn may_have_effects(op: Op) -> bool {
    !is_pure(op) && op.kind() != Kind::IslandYield && (has_known_effects(op) || !op.flag("is_stateless"))
}

/// Whether [`handle_accesses`] and [`state_accesses`] tell all that the op does.
pub fn has_known_effects(op: Op) -> bool {
    let kind = op.kind();
    match kind.has(Traits::PURE) || kind == Kind::XlaCallModule {
        true => is_pure(op),
        false => kind.has(Traits::KNOWN_EFFECTS),
    }
}

fn calls_back_to_host(op: Op) -> bool {
    op.attr("function_list").and_then(|list| list.as_array()).is_some_and(|list| !list.is_empty())
}

/// What the op does to the state that it has no handle to.
pub(crate) fn state_accesses(op: Op) -> &'static [(State, Access)] {
    op.kind().def().state
}

/// What the op may do to the resource behind each handle that it takes or gives.
pub fn handle_accesses<'s>(op: Op<'s>) -> Few<(Value<'s>, Access)> {
    let anything = Access::READ | Access::WRITE | Access::ALLOCATE | Access::FREE;
    let def = op.kind().def();
    let mut accesses = Few::new();
    let mut add = |values: &mut dyn Iterator<Item = Value<'s>>, declared: &[tf_dialect::table::ArgDef]| {
        for (index, value) in values.enumerate().filter(|(_, value)| value.ty().is_resource()) {
            let access = declared.get(index).map(|arg| arg.access).filter(|&access| access != Access::NONE);
            accesses.push((value, access.unwrap_or(anything)));
        }
    };
    add(&mut op.operands(), def.inputs);
    add(&mut op.results(), def.outputs);
    if op.is(Kind::TPUExecuteAndUpdateVariables) {
        let updated = updated_operands(op);
        for entry in accesses.iter_mut().filter(|(handle, _)| updated.get(handle) == Some(&false)) {
            entry.1 = Access::READ;
        }
    }
    accesses
}

/// For each variable that a program with merged variables reads, whether it also writes it.
fn updated_operands(op: Op) -> Map<Value, bool> {
    let indices = |name: &'static str| op.attr(name).and_then(Attr::as_ints).unwrap_or_default();
    let mut updated = Map::default();
    for (read, update) in indices("device_var_reads_indices").into_iter().zip(indices("device_var_updates_indices")) {
        if let Some(handle) = op.get_operand(read as usize) {
            *updated.entry(handle).or_default() |= update >= 0;
        }
    }
    updated
}

/// Whether all of the op's effects are known and among `allowed`.
fn only_does(op: Op, allowed: Access) -> bool {
    has_known_effects(op)
        && state_accesses(op).iter().all(|&(_, access)| allowed.contains(access))
        && handle_accesses(op).iter().all(|&(_, access)| allowed.contains(access))
}

/// Whether the op reads state and does nothing else to it.
pub fn only_reads(op: Op) -> bool {
    !is_pure(op) && op.kind() != Kind::HashTable && only_does(op, Access::READ)
}

/// Whether the op may change what another op reads.
pub fn may_write(op: Op) -> bool {
    !is_pure(op) && !only_does(op, Access::READ | Access::ALLOCATE)
}

/// Whether the op must run even though nothing depends on it.
pub fn must_execute(op: Op) -> bool {
    let kind = op.kind();
    !kind.has(Traits::PURE)
        && kind.has(Traits::KNOWN_EFFECTS)
        && state_accesses(op).iter().any(|&(state, _)| state == State::MustExecute)
}

/// Whether nothing would notice if the op were erased.
pub(crate) fn is_dead(op: Op) -> bool {
    op.is_unused() && !op.kind().has(Traits::TERMINATOR) && !may_write(op)
}

/// Whether a second copy of the op computes what the first does.
pub(crate) fn can_duplicate(op: Op) -> bool {
    let kind = op.kind();
    if kind.has(Traits::CANNOT_DUPLICATE) {
        return false;
    }
    let stateless = || op.attr("is_stateless").and_then(|attr| attr.as_bool());
    is_pure(op) || stateless().unwrap_or(kind.has(Traits::REGISTERED))
}
