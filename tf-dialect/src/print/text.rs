//! Printed text that is never whole in memory.

use std::io::{self, Write};

use bytes::Bytes;
use ir::{Attr, AttrView, Context};

use crate::{DType, names};

/// A constant of more bytes is shared with the IR, and becomes digits only as it is written.
const LARGEST_SPELLED_BYTES: usize = 4096;

/// Text in pieces. It may outlive the IR that it was printed from.
#[derive(Default)]
pub struct Text(Vec<Piece>);

/// A part of a [`Text`].
pub enum Piece {
    /// The text itself.
    Plain(Vec<u8>),
    /// Stands for two digits a byte.
    Hexadecimal(Bytes),
}

impl Text {
    /// Appends text.
    pub fn push(&mut self, text: impl Into<Vec<u8>>) {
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

    /// The text as a string attribute. If it holds weights, it is `{bridge.text_pieces = ["before", dense<...>, "after"]}`
    /// instead, which shares them, and which is verified, printed and exported as the string.
    pub fn to_attr<'s>(&self, cx: Context<'s>) -> Attr<'s> {
        const MOST_COPIED_DIGITS: usize = 1 << 20;
        let digits = self.0.iter().filter(|piece| matches!(piece, Piece::Hexadecimal(_))).map(Piece::len);
        if digits.sum::<usize>() <= MOST_COPIED_DIGITS {
            return Attr::string(cx, self.to_vec());
        }
        let attr = |piece: &Piece| match piece {
            Piece::Plain(text) => Attr::string(cx, text),
            Piece::Hexadecimal(data) => {
                Attr::dense(DType::U8.tensor(cx, &[data.len() as i64]), data.clone()).expect("the type fits the data")
            }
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
            Some(text) => Some(Piece::Plain(text.to_vec())),
            None => Some(Piece::Hexadecimal(piece.as_dense()?.data)),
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
        for piece in text.0 {
            match piece {
                Piece::Plain(plain) => {
                    let mut quoted = Vec::new();
                    ir::write_quoted(&mut quoted, &plain);
                    rest.extend_from_slice(&quoted[1..quoted.len() - 1]);
                }
                Piece::Hexadecimal(data) => self.digits(data, rest),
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
