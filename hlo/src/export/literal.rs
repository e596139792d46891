//! The text of a constant: readable when it is small, hexadecimal otherwise.

use super::stablehlo::{CHUNK, Printer};
use crate::{Element, Scalar, TensorType};
use std::io::{self, Write};

const MAX_READABLE_ELEMENTS: i64 = 16;

impl Printer<'_> {
    pub(super) fn literal(&mut self, shape: &TensorType, data: &[u8]) -> io::Result<()> {
        let element = shape.element;
        let is_splat = data.len() == element.bytes();
        let is_readable = element.has_scalars() && !element.is_complex();
        match shape.size() {
            0 => Ok(()),
            _ if is_readable && is_splat => self.nested(element, &[], data),
            // MLIR's versions disagree on how narrow types are packed in hexadecimal.
            size if is_readable && (size <= MAX_READABLE_ELEMENTS || element.bits() < 8) => {
                self.nested(element, &shape.dims, data)
            }
            _ => self.hexadecimal(data),
        }
    }

    fn nested(&mut self, element: Element, dims: &[i64], data: &[u8]) -> io::Result<()> {
        let Some((&count, inner)) = dims.split_first() else { return self.number(element, data) };
        for (i, part) in data.chunks(data.len() / count as usize).enumerate() {
            self.put(if i == 0 { "[" } else { ", " }).nested(element, inner, part)?;
        }
        self.put("]");
        Ok(())
    }

    fn number(&mut self, element: Element, bytes: &[u8]) -> io::Result<()> {
        match element.decode(bytes) {
            Scalar::Int(int) if element == Element::Pred => self.put(if int == 0 { "false" } else { "true" }),
            Scalar::Int(int) => self.int(int),
            Scalar::Float(x) if x.is_finite() && x.fract() == 0.0 && x.abs() < 1e15 => {
                return write!(self.text, "{x:.1}");
            }
            Scalar::Float(x) if x.is_finite() && element == Element::F64 => return write!(self.text, "{x:.16e}"),
            Scalar::Float(x) if x.is_finite() => return write!(self.text, "{x:.8e}"),
            _ => self.put("0x").put(&const_hex::encode_upper(bytes.iter().rev().copied().collect::<Vec<_>>())),
        };
        Ok(())
    }

    fn hexadecimal(&mut self, data: &[u8]) -> io::Result<()> {
        self.put("\"0x");
        for part in data.chunks(2 * CHUNK) {
            let start = self.text.len();
            self.text.resize(start + 2 * part.len(), 0);
            const_hex::encode_to_slice_upper(part, &mut self.text[start..]).map_err(io::Error::other)?;
            if self.text.len() >= CHUNK {
                self.flush()?;
            }
        }
        self.put("\"");
        Ok(())
    }
}
