//! How a checkpoint stores a tensor of strings.
//!
//! ```text
//! length* checksum byte*        the lengths are varints; the checksums count each of them as four bytes
//! ```

use bytes::Bytes;
use prost::encoding::decode_varint;

use super::table::checksum;

/// The `count` strings that `data` holds. `None` if it is malformed, or fails the checksum that its entry states.
pub fn decode(data: &Bytes, count: usize, stated_checksum: u32) -> Option<Vec<Bytes>> {
    let mut rest = &data[..];
    let mut lengths = Vec::new();
    for _ in 0..count {
        lengths.push(u32::try_from(decode_varint(&mut rest).ok()?).ok()?);
    }
    let mut checked: Vec<u8> = lengths.iter().flat_map(|length| length.to_le_bytes()).collect();
    checked.extend(rest);
    if checksum(&checked) != stated_checksum {
        return None;
    }
    rest.split_off(..size_of::<u32>())?;
    lengths.iter().map(|&length| Some(data.slice_ref(rest.split_off(..length as usize)?))).collect()
}
