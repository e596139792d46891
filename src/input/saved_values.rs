//! The saved values of variables, as a safetensors file.

use std::io::{self, Write};

use itertools::Itertools;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tf_dialect::DType;

use super::SavedVariable;

/// Writes each value under its variable's name.
pub fn write_safetensors(out: &mut dyn Write, variables: &[SavedVariable]) -> io::Result<()> {
    out.write_all(&safetensors_header(variables)?)?;
    in_stored_order(variables).try_for_each(|variable| out.write_all(&variable.data))
}

/// With the widest elements first, each tensor is aligned.
fn in_stored_order(variables: &[SavedVariable]) -> impl Iterator<Item = &SavedVariable> {
    variables.iter().sorted_by_key(|variable| std::cmp::Reverse(variable.dtype.bytes()))
}

/// The start of the file, which lists the names, types and shapes.
pub fn safetensors_header(variables: &[SavedVariable]) -> io::Result<Vec<u8>> {
    let (mut index, mut end) = (Vec::new(), 0);
    for SavedVariable { name, dtype, shape, data } in in_stored_order(variables) {
        let mut shape: Vec<usize> = shape.iter().map(|&size| size as usize).collect();
        if *dtype == DType::C128 {
            shape.push(2);
        }
        index.push((
            name.clone(),
            TensorInfo { dtype: element_type(*dtype), shape, data_offsets: (end, end + data.len()) },
        ));
        end += data.len();
    }
    let mut header = serde_json::to_vec(&Metadata::new(None, index).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    Ok([&(header.len() as u64).to_le_bytes()[..], &header].concat())
}

/// The format lacks a few types: a complex128 becomes a pair, and an element of under a byte or of a rare 8-bit
/// format the byte that holds it.
fn element_type(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F8E5M2 => Dtype::F8_E5M2,
        DType::F8E4M3FN => Dtype::F8_E4M3,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 | DType::C128 => Dtype::F64,
        DType::C64 => Dtype::C64,
        _ => Dtype::U8,
    }
}
