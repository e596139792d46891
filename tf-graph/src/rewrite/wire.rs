//! Edits a serialized message without decoding it. The parts that stay are shared with the input, not copied.

use bytes::{Buf, Bytes};
use prost::Message;
use prost::encoding::{self, DecodeContext, WireType};

/// What becomes of a field that holds a message or a string.
pub enum Edit {
    Keep,
    Drop,
    /// The parts of its new value.
    Replace(Vec<Bytes>),
}

/// The parts of the edited message. `decide` is given the number and the value of each field.
pub fn edit(message: &Bytes, mut decide: impl FnMut(u32, &Bytes) -> Edit) -> Vec<Bytes> {
    let (mut parts, mut rest) = (Vec::new(), message.clone());
    let mut kept_from = 0;
    loop {
        let start = message.len() - rest.len();
        let Some((number, value)) = take_field(&mut rest) else { break };
        let new = match value.map_or(Edit::Keep, |value| decide(number, &value)) {
            Edit::Keep => continue,
            Edit::Drop => Vec::new(),
            Edit::Replace(value) => field(number, value),
        };
        parts.push(message.slice(kept_from..start));
        parts.extend(new);
        kept_from = message.len() - rest.len();
    }
    parts.push(message.slice(kept_from..));
    parts
}

/// The next field's number, and its value if that is a message or a string.
fn take_field(rest: &mut Bytes) -> Option<(u32, Option<Bytes>)> {
    let (number, wire_type) = encoding::decode_key(rest).ok()?;
    if wire_type != WireType::LengthDelimited {
        encoding::skip_field(wire_type, number, rest, DecodeContext::default()).ok()?;
        return Some((number, None));
    }
    let length = usize::try_from(encoding::decode_varint(rest).ok()?).ok().filter(|&length| length <= rest.len())?;
    Some((number, Some(rest.copy_to_bytes(length))))
}

/// The value of the field with the number 1.
pub fn first_field(message: &Bytes) -> Bytes {
    let mut rest = message.clone();
    let mut fields = std::iter::from_fn(|| take_field(&mut rest));
    fields.find(|&(number, _)| number == 1).and_then(|(_, value)| value).unwrap_or_default()
}

/// The name of a node or an op, or the key of a map's entry.
pub fn name(message: &Bytes) -> String {
    String::from_utf8_lossy(&first_field(message)).into_owned()
}

/// A field whose value has these parts.
pub fn field(number: u32, mut parts: Vec<Bytes>) -> Vec<Bytes> {
    let mut header = Vec::new();
    encoding::encode_key(number, WireType::LengthDelimited, &mut header);
    encoding::encode_varint(parts.iter().map(|part| part.len() as u64).sum(), &mut header);
    parts.insert(0, header.into());
    parts
}

/// A field that holds a message.
pub fn message(number: u32, value: &impl Message) -> Vec<Bytes> {
    field(number, vec![value.encode_to_vec().into()])
}

pub fn map_entry(key: &str, value: &impl Message) -> Vec<Bytes> {
    [field(1, vec![key.to_owned().into()]), message(2, value)].concat()
}
