//! Writes a file. Ops are appended in order, outermost first, and the tables fill as they are referred to.

use std::io::{self, Write};

use bytes::Bytes;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::{MAGIC, NEWEST_VERSION, builtin, has, section};

type Table<T> = IndexSet<T, FxBuildHasher>;

/// Bytes under construction. Each method writes what the method of its name on a [`Cursor`](crate::Cursor) reads.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Encoded(SmallVec<[u8; 24]>);

impl Encoded {
    /// Opens an attribute or a type with the number of its kind.
    pub fn of(code: usize) -> Self {
        let mut encoded = Self::default();
        encoded.number(code);
        encoded
    }

    /// Bytes as they are.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn bits(&mut self, bits: u64) -> &mut Self {
        let length = (u64::BITS - bits.leading_zeros()).div_ceil(7).max(1) as usize;
        if length > 8 {
            return self.bytes(&[0]).bytes(&bits.to_le_bytes());
        }
        let marked = (bits << 1 | 1) << (length - 1);
        self.bytes(&marked.to_le_bytes()[..length])
    }

    /// A count or an index.
    pub fn number(&mut self, number: usize) -> &mut Self {
        self.bits(number as u64)
    }

    /// A number whose lowest bit is its sign.
    pub fn signed(&mut self, number: i64) -> &mut Self {
        self.bits(((number << 1) ^ (number >> 63)) as u64)
    }

    fn flagged(&mut self, number: usize, flag: bool) -> &mut Self {
        self.number(number << 1 | usize::from(flag))
    }

    /// A count, and that many numbers.
    pub fn list(&mut self, numbers: &[usize]) -> &mut Self {
        self.number(numbers.len());
        for &number in numbers {
            self.number(number);
        }
        self
    }
}

/// An attribute or a type.
#[derive(PartialEq, Eq, Hash)]
struct Stored {
    dialect: usize,
    is_binary: bool,
    head: Encoded,
    /// An index into [`Writer::blobs`], for the bytes that follow the head.
    blob: Option<usize>,
}

/// All of an op but its regions. Attributes, types and properties are the indices that the [`Writer`] gave.
#[derive(Default)]
pub struct OpHeader<'a> {
    /// From [`Writer::op_name`].
    pub name: usize,
    /// From [`Writer::location`].
    pub location: usize,
    /// The attribute that holds the op's other attributes.
    pub dictionary: Option<usize>,
    /// The op's own attributes.
    pub properties: Option<usize>,
    /// From [`Writer::binary_type`] or [`Writer::text_type`].
    pub result_types: &'a [usize],
    /// The numbers of values; see [`Region`](crate::Region).
    pub operands: &'a [usize],
    /// How many calls of [`Writer::region`] follow.
    pub regions: usize,
}

/// A file under construction. Equal entries are stored once.
#[derive(Default)]
pub struct Writer {
    strings: Table<Box<[u8]>>,
    dialects: Table<&'static str>,
    /// The dialect, the string of the name, and whether the op's own attributes are properties.
    op_names: Table<(usize, usize, bool)>,
    attributes: Table<Stored>,
    types: Table<Stored>,
    properties: Table<Encoded>,
    /// Large data, which goes to the sink without being read or copied.
    blobs: Vec<Bytes>,
    ops: Encoded,
}

impl Writer {
    /// The index of a string.
    pub fn string(&mut self, string: &[u8]) -> usize {
        match self.strings.get_index_of(string) {
            Some(index) => index,
            None => self.strings.insert_full(string.into()).0,
        }
    }

    /// The index of an op's name. A reader moves the own attributes of an op without properties out of its dictionary.
    pub fn op_name(&mut self, dialect: &'static str, name: &str, has_properties: bool) -> usize {
        let entry = (self.dialects.insert_full(dialect).0, self.string(name.as_bytes()), has_properties);
        self.op_names.insert_full(entry).0
    }

    fn binary(&mut self, dialect: &'static str, head: Encoded) -> Stored {
        Stored { dialect: self.dialects.insert_full(dialect).0, is_binary: true, head, blob: None }
    }

