//! State that outlasts a run: the variables, tables and other resources that ops find by name.

use tf_dialect::prelude::*;
use tf_transforms::effects;

use crate::model::variable_name;

/// One resource. A variable and a table may have the same name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct State {
    pub is_variable: bool,
    pub name: String,
}

impl State {
    pub fn variable(name: &str) -> State {
        State { is_variable: true, name: name.to_owned() }
    }

    /// The state that `op` gives the handle of.
    pub fn of(op: Op) -> Option<State> {
        let name =
            op.str_attr(SHARED_NAME).filter(|&name| finds_state(op) && !["", names::ANONYMOUS].contains(&name))?;
        let name = variable_name(op.str_attr("container").unwrap_or_default(), name, "");
        Some(State { is_variable: is_variable(op), name })
    }

    /// All that the ops within `outer` find.
    pub fn all_in(outer: Op) -> Set<State> {
        let mut found = Set::default();
        outer.walk(|op| found.extend(State::of(op)));
        found
    }
}

pub const SHARED_NAME: &str = "shared_name";

pub fn is_variable(op: Op) -> bool {
    matches!(op.kind(), Kind::VarHandleOp | Kind::Variable | Kind::VariableV2)
}

fn finds_state(op: Op) -> bool {
    op.kind().has(Traits::STATEFUL)
        && op.results().next().is_some_and(|handle| handle.is_resource() || handle.is_ref())
        && op.kind().def().attr(SHARED_NAME).is_some()
}

/// Gives each resource that belongs to a node of the graph that node's name, so that a copy of the node finds it too.
pub fn name_after_nodes(graph: Func) {
    for mut op in graph.find_all(|op| op.kind().has(Traits::STATEFUL)) {
        let named_kind = match op.kind() {
            Kind::AnonymousHashTable => Kind::HashTableV2,
            Kind::AnonymousMutableHashTable => Kind::MutableHashTableV2,
            Kind::AnonymousMutableHashTableOfTensors => Kind::MutableHashTableOfTensorsV2,
            Kind::AnonymousMutableDenseHashTable => Kind::MutableDenseHashTableV2,
            kind => kind,
        };
        if named_kind != op.kind() {
            let new = Builder::before(op).op(named_kind).attrs(op.attrs()).operands(op.operands());
            let new = new.results(op.result_types()).build();
            op.replace_with(new.results());
            op = new;
        }
        if finds_state(op) && op.str_attr(SHARED_NAME).is_none_or(str::is_empty) {
            op.set_attr(SHARED_NAME, op.loc().node_name().unwrap_or_default());
        }
    }
}

/// Erases from a function all that has no bearing on what it leaves in the wanted state.
pub fn keep_effects_on(func: Func, wanted: &Set<State>) {
    use_one_handle_each(func);
    // The ops that made the resources which a value may refer to. A dataset holds those that it captures.
    let mut makers: Map<Value, Vec<Op>> = Map::default();
    let mut live: Set<Op> = Set::default();
    for op in func.body().ops_without_terminator() {
        let state = State::of(op);
        let mut behind: IndexSet<Op> =
            op.operands().filter_map(|value| makers.get(&value)).flatten().copied().collect();
        if state.is_some() || behind.is_empty() {
            behind.insert(op);
        }
        for result in op.results().filter(|result| result.is_resource() || result.is_variant() || result.is_ref()) {
            // A loop gives back each of its handles as it was, and there may be thousands.
            let operand = op.get_operand(result.index()).unwrap_or(result);
            let passed = if op.is(Kind::While) { makers.get(&operand) } else { None };
            makers.insert(result, passed.cloned().unwrap_or_else(|| behind.iter().copied().collect()));
        }
        if state.is_some_and(|state| wanted.contains(&state)) {
            live.insert(op);
        }
    }
    for op in func.body().ops_without_terminator().rev() {
        let touched: Vec<Op> = op.operands().filter_map(|value| makers.get(&value)).flatten().copied().collect();
        if !op.is_unused() || (effects::may_write(op) && touched.iter().any(|maker| live.contains(maker))) {
            live.extend(touched);
        } else {
            op.erase();
        }
    }
}

/// Replaces each copy of a handle, and each later op that finds the same state, by the first handle.
fn use_one_handle_each(func: Func) {
    let mut first: Map<State, Value> = Map::default();
    for op in func.body().ops_without_terminator() {
        if let Some(state) = State::of(op) {
            let handle = *first.entry(state).or_insert(op.result(0));
            if handle != op.result(0) {
                op.replace_with([handle]);
            }
        } else if matches!(op.kind(), Kind::Identity | Kind::IdentityN | Kind::Cast) {
            for (handle, copy) in op.operands().zip(op.results()).filter(|(value, _)| value.is_resource()) {
                copy.replace_all_uses(handle);
            }
        }
    }
}
