//! Turns the entry function's variables into constants and parameters, with their saved values.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::types;

use super::{Library, freeze, state};
use crate::model::natural_order;
use crate::{Form, ImportOptions, Model, choices};

/// A variable that did not become a constant, with the value that loading the model gives it.
pub struct SavedVariable {
    /// What the program calls its parameter or its handle.
    pub name: String,
    /// The type of the elements in `data`.
    pub dtype: DType,
    /// The saved shape, where the graph may declare an open one.
    pub shape: Vec<i64>,
    /// All elements, row-major and little-endian.
    pub data: bytes::Bytes,
}

impl SavedVariable {
    fn new(name: String, value: &Tensor) -> SavedVariable {
        SavedVariable { name, dtype: value.dtype(), shape: value.shape().to_vec(), data: value.data().clone() }
    }
}

/// A variable that a function finds by name.
pub struct Variable<'s> {
    /// Its shared name, or else that of its node, after its container if it has one.
    pub name: String,
    /// The ops that give its handle, or in a session graph its reference.
    pub ops: Few<Op<'s>>,
    pub(super) saved: Option<Tensor<'s>>,
    /// If loading the model gives it a value that cannot be computed ahead, the reason.
    pub(super) set_at_load: Option<String>,
}

impl<'s> Variable<'s> {
    /// The variables of a function, in order of name.
    pub fn all_in(func: Func) -> Vec<Variable> {
        let mut ops_by_name: IndexMap<String, Few<Op>> = IndexMap::default();
        for op in func.find_all(|op| state::is_variable(op) && op.str_attr("shared_name") != Some(names::ANONYMOUS)) {
            let text = |name| op.str_attr(name).unwrap_or_default();
            let node = op.loc().node_name().unwrap_or_default();
            ops_by_name
                .entry(crate::model::variable_name(text("container"), text("shared_name"), node))
                .or_default()
                .push(op);
        }
        ops_by_name.sort_by_cached_key(|name, _| natural_order(name));
        ops_by_name.into_iter().map(|(name, ops)| Variable { name, ops, saved: None, set_at_load: None }).collect()
    }

    /// What the graph says that it holds.
    pub(super) fn declared(&self) -> Type<'s> {
        let handle = self.ops[0].result(0);
        handle.subtype().unwrap_or(handle.without_ref())
    }
}

/// Adds the names of new parameters to `inputs`. A graph that stays as it is keeps its variables.
pub fn bind<'s>(
    model: &Model,
    library: &Library<'_, 's>,
    entry: Func<'s>,
    mut variables: Vec<Variable<'s>>,
    options: &ImportOptions,
    as_it_is: bool,
    inputs: &mut Vec<String>,
) -> Result<Vec<SavedVariable>> {
    let cx = entry.cx();
    let module = Module::around(entry.op()).expect("the entry function is in a module");
    report_missing_values(model, &variables, options)?;
    if !as_it_is {
        let becomes_value = |variable: &Variable| match options.form {
            Form::Device => true,
            Form::Either => variable.set_at_load.is_none(),
            Form::Host | Form::Session => variable.saved.is_some(),
        };
        let bound: Set<&str> =
            variables.iter().filter(|variable| becomes_value(variable)).map(|variable| &*variable.name).collect();
        let others = module.funcs().into_iter().filter(|&func| func != entry && !func.has_attr(names::INITIALIZER));
        for inner in others.flat_map(Variable::all_in) {
            ensure!(!bound.contains(&*inner.name), inner.ops[0], "finds the graph's variable '{}' by its name, from inside a function", inner.name;
                "pass the function the variable's handle");
        }
        if !options.variables_as_parameters {
            let frozen = freeze::run(module, entry, &mut variables, options.form == Form::Host);
            report_writers(cx, model, library, &frozen);
        }
        let mut taken: Set<String> = inputs.iter().cloned().collect();
        let mut attrs = entry.arg_attrs();
        for variable in variables.iter_mut().filter(|variable| becomes_value(variable)) {
            let (op, declared) = (variable.ops[0], variable.declared());
            let parameter = entry
                .body()
                .add_arg(variable.saved.as_ref().map_or(op.result(0).ty(), |saved| types::resource(saved.ty())));
            let mut own_attrs = Attr::dict(cx, op.device().map(|device| (names::ARG_DEVICE, Attr::of(cx, device))));
            if variable.saved.is_some() && declared.static_shape().is_none() {
                own_attrs = own_attrs.with(names::DECLARED_SHAPE, tf_dialect::attrs::shape(cx, declared.shape()));
            }
            attrs.push(own_attrs);
            for op in &variable.ops {
                op.replace_with([parameter]);
            }
            // Values are passed by name, and an input may have this one.
            while !taken.insert(variable.name.clone()) {
                variable.name.push_str("_variable");
            }
            inputs.push(variable.name.clone());
        }
        entry.sync_type();
        entry.set_arg_attrs(attrs);
    }
    Ok(variables
        .into_iter()
        .filter_map(|Variable { name, saved, .. }| Some(SavedVariable::new(name, &saved?)))
        .collect())
}

fn report_missing_values(model: &Model, variables: &[Variable], options: &ImportOptions) -> Result<()> {
    let mut missing = Vec::new();
    for variable in variables.iter().filter(|variable| variable.saved.is_none()) {
        let (name, op) = (&variable.name, variable.ops[0]);
        match &variable.set_at_load {
            // The initializer sets it, unless it is a reference variable, which it cannot share with the program.
            Some(_) if options.form != Form::Device && op.is(Kind::VarHandleOp) => {}
            Some(reason) if !options.variables_as_parameters => {
                bail!(Loc::unknown(), "loading the model sets the variable '{name}', to a value that cannot be computed ahead: {reason}";
                    "`bridge compile` leaves that to the host's initializer; with --variables-as-parameters you supply the value")
            }
            _ => missing.push(&**name),
        }
    }
    let is_bare_graph = model.meta.saver_def.is_none() && model.meta.signature_def.is_empty();
    if !missing.is_empty() && !is_bare_graph {
        let cause = if model.checkpoint.is_none() { "the model has no checkpoint, so " } else { "" };
        Loc::unknown().warn(format_args!("{cause}these variables have no saved value: {}", choices("", missing)));
    }
    Ok(())
}

/// A model that is trained or updated through one signature changes what the others compute, and a constant cannot.
fn report_writers(cx: Context, model: &Model, library: &Library, frozen: &[String]) {
    let has_several_signatures =
        model.meta.signature_def.len() > 1 && model.signatures(cx).is_ok_and(|all| all.len() > 1);
    if frozen.is_empty() || !has_several_signatures {
        return;
    }
    for (key, written) in model.written_state(cx, library) {
        let shared = frozen
            .iter()
            .filter(|&name| written.contains(&state::State::variable(name)))
            .map(|name| format!("'{name}'"))
            .collect_vec();
        if !shared.is_empty() {
            Loc::unknown().warn(format_args!(
                "the signature '{key}' writes {}, which this program holds as saved; --variables-as-parameters lets it follow",
                choices("", shared.iter().map(String::as_str))
            ));
        }
    }
}