    fn text(&mut self, text: &[u8]) -> Stored {
        let mut head = Encoded::default();
        head.bytes(text).bytes(&[0]);
        Stored { is_binary: false, ..self.binary("builtin", head) }
    }

    /// The index of an attribute in its dialect's encoding.
    pub fn binary_attribute(&mut self, dialect: &'static str, encoded: Encoded) -> usize {
        let stored = self.binary(dialect, encoded);
        self.attributes.insert_full(stored).0
    }

    /// The same for one that ends with a length and that many bytes.
    pub fn attribute_with_blob(&mut self, dialect: &'static str, mut head: Encoded, blob: Bytes) -> usize {
        const SHARED_BY_CONTENT: usize = 256;
        head.number(blob.len());
        if blob.len() <= SHARED_BY_CONTENT {
            head.bytes(&blob);
            return self.binary_attribute(dialect, head);
        }
        let stored = Stored { blob: Some(self.blobs.len()), ..self.binary(dialect, head) };
        self.blobs.push(blob);
        self.attributes.insert_full(stored).0
    }

    /// The index of an attribute that the reader parses from MLIR's text.
    pub fn text_attribute(&mut self, text: &[u8]) -> usize {
        let stored = self.text(text);
        self.attributes.insert_full(stored).0
    }

    /// The index of a type in its dialect's encoding.
    pub fn binary_type(&mut self, dialect: &'static str, encoded: Encoded) -> usize {
        let stored = self.binary(dialect, encoded);
        self.types.insert_full(stored).0
    }

    /// The index of a type that the reader parses from MLIR's text.
    pub fn text_type(&mut self, text: &[u8]) -> usize {
        let stored = self.text(text);
        self.types.insert_full(stored).0
    }

    /// The index of a builtin string attribute.
    pub fn string_attribute(&mut self, string: &[u8]) -> usize {
        let mut encoded = Encoded::of(builtin::STRING);
        encoded.number(self.string(string));
        self.binary_attribute("builtin", encoded)
    }

    /// The index of a builtin dictionary of these names and attributes.
    pub fn dictionary(&mut self, entries: &[(&str, usize)]) -> usize {
        let mut encoded = Encoded::of(builtin::DICTIONARY);
        encoded.number(entries.len());
        for &(name, attribute) in entries {
            encoded.number(self.string_attribute(name.as_bytes())).number(attribute);
        }
        self.binary_attribute("builtin", encoded)
    }

    /// The index of a location that is a name, or unknown if the name is empty.
    pub fn location(&mut self, name: &str) -> usize {
        let unknown = self.binary_attribute("builtin", Encoded::of(builtin::UNKNOWN));
        if name.is_empty() {
            return unknown;
        }
        let mut encoded = Encoded::of(builtin::NAMED);
        encoded.number(self.string_attribute(name.as_bytes())).number(unknown);
        self.binary_attribute("builtin", encoded)
    }

    /// The index of an op's properties.
    pub fn properties(&mut self, encoded: Encoded) -> usize {
        self.properties.insert_full(encoded).0
    }

    /// Appends an op. The first is the root.
    pub fn op(&mut self, op: OpHeader) {
        let parts = [
            (has::ATTRIBUTES, op.dictionary.is_some()),
            (has::PROPERTIES, op.properties.is_some()),
            (has::RESULTS, !op.result_types.is_empty()),
            (has::OPERANDS, !op.operands.is_empty()),
            (has::REGIONS, op.regions > 0),
        ];
        let mask = parts.into_iter().filter(|&(_, is_present)| is_present).map(|(bit, _)| bit).sum();
        self.ops.number(op.name).bytes(&[mask]).number(op.location);
        for index in [op.dictionary, op.properties].into_iter().flatten() {
            self.ops.number(index);
        }
        for list in [op.result_types, op.operands] {
            if !list.is_empty() {
                self.ops.list(list);
            }
        }
        if op.regions > 0 {
            let numbers_values_from_zero = false;
            self.ops.flagged(op.regions, numbers_values_from_zero);
        }
    }

