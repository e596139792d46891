//! From a model to a module.
//!
//! The graph and each function that it reaches are pruned and linked into a [`graph::Graph`]. That is written either
//! as it is ([`session`]), or as a plain function: [`references`] turns reference variables into resources,
//! [`contexts`] finds the branches and loops of V1 control flow, and [`structure`] writes them as regions. Then
//! [`dead_code`] drops what the outputs do not need across calls, [`loading`] finds what the checkpoint and the init op
//! leave in the model's state, and [`variables`] and [`tables`] make constants and parameters of it.

mod contexts;
mod custom;
mod dead_code;
mod endpoints;
mod freeze;
mod graph;
mod inner_tensors;
mod library;
mod link;
mod loading;
mod node;
mod piece;
mod references;
mod session;
mod state;
mod structure;
mod tables;
mod variables;

use endpoints::Selection;
use graph::Graph;
pub(crate) use library::Library;
pub(crate) use link::{Body, TensorName};
pub use loading::Asset;
pub use piece::import_piece;
pub(crate) use state::State;
use tf_dialect::entry;
use tf_dialect::prelude::*;
use tf_transforms::{control_flow, one_use, symbol_dce};
pub use variables::{SavedVariable, Variable};

use crate::{Form, ImportOptions, Model};

const ENTRY_NAME: &str = "main";

/// A model as IR, with the state that stays outside it.
pub struct Imported<'s> {
    /// The entry function, the functions that it calls, and any initializer.
    pub module: Module<'s>,
    /// The function for the chosen inputs and outputs.
    pub entry: Func<'s>,
    /// The saved values of the variables that did not become constants.
    pub variables: Vec<SavedVariable>,
    /// The files that the module's initializer reads, in the order of its parameters.
    pub assets: Vec<Asset>,
}

/// Imports what the chosen outputs need.
pub fn import<'s>(cx: Context<'s>, model: &Model, options: &ImportOptions) -> Result<Imported<'s>> {
    let mut library = Library::new(cx, model);
    if options.form == Form::Host {
        library = library.keeping_custom_ops();
    }
    let outer = inner_tensors::outer_options(cx, model, options)?;
    let (graph, mut selection) = endpoints::select(cx, model, &library, outer.as_ref().unwrap_or(options))?;
    let as_it_is = options.form == Form::Session || (options.form == Form::Host && graph.needs_session_bridge());
    ensure!(outer.is_none() || !as_it_is, Loc::unknown(), "a session graph cannot be cut inside its functions";
        "name tensors of the graph itself");
    let (module, entry) = assemble(model, &library, graph, as_it_is)?;
    if !as_it_is {
        if let Some(outer) = &outer {
            inner_tensors::expose(entry, &mut selection, options, outer)?;
        }
        dead_code::run(module, entry)?;
        symbol_dce::run(module)?;
        selection.drop_unneeded_inputs(entry);
    }
    node::refuse_custom_ops(module)?;
    let Selection { mut inputs, outputs, targets, .. } = selection;
    let mut variables = Variable::all_in(entry);
    let assets = loading::run(model, &library, entry, &mut variables, options.form)?;
    let variables = variables::bind(model, &library, entry, variables, options, as_it_is, &mut inputs)?;
    entry.set_attr(names::ENTRY_FUNCTION, Attr::dict(cx, [(names::ENTRY_TARGETS, Attr::of(cx, targets.join(",")))]));
    entry::set_names(entry, &inputs, &outputs);
    Ok(Imported { module, entry, variables, assets })
}

/// A module of the graph, as its entry function, and of all that it calls. Unless it is to stay as it is, each function
/// then has one user.
fn assemble<'s>(
    model: &Model,
    library: &Library<'_, 's>,
    graph: Graph<'s>,
    as_it_is: bool,
) -> Result<(Module<'s>, Func<'s>)> {
    let cx = library.cx;
    let module = Module::new(cx, Loc::unknown());
    module.set_attr(names::VERSIONS, versions(cx, model));
    let called = graph.callees.clone();
    let entry = SymbolTable::new(module).insert(function(cx, ENTRY_NAME, graph, as_it_is)?);
    entry.set_public(true);
    library.import_into(module, called, as_it_is)?;
    tf_dialect::verify(module)?;
    library.refuse_overridden_gradients(module)?;
    if !as_it_is {
        control_flow::to_functional::run(module)?;
        one_use::run(module)?;
    }
    Ok((module, entry))
}

fn function<'s>(cx: Context<'s>, name: &str, mut graph: Graph<'s>, as_it_is: bool) -> Result<Func<'s>> {
    let body = Block::new(cx, graph.nodes[..graph.num_parameters].iter().map(|parameter| parameter.outputs[0]));
    let results = if as_it_is {
        session::write(&graph, body)?
    } else {
        references::to_resources(cx, &mut graph)?;
        structure::write(&mut graph, body)?
    };
    Builder::at_end(body).effect(Kind::Return, results);
    let func = Func::new(name, body, Loc::unknown());
    let parameters = &graph.nodes[..graph.num_parameters];
    func.set_arg_attrs(parameters.iter().map(|parameter| Attr::dict(cx, parameter.attrs.iter().copied())).collect());
    Ok(func)
}

fn versions<'s>(cx: Context<'s>, model: &Model) -> Attr<'s> {
    let versions = model.graph.versions.clone().unwrap_or_default();
    Attr::dict(
        cx,
        [
            (names::BAD_CONSUMERS, Attr::array(cx, versions.bad_consumers)),
            (names::MIN_CONSUMER, Attr::of(cx, versions.min_consumer)),
            (names::PRODUCER, Attr::of(cx, versions.producer)),
        ],
    )
}
