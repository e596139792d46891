//! Gives a program's state the contents that loading the model in TensorFlow would: first the restore op runs, and
//! then the init op.
//!
//! Most variables are simply a tensor of the checkpoint. For all other state, the two ops are imported as one function
//! with the checkpoint's tensors as constants. What it leaves in numeric variables is computed now, and becomes their
//! saved values. The rest of it, such as filling tables, stays in a host program as its initializer. A device
//! program has no initializer, so its tables of numbers are computed now too.

use bytes::Bytes;
use tf_dialect::prelude::*;
use tf_dialect::{entry, types};
use tf_transforms::{calls, control_flow, edit, inline, one_use, symbol_dce};

use super::link::{Body, TensorName};
use super::state::{self, State};
use super::variables::Variable;
use super::{Library, function, node, tables};
use crate::checkpoint::Checkpoint;
use crate::files::ModelFile;
use crate::{Form, Model};

const INITIALIZER_NAME: &str = "initialize";

/// A file that the initializer reads.
pub struct Asset {
    /// Its name in the model.
    pub name: String,
    /// The whole file, as it lay beside the model.
    pub contents: Bytes,
}

/// Sets the saved values of the entry function's variables, and adds an initializer to its module if it needs one.
pub fn run<'s>(
    model: &Model,
    library: &Library<'_, 's>,
    entry: Func<'s>,
    variables: &mut [Variable<'s>],
    form: Form,
) -> Result<Vec<Asset>> {
    let module = Module::around(entry.op()).expect("the entry function is in a module");
    let init_ops = model.init_ops()?;
    if model.checkpoint.is_none() && init_ops.is_empty() {
        return Ok(Vec::new());
    }
    state::name_after_nodes(entry);
    let mut wanted = State::all_in(module.op());
    let tables = if form == Form::Device { tables::of_numbers_in(module) } else { IndexMap::default() };
    wanted.retain(|state| state.is_variable || form != Form::Device || tables.contains_key(state));
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let checkpoint = model.checkpoint.as_deref().map(Checkpoint::open).transpose()?;
    if let Some(checkpoint) = &checkpoint {
        read_plain_variables(model, library, checkpoint, variables)?;
    }

    let importer = Importer { model, library, assets: model.assets()? };
    let loader = importer.import(&init_ops, &wanted)?;
    let mut to_restore = wanted.clone();
    for variable in variables.iter().filter(|variable| variable.saved.is_some()) {
        to_restore.remove(&State::variable(&variable.name));
    }
    to_restore.extend(State::all_in(loader.op()));
    if let (Some(checkpoint), Some(saver), false) = (&checkpoint, &model.meta.saver_def, to_restore.is_empty()) {
        let restorer = importer.import(&[&saver.restore_op_name], &to_restore)?;
        read_restored_tensors(restorer, checkpoint)?;
        move_with_callees(restorer, module_of(loader));
        restorer.body().inline_at(Builder::at_start(loader.body()), loader.args());
        restorer.erase();
    }
    compute_variables(loader, variables);
    if form == Form::Device {
        tables::freeze(model, library, module, &tables, loader)?;
        return Ok(Vec::new());
    }
    for variable in variables.iter().filter(|variable| variable.saved.is_some()) {
        wanted.remove(&State::variable(&variable.name));
    }
    state::keep_effects_on(loader, &wanted);
    importer.install(loader, module, &wanted)
}

pub(super) fn module_of(func: Func) -> Module {
    Module::around(func.op()).expect("the function is in a module")
}

fn read_plain_variables<'s>(
    model: &Model,
    library: &Library<'_, 's>,
    checkpoint: &Checkpoint,
    variables: &mut [Variable<'s>],
) -> Result<()> {
    let restores = model.restores(library);
    let restore_of = |variable: &Variable| {
        let restore = restores.get(&variable.name)?.as_ref()?;
        if variable.declared().dtype() == DType::String { None } else { Some(restore) }
    };
    let (cx, wanted) = (library.cx, Vec::from_iter(variables.iter().map(restore_of)));
    let values = ir::parallel::read_each(cx, &wanted, |restore| {
        restore.map(|restore| checkpoint.tensor(cx, restore.key, restore.slice)).transpose()
    })?;
    for (variable, value) in variables.iter_mut().zip(values) {
        if let Some(saved) = value.as_ref().map(Tensor::ty) {
            let declared = variable.declared();
            ensure!(types::compatible(declared, saved), variable.ops[0], "holds a {declared}, but the checkpoint has a {saved}";
                "the checkpoint belongs to another model; export the model again");
        }
        variable.saved = value;
    }
    Ok(())
}

