//! Edits a serialized message without decoding it. The parts that stay are shared with the input, not copied.

use bytes::{Buf, Bytes};
use prost::encoding::{self, DecodeContext, WireType};
use proto::Serialized;

/// What becomes of a field that holds a message or a string.
pub enum Edit {
    Keep,
    Drop,
    /// Its new value.
    Replace(Serialized),
}

/// The edited message. `decide` is given the number and the value of each field.
pub fn edit(message: &Bytes, mut decide: impl FnMut(u32, &Bytes) -> Edit) -> Serialized {
    let (mut edited, mut rest) = (Serialized::default(), message.clone());
    let mut kept_from = 0;
    loop {
        let start = message.len() - rest.len();
        let Some((number, value)) = take_field(&mut rest) else { break };
        let new = match value.map_or(Edit::Keep, |value| decide(number, &value)) {
            Edit::Keep => continue,
            Edit::Drop => None,
            Edit::Replace(value) => Some(value),
        };
        edited.share(message.slice(kept_from..start));
        if let Some(value) = new {
            edited.message(number, value);
        }
        kept_from = message.len() - rest.len();
    }
    edited.share(message.slice(kept_from..));
    edited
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

pub fn map_entry(key: &str, value: &impl prost::Message) -> Serialized {
    let mut entry = Serialized::default();
    entry.bytes(1, key.to_owned().into());
    entry.message(2, Serialized::of(value));
    entry
}
