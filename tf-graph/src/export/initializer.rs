//! What the nodes of a model's initializer need beyond those of any function.

use std::rc::Rc;

use proto::tensorflow::TensorProto;
use proto::tensorflow::attr_value::{ListValue, Value as Proto};
use tf_dialect::prelude::*;

use super::names::Names;
use super::serialize::{Attrs, Node};
use crate::values::write_shape;

/// A placeholder for the path of an asset, which need not be fed while the file stays where it is.
pub fn asset_nodes<'s>(name: String, path: &[u8], names: &mut Names) -> [Node<'s>; 2] {
    let dtype = DType::String as i32;
    let value = TensorProto {
        dtype,
        tensor_shape: Some(write_shape(Some(&[]))),
        string_val: vec![path.to_vec()],
        ..TensorProto::default()
    };
    let attrs = Attrs::of([("dtype", Proto::Type(dtype)), ("value", Proto::Tensor(value.into()))]);
    let default = Node::new(names.unique(&format!("{name}/default")), "Const", Vec::new(), attrs);
    let placeholder = with_default(name, default.name.as_str().into(), Proto::Type(dtype), Some(&[]));
    [default, placeholder]
}

fn with_default<'s>(name: String, default: Rc<str>, dtype: Proto, shape: Option<&[i64]>) -> Node<'s> {
    let attrs = Attrs::of([("dtype", dtype), ("shape", Proto::Shape(write_shape(shape)))]);
    Node::new(name, "PlaceholderWithDefault", vec![default], attrs)
}

/// A dense table saves its keys as a matrix, and its kernel takes them back so. TensorFlow's shape rule demands a
/// vector, and lets them pass only while it does not know their shape.
pub fn hide_shapes_of_keys(nodes: &mut Vec<Node>, names: &mut Names) {
    let mut added = Vec::new();
    for node in nodes.iter_mut().filter(|node| matches!(&*node.op, "LookupTableImport" | "LookupTableImportV2")) {
        if let (Some(dtype), Some(keys)) = (node.attrs.get("Tin").cloned(), node.input.get_mut(1)) {
            let name = names.unique(&format!("{}/keys", node.name));
            added.push(with_default(name.clone(), std::mem::replace(keys, name.into()), dtype, None));
        }
    }
    nodes.extend(added);
}

/// Puts each of the initializer's variables and tables with the graph's node for it. Each device has its own resources,
/// so the name alone would not make them one.
pub fn join_shared_state(initializer: &mut [Node], graph: &[Node]) {
    fn state<'a>(node: &'a Node) -> Option<[&'a str; 3]> {
        let name = node.shared_name();
        if name.is_empty() {
            return None;
        }
        Some([&node.op, node.attrs.text("container"), name])
    }
    let owners: Map<[&str; 3], &str> = graph.iter().filter_map(|node| Some((state(node)?, &*node.name))).collect();
    for node in initializer {
        if let Some(owner) = state(node).and_then(|state| owners.get(&state).copied()) {
            let group = ListValue { s: vec![format!("loc:@{owner}").into_bytes()], ..ListValue::default() };
            node.set(tf_dialect::names::COLOCATION, Proto::List(group.into()));
        }
    }
}