    /// Opens a region of one block, which holds the next `ops` ops. `values` counts its arguments and their results.
    pub fn region(&mut self, argument_types: &[usize], ops: usize, values: usize) {
        self.ops.number(1).number(values).flagged(ops, !argument_types.is_empty());
        if argument_types.is_empty() {
            return;
        }
        self.ops.number(argument_types.len());
        for &ty in argument_types {
            let has_location = false;
            self.ops.flagged(ty, has_location);
        }
        let use_orders = 0;
        self.ops.bytes(&[use_orders]);
    }

    /// Writes the file. `producer` is how its header names the writer.
    pub fn finish(mut self, producer: &str, sink: &mut dyn Write) -> io::Result<()> {
        let mut header = Encoded::default();
        header.bytes(MAGIC).number(NEWEST_VERSION).bytes(producer.as_bytes()).bytes(&[0]);
        sink.write_all(&header.0)?;
        write_section(sink, section::DIALECTS, &[&self.names().0])?;

        let mut sizes = Encoded::default();
        sizes.number(self.attributes.len()).number(self.types.len());
        let mut pieces: Vec<&[u8]> = vec![];
        let entries: Vec<&Stored> = self.attributes.iter().chain(&self.types).collect();
        let (attributes, types) = entries.split_at(self.attributes.len());
        for run in [attributes, types].into_iter().flat_map(|table| table.chunk_by(|a, b| a.dialect == b.dialect)) {
            sizes.number(run[0].dialect).number(run.len());
            for entry in run {
                let blob = entry.blob.map_or(&[][..], |index| &self.blobs[index]);
                sizes.flagged(entry.head.0.len() + blob.len(), entry.is_binary);
                pieces.extend([&entry.head.0[..], blob]);
            }
        }
        write_section(sink, section::ENTRY_SIZES, &[&sizes.0])?;
        write_section(sink, section::ENTRIES, &pieces)?;

        // The root stands in a block of its own.
        write_section(sink, section::OPS, &[&Encoded::default().flagged(1, false).0, &self.ops.0])?;

        let mut strings = Encoded::of(self.strings.len());
        for string in self.strings.iter().rev() {
            strings.number(string.len() + 1);
        }
        for string in &self.strings {
            strings.bytes(string).bytes(&[0]);
        }
        write_section(sink, section::STRINGS, &[&strings.0])?;

        let mut properties = Encoded::of(self.properties.len());
        for each in &self.properties {
            properties.number(each.0.len()).bytes(&each.0);
        }
        write_section(sink, section::PROPERTIES, &[&properties.0])
    }

    /// The names of the dialects and of the ops.
    fn names(&mut self) -> Encoded {
        let mut names = Encoded::of(self.dialects.len());
        for dialect in self.dialects.clone() {
            let has_version = false;
            names.flagged(self.string(dialect.as_bytes()), has_version);
        }
        names.number(self.op_names.len());
        for &(dialect, name, has_properties) in &self.op_names {
            names.number(dialect).number(1).flagged(name, has_properties);
        }
        names
    }
}

fn write_section(sink: &mut dyn Write, id: usize, pieces: &[&[u8]]) -> io::Result<()> {
    let mut header = Encoded::default();
    header.bytes(&[id as u8]).number(pieces.iter().map(|piece| piece.len()).sum());
    sink.write_all(&header.0)?;
    pieces.iter().try_for_each(|piece| sink.write_all(piece))
}

#[cfg(test)]
mod tests {
    use super::Encoded;
    use crate::Cursor;

    #[test]
    fn numbers_of_every_length_are_read_back() {
        let powers = (0..63).map(|exponent| 1i64 << exponent);
        for number in powers.flat_map(|power| [power - 1, power, -power]).chain([i64::MIN, i64::MAX]) {
            let mut encoded = Encoded::default();
            let mut cursor = Cursor(&encoded.signed(number).0);
            assert_eq!((cursor.signed(), cursor.0.len()), (Some(number), 0));
        }
    }
}
