//! Turns the saved variables that are only read into constants.
//! ```text
//! %v = tf.VarHandleOp                 %v = tf.Const, from the checkpoint
//! call @f(%v)                 =>      call @f(%v)
//! @f(%h) { ReadVariableOp(%h) }       @f(%value) { Identity(%value) }
//! ```
//! Handles that flow into one another, through copies, calls and loops, form a class. If every handle of a class
//! comes from a saved variable and is only read, the whole class can carry values instead.

use proto::Serialized;
use tf_dialect::prelude::*;
use tf_transforms::calls::{functions_run_by, passed_operands};
use tf_transforms::edit::placement_attrs;
use tf_transforms::effects;

use super::variables::Variable;

/// Keras advances the seed of a recurrent layer's dropout even in inference, where nothing is drawn from it.
const KERAS_SEED: &str = "seed_generator_state";

/// Removes the variables that become constants from the list, and returns their names, less those of idle seeds.
/// If those would pass the size of a GraphDef that the program has to fit, none does.
pub fn run<'s>(
    module: Module<'s>,
    entry: Func<'s>,
    variables: &mut Vec<Variable<'s>>,
    must_fit_graph: bool,
) -> Vec<String> {
    let mut names = Vec::new();
    let saved = variables.iter().filter(|variable| variable.saved.is_some());
    if saved.clone().next().is_none() {
        return names;
    }
    let mut classes = Classes::default();
    for variable in saved.clone() {
        for op in &variable.ops {
            classes.join(op.result(0), variable.ops[0].result(0));
        }
    }
    let sources: Set<Op> = saved.flat_map(|variable| variable.ops.iter().copied()).collect();
    let symbols = SymbolTable::new(module);
    let handles = |op: Op<'s>| op.operands().chain(op.results()).filter(|value| value.is_resource());
    let writers =
        module.find_all(|op| handles(op).next().is_some() && !sources.contains(&op) && !classes.follow(&symbols, op));
    for (op, handle) in writers.into_iter().flat_map(|op| handles(op).map(move |handle| (op, handle))) {
        let class = classes.of(handle);
        classes.writers.entry(class).or_default().push(op);
    }
    // The entry function's caller may do anything with these.
    let open: Set<usize> = entry.args().chain(entry.terminator().operands()).map(|value| classes.of(value)).collect();
    let constant_bytes = |variable: &Variable<'s>| {
        let class = classes.of(variable.ops[0].result(0));
        let is_only_read = !open.contains(&class) && !classes.writers.contains_key(&class);
        variable.saved.as_ref().filter(|_| is_only_read).map_or(0, |saved| saved.data().len())
    };
    if must_fit_graph && variables.iter().map(constant_bytes).sum::<usize>() > Serialized::MOST_READABLE_BYTES {
        Loc::unknown()
            .warn("the weights are larger than the 2 GiB that a GraphDef can hold, so all variables are parameters");
        return names;
    }
    let mut frozen: Map<usize, DType> = Map::default();
    variables.retain(|variable| {
        let class = classes.of(variable.ops[0].result(0));
        let Some(saved) = &variable.saved else { return true };
        if open.contains(&class) {
            return true;
        }
        let is_seed = variable.name.contains(KERAS_SEED) && saved.shape() == [2] && saved.dtype().is_integer();
        if !classes.writers.contains_key(&class) {
            names.push(variable.name.clone());
        } else if !is_seed || !classes.stop_counting(class) {
            return true;
        }
        frozen.insert(class, saved.dtype());
        let value = saved.to_attr();
        for &op in &variable.ops {
            let constant = Builder::before(op).constant_of(value);
            let users = op.users();
            op.replace_with([constant]);
            users.into_iter().for_each(read_value);
        }
        false
    });
    for handle in classes.handles.keys().copied().collect::<Vec<_>>() {
        if let Some(dtype) = frozen.get(&classes.of(handle)) {
            handle.set_type(dtype.unranked(module.cx()));
            handle.users().into_iter().for_each(read_value);
        }
    }
    module.funcs().into_iter().for_each(Func::sync_type);
    names
}

/// Whether a value is a constant, or a conversion of one.
fn is_constant(mut value: Value) -> bool {
    while let Some(op) = value.def().filter(|op| matches!(op.kind(), Kind::Identity | Kind::Cast)) {
        value = op.operand(0);
    }
    value.def().is_some_and(|op| op.is(Kind::Const))
}

