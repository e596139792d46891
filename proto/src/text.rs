//! The text form of messages, as in `.pbtxt` files.

use std::error::Error;
use std::fmt::{self, Write};
use std::sync::LazyLock;

use bytes::Bytes;
use itertools::Itertools;
use miette::Diagnostic;
use prost::Name;
use prost::encoding::{self, WireType};
use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let encoded: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.pb"));
    DescriptorPool::decode(encoded).expect("the build script wrote valid descriptors")
});

/// Why a text is not a message of the wanted type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextError {
    /// What is wrong, without the place.
    pub message: String,
    /// The byte offset of the fault in the text, if it has one.
    pub offset: Option<usize>,
}

impl fmt::Display for TextError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for TextError {}

/// Parses the text form of a message.
pub fn from_text<M: Name + Default>(text: &str) -> Result<M, TextError> {
    M::decode(text_to_binary::<M>(text)?).map_err(|error| TextError { message: error.to_string(), offset: None })
}

/// The binary form of a message that is given as text. Such forms can be merged.
pub fn text_to_binary<M: Name>(text: &str) -> Result<Bytes, TextError> {
    let message = DynamicMessage::parse_text_format(descriptor::<M>(), text).map_err(|error| TextError {
        message: error.to_string(),
        offset: error.labels().and_then(|mut labels| labels.next()).map(|label| label.offset()),
    })?;
    let mut encoded = Vec::with_capacity(text.len() / 2);
    encode_fields(&mut encoded, &message);
    Ok(encoded.into())
}

/// prost-reflect's encoder measures each message again for every one around it, which takes longer than parsing.
fn encode_fields(out: &mut Vec<u8>, message: &DynamicMessage) {
    message.fields().for_each(|(field, value)| encode_field(out, &field, value));
}

fn encode_field(out: &mut Vec<u8>, field: &FieldDescriptor, value: &Value) {
    let number = field.number();
    match value {
        Value::U32(value) if field.kind() == Kind::Fixed32 => encoding::fixed32::encode(number, value, out),
        Value::U64(value) if field.kind() == Kind::Fixed64 => encoding::fixed64::encode(number, value, out),
        Value::I64(value) if field.kind() == Kind::Sint64 => encoding::sint64::encode(number, value, out),
        Value::Bool(value) => encoding::bool::encode(number, value, out),
        Value::I32(value) | Value::EnumNumber(value) => encoding::int32::encode(number, value, out),
        Value::I64(value) => encoding::int64::encode(number, value, out),
        Value::U32(value) => encoding::uint32::encode(number, value, out),
        Value::U64(value) => encoding::uint64::encode(number, value, out),
        Value::F32(value) => encoding::float::encode(number, value, out),
        Value::F64(value) => encoding::double::encode(number, value, out),
        Value::String(value) => encoding::string::encode(number, value, out),
        Value::Bytes(value) => encoding::bytes::encode(number, value, out),
        Value::List(items) => items.iter().for_each(|item| encode_field(out, field, item)),
        Value::Message(message) => encode_nested(out, number, |out| encode_fields(out, message)),
        Value::Map(entries) => {
            let kind = field.kind();
            let entry = kind.as_message().expect("a map has entries");
            let (key_field, value_field) = (entry.map_entry_key_field(), entry.map_entry_value_field());
            for (key, value) in entries {
                encode_nested(out, number, |out| {
                    encode_field(out, &key_field, &key.clone().into());
                    encode_field(out, &value_field, value);
                });
            }
        }
    }
}

/// The length is filled in afterwards, as a varint that is padded to the room that was left for it.
fn encode_nested(out: &mut Vec<u8>, number: u32, encode: impl FnOnce(&mut Vec<u8>)) {
    const ZERO: [u8; 6] = [0x80, 0x80, 0x80, 0x80, 0x80, 0];
    encoding::encode_key(number, WireType::LengthDelimited, out);
    let at = out.len();
    out.extend_from_slice(&ZERO);
    encode(out);
    let length = out.len() - at - ZERO.len();
    for (index, byte) in out[at..at + ZERO.len()].iter_mut().enumerate() {
        *byte |= (length >> (7 * index)) as u8 & 0x7f;
    }
}

