//! Attributes in MLIR's text form. Floats are left to MLIR, whose choice of digits is hard to match.

use std::fmt;

use crate::handle::collect;
use crate::{Attr, AttrView, Dense, Float, Name, Signedness, Type, TypeView};

/// MLIR prints larger constants in hexadecimal.
const MOST_DECIMAL_ELEMENTS: i64 = 100;

impl<'s> Attr<'s> {
    /// Appends the attribute as MLIR prints it.
    pub fn write(self, out: &mut Vec<u8>) {
        match self.view() {
            AttrView::String(bytes) => write_quoted(out, bytes),
            AttrView::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            AttrView::Int(value, ty) => {
                match ty.view() {
                    TypeView::Integer { signedness: Signedness::Unsigned, .. } => write_int(out, value as u64),
                    _ => write_int(out, value),
                }
                write_type_suffix(out, ty);
            }
            AttrView::Type(ty) => out.extend_from_slice(ty.text().as_bytes()),
            AttrView::Array(items) => {
                out.push(b'[');
                for (i, item) in items.iter().enumerate() {
                    out.extend_from_slice(if i > 0 { b", " } else { b"" });
                    item.write_in_array(out);
                }
                out.push(b']');
            }
            AttrView::Dict(entries) => Attr::write_entries(out, entries.iter().copied(), Attr::write),
            AttrView::Symbol { root, nested } => {
                out.push(b'@');
                write_identifier(out, root);
                for inner in nested {
                    out.extend_from_slice(b"::");
                    inner.write(out);
                }
            }
            AttrView::Dense(ty) if ty.num_elements() > Some(MOST_DECIMAL_ELEMENTS) => match self.as_dense() {
                Some(dense) if !dense.splat => dense.write_with(out, write_hexadecimal),
                _ => out.extend_from_slice(self.printed_by_mlir()),
            },
            _ => out.extend_from_slice(self.printed_by_mlir()),
        }
    }

    /// Appends `{a = 1, b}`, where `write` appends each value.
    pub fn write_entries(
        out: &mut Vec<u8>,
        entries: impl IntoIterator<Item = (Name<'s>, Attr<'s>)>,
        mut write: impl FnMut(Attr<'s>, &mut Vec<u8>),
    ) {
        out.push(b'{');
        for (i, (name, value)) in entries.into_iter().enumerate() {
            out.extend_from_slice(if i > 0 { b", " } else { b"" });
            write_identifier(out, name.as_str());
            if !matches!(value.view(), AttrView::Unit) {
                out.extend_from_slice(b" = ");
                write(value, out);
            }
        }
        out.push(b'}');
    }

    /// An array's items leave out the types `i64` and `f64`.
    fn write_in_array(self, out: &mut Vec<u8>) {
        match self.view() {
            AttrView::Int(value, ty) if ty.is_int(64) => write_int(out, value),
            AttrView::Float(_, ty)
                if matches!(ty.view(), TypeView::Float(Float::F64)) && !self.printed_by_mlir().starts_with(b"0x") =>
            {
                out.extend_from_slice(self.printed_by_mlir().strip_suffix(b" : f64").unwrap_or_default());
            }
            _ => self.write(out),
        }
    }

    fn printed_by_mlir(self) -> &'s [u8] {
        // SAFETY: live handle.
        let print = || collect(|callback, out| unsafe { mlir_sys::mlirAttributePrint(self.raw(), callback, out) });
        self.0.printed.get_or_init(|| self.cx().hold_all(&print()))
    }
}

fn write_int(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn write_type_suffix(out: &mut Vec<u8>, ty: Type) {
    out.extend_from_slice(b" : ");
    out.extend_from_slice(ty.text().as_bytes());
}

impl Dense<'_> {
    /// Appends a constant of many elements, where the caller appends the hexadecimal digits of their bytes.
    pub fn write_with(&self, out: &mut Vec<u8>, write_digits: impl FnOnce(&mut Vec<u8>, &[u8])) {
        out.extend_from_slice(b"dense<");
        if self.ty.element().is_int(1) {
            // Versions of MLIR disagree on how booleans are packed in hexadecimal.
            write_booleans(out, self.ty.shape().unwrap_or_default(), &self.data);
        } else {
            out.extend_from_slice(b"\"0x");
            write_digits(out, &self.data);
            out.push(b'"');
        }
        out.push(b'>');
        write_type_suffix(out, self.ty);
    }
}

/// Appends two digits for each byte.
pub fn write_hexadecimal(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    const_hex::encode_to_slice_upper(bytes, &mut out[start..]).expect("the room was just made");
}

fn write_booleans(out: &mut Vec<u8>, shape: &[i64], flags: &[u8]) {
    let Some((&rows, inner)) = shape.split_first() else {
        return out.extend_from_slice(if flags[0] != 0 { b"true" } else { b"false" });
    };
    for (i, row) in flags.chunks(flags.len() / rows as usize).enumerate() {
        out.extend_from_slice(if i > 0 { b", " } else { b"[" });
        write_booleans(out, inner, row);
    }
    out.push(b']');
}

/// Appends a string literal.
pub fn write_quoted(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    write_escaped(out, bytes);
    out.push(b'"');
}

/// Appends what stands between the quotes of a string literal.
pub fn write_escaped(out: &mut Vec<u8>, mut bytes: &[u8]) {
    out.reserve(bytes.len() + bytes.len() / 4 + 1);
    while let Some(plain) = first_to_escape(bytes) {
        out.extend_from_slice(&bytes[..plain]);
        match bytes[plain] {
            b'\\' => out.extend_from_slice(b"\\\\"),
            byte => out.extend_from_slice(&[
                b'\\',
                const_hex::HEX_CHARS_UPPER[usize::from(byte >> 4)],
                const_hex::HEX_CHARS_UPPER[usize::from(byte & 15)],
            ]),
        }
        bytes = &bytes[plain + 1..];
    }
    out.extend_from_slice(bytes);
}

/// A cluster's whole module is printed as one string, so this looks at eight bytes at a time.
fn first_to_escape(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    // Each sets the high bit of the first byte that it is true of, and perhaps those of later ones.
    let is_below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equals = |word: u64, byte: u8| is_below(word ^ (ONES * u64::from(byte)), 1);
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let marks =
            (word | is_below(word, b' ') | equals(word, b'"') | equals(word, b'\\') | equals(word, 0x7F)) & (ONES << 7);
        if marks != 0 {
            return Some(8 * index + marks.trailing_zeros() as usize / 8);
        }
    }
    let is_escaped = |byte: &u8| !(b' '..=b'~').contains(byte) || matches!(byte, b'"' | b'\\');
    Some(8 * words.len() + rest.iter().position(is_escaped)?)
}

/// Appends the name of an attribute or symbol, in quotes if it needs them.
pub fn write_identifier(out: &mut Vec<u8>, name: &str) {
    let bare = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.'));
    if bare { out.extend_from_slice(name.as_bytes()) } else { write_quoted(out, name.as_bytes()) }
}

impl fmt::Display for Attr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Attr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_byte_is_escaped_or_not_wherever_it_stands() {
        for byte in 0..=u8::MAX {
            let is_plain = (byte == b' ' || byte.is_ascii_graphic()) && byte != b'"' && byte != b'\\';
            for position in 0..19 {
                let mut text = *b"!#[]~ a!#[]~ a!#[]~";
                text[position] = byte;
                assert_eq!(super::first_to_escape(&text), (!is_plain).then_some(position));
            }
        }
    }
}
