//! Puts new functions in the place of what a SavedModel's signatures run, and leaves all else as it was saved.
//!
//! A [`Piece`] is what one new function stands for. In a TF2 model that is a function of the library, whose body
//! becomes a call (`functions`). In a TF1 model it is a signature's nodes, which give way to a call (`nodes`). Either
//! way the variables, tables, savers and init op keep their nodes, so the checkpoint and the assets still fit.

mod functions;
mod nodes;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use ir::{Context, Map, Result, Set};
use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::{FunctionDef, NameAttrList, NodeDef, SavedModel, SignatureDef, TensorShapeProto};
use proto::{Message, Serialized};
use tf_dialect::names;
use wire::Edit;

use crate::values::{wrap, write_list};
use crate::{Encoding, ExportedFunctions, Model};

/// A part of a model that is compiled as one function.
pub struct Piece {
    /// The keys of the signatures that run it.
    pub signatures: Vec<String>,
    pub(crate) nodes: Vec<NodeDef>,
    pub(crate) inputs: Vec<Input>,
    /// The tensors of `nodes` that it gives, and then as `^node` those that it runs for their effects.
    pub(crate) outputs: Vec<String>,
    /// What the front end noted for each of those tensors.
    shapes: Vec<TensorShapeProto>,
    site: Site,
}

pub(crate) struct Input {
    /// What the piece's nodes call it.
    pub name: String,
    /// The tensor of the graph that it is.
    pub source: String,
}

enum Site {
    /// The name of a function of the library.
    Function(String),
    /// The graph, with the nodes of it that the piece waits for, as `^node`.
    Graph(Vec<String>),
}

/// A piece, and the functions that replace it. The first takes its inputs and gives its outputs.
pub type Replacement = (Piece, ExportedFunctions);

/// The pieces that the signatures run, or the one signature with a key. A warning names a signature that has none.
pub fn pieces(cx: Context, model: &Model, key: Option<&str>) -> Result<Vec<Piece>> {
    let signatures = match key {
        Some(_) => vec![model.signature(cx, key)?],
        None => model.signatures(cx)?,
    };
    if signatures.iter().any(|signature| signature.key.is_none()) {
        let error = ir::Error::new("the model has no signature, so there is nothing to serve");
        return Err(error.help("save it with tf.saved_model.save(model, folder, signatures=...)"));
    }
    let graph = crate::import::Body::new(cx, &model.graph.node, &model.positions.nodes)?;
    if model.meta.object_graph_def.is_some() {
        Ok(functions::pieces(model, &graph, &signatures))
    } else {
        nodes::pieces(graph, &signatures)
    }
}

/// A name that starts none of the model's functions, and that TensorFlow accepts.
pub fn free_prefix(model: &Model, wanted: &str) -> String {
    let mut prefix = wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    while functions::all(model).any(|(name, _)| name.starts_with(&prefix)) {
        prefix.push('x');
    }
    prefix
}

/// How the new model differs from the old.
#[derive(Default)]
struct Changes<'a> {
    dropped_nodes: Set<&'a str>,
    new_nodes: Vec<NodeDef>,
    /// The new definition of each function that has changed, or `None` if it is gone.
    functions: Map<&'a str, Option<FunctionDef>>,
    signatures: BTreeMap<&'a str, SignatureDef>,
    dropped_collections: &'static [&'static str],
}

/// The new `saved_model.pb`. `contents` are those of the file at `path`, which `model` was decoded from.
pub fn saved_model(
    model: &Model,
    (path, contents, encoding): (&Path, Bytes, Encoding),
    replacements: &[Replacement],
) -> Result<Serialized> {
    let mut changes = Changes::default();
    functions::replace(model, replacements, &mut changes);
    nodes::replace(model, replacements, &mut changes);
    functions::drop_unused(model, &mut changes);
    let contents = match encoding {
        Encoding::Binary => contents,
        Encoding::Text => {
            crate::model::parse_text::<SavedModel>(&path.display().to_string(), &contents)?.0.encode_to_vec().into()
        }
    };

    // The file is edited field by field, so that what a newer TensorFlow has added to it survives.
    const META_GRAPHS: u32 = 2;
    let mut position = 0..;
    Ok(wire::edit(&contents, |field, meta| {
        if field == META_GRAPHS && position.next() == Some(model.position) {
            Edit::Replace(changes.meta_graph(meta, replacements))
        } else {
            Edit::Keep
        }
    }))
}

