//! The text form of messages, as in `.pbtxt` files.

use std::error::Error;
use std::fmt::{self, Write};
use std::sync::LazyLock;

use itertools::Itertools;
use miette::Diagnostic;
use prost::Name;
use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, MessageDescriptor, Value};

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
    let message = DynamicMessage::parse_text_format(descriptor::<M>(), text).map_err(|error| TextError {
        message: error.to_string(),
        offset: error.labels().and_then(|mut labels| labels.next()).map(|label| label.offset()),
    })?;
    message.transcode_to().map_err(|error| TextError { message: error.to_string(), offset: None })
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
