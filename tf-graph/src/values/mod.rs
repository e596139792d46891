//! Attribute values, between their protocol buffers and the IR.

pub mod tensors;

use ir::AttrView;
use proto::tensorflow::attr_value::{ListValue, Value as Proto};
use proto::tensorflow::{AttrValue, NameAttrList, NodeDef, TensorShapeProto, tensor_shape_proto};
use tf_dialect::prelude::*;
use tf_dialect::{attrs, limits};

/// Why a value cannot be converted, as the rest of a sentence about it.
pub type Fault = String;

/// The stated value of a node's attribute.
pub fn stated<'a>(node: &'a NodeDef, name: &'static str) -> Option<&'a Proto> {
    debug_assert!(names::is_declared(name), "no attribute is called '{name}'");
    node.attr.get(name)?.value.as_ref()
}

/// A node's attribute that is a string of text; empty if it has none.
pub fn stated_text<'a>(node: &'a NodeDef, name: &'static str) -> &'a str {
    let Some(Proto::S(bytes)) = stated(node, name) else { return "" };
    std::str::from_utf8(bytes).unwrap_or_default()
}

pub fn read_dtype(number: i32) -> Result<DType, Fault> {
    DType::from_number(number).ok_or_else(|| format!("has the unknown element type {number}"))
}

/// The sizes, or `None` for an unknown rank.
pub fn read_shape(shape: &TensorShapeProto) -> Result<Option<Few<i64>>, Fault> {
    if shape.dim.len() > limits::RANK {
        return Err(format!("has {} dimensions, and the limit is {}", shape.dim.len(), limits::RANK));
    }
    let sizes: Few<i64> = shape.dim.iter().map(|dim| if dim.size < 0 { DYNAMIC } else { dim.size }).collect();
    match sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size.max(1))) {
        Some(_) if shape.unknown_rank => Ok(None),
        Some(_) => Ok(Some(sizes)),
        None => Err(format!("has the shape {sizes:?}, whose number of elements overflows 64 bits")),
    }
}

pub fn write_shape(sizes: Option<&[i64]>) -> TensorShapeProto {
    let dim = |&size: &i64| tensor_shape_proto::Dim { size: size.max(-1), name: String::new() };
    TensorShapeProto { dim: sizes.unwrap_or_default().iter().map(dim).collect(), unknown_rank: sizes.is_none() }
}

/// `symbol` gives the reference to a function of the library.
pub fn read<'s>(
    cx: Context<'s>,
    value: &Proto,
    symbol: &mut dyn FnMut(&str) -> Result<Attr<'s>, Fault>,
) -> Result<Attr<'s>, Fault> {
    let dtype = |&number: &i32| Ok(Attr::of(cx, read_dtype(number)?.ty(cx)));
    let shape = |shape: &TensorShapeProto| Ok(attrs::shape(cx, read_shape(shape)?.as_deref()));
    Ok(match value {
        Proto::S(bytes) => Attr::string(cx, bytes),
        Proto::I(number) => Attr::of(cx, *number),
        Proto::F(number) => Attr::of(cx, *number),
        Proto::B(flag) => Attr::of(cx, *flag),
        Proto::Type(number) => dtype(number)?,
        Proto::Shape(sizes) => shape(sizes)?,
        Proto::Tensor(tensor) => tensors::read(cx, tensor)?,
        Proto::Func(func) => read_func(cx, func, symbol)?,
        Proto::Placeholder(name) => return Err(format!("depends on ${name}, and generic functions are not supported")),
        Proto::List(list) => {
            let plain = (list.s.iter().map(|value| Attr::string(cx, value)))
                .chain(list.i.iter().map(|&number| Attr::of(cx, number)))
                .chain(list.f.iter().map(|&number| Attr::of(cx, number)))
                .chain(list.b.iter().map(|&flag| Attr::of(cx, flag)));
            let items = (plain.map(Ok))
                .chain(list.r#type.iter().map(dtype))
                .chain(list.shape.iter().map(shape))
                .chain(list.tensor.iter().map(|tensor| tensors::read(cx, tensor)))
                .chain(list.func.iter().map(|func| read_func(cx, func, symbol)));
            Attr::array(cx, items.collect::<Result<Few<Attr>, Fault>>()?)
        }
    })
}

fn read_func<'s>(
    cx: Context<'s>,
    func: &NameAttrList,
    symbol: &mut dyn FnMut(&str) -> Result<Attr<'s>, Fault>,
) -> Result<Attr<'s>, Fault> {
    let reference = symbol(&func.name)?;
    let mut entries = Vec::new();
    for (name, value) in &func.attr {
        entries.extend(
            value.value.as_ref().map(|value| read(cx, value, symbol)).transpose()?.map(|value| (&**name, value)),
        );
    }
    Ok(match reference.as_symbol() {
        Some(name) if !entries.is_empty() => attrs::func(name, Attr::dict(cx, entries)),
        _ => reference,
    })
}

pub fn write(attr: Attr) -> Result<Proto, Fault> {
    let func = |name: &str, attr| Proto::Func(NameAttrList { name: name.to_owned(), attr });
    Ok(match attr.view() {
        AttrView::Unit => Proto::B(true),
        AttrView::Bool(flag) => Proto::B(flag),
        AttrView::Int(number, _) => Proto::I(number),
        AttrView::Float(number, _) => Proto::F(number as f32),
        AttrView::String(bytes) => Proto::S(bytes.to_vec()),
        AttrView::Type(ty) => Proto::Type(ty.dtype() as i32),
        AttrView::Symbol { root, nested: [] } => func(root, Default::default()),
        AttrView::Dense(_) | AttrView::Opaque { ty: Some(_), .. } => Proto::Tensor(tensors::write(attr)?.into()),
        AttrView::IntArray(numbers, _) => Proto::List(ListValue { i: numbers.to_vec(), ..ListValue::default() }.into()),
        AttrView::Array(items) => write_list(items.iter().map(|&item| write(item)))?,
        _ => match (attr.as_shape(), attr.as_func()) {
            (Some(sizes), _) => Proto::Shape(write_shape(sizes)),
            (_, Some((name, attrs))) => {
                let entry = |&(name, value): &(ir::Name, Attr)| Ok((name.as_str().to_owned(), wrap(write(value)?)));
                func(name, attrs.entries().iter().map(entry).collect::<Result<_, Fault>>()?)
            }
            _ => return Err("is of a kind that a GraphDef cannot hold".to_owned()),
        },
    })
}

pub fn write_list(items: impl IntoIterator<Item = Result<Proto, Fault>>) -> Result<Proto, Fault> {
    let mut list = ListValue::default();
    for item in items {
        match item? {
            Proto::S(bytes) => list.s.push(bytes),
            Proto::I(number) => list.i.push(number),
            Proto::F(number) => list.f.push(number),
            Proto::B(flag) => list.b.push(flag),
            Proto::Type(number) => list.r#type.push(number),
            Proto::Shape(shape) => list.shape.push(shape),
            Proto::Tensor(tensor) => list.tensor.push(*tensor),
            Proto::Func(func) => list.func.push(func),
            Proto::List(_) | Proto::Placeholder(_) => return Err("nests lists, which a GraphDef cannot".to_owned()),
        }
    }
    Ok(Proto::List(list.into()))
}

pub fn wrap(value: Proto) -> AttrValue {
    AttrValue { value: Some(value) }
}
