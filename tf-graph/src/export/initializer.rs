//! What the nodes of a model's initializer need beyond those of any function.

use proto::tensorflow::attr_value::{ListValue, Value as Proto};
use proto::tensorflow::{NodeDef, TensorProto};
use tf_dialect::prelude::*;

use super::names::Names;
use super::new_node;
use crate::values::{stated, stated_text, wrap, write_shape};

/// A placeholder for the path of an asset, which need not be fed while the file stays where it is.
pub fn asset_nodes(name: String, path: &[u8], names: &mut Names) -> [NodeDef; 2] {
    let dtype = DType::String as i32;
    let value = TensorProto {
        dtype,
        tensor_shape: Some(write_shape(Some(&[]))),
        string_val: vec![path.to_vec()],
        ..TensorProto::default()
    };
    let attrs = vec![("dtype", Proto::Type(dtype)), ("value", Proto::Tensor(value.into()))];
    let default = new_node(names.unique(&format!("{name}/default")), "Const", Vec::new(), attrs);
    let placeholder = with_default(name, default.name.clone(), Proto::Type(dtype), Some(&[]));
    [default, placeholder]
}

fn with_default(name: String, default: String, dtype: Proto, shape: Option<&[i64]>) -> NodeDef {
    new_node(
        name,
        "PlaceholderWithDefault",
        vec![default],
        vec![("dtype", dtype), ("shape", Proto::Shape(write_shape(shape)))],
    )
}

/// A dense table saves its keys as a matrix, and its kernel takes them back so. TensorFlow's shape rule demands a
/// vector, and lets them pass only while it does not know their shape.
pub fn hide_shapes_of_keys(nodes: &mut Vec<NodeDef>, names: &mut Names) {
    let mut added = Vec::new();
    for node in nodes.iter_mut().filter(|node| matches!(&*node.op, "LookupTableImport" | "LookupTableImportV2")) {
        if let (Some(dtype), Some(keys)) = (stated(node, "Tin").cloned(), node.input.get_mut(1)) {
            let name = names.unique(&format!("{}/keys", node.name));
            added.push(with_default(name.clone(), std::mem::replace(keys, name), dtype, None));
        }
    }
    nodes.extend(added);
}

/// Puts each of the initializer's variables and tables with the graph's node for it. Each device has its own resources,
/// so the name alone would not make them one.
pub fn join_shared_state(initializer: &mut [NodeDef], graph: &[NodeDef]) {
    fn state(node: &NodeDef) -> Option<[&str; 3]> {
        let name = stated_text(node, "shared_name");
        if name.is_empty() {
            return None;
        }
        Some([&node.op, stated_text(node, "container"), name])
    }
    let owners: Map<[&str; 3], &str> = graph.iter().filter_map(|node| Some((state(node)?, &*node.name))).collect();
    for node in initializer {
        if let Some(owner) = state(node).and_then(|state| owners.get(&state).copied()) {
            let group = ListValue { s: vec![format!("loc:@{owner}").into_bytes()], ..ListValue::default() };
            node.attr.insert(tf_dialect::names::COLOCATION.to_owned(), wrap(Proto::List(group.into())));
        }
    }
}
