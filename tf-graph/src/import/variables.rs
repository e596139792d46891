//! Turns the entry function's variables into constants and parameters.
//!
//! ```text
//! %v = tf.VarHandleOp                 %v = tf.Const, from the checkpoint
//! call @f(%v)                 =>      call @f(%v)
//! @f(%h) { ReadVariableOp(%h) }       @f(%value) { Identity(%value) }
//! ```
//! Handles that flow into one another, through copies, calls and loops, form a class. If every handle of a class
//! comes from a saved variable and is only read, the whole class can carry values instead.

use tf_dialect::prelude::*;
use tf_dialect::types;
use tf_transforms::calls::{functions_run_by, passed_operands};
use tf_transforms::edit::placement_attrs;

use super::Library;
use crate::checkpoint::Checkpoint;
use crate::model::natural_order;
use crate::{Form, ImportOptions, Model};

/// A variable that did not become a constant, with its value in the checkpoint.
pub struct SavedVariable {
    pub name: String,
    pub value: Tensor,
}

struct Variable {
    name: String,
    /// The ops that give its handle, or in a session graph its reference.
    ops: Few<Op>,
    saved: Option<Tensor>,
}

/// Adds the names of new parameters to `inputs`. A graph that stays as it is only has its saved values read.
pub fn bind(
    model: &Model,
    library: &Library,
    entry: Func,
    options: &ImportOptions,
    as_it_is: bool,
    inputs: &mut Vec<String>,
) -> Result<Vec<SavedVariable>> {
    let module = Module::around(entry.op()).expect("the entry function is in a module");
    let mut variables = find(entry);
    load(model, library, &mut variables)?;
    if !as_it_is {
        if !options.variables_as_parameters {
            freeze(module, entry, &mut variables);
        }
        let mut attrs = entry.arg_attrs();
        for variable in variables.iter().filter(|variable| variable.saved.is_some() || options.form == Form::Device) {
            let op = variable.ops[0];
            let parameter = entry
                .body()
                .add_arg(variable.saved.as_ref().map_or(op.result(0).ty(), |saved| types::resource(saved.ty())));
            attrs.push(Attr::dict(op.device().map(|device| (names::ARG_DEVICE, Attr::from(device)))));
            variable.ops.iter().for_each(|op| op.replace_with([parameter]));
            inputs.push(variable.name.clone());
        }
        entry.sync_type();
        entry.set_arg_attrs(attrs);
    }
    Ok(variables
        .into_iter()
        .filter_map(|Variable { name, saved, .. }| Some(SavedVariable { name, value: saved? }))
        .collect())
}

/// The variables of a function, in order of name.
fn find(entry: Func) -> Vec<Variable> {
    let mut ops_by_name: IndexMap<String, Few<Op>> = IndexMap::default();
    for op in entry.find_all(|op| matches!(op.kind(), Kind::VarHandleOp | Kind::Variable | Kind::VariableV2)) {
        let text = |name| op.str_attr(name).unwrap_or_default();
        let name = crate::model::variable_name(
            text("container"),
            text("shared_name"),
            op.loc().node_name().unwrap_or_default(),
        );
        ops_by_name.entry(name).or_default().push(op);
    }
    ops_by_name.sort_by_cached_key(|name, _| natural_order(name));
    ops_by_name.into_iter().map(|(name, ops)| Variable { name, ops, saved: None }).collect()
}