/// If `op` reads through a handle that has become a value, replaces it by the same on the value.
fn read_value(op: Op) {
    let Some(kind) = on_value(op.kind()) else { return };
    if op.is_erased() {
        return;
    }
    let b = Builder::before(op);
    let cx = op.cx();
    let constant = |dtype: DType, value| {
        b.op(Kind::Const)
            .attr("value", Tensor::from_ints(cx, dtype, &[], &[value]).to_attr())
            .result(dtype.scalar(cx))
            .attrs(placement_attrs(op))
            .value()
    };
    let mut new = b.op(kind).operands(op.operands()).results(op.result_types()).attrs(placement_attrs(op));
    if kind == Kind::GatherV2 {
        let batch_dims = op.int_attr("batch_dims").unwrap_or_default();
        new = new.operand(constant(DType::I32, batch_dims)).attr("batch_dims", batch_dims);
    }
    op.replace_with([if kind == Kind::Const { constant(DType::Bool, 1) } else { new.value() }]);
}

/// What stands for an op that only reads a variable, once the variable is a value.
fn on_value(kind: Kind) -> Option<Kind> {
    match kind {
        Kind::ReadVariableOp => Some(Kind::Identity),
        Kind::ResourceGather => Some(Kind::GatherV2),
        Kind::ResourceGatherNd => Some(Kind::GatherNd),
        Kind::VariableShape => Some(Kind::Shape),
        Kind::VarIsInitializedOp => Some(Kind::Const),
        _ => None,
    }
}

/// A union-find over handles.
#[derive(Default)]
pub(super) struct Classes<'s> {
    /// Each handle, with the index of its parent.
    handles: IndexMap<Value<'s>, usize>,
    /// Once all classes are joined: the ops of each that do more than pass its handles on and read them.
    writers: Map<usize, Vec<Op<'s>>>,
}

impl<'s> Classes<'s> {
    pub fn of(&mut self, handle: Value<'s>) -> usize {
        let fresh = self.handles.len();
        let mut at = *self.handles.entry(handle).or_insert(fresh);
        while self.handles[at] != at {
            self.handles[at] = self.handles[self.handles[at]];
            at = self.handles[at];
        }
        at
    }

    pub fn join(&mut self, a: Value<'s>, b: Value<'s>) {
        if a.is_resource() && b.is_resource() {
            let (a, b) = (self.of(a), self.of(b));
            self.handles[a.max(b)] = a.min(b);
        }
    }

    fn join_all(&mut self, a: impl Iterator<Item = Value<'s>>, b: impl Iterator<Item = Value<'s>>) {
        for (a, b) in a.zip(b) {
            self.join(a, b);
        }
    }

    /// If a class's value serves only to compute its next value, which comes from nothing else, erases its assignments and returns true.
    fn stop_counting(&mut self, class: usize) -> bool {
        let assignments = Set::from_iter(self.writers.get(&class).into_iter().flatten().copied());
        let handles: Vec<Value> = self.handles.keys().copied().collect();
        let users = handles.into_iter().filter(|&handle| self.of(handle) == class).flat_map(Value::users);
        let mut reached: IndexSet<Op> = users.filter(|user| on_value(user.kind()).is_some()).collect();
        let mut done = 0;
        while let Some(&op) = reached.get_index(done) {
            let only_computes = |user: Op| effects::is_pure(user) && user.num_results() > 0;
            if !op.users().into_iter().all(|user| assignments.contains(&user) || only_computes(user)) {
                return false;
            }
            reached.extend(op.users());
            done += 1;
        }
        let is_own = |value: Value| value.def().is_some_and(|op| reached.contains(&op));
        let is_fixed = |value: Value| is_own(value) || value.is_resource() || is_constant(value);
        let is_idle = assignments.iter().all(|op| op.is(Kind::AssignVariableOp) && is_own(op.operand(1)))
            && reached.iter().all(|op| op.operands().all(is_fixed));
        if is_idle {
            assignments.into_iter().for_each(Op::erase);
        }
        is_idle
    }

    /// Joins the handles that an op passes on. False if it may do more than pass them on and read them.
    pub fn follow(&mut self, symbols: &SymbolTable<'s>, op: Op<'s>) -> bool {
        if matches!(op.kind(), Kind::Identity | Kind::IdentityN | Kind::While) {
            self.join_all(op.operands(), op.results());
        }
        let funcs = if op.is(Kind::TPUPartitionedCall) { None } else { functions_run_by(symbols, op) };
        for (position, func) in funcs.iter().flatten().enumerate() {
            self.join_all(passed_operands(op), func.args());
            if position > 0 || !op.is(Kind::While) {
                self.join_all(func.terminator().operands(), op.results());
            }
        }
        funcs.is_some()
            || on_value(op.kind()).is_some()
            || matches!(op.kind(), Kind::Identity | Kind::IdentityN | Kind::Return)
    }
}
