//! Checkpoints: an index, and shards of raw tensor data that are mapped and never copied.
//!
//! File names come from the prefix and from numbers alone, so nothing in a model can lead outside its folder.

mod slices;
mod table;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bytes::Bytes;
use proto::Message;
use proto::tensorflow::{BundleEntryProto, BundleHeaderProto};
use slices::Slice;
pub use table::is_table as is_index;
use tf_dialect::prelude::*;

use crate::model::map_regular_file;
use crate::values::{read_dtype, read_shape};

const COPY_AGAIN: &str = "copy or download the whole model again";

pub struct Checkpoint {
    prefix: PathBuf,
    entries: Map<Vec<u8>, Bytes>,
    num_shards: i32,
    /// Those that were needed so far.
    shards: Mutex<Map<i32, Bytes>>,
}

impl Checkpoint {
    /// Opens the checkpoint whose files are `PREFIX.index` and `PREFIX.data-*`.
    pub fn open(prefix: &Path) -> Result<Checkpoint> {
        let index = map_regular_file(&prefix.with_added_extension("index"));
        Checkpoint::from_index(prefix, &index.map_err(|error| error.help(COPY_AGAIN))?)
    }

    /// [`Checkpoint::open`], with the contents of the index given.
    pub fn from_index(prefix: &Path, index: &Bytes) -> Result<Checkpoint> {
        let corrupt = |fault| Error::new(format_args!("{}.index {fault}", prefix.display())).help(COPY_AGAIN);
        let entries = table::read(index).map_err(corrupt)?;
        let header = entries.get(&b""[..]).and_then(|header| BundleHeaderProto::decode(header.clone()).ok());
        let header = header.ok_or_else(|| corrupt("has no header"))?;
        if header.endianness != 0 {
            return Err(corrupt("is big-endian").help("save the model on a little-endian machine"));
        }
        Ok(Checkpoint { prefix: prefix.to_owned(), entries, num_shards: header.num_shards, shards: Mutex::default() })
    }

    /// The names of the tensors, in no order.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.keys().map(Vec::as_slice).filter(|key| key.first().is_some_and(|&first| first != 0))
    }

    /// A tensor, or the slice of it that a text such as `10 20 0,5:-` names. Checksums are verified.
    pub fn tensor(&self, key: &[u8], slice: &str) -> Result<Tensor> {
        let fault = |fault: &str| self.fault(key, fault);
        let entry = self.entry(key).ok_or_else(|| fault("is missing"))?;
        let dtype = read_dtype(entry.dtype).map_err(|text| fault(&text))?;
        let width = dtype.bytes().filter(|_| !dtype.is_quantized()).ok_or_else(|| {
            fault(&format!("is of type {dtype}")).help("only variables of numeric types can be compiled")
        })?;
        let shape = read_shape(&entry.shape.clone().unwrap_or_default()).map_err(|text| fault(&text))?;
        let shape = shape.filter(|shape| !shape.contains(&DYNAMIC)).ok_or_else(|| fault("has no shape"))?;
        let wanted = Slice::parse(&shape, slice).ok_or_else(|| fault(&format!("has no slice '{slice}'")))?;

        let mut stored = Vec::from_iter(entry.slices.is_empty().then(|| (Slice::whole(&shape), entry.clone())));
        for extents in entry.slices.iter().map(slices::extents) {
            let piece = Slice::new(&shape, &extents).zip(self.entry(&slices::key(key, &extents)));
            stored.push(piece.ok_or_else(|| fault("lacks one of its slices"))?);
        }
        stored.retain(|(slice, _)| slice.intersection(&wanted).volume() > 0);
        let covered = stored.iter().map(|(slice, _)| slice.intersection(&wanted).volume() as u128).sum::<u128>();
        stored.sort_by_key(|(_, entry)| (entry.shard_id, entry.offset));
        let apart = |a: &BundleEntryProto, b: &BundleEntryProto| {
            a.shard_id != b.shard_id || a.offset.saturating_add(a.size) <= b.offset
        };
        if covered != wanted.volume() as u128 || !stored.is_sorted_by(|a, b| apart(&a.1, &b.1)) {
            return Err(fault("has slices that do not add up to it"));
        }
        let bytes = |(slice, entry): &(Slice, _)| self.data(key, entry, slice.volume().saturating_mul(width));
        let pieces: Vec<Bytes> = stored.iter().map(bytes).collect::<Result<_>>()?;
        let data = if stored.len() == 1 && stored[0].0 == wanted {
            pieces[0].clone()
        } else {
            let mut data = vec![0; wanted.volume() * width];
            stored.iter().zip(&pieces).for_each(|((slice, _), piece)| wanted.copy_from(&mut data, slice, piece, width));
            data.into()
        };
        Tensor::new(dtype, &wanted.shape(), data).ok_or_else(|| fault("has the wrong size"))
    }

    fn entry(&self, key: &[u8]) -> Option<BundleEntryProto> {
        BundleEntryProto::decode(self.entries.get(key)?.clone()).ok()
    }

    fn data(&self, key: &[u8], entry: &BundleEntryProto, size: usize) -> Result<Bytes> {
        if usize::try_from(entry.size) != Ok(size) {
            return Err(self.fault(key, "has a size that contradicts its shape"));
        }
        let path = self.prefix.with_added_extension(format!("data-{:05}-of-{:05}", entry.shard_id, self.num_shards));
        let shard = self.shard(entry.shard_id, &path)?;
        let Some(data) = usize::try_from(entry.offset).ok().and_then(|offset| shard.get(offset..)?.get(..size)) else {
            return Err(self.fault(key, &format!("lies past the end of {}, which is cut short", path.display())));
        };
        if table::checksum(data) != entry.crc32c {
            return Err(self.fault(key, &format!("fails its checksum: {} is corrupt", path.display())));
        }
        Ok(shard.slice_ref(data))
    }

    fn shard(&self, id: i32, path: &Path) -> Result<Bytes> {
        let mut shards = self.shards.lock().expect("mapping a file does not panic");
        if let Some(shard) = shards.get(&id) {
            return Ok(shard.clone());
        }
        let shard = map_regular_file(path).map_err(|error| error.help(COPY_AGAIN))?;
        Ok(shards.entry(id).or_insert(shard).clone())
    }

    fn fault(&self, key: &[u8], fault: &str) -> Error {
        Error::new(format_args!("the checkpoint's tensor '{}' {fault}", String::from_utf8_lossy(key))).help(COPY_AGAIN)
    }
}
