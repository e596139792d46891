//! Nodes as the export holds them, and their binary form, which is that of a `NodeDef`.
//!
//! A TPU program has a node for each variable on each core. Those of one type share all attributes but their names,
//! which are thus serialized once.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use prost::encoding::encoded_len_varint;
use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::{AttrValue, NodeDef, TensorProto};
use proto::{Message, Serialized};
use tf_dialect::prelude::*;
use tf_dialect::{Piece, Text};

use crate::values::wrap;

/// The field of an `AttrValue`.
const STRING: u32 = 2;

#[derive(Clone)]
pub struct Node<'s> {
    pub name: String,
    pub op: Cow<'s, str>,
    pub input: Vec<Rc<str>>,
    pub device: &'s str,
    pub attrs: Rc<Attrs<'s>>,
    /// The `shared_name` of a variable, which sorts after all its other attributes.
    pub variable: Option<Rc<str>>,
}

/// A node's attributes.
#[derive(Clone, Default)]
pub struct Attrs<'s> {
    /// In order of name.
    entries: Vec<(Cow<'s, str>, Held)>,
    /// The fields that follow the attributes, which only a node that is kept as it came has.
    later_fields: Vec<u8>,
    serialized: OnceCell<Serialized>,
}

/// An `AttrValue`.
#[derive(Clone)]
enum Held {
    Decoded(AttrValue),
    /// One that may share weights.
    Serialized(Serialized),
}

impl From<AttrValue> for Held {
    fn from(value: AttrValue) -> Held {
        match value.value {
            Some(Proto::Tensor(tensor)) => Held::Serialized(tensor_value(*tensor)),
            _ => Held::Decoded(value),
        }
    }
}

impl<'s> Node<'s> {
    pub fn new(name: String, op: &'s str, input: Vec<Rc<str>>, attrs: Attrs<'s>) -> Node<'s> {
        Node { name, op: op.into(), input, device: "", attrs: Rc::new(attrs), variable: None }
    }

    /// Without its name, inputs and device.
    pub fn like(def: NodeDef) -> Node<'s> {
        let NodeDef { op, attr, experimental_debug_info, experimental_type, .. } = def;
        let attrs = Attrs {
            entries: attr.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            later_fields: NodeDef { experimental_debug_info, experimental_type, ..NodeDef::default() }.encode_to_vec(),
            serialized: OnceCell::new(),
        };
        Node { op: op.into(), ..Node::new(String::new(), "", Vec::new(), attrs) }
    }

    /// The name that it finds its state by; empty if it has none.
    pub fn shared_name(&self) -> &str {
        self.variable.as_deref().unwrap_or_else(|| self.attrs.text("shared_name"))
    }

    /// Changes an attribute of this node alone.
    pub fn set(&mut self, name: &'s str, value: Proto) {
        Rc::make_mut(&mut self.attrs).set(name, value);
    }

    /// Appends the node as the field `number` of a graph or a function.
    pub fn serialize(&self, number: u32, out: &mut Serialized) {
        const NAME: u32 = 1;
        const OP: u32 = 2;
        const INPUT: u32 = 3;
        const DEVICE: u32 = 4;
        let attrs = self.attrs.serialized.get_or_init(|| self.attrs.serialize());
        let length = field_len(self.name.len())
            + field_len(self.op.len())
            + self.input.iter().map(|input| field_len(input.len())).sum::<usize>()
            + if self.device.is_empty() { 0 } else { field_len(self.device.len()) }
            + attrs.len()
            + self.variable.as_ref().map_or(0, |name| field_len(entry_len("shared_name", field_len(name.len()))));
        out.start_field(number, length);
        write_string(out, NAME, &self.name);
        write_string(out, OP, &self.op);
        self.input.iter().for_each(|input| write_string(out, INPUT, input));
        if !self.device.is_empty() {
            write_string(out, DEVICE, self.device);
        }
        out.append_copy(attrs);
        if let Some(name) = &self.variable {
            start_attr(out, "shared_name", field_len(name.len()));
            write_string(out, STRING, name);
        }
    }
}