/// The text form of a message, one field a line.
pub fn to_text<M: Name>(message: &M) -> String {
    let mut dynamic = DynamicMessage::new(descriptor::<M>());
    dynamic.transcode_from(message).expect("a message matches its own descriptor");
    let mut text = String::new();
    write_fields(&mut text, &dynamic, 0).expect("writing to a string succeeds");
    text
}

/// prost-reflect's printer writes `field: [a, b]` and maps in any order; TensorFlow repeats the field.
fn write_fields(text: &mut String, message: &DynamicMessage, indent: usize) -> fmt::Result {
    message.fields().try_for_each(|(field, value)| write_field(text, &field, value, indent))
}

fn write_field(text: &mut String, field: &FieldDescriptor, value: &Value, indent: usize) -> fmt::Result {
    let (name, margin) = (field.name(), "");
    let mut scalar = |value: &dyn fmt::Display| writeln!(text, "{margin:indent$}{name}: {value}");
    match value {
        Value::Bool(value) => scalar(value),
        Value::I32(value) => scalar(value),
        Value::I64(value) => scalar(value),
        Value::U32(value) => scalar(value),
        Value::U64(value) => scalar(value),
        Value::F32(value) => scalar(&format!("{value:?}").to_lowercase()),
        Value::F64(value) => scalar(&format!("{value:?}").to_lowercase()),
        Value::String(value) => scalar(&format_args!("\"{}\"", value.as_bytes().escape_ascii())),
        Value::Bytes(value) => scalar(&format_args!("\"{}\"", value.escape_ascii())),
        Value::EnumNumber(number) => match field.kind().as_enum().and_then(|values| values.get_value(*number)) {
            Some(known) => scalar(&known.name()),
            None => scalar(number),
        },
        Value::List(items) => items.iter().try_for_each(|item| write_field(text, field, item, indent)),
        Value::Message(message) => {
            writeln!(text, "{margin:indent$}{name} {{")?;
            write_fields(text, message, indent + 2)?;
            writeln!(text, "{margin:indent$}}}")
        }
        Value::Map(entries) => {
            let kind = field.kind();
            let entry = kind.as_message().expect("a map has entries");
            for (key, value) in entries.iter().sorted_by_key(|&(key, _)| key) {
                writeln!(text, "{margin:indent$}{name} {{")?;
                write_field(text, &entry.map_entry_key_field(), &key.clone().into(), indent + 2)?;
                write_field(text, &entry.map_entry_value_field(), value, indent + 2)?;
                writeln!(text, "{margin:indent$}}}")?;
            }
            Ok(())
        }
    }
}

fn descriptor<M: Name>() -> MessageDescriptor {
    DESCRIPTORS.get_message_by_name(&M::full_name()).expect("every message of this crate has a descriptor")
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn every_field_of_numbers_is_encoded_as_its_type_requires() {
        let fields = DESCRIPTORS.all_messages().flat_map(|message| message.fields().collect_vec());
        for field in fields.filter(|field| !field.is_map()) {
            let number = match Value::default_value(&field.kind()) {
                Value::I32(_) => Value::I32(-300),
                Value::I64(_) => Value::I64(-300),
                Value::U32(_) => Value::U32(300),
                Value::U64(_) => Value::U64(300),
                Value::F32(_) => Value::F32(0.1),
                Value::F64(_) => Value::F64(0.1),
                _ => continue,
            };
            let mut message = DynamicMessage::new(field.parent_message().clone());
            message.set_field(&field, if field.is_list() { Value::List(vec![number; 2]) } else { number });
            let (mut encoded, mut decoded) = (Vec::new(), DynamicMessage::new(field.parent_message().clone()));
            encode_fields(&mut encoded, &message);
            decoded.merge(&encoded[..]).unwrap();
            assert_eq!(decoded, message, "{}", field.full_name());
        }
    }
}