impl Changes<'_> {
    fn meta_graph(&self, old: &Bytes, replacements: &[Replacement]) -> Serialized {
        const GRAPH: u32 = 2;
        const COLLECTIONS: u32 = 4;
        const SIGNATURES: u32 = 5;
        let mut added = Some(replacements);
        wire::edit(old, |field, value| match field {
            GRAPH => Edit::Replace(self.graph(value, added.take())),
            COLLECTIONS if self.dropped_collections.contains(&wire::name(value).as_str()) => Edit::Drop,
            SIGNATURES => match self.signatures.get_key_value(&*wire::name(value)) {
                Some((key, signature)) => Edit::Replace(wire::map_entry(key, signature)),
                None => Edit::Keep,
            },
            _ => Edit::Keep,
        })
    }

    /// A message may come in several parts, of which only the first is given what is `added`.
    fn graph(&self, old: &Bytes, added: Option<&[Replacement]>) -> Serialized {
        const NODES: u32 = 1;
        const LIBRARY: u32 = 2;
        const FUNCTIONS: u32 = 1;
        let function = |field, def: &Bytes| match self.functions.get(&*wire::name(&wire::first_field(def))) {
            Some(Some(new)) if field == FUNCTIONS => Edit::Replace(Serialized::of(new)),
            Some(None) if field == FUNCTIONS => Edit::Drop,
            _ => Edit::Keep,
        };
        let mut graph = wire::edit(old, |field, value| match field {
            NODES if self.dropped_nodes.contains(&*wire::name(value)) => Edit::Drop,
            LIBRARY => Edit::Replace(wire::edit(value, function)),
            _ => Edit::Keep,
        });
        if let Some(replacements) = added {
            self.new_nodes.iter().for_each(|node| graph.message(NODES, Serialized::of(node)));
            let mut library = Serialized::default();
            replacements.iter().for_each(|(_, functions)| library.append_copy(&functions.library));
            graph.message(LIBRARY, library);
        }
        graph
    }
}

/// The node that runs a piece's replacement.
fn call_node(name: String, input: Vec<String>, (piece, functions): &Replacement) -> NodeDef {
    let signature = functions.signature.clone();
    let list = |items: Vec<Proto>| write_list(items.into_iter().map(Ok)).expect("no item is a list");
    let [inputs, outputs] = [signature.input_arg, signature.output_arg]
        .map(|args| list(args.iter().map(|arg| Proto::Type(arg.r#type)).collect()));
    let attrs = vec![
        ("f", Proto::Func(NameAttrList { name: signature.name, ..NameAttrList::default() })),
        ("Tin", inputs),
        ("Tout", outputs),
        (names::OUTPUT_SHAPES, list(piece.shapes.iter().cloned().map(Proto::Shape).collect())),
    ];
    new_node(name, "StatefulPartitionedCall", input, attrs)
}

fn new_node(name: String, op: &str, input: Vec<String>, attrs: Vec<(&str, Proto)>) -> NodeDef {
    let attr = attrs.into_iter().map(|(name, value)| (name.to_owned(), wrap(value))).collect();
    NodeDef { name, op: op.to_owned(), input, attr, ..NodeDef::default() }
}

/// The shape that the front end noted for a node's output.
fn noted_shape(node: &NodeDef, index: usize) -> TensorShapeProto {
    match crate::values::stated(node, names::OUTPUT_SHAPES) {
        Some(Proto::List(noted)) if index < noted.shape.len() => noted.shape[index].clone(),
        _ => crate::values::write_shape(None),
    }
}