impl<'s> Attrs<'s> {
    pub fn of<const N: usize>(entries: [(&'s str, Proto); N]) -> Attrs<'s> {
        let mut attrs = Attrs::default();
        entries.into_iter().for_each(|(name, value)| attrs.set(name, value));
        attrs
    }

    /// An attribute that is no tensor.
    pub fn get(&self, name: &'static str) -> Option<&Proto> {
        debug_assert!(names::is_declared(name), "no attribute is called '{name}'");
        let (_, Held::Decoded(value)) = self.entries.iter().find(|(own, _)| own == name)? else { return None };
        value.value.as_ref()
    }

    /// An attribute that is a string of text; empty if there is none.
    pub fn text(&self, name: &'static str) -> &str {
        let Some(Proto::S(bytes)) = self.get(name) else { return "" };
        std::str::from_utf8(bytes).unwrap_or_default()
    }

    pub fn set(&mut self, name: &'s str, value: Proto) {
        self.insert(name, wrap(value).into());
    }

    /// Sets a string.
    pub fn set_text(&mut self, name: &'s str, text: &Text) {
        let (mut string, mut value) = (Serialized::default(), Serialized::default());
        for piece in text.pieces() {
            match piece {
                Piece::Plain(plain) => string.share(plain.clone()),
                Piece::Hexadecimal(data) => string.converted(data.clone(), 2 * data.len(), ir::write_hexadecimal),
            }
        }
        value.message(STRING, string);
        self.insert(name, Held::Serialized(value));
    }

    fn insert(&mut self, name: &'s str, value: Held) {
        self.serialized.take();
        match self.entries.binary_search_by(|(own, _)| (**own).cmp(name)) {
            Ok(index) => self.entries[index].1 = value,
            Err(index) => self.entries.insert(index, (name.into(), value)),
        }
    }

    fn serialize(&self) -> Serialized {
        const USUAL_BYTES: usize = 128;
        let mut out = Serialized::default();
        out.buffer().reserve(USUAL_BYTES);
        for (name, value) in &self.entries {
            match value {
                Held::Decoded(value) => {
                    start_attr(&mut out, name, value.encoded_len());
                    out.fields_of(value);
                }
                Held::Serialized(value) => {
                    start_attr(&mut out, name, value.len());
                    out.append_copy(value);
                }
            }
        }
        out.buffer().extend_from_slice(&self.later_fields);
        out
    }
}

/// An `AttrValue` that shares the contents of its tensor.
fn tensor_value(mut tensor: TensorProto) -> Serialized {
    const TENSOR: u32 = 8;
    const CONTENT: u32 = 4;
    let content = std::mem::take(&mut tensor.tensor_content);
    let mut inner = Serialized::of(&tensor);
    if !content.is_empty() {
        inner.bytes(CONTENT, content);
    }
    let mut value = Serialized::default();
    value.message(TENSOR, inner);
    value
}

/// Starts an entry of a node's attributes. The `length` bytes of its `AttrValue` must follow.
#[inline]
fn start_attr(out: &mut Serialized, name: &str, length: usize) {
    const ATTRS: u32 = 5;
    const KEY: u32 = 1;
    const VALUE: u32 = 2;
    out.start_field(ATTRS, entry_len(name, length));
    write_string(out, KEY, name);
    out.start_field(VALUE, length);
}

fn entry_len(key: &str, value_len: usize) -> usize {
    field_len(key.len()) + field_len(value_len)
}

/// Of a field that holds so many bytes. The numbers of all fields here fit in one byte.
fn field_len(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

#[inline]
fn write_string(out: &mut Serialized, number: u32, text: &str) {
    out.start_field(number, text.len());
    out.buffer().extend_from_slice(text.as_bytes());
}