struct Importer<'a, 'b, 's> {
    model: &'a Model,
    library: &'b Library<'a, 's>,
    assets: IndexMap<String, String>,
}

impl<'s> Importer<'_, '_, 's> {
    /// What some nodes do to the wanted state, as a function without calls in a module of its own. Its parameters are
    /// the path of each asset, and then that of the checkpoint.
    fn import(&self, targets: &[&str], wanted: &Set<State>) -> Result<Func<'s>> {
        let cx = self.library.cx;
        let mut body = Body::new(cx, &self.model.graph.node, &self.model.positions.nodes)?;
        let prefix = self.model.meta.saver_def.as_ref().map_or("", |saver| &saver.filename_tensor_name);
        for tensor in self.assets.keys().map(String::as_str).chain([prefix]) {
            let is_new = body.fed.insert(TensorName::parse(tensor), DType::String.scalar(cx)).is_none();
            ensure!(is_new, ir::Place::node(tensor), "stands for two files"; "export the model again");
        }
        let roots: Vec<_> =
            targets.iter().map(|node| TensorName { is_control: true, ..TensorName::parse(node) }).collect();
        let while_loading = |error: Error| error.note(Loc::unknown(), "this is among the ops that load the model");
        let graph = body.link(self.library, &roots).map_err(while_loading)?;
        let (module, callees) = (Module::new(cx, Loc::unknown()), graph.callees.clone());
        let func =
            SymbolTable::new(module).insert(function(cx, super::ENTRY_NAME, graph, false).map_err(while_loading)?);
        func.set_public(true);
        state::name_after_nodes(func);
        self.library.import_into(module, callees, false).map_err(while_loading)?;
        tf_dialect::verify(module).map_err(while_loading)?;
        control_flow::to_functional::run(module)?;
        one_use::run(module)?;
        // What runs once gains nothing from being compiled, and its effects can be told apart only outside of calls.
        module.walk(|op| {
            for mark in [names::NO_INLINE, names::FUNCTION_MUST_COMPILE, names::MUST_COMPILE] {
                op.remove_attr(mark);
            }
        });
        inline::inline_calls(module)?;
        state::keep_effects_on(func, wanted);
        symbol_dce::run(module)?;
        node::refuse_custom_ops(module).map_err(while_loading)?;
        Ok(func)
    }

    /// Makes `loader` the initializer of `module`, unless it does nothing.
    fn install(&self, loader: Func, module: Module, wanted: &Set<State>) -> Result<Vec<Asset>> {
        let cx = loader.cx();
        if loader.body().ops_without_terminator().next().is_none() {
            return Ok(Vec::new());
        }
        // The program has the other variables as constants or as parameters, which must keep what users assign.
        for op in loader.body().ops() {
            if let Some(own) = State::of(op).filter(|state| state.is_variable && !wanted.contains(state)) {
                op.set_attr(state::SHARED_NAME, format!("{INITIALIZER_NAME}/{}", own.name));
            }
        }
        if let Some(user) = loader.arg(self.assets.len()).users().first() {
            bail!(*user, "takes the path of the checkpoint, which a custom saver reads in its own way";
                "load the model in TensorFlow, and save it with plain variables and tables");
        }
        let (mut assets, mut attrs, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
        for ((tensor, name), _) in self.assets.iter().zip(loader.args()).filter(|(_, path)| !path.is_unused()) {
            let path = self.model.asset_path(name)?;
            let contents = ModelFile::open(&path)?.read_all()?;
            assets.push(Asset { name: name.clone(), contents });
            parameters.push(tensor.clone());
            attrs.push(Attr::dict(cx, [(names::ASSET_PATH, Attr::string(cx, path.as_os_str().as_encoded_bytes()))]));
        }
        drop_unused_parameters(loader);
        loader.set_arg_attrs(attrs);
        loader.set_attr("sym_name", INITIALIZER_NAME);
        loader.set_attr(names::INITIALIZER, Attr::unit(cx));
        loader
            .set_attr(names::ENTRY_FUNCTION, Attr::dict(cx, [(names::ENTRY_TARGETS, Attr::of(cx, INITIALIZER_NAME))]));
        entry::set_names(loader, &parameters, &[]);
        move_with_callees(loader, module);
        Ok(assets)
    }
}

