//! Printed text that is never whole in memory.

use std::io::{self, Write};

use bytes::Bytes;
use ir::{Attr, AttrView, Context, Dense};
use itertools::Itertools;

use crate::{DType, TfType, names};

/// A constant of more bytes is shared with the IR, and becomes digits only as it is written.
const LARGEST_SPELLED_BYTES: usize = 4096;

/// Text in pieces. It may outlive the IR that it was printed from.
#[derive(Default)]
pub struct Text(Vec<Piece>);

/// A part of a [`Text`].
pub enum Piece {
    /// The text itself.
    Plain(Bytes),
    /// Stands for two digits a byte.
    Hexadecimal(Bytes),
}

impl Text {
    /// Appends text.
    pub fn push(&mut self, text: impl Into<Bytes>) {
        self.0.push(Piece::Plain(text.into()));
    }

    /// Appends other pieces.
    pub fn append(&mut self, other: Text) {
        self.0.extend(other.0);
    }

    /// Writes all of it.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        const BYTES_AT_ONCE: usize = 128 << 10;
        let mut digits = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Plain(text) => out.write_all(text)?,
                Piece::Hexadecimal(data) => {
                    for chunk in data.chunks(BYTES_AT_ONCE) {
                        digits.clear();
                        ir::write_hexadecimal(&mut digits, chunk);
                        out.write_all(&digits)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// All of it, in one piece.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut whole = Vec::with_capacity(self.0.iter().map(Piece::len).sum());
        self.write(&mut whole).expect("writing to memory cannot fail");
        whole
    }

    /// The pieces, in order.
    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    /// The text as a string attribute. A long one is `{bridge.text_pieces = [...]}` instead, which shares the pieces, and
    /// which is verified, printed and exported as the string. Each is a string, a tensor of its `i8` characters, or a
    /// tensor of the `ui8` bytes whose digits it is.
    pub fn to_attr<'s>(&self, cx: Context<'s>) -> Attr<'s> {
        const MOST_COPIED_BYTES: usize = 128 << 10;
        if self.0.iter().map(Piece::len).sum::<usize>() <= MOST_COPIED_BYTES {
            return Attr::string(cx, self.to_vec());
        }
        let tensor = |dtype: DType, data: &Bytes| {
            Attr::dense(dtype.tensor(cx, &[data.len() as i64]), data.clone()).expect("the type fits the data")
        };
        let attr = |piece: &Piece| match piece {
            // A tensor would keep only one of equal elements.
            Piece::Plain(text) if text.iter().all_equal() => Attr::string(cx, text),
            Piece::Plain(text) => tensor(DType::I8, text),
            Piece::Hexadecimal(data) => tensor(DType::U8, data),
        };
        Attr::dict(cx, [(names::TEXT_PIECES, Attr::array(cx, self.0.iter().map(attr)))])
    }

    /// The text that [`Text::to_attr`] has left in pieces.
    pub fn of_attr(attr: Attr) -> Option<Text> {
        let AttrView::Dict(&[(name, pieces)]) = attr.view() else { return None };
        if name.as_str() != names::TEXT_PIECES {
            return None;
        }
        let piece = |piece: &Attr| match piece.as_bytes() {
            Some(text) => Some(Piece::Plain(Bytes::copy_from_slice(text))),
            None => piece.as_dense().map(|Dense { ty, data, .. }| match ty.dtype() {
                DType::I8 => Piece::Plain(data),
                _ => Piece::Hexadecimal(data),
            }),
        };
        pieces.as_array()?.iter().map(piece).collect::<Option<_>>().map(Text)
    }

    /// Appends an attribute to `rest`, which is what follows this text. A large constant moves `rest` into the text.
    #[inline]
    pub(super) fn attr(&mut self, attr: Attr, rest: &mut Vec<u8>) {
        match attr.view() {
            AttrView::Dense(_) => match attr.as_dense() {
                Some(large) if large.data.len() > LARGEST_SPELLED_BYTES => {
                    large.write_with(rest, |rest, _| self.digits(large.data.clone(), rest));
                }
                _ => attr.write(rest),
            },
            AttrView::Dict(_) => match Text::of_attr(attr) {
                Some(text) => self.quoted(text, rest),
                None => attr.write(rest),
            },
            _ => attr.write(rest),
        }
    }

    fn digits(&mut self, data: Bytes, rest: &mut Vec<u8>) {
        self.push(std::mem::take(rest));
        self.0.push(Piece::Hexadecimal(data));
    }

    fn quoted(&mut self, text: Text, rest: &mut Vec<u8>) {
        rest.push(b'"');
        self.push(std::mem::take(rest));
        for piece in text.0 {
            match piece {
                Piece::Plain(plain) => {
                    let mut escaped = Vec::new();
                    ir::write_escaped(&mut escaped, &plain);
                    self.push(escaped);
                }
                digits => self.0.push(digits),
            }
        }
        rest.push(b'"');
    }
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Piece::Plain(text) => text.len(),
            Piece::Hexadecimal(data) => 2 * data.len(),
        }
    }
}
