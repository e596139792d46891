//! The text form of messages, as in `.pbtxt` files.

use std::{error::Error, fmt, sync::LazyLock};

use miette::Diagnostic;
use prost::Name;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, text_format::FormatOptions};

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let encoded: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.pb"));
    DescriptorPool::decode(encoded).expect("the build script wrote valid descriptors")
});

/// Why a text is not a message of the wanted type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextError {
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
    dynamic.to_text_format_with_options(&FormatOptions::new().pretty(true))
}

fn descriptor<M: Name>() -> MessageDescriptor {
    DESCRIPTORS.get_message_by_name(&M::full_name()).expect("every message of this crate has a descriptor")
}