fn drop_unused_parameters(func: Func) {
    let is_used: Vec<bool> = func.args().map(|arg| !arg.is_unused()).collect();
    func.retain_args(|index| is_used[index]);
}

/// Replaces what each `RestoreV2` reads from the model's checkpoint by constants.
fn read_restored_tensors<'s>(restorer: Func<'s>, checkpoint: &Checkpoint) -> Result<()> {
    let source = |mut value: Value<'s>| loop {
        value = edit::skip_identities(value);
        match value.def().filter(|op| op.is(Kind::Cast)) {
            Some(cast) => value = cast.operand(0),
            None => return value,
        }
    };
    let strings = |value| source(value).def().filter(|op| op.is(Kind::Const))?.attr("value")?.as_dense_strings();
    let prefix = restorer.args().next_back();
    for op in restorer.ops_of(Kind::RestoreV2).into_iter().filter(|op| Some(source(op.operand(0))) == prefix) {
        let (Some(keys), Some(slices)) = (strings(op.operand(1)), strings(op.operand(2))) else { continue };
        for result in op.results().filter(|result| !result.is_unused()) {
            let [key, slice] =
                [&keys, &slices].map(|all| all.get(result.index()).or(all.last()).copied().unwrap_or_default());
            let restored = checkpoint.constant(restorer.cx(), key, &String::from_utf8_lossy(slice))?;
            let constant = Builder::before(op).constant_of(restored);
            ensure!(constant.dtype() == result.dtype(), op, "restores a {}, but the checkpoint has a {}", result.ty(), constant.ty();
                "the checkpoint belongs to another model; export the model again");
            result.replace_all_uses(constant);
        }
    }
    Ok(())
}

/// Gives the variables that `loader` touches the values that it leaves in them, or else the reason why it cannot.
fn compute_variables<'s>(loader: Func<'s>, variables: &mut [Variable<'s>]) {
    let touched = State::all_in(loader.op());
    let mut numeric = Vec::new();
    for variable in variables.iter_mut().filter(|variable| touched.contains(&State::variable(&variable.name))) {
        variable.saved = None;
        if variable.declared().dtype().bytes().is_some() {
            numeric.push(variable);
        } else {
            variable.set_at_load =
                Some("it holds strings, such as the path of an asset, or other things than numbers".to_owned());
        }
    }
    if numeric.is_empty() {
        return;
    }
    match final_values(loader, &numeric) {
        Ok(values) => {
            for (variable, value) in numeric.into_iter().zip(values) {
                variable.saved = Some(value);
            }
        }
        Err(error) => {
            let reason = error.diagnostics()[0].sentence();
            for variable in numeric {
                variable.set_at_load = Some(reason.clone());
            }
        }
    }
}

fn final_values<'s>(loader: Func<'s>, variables: &[&mut Variable<'s>]) -> Result<Vec<Tensor<'s>>> {
    let func = loader.duplicate();
    let handles: Map<State, Value> = func.body().ops().filter_map(|op| Some((State::of(op)?, op.result(0)))).collect();
    let mut values = Vec::new();
    for variable in variables {
        let Some(&handle) = handles.get(&State::variable(&variable.name)) else {
            bail!(variable.ops[0], "is set inside a branch or a loop")
        };
        let b = Builder::before(func.terminator()).at(variable.ops[0].loc());
        values.push(b.simple(Kind::ReadVariableOp, [handle], variable.declared().dtype().unranked(loader.cx())));
    }
    computed_ahead(func, values, module_of(loader))
}

/// Computes some values of a copy of the loader, which this uses up.
pub(super) fn computed_ahead<'s>(
    func: Func<'s>,
    values: Vec<Value<'s>>,
    module: Module<'s>,
) -> Result<Vec<Tensor<'s>>> {
    func.terminator().set_operands(values);
    state::keep_effects_on(func, &Set::default());
    if let Some(user) = func.args().find_map(|path| path.users().first().copied()) {
        bail!(user, "takes the path of a file");
    }
    drop_unused_parameters(func);
    phase2_lowering::constant_results(&SymbolTable::new(module), func)
}

/// Moves a function and all that it runs into another module, where they may get other names.
fn move_with_callees(func: Func, module: Module) {
    let mut funcs = calls::functions_reached_from(&SymbolTable::new(module_of(func)), func.op());
    funcs.insert(0, func);
    calls::move_functions(&funcs, &mut SymbolTable::new(module));
}
