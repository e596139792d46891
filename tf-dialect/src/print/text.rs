//! Printed text that is never whole in memory.

use std::io::{self, Write};

use bytes::Bytes;
use ir::{Attr, AttrView};

/// A constant of more bytes is shared with the IR, and becomes digits only as it is written.
const LARGEST_SPELLED_BYTES: usize = 4096;

/// Text in pieces. It may outlive the IR that it was printed from.
#[derive(Default)]
pub struct Text(Vec<Piece>);

enum Piece {
    Plain(Vec<u8>),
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
        let length = |piece: &Piece| match piece {
            Piece::Plain(text) => text.len(),
            Piece::Hexadecimal(data) => 2 * data.len(),
        };
        let mut whole = Vec::with_capacity(self.0.iter().map(length).sum());
        self.write(&mut whole).expect("writing to memory cannot fail");
        whole
    }

    /// Appends an attribute to `rest`, which is what follows this text. A large constant moves `rest` into the text.
    #[inline]
    pub(super) fn attr(&mut self, attr: Attr, rest: &mut Vec<u8>) {
        let dense = if matches!(attr.view(), AttrView::Dense(_)) { attr.as_dense() } else { None };
        let Some(large) = dense.filter(|dense| dense.data.len() > LARGEST_SPELLED_BYTES) else {
            return attr.write(rest);
        };
        large.write_with(rest, |before, _| {
            self.push(std::mem::take(before));
            self.0.push(Piece::Hexadecimal(large.data.clone()));
        });
    }

    pub(super) fn num_pieces(&self) -> usize {
        self.0.len()
    }
}
