//! The index of a checkpoint, and each tensor that it lists.
#![no_main]

use std::path::Path;

use prost::encoding::encode_varint;
use tf_graph::checkpoint::Checkpoint;

const PREFIX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/classifier/variables/variables");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // No random change keeps a checksum right, so the bytes are also tried as the entries of a sound table.
    for index in [bytes.to_vec(), table_of(bytes)] {
        let Ok(checkpoint) = Checkpoint::from_index(Path::new(PREFIX), &index.into()) else { continue };
        tf_dialect::new_session().enter(|cx| {
            for key in checkpoint.keys() {
                _ = checkpoint.tensor(cx, key, "");
                _ = checkpoint.tensor(cx, key, "4 8 1,2:-");
            }
        });
    }
});

fn table_of(entries: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let data = push_block(&mut file, entries);
    let index = push_block(&mut file, &[&[0, 0, data.len() as u8], &data[..]].concat());
    let mut footer = [&[0, 0], &index[..]].concat();
    footer.resize(40, 0);
    [&file[..], &footer, &0xdb47_7524_8b80_fb57u64.to_le_bytes()].concat()
}

/// Adds a block with no restart points and no compression, and returns its handle.
fn push_block(file: &mut Vec<u8>, entries: &[u8]) -> Vec<u8> {
    let (start, mut handle) = (file.len(), Vec::new());
    encode_varint(start as u64, &mut handle);
    encode_varint(entries.len() as u64 + 4, &mut handle);
    file.extend([entries, &[0; 5]].concat());
    file.extend(crc32c::crc32c(&file[start..]).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes());
    handle
}
