//! The sorted table, in LevelDB's format, that holds a checkpoint's index.
//!
//! ```text
//! file   = block* footer         footer = handle handle padding magic; the second handle is the index block's
//! block  = entry* restart* count, then one byte for its compression and a checksum
//! entry  = shared unshared value_length key_suffix value             the index block's values are handles
//! handle = offset size
//! ```

use bytes::Bytes;
use ir::Map;
use prost::encoding::decode_varint;

const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57u64.to_le_bytes();
pub const FOOTER_BYTES: usize = 48;
const TRAILER_BYTES: usize = 5;
/// Keys share prefixes, so a small file could otherwise stand for a huge one.
const MOST_KEY_BYTES: usize = 1 << 27;

const MALFORMED: &str = "is malformed";

/// Whether a file ends as a table does.
pub fn is_table(file: &[u8]) -> bool {
    file.len() >= FOOTER_BYTES && file.ends_with(&MAGIC)
}

/// CRC32C, masked as it is in every checkpoint file.
pub fn checksum(data: &[u8]) -> u32 {
    crc32c::crc32c(data).rotate_right(15).wrapping_add(0xa282_ead8)
}

pub fn read(file: &Bytes) -> Result<Map<Vec<u8>, Bytes>, &'static str> {
    if !is_table(file) {
        return Err("is cut short, or is no checkpoint index");
    }
    let mut footer = &file[file.len() - FOOTER_BYTES..];
    let (_, index) = handle(&mut footer).zip(handle(&mut footer)).ok_or(MALFORMED)?;
    let (mut table, mut key_budget, mut end) = (Map::default(), MOST_KEY_BYTES, 0);
    for (_, value) in entries(block(file, index)?, &mut key_budget).ok_or(MALFORMED)? {
        let (offset, size) = handle(&mut &value[..]).filter(|&(offset, _)| offset >= end).ok_or(MALFORMED)?;
        table.extend(entries(block(file, (offset, size))?, &mut key_budget).ok_or(MALFORMED)?);
        end = offset + size;
    }
    Ok(table)
}

fn number(bytes: &mut &[u8]) -> Option<usize> {
    decode_varint(bytes).ok()?.try_into().ok()
}

fn handle(bytes: &mut &[u8]) -> Option<(usize, usize)> {
    Some((number(bytes)?, number(bytes)?))
}

fn block(file: &Bytes, (offset, size): (usize, usize)) -> Result<Bytes, &'static str> {
    let stored = file.get(offset..).and_then(|rest| rest.get(..size.checked_add(TRAILER_BYTES)?)).ok_or(MALFORMED)?;
    let (checked, stated) = stored.split_at(size + 1);
    if checksum(checked).to_le_bytes() != stated {
        return Err("fails its checksum");
    }
    if checked[size] != 0 {
        return Err("is compressed, which TensorFlow never does");
    }
    Ok(file.slice_ref(&stored[..size]))
}

fn entries(block: Bytes, key_budget: &mut usize) -> Option<Vec<(Vec<u8>, Bytes)>> {
    let (rest, restarts) = block.split_last_chunk()?;
    let mut rest = &rest[..rest.len().checked_sub(4 * u32::from_le_bytes(*restarts) as usize)?];
    let mut entries: Vec<(Vec<u8>, Bytes)> = Vec::new();
    while !rest.is_empty() {
        let (shared, unshared, length) = (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
        let last_key: &[u8] = entries.last().map_or(&[], |(key, _)| key);
        let prefix = last_key.get(..shared)?;
        let key = [prefix, rest.split_off(..unshared)?].concat();
        *key_budget = key_budget.checked_sub(key.len())?;
        entries.push((key, block.slice_ref(rest.split_off(..length)?)));
    }
    Some(entries)
}
