//! Constants, between `TensorProto` and the IR.

use bytes::Bytes;
use ir::AttrView;
use prost::encoding::decode_varint;
use proto::tensorflow::TensorProto;
use tf_dialect::prelude::*;

use super::{Fault, read_dtype, read_shape, write_shape};

/// The most bytes that a constant may grow to by repeating its last value.
const MOST_REPEATED_BYTES: usize = 1 << 29;

/// A quantized constant is read as the integers that hold it.
pub fn read<'s>(cx: Context<'s>, tensor: &TensorProto) -> Result<Attr<'s>, Fault> {
    let dtype = read_dtype(tensor.dtype)?.storage();
    let shape = tensor.tensor_shape.as_ref().map_or(Ok(Some(Few::new())), read_shape)?;
    let ty = Type::tensor(shape.as_deref(), dtype.ty(cx));
    let count = ty.num_elements().ok_or("is a constant whose shape is not fully known")? as usize;
    let misfit = |found: usize, unit: &str| format!("holds {found} {unit}, which do not make a {ty}");
    if dtype == DType::String && !tensor.tensor_content.is_empty() {
        let strings = packed_strings(&tensor.tensor_content, count);
        let constant = strings.and_then(|strings| Attr::dense_strings(ty, &strings));
        return constant.ok_or_else(|| misfit(tensor.tensor_content.len(), "bytes"));
    }
    if dtype == DType::String {
        let mut strings: Vec<&[u8]> = tensor.string_val.iter().map(Vec::as_slice).collect();
        let last = strings.last().copied().unwrap_or_default();
        let bytes = count.saturating_mul(last.len() + size_of::<&[u8]>());
        let wanted = if strings.len() > 1 && bytes <= MOST_REPEATED_BYTES { count } else { 1 };
        strings.resize(wanted.max(strings.len()), last);
        return Attr::dense_strings(ty, &strings).ok_or_else(|| misfit(strings.len(), "strings"));
    }
    let width = dtype.bytes().ok_or_else(|| format!("is a constant of type {dtype}, which is not supported"))?;
    let whole = count.saturating_mul(width);
    let data = if tensor.tensor_content.is_empty() {
        let mut data = listed_values(tensor, dtype, width);
        if data.len() > width && data.len() < whole && data.len().is_multiple_of(width) {
            if whole > MOST_REPEATED_BYTES {
                return Err(format!("repeats a value to fill {whole} bytes, and the limit is {MOST_REPEATED_BYTES}"));
            }
            let last = data[data.len() - width..].repeat((whole - data.len()) / width);
            data.extend(last);
        }
        Bytes::from(if data.is_empty() { vec![0; width] } else { data })
    } else if tensor.tensor_content.len() == whole {
        tensor.tensor_content.clone()
    } else {
        return Err(misfit(tensor.tensor_content.len(), "bytes"));
    };
    let found = data.len();
    Attr::dense(ty, data).ok_or_else(|| misfit(found, "bytes"))
}

/// The strings in `tensor_content`, which has the length of each as a varint and then the bytes of all.
fn packed_strings(mut content: &[u8], count: usize) -> Option<Vec<&[u8]>> {
    let lengths: Vec<u64> = (0..count).map(|_| decode_varint(&mut content).ok()).collect::<Option<_>>()?;
    let strings = lengths.into_iter().map(|length| content.split_off(..length as usize)).collect::<Option<_>>()?;
    if content.is_empty() { Some(strings) } else { None }
}

/// The bytes of the values in the field that suits the type.
fn listed_values(tensor: &TensorProto, dtype: DType, width: usize) -> Vec<u8> {
    let narrowed =
        |values: &[i32]| values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)).collect();
    match dtype {
        DType::F32 => bytemuck::cast_slice(&tensor.float_val).to_vec(),
        DType::F64 => bytemuck::cast_slice(&tensor.double_val).to_vec(),
        DType::C64 => bytemuck::cast_slice(&tensor.scomplex_val).to_vec(),
        DType::C128 => bytemuck::cast_slice(&tensor.dcomplex_val).to_vec(),
        DType::I64 => bytemuck::cast_slice(&tensor.int64_val).to_vec(),
        DType::U32 => bytemuck::cast_slice(&tensor.uint32_val).to_vec(),
        DType::U64 => bytemuck::cast_slice(&tensor.uint64_val).to_vec(),
        DType::Bool => bytemuck::cast_slice(&tensor.bool_val).to_vec(),
        DType::F16 | DType::BF16 => narrowed(&tensor.half_val),
        _ if dtype.is_float() => tensor.float8_val.clone(),
        _ => narrowed(&tensor.int_val),
    }
}

pub fn write(attr: Attr) -> Result<TensorProto, Fault> {
    let AttrView::Dense(ty) = attr.view() else { return from_mangled(attr).ok_or("is no valid constant".to_owned()) };
    let mut tensor =
        TensorProto { dtype: ty.dtype() as i32, tensor_shape: Some(write_shape(ty.shape())), ..TensorProto::default() };
    match attr.as_tensor() {
        Some(value) if value.is_splat() && value.len() > 1 => list_value(&mut tensor, &value),
        Some(value) => tensor.tensor_content = value.data().clone(),
        None => tensor.string_val = attr.as_dense_strings().into_iter().flatten().map(|text| text.to_vec()).collect(),
    }
    Ok(tensor)
}

/// Lists the one value of a splat.
fn list_value(tensor: &mut TensorProto, splat: &Tensor) {
    let (bytes, int) = (splat.element(0), splat.int(0).unwrap_or_default());
    match splat.dtype() {
        DType::F32 => tensor.float_val = parts(bytes),
        DType::F64 => tensor.double_val = parts(bytes),
        DType::C64 => tensor.scomplex_val = parts(bytes),
        DType::C128 => tensor.dcomplex_val = parts(bytes),
        DType::I64 => tensor.int64_val = vec![int],
        DType::U32 => tensor.uint32_val = vec![int as u32],
        DType::U64 => tensor.uint64_val = vec![int as u64],
        DType::Bool => tensor.bool_val = vec![int != 0],
        DType::F16 | DType::BF16 => tensor.half_val = vec![bytemuck::pod_read_unaligned::<u16>(bytes).into()],
        dtype if dtype.is_float() => tensor.float8_val = bytes.to_vec(),
        _ => tensor.int_val = vec![int as i32],
    }
}

fn parts<T: bytemuck::Pod>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
}

/// TensorFlow writes a constant that MLIR cannot hold as `#tf_type<tensor_proto : "0x...">`, the digits of its text.
fn from_mangled(attr: Attr) -> Option<TensorProto> {
    let AttrView::Opaque { data, .. } = attr.view() else { return None };
    let text = const_hex::decode(data.split(|&byte| byte == b'"').nth(1)?).ok()?;
    let (tensor, _) = crate::model::parse_text("", text.strip_prefix(b"tftensor$")?).ok()?;
    Some(tensor)
}