fn load(model: &Model, library: &Library, variables: &mut [Variable]) -> Result<()> {
    let Some(prefix) = model.checkpoint.as_ref().filter(|_| !variables.is_empty()) else { return Ok(()) };
    let restores = model.restores(library);
    if !variables.iter().any(|variable| restores.contains_key(&variable.name)) {
        return Ok(());
    }
    let checkpoint = Checkpoint::open(prefix)?;
    let values = ir::par_map(variables, |variable| {
        let op = variable.ops[0];
        let Some(&restore) = restores.get(&variable.name) else { return Ok(None) };
        let Some(restore) = restore else {
            bail!(op, "is restored by a custom saver, or from a checkpoint in the format before TensorFlow 0.12";
                "load the model in TensorFlow and save it with plain variables")
        };
        let value = checkpoint.tensor(restore.key, restore.slice)?;
        let declared = op.result(0).subtype().unwrap_or(op.result(0).without_ref());
        ensure!(types::compatible(declared, value.ty()), op, "holds a {declared}, but the checkpoint has a {}", value.ty();
            "the checkpoint belongs to another model; export the model again");
        Ok(Some(value))
    })?;
    variables.iter_mut().zip(values).for_each(|(variable, value)| variable.saved = value);
    Ok(())
}

/// Replaces the variables that are only read by constants, and removes them from the list.
fn freeze(module: Module, entry: Func, variables: &mut Vec<Variable>) {
    let saved = variables.iter().filter(|variable| variable.saved.is_some());
    let mut classes = Classes::default();
    for variable in saved.clone() {
        variable.ops.iter().for_each(|op| classes.join(op.result(0), variable.ops[0].result(0)));
    }
    let sources: Set<Op> = saved.flat_map(|variable| variable.ops.iter().copied()).collect();
    let symbols = SymbolTable::new(module);
    let mut pinned: Vec<Value> = entry.args().chain(entry.terminator().operands()).collect();
    module.walk(|op| {
        let handles = || op.operands().chain(op.results()).filter(|value| value.is_resource());
        if handles().next().is_some() && !sources.contains(&op) && !classes.follow(&symbols, op) {
            pinned.extend(handles());
        }
    });
    let pinned: Set<usize> = pinned.into_iter().map(|value| classes.of(value)).collect();
    let mut frozen: Map<usize, DType> = Map::default();
    variables.retain(|variable| {
        let class = classes.of(variable.ops[0].result(0));
        let Some(saved) = variable.saved.as_ref().filter(|_| !pinned.contains(&class)) else { return true };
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
            handle.set_type(dtype.unranked());
            handle.users().into_iter().for_each(read_value);
        }
    }
    module.funcs().into_iter().for_each(Func::sync_type);
}

/// If `op` reads through a handle that has become a value, replaces it by the same on the value.
fn read_value(op: Op) {
    let Some(kind) = on_value(op.kind()).filter(|_| !op.is_erased()) else { return };
    let b = Builder::before(op);
    let constant = |dtype, value| {
        b.op(Kind::Const)
            .attr("value", Tensor::from_ints(dtype, &[], &[value]).to_attr())
            .result(dtype.scalar())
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
struct Classes {
    /// Each handle, with the index of its parent.
    handles: IndexMap<Value, usize>,
}

impl Classes {
    fn of(&mut self, handle: Value) -> usize {
        let fresh = self.handles.len();
        let mut at = *self.handles.entry(handle).or_insert(fresh);
        while self.handles[at] != at {
            self.handles[at] = self.handles[self.handles[at]];
            at = self.handles[at];
        }
        at
    }

    fn join(&mut self, a: Value, b: Value) {
        if a.is_resource() && b.is_resource() {
            let (a, b) = (self.of(a), self.of(b));
            self.handles[a.max(b)] = a.min(b);
        }
    }

    fn join_all(&mut self, a: impl Iterator<Item = Value>, b: impl Iterator<Item = Value>) {
        a.zip(b).for_each(|(a, b)| self.join(a, b));
    }

    /// Joins the handles that an op passes on. False if it may do more than pass them on and read them.
    fn follow(&mut self, symbols: &SymbolTable, op: Op) -> bool {
        if matches!(op.kind(), Kind::Identity | Kind::IdentityN | Kind::While) {
            self.join_all(op.operands(), op.results());
        }
        let funcs = functions_run_by(symbols, op).filter(|_| !op.is(Kind::TPUPartitionedCall));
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
