//! Turns the entry function's variables into constants and parameters, with their values from the checkpoint.

use tf_dialect::prelude::*;
use tf_dialect::types;

use super::{Library, freeze};
use crate::checkpoint::Checkpoint;
use crate::model::natural_order;
use crate::{Form, ImportOptions, Model};

/// A variable that did not become a constant, with its value in the checkpoint.
pub struct SavedVariable {
    pub name: String,
    pub value: Tensor,
}

pub struct Variable {
    pub name: String,
    /// The ops that give its handle, or in a session graph its reference.
    pub ops: Few<Op>,
    pub saved: Option<Tensor>,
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
        let becomes_value = |variable: &&Variable| variable.saved.is_some() || options.form == Form::Device;
        let bound: Set<&str> = variables.iter().filter(becomes_value).map(|variable| &*variable.name).collect();
        for inner in module.funcs().into_iter().filter(|&func| func != entry).flat_map(find) {
            ensure!(!bound.contains(&*inner.name), inner.ops[0], "finds the graph's variable '{}' by its name, from inside a function", inner.name;
"pass the function the variable's handle");
        }
        freeze::run(module, entry, &mut variables, !options.variables_as_parameters);
        let mut attrs = entry.arg_attrs();
        for variable in variables.iter().filter(becomes_value) {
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

/// The variables that a function finds by name, in order of name.
fn find(func: Func) -> Vec<Variable> {
    let mut ops_by_name: IndexMap<String, Few<Op>> = IndexMap::default();
    let is_variable = |op: Op| matches!(op.kind(), Kind::VarHandleOp | Kind::Variable | Kind::VariableV2);
    for op in func.find_all(|op| is_variable(op) && op.str_attr("shared_name") != Some(names::ANONYMOUS)) {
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
    let checkpoint = Checkpoint::open(prefix)?;
    let restores = model.restores(library);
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
