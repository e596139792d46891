//! What the front end notes of a graph's tensors, beside what its ops imply: shapes, and what handles hold.

use std::collections::BTreeMap;

use proto::Message;
use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::{AttrValue, NodeDef, TensorShapeProto, op_def};
use tf_dialect::prelude::*;
use tf_dialect::types;

use super::ends::is_argument;
use crate::values::{read_dtype, read_shape, stated};

pub fn is_placeholder(node: &NodeDef) -> bool {
    matches!(&*node.op, "Placeholder" | "PlaceholderV2")
}

/// Whether a node only stands for a tensor that is given from outside.
pub fn holds_place(node: &NodeDef) -> bool {
    is_placeholder(node) || is_argument(node)
}

/// The type that a placeholder or an `_Arg` declares.
pub fn placeholder_type<'s>(cx: Context<'s>, node: &NodeDef, producer: i32) -> Option<Type<'s>> {
    let Proto::Type(dtype) = stated(node, if is_argument(node) { "T" } else { "dtype" })? else { return None };
    let mut ty = read_dtype(*dtype).ok()?.unranked(cx);
    if let Some(Proto::Shape(shape)) = stated(node, "shape") {
        let is_old = producer <= crate::versions::LAST_WITHOUT_SCALAR_PLACEHOLDERS && node.op == "Placeholder";
        if let Some(shape) = read_shape(shape).ok()?.filter(|shape| !(is_old && shape.is_empty())) {
            ty = ty.with_shape(&shape);
        }
    }
    if is_argument(node) && !ty.is_resource() {
        ty = noted_type(node, 0, ty);
    }
    Some(with_handle_data(ty, &node.attr))
}

/// An output's type with the shape that is noted for it, unless that contradicts the type.
pub fn noted_type<'s>(node: &NodeDef, index: usize, ty: Type<'s>) -> Type<'s> {
    let Some(Proto::List(noted)) = stated(node, names::OUTPUT_SHAPES) else { return ty };
    let Some(Ok(Some(shape))) = noted.shape.get(index).map(read_shape) else { return ty };
    let noted = ty.with_shape(&shape);
    types::refine(ty, noted).unwrap_or(ty)
}

/// [`noted_type`] without the sizes, which go stale when a tool opens the batch of a graph's input.
pub fn with_noted_rank<'s>(node: &NodeDef, index: usize, ty: Type<'s>) -> Type<'s> {
    match (ty.rank(), noted_type(node, index, ty).rank()) {
        (None, Some(rank)) => ty.with_shape(&vec![DYNAMIC; rank]),
        _ => ty,
    }
}

/// The type of a function's argument, with what its handle is noted to hold.
pub fn argument_type<'s>(ty: Type<'s>, arg: &op_def::ArgDef, attrs: Option<&BTreeMap<String, AttrValue>>) -> Type<'s> {
    let held = arg.handle_data.iter().map(|held| (held.dtype, held.shape.as_ref()));
    let ty = holding(ty, held);
    attrs.map_or(ty, |attrs| with_handle_data(ty, attrs))
}

/// The value of the attribute `_handle_data`.
#[derive(prost::Message)]
struct HandleData {
    #[prost(message, repeated, tag = "2")]
    held: Vec<Held>,
}

#[derive(prost::Message)]
struct Held {
    #[prost(message, optional, tag = "1")]
    shape: Option<TensorShapeProto>,
    #[prost(int32, tag = "2")]
    dtype: i32,
}

fn with_handle_data<'s>(ty: Type<'s>, attrs: &BTreeMap<String, AttrValue>) -> Type<'s> {
    let value = |name: &str| attrs.get(name).and_then(|attr| attr.value.as_ref());
    match (value("_handle_dtypes"), value("_handle_shapes"), value("_handle_data")) {
        (Some(Proto::List(dtypes)), Some(Proto::List(shapes)), _) => {
            holding(ty, dtypes.r#type.iter().copied().zip(shapes.shape.iter().map(Some)))
        }
        (_, _, Some(Proto::S(bytes))) => {
            let data = HandleData::decode(&bytes[..]).unwrap_or_default();
            holding(ty, data.held.iter().map(|held| (held.dtype, held.shape.as_ref())))
        }
        _ => ty,
    }
}

/// The handle `ty` with the given contents. Any other type stays as it is, and so does a handle with invalid notes.
fn holding<'a, 's>(ty: Type<'s>, held: impl Iterator<Item = (i32, Option<&'a TensorShapeProto>)>) -> Type<'s> {
    let subtype = |(dtype, shape): (i32, Option<&TensorShapeProto>)| {
        let shape = read_shape(shape?).ok()?;
        Some(Type::tensor(shape.as_deref(), read_dtype(dtype).ok()?.ty(ty.cx())))
    };
    match held.map(subtype).collect::<Option<Few<Type>>>() {
        Some(subtypes) if ty.is_resource() && !subtypes.is_empty() => ty.with_subtypes(&subtypes),
        _ => ty,
    }
}
