//! A [`Piece`] of a model as a function. Its variables and tables are parameters, and no checkpoint is read.

use proto::tensorflow::NodeDef;
use tf_dialect::prelude::*;

use super::{Body, Library, TensorName, assemble, node};
use crate::Model;
use crate::model::{holds_place, noted_type, placeholder_type};
use crate::rewrite::Piece;

/// The module, and its function that takes the piece's inputs and returns its outputs.
pub fn import_piece<'s>(cx: Context<'s>, model: &Model, piece: &Piece) -> Result<(Module<'s>, Func<'s>)> {
    let mut library = Library::new(cx, model).keeping_custom_ops();
    library.takes_noted_ranks = true;
    let outer = Body::new(cx, &model.graph.node, &[])?;
    let mut body = Body::new(cx, &piece.nodes, &[])?;
    body.python_lines = model.python_lines.of_function("");
    for input in &piece.inputs {
        let source = TensorName::parse(&input.source);
        let def = outer.find(source.node).map(|index| &outer.defs[index]);
        let ty = def.map(|def| output_type(model, &library, def, source.index)).transpose()?.flatten();
        let missing = || Error::new(format_args!("the graph has no tensor '{}'", input.source));
        body.fed.insert(TensorName::parse(&input.name), ty.ok_or_else(|| missing().help("export the model again"))?);
    }
    let roots: Vec<TensorName> = piece.outputs.iter().map(|name| TensorName::parse(name)).collect();
    let (module, entry) = assemble(model, &library, body.link(&library, &roots)?, false)?;
    node::refuse_custom_ops(module)?;
    let sources: Vec<String> = piece.inputs.iter().map(|input| input.source.clone()).collect();
    tf_dialect::entry::set_names(entry, &sources, &[]);
    Ok((module, entry))
}

fn output_type<'a, 's>(
    model: &Model,
    library: &Library<'a, 's>,
    def: &NodeDef,
    index: usize,
) -> Result<Option<Type<'s>>> {
    if holds_place(def) || def.op == "PlaceholderWithDefault" {
        return Ok(placeholder_type(library.cx, def, model.producer()));
    }
    Ok(library.output_types(def)?.get(index).map(|ty| noted_type(def, index, ty.without_ref())))
}
