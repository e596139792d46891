//! TensorFlow's types, constants and shardings as `hlo`'s.

use crate::fault::{Result, refuse};
use hlo::{Dim, Element, Literal, Shape, TensorType, Value};
use ir::Type;
use std::sync::Arc;
use tf_dialect::{DType, Tensor, TfType};

/// A quantized type is lowered as the integers that it stores.
pub fn element_of(dtype: DType) -> Result<Element> {
    Ok(match dtype.storage() {
        DType::Bool => Element::Pred,
        DType::I4 => Element::S4,
        DType::I8 => Element::S8,
        DType::I16 => Element::S16,
        DType::I32 => Element::S32,
        DType::I64 => Element::S64,
        DType::U4 => Element::U4,
        DType::U8 => Element::U8,
        DType::U16 => Element::U16,
        DType::U32 => Element::U32,
        DType::U64 => Element::U64,
        DType::F8E4M3FN => Element::F8E4M3FN,
        DType::F8E5M2 => Element::F8E5M2,
        DType::F16 => Element::F16,
        DType::BF16 => Element::BF16,
        DType::F32 => Element::F32,
        DType::F64 => Element::F64,
        DType::C64 => Element::C64,
        DType::C128 => Element::C128,
        _ => refuse!("has the element type {}, which XLA programs cannot hold", dtype.name();
            "keep such values outside the compiled function: cut the graph with --input and --output"),
    })
}

/// Whether a value of this shape may have the declared type.
pub fn fits(shape: &Shape, declared: Type) -> bool {
    element_of(declared.dtype()).is_ok_and(|element| element == shape.element)
        && declared.shape().is_none_or(|sizes| may_have(&shape.dims, sizes))
}

/// Whether the sizes can be those of a shape that may be partial.
pub fn may_have(dims: &[Dim], declared: &[i64]) -> bool {
    dims.len() == declared.len()
        && dims.iter().zip(declared).all(|(&dim, &size)| size < 0 || dim == size || !dim.known_ne(size))
}

/// The value with the sizes that a partial shape states, if it can have them.
pub fn as_declared<'a>(value: Value<'a>, declared: Option<&[i64]>) -> Value<'a> {
    match declared {
        Some(declared) if !value.is_static() && declared.len() == value.rank() => {
            let stated = |(&dim, &size): (&Dim, &i64)| if size < 0 { dim } else { size.into() };
            value.conformed(&value.dims().iter().zip(declared).map(stated).collect::<Vec<_>>())
        }
        _ => value,
    }
}

/// The sizes as TensorFlow's types have them.
pub fn partial_shape(dims: &[Dim]) -> Vec<i64> {
    dims.iter().map(|dim| dim.number().unwrap_or(ir::DYNAMIC)).collect()
}

pub fn literal_of(tensor: &Tensor) -> Result<Literal> {
    Ok(Literal::new(TensorType::new(element_of(tensor.dtype())?, tensor.shape()), tensor.data().clone())?)
}

pub fn sharding_of(sharding: &xla_sharding::Sharding) -> Arc<hlo::Sharding> {
    Arc::new(hlo::Sharding { text: sharding.to_string(), proto: sharding.to_proto() })
}
