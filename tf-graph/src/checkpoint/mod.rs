//! Checkpoints: an index, and shards of raw tensor data of which only the needed parts are read.
//!
//! File names come from the prefix and from numbers alone, so nothing in a model can lead outside its folder.

mod slices;
mod strings;
mod table;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use proto::Message;
use proto::tensorflow::{BundleEntryProto, BundleHeaderProto};
use slices::Slice;
pub use table::is_table as is_index;
use tf_dialect::prelude::*;

use crate::files::{self, COPY_AGAIN, ModelFile};
use crate::values::{read_dtype, read_shape};
use crate::versions;

/// The files of the checkpoint with a prefix, in today's format or in the one before it.
pub(crate) fn files_of(prefix: &Path) -> Vec<PathBuf> {
    let (Some(folder), Some(stem)) = (prefix.parent(), prefix.file_name()) else { return Vec::new() };
    let is_numbered = |text: &str| {
        text.split_once("-of-")
            .is_some_and(|(shard, count)| shard.parse::<u32>().is_ok() && count.parse::<u32>().is_ok())
    };
    let belongs = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match name.strip_prefix(&*stem.to_string_lossy()) {
            None => false,
            Some(".index") => true,
            Some("") => path.is_file(),
            Some(ending) => ending.strip_prefix(".data-").or(ending.strip_prefix('-')).is_some_and(is_numbered),
        }
    };
    files::entries(folder).into_iter().filter(belongs).collect()
}

/// An open checkpoint. Its index is in memory, and a tensor is read from its shard when asked for.
pub struct Checkpoint {
    prefix: PathBuf,
    entries: Map<Vec<u8>, Bytes>,
    num_shards: i32,
    /// The one that was needed last. There may be more of them than a process can have open.
    shard: Mutex<Option<(i32, Arc<ModelFile>)>>,
}

impl Checkpoint {
    /// Opens the checkpoint whose files are `PREFIX.index` and `PREFIX.data-*`.
    pub fn open(prefix: &Path) -> Result<Checkpoint> {
        let index = prefix.with_added_extension("index");
        if !index.exists() {
            refuse_old_format(prefix)?;
        }
        Checkpoint::from_index(prefix, &ModelFile::open(&index)?.read_all()?)
    }

    /// [`Checkpoint::open`], with the contents of the index given.
    pub fn from_index(prefix: &Path, index: &Bytes) -> Result<Checkpoint> {
        let corrupt = |fault| Error::new(format_args!("{}.index {fault}", prefix.display())).help(COPY_AGAIN);
        let entries = table::read(index).map_err(corrupt)?;
        let header = entries.get(&b""[..]).and_then(|header| BundleHeaderProto::decode(header.clone()).ok());
        let header = header.ok_or_else(|| corrupt("has no header"))?;
        versions::check(format_args!("{}.index", prefix.display()), header.version.as_ref(), versions::CHECKPOINT)?;
        if header.endianness != 0 {
            return Err(corrupt("is big-endian").help("save the model on a little-endian machine"));
        }
        Ok(Checkpoint { prefix: prefix.to_owned(), entries, num_shards: header.num_shards, shard: Mutex::default() })
    }

    /// The names of the tensors, in no order.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.keys().map(Vec::as_slice).filter(|key| key.first().is_some_and(|&first| first != 0))
    }

    /// A tensor, or the slice of it that a text such as `10 20 0,5:-` names. Checksums are verified.
    pub fn tensor<'s>(&self, cx: Context<'s>, key: &[u8], slice: &str) -> Result<Tensor<'s>> {
        let fault = |fault: &str| self.fault(key, fault);
        let entry = self.entry(key).ok_or_else(|| fault("is missing"))?;
        let dtype = read_dtype(entry.dtype).map_err(|text| fault(&text))?;
        let width = if dtype.is_quantized() { None } else { dtype.bytes() };
        let width = width.ok_or_else(|| {
            fault(&format!("is of type {dtype}"))
                .help("only numbers and strings can be restored; save the model without this state")
        })?;
        let shape = self.shape(key, &entry)?;
        let wanted = Slice::parse(&shape, slice).ok_or_else(|| fault(&format!("has no slice '{slice}'")))?;

        let mut stored = Vec::new();
        if entry.slices.is_empty() {
            stored.push((Slice::whole(&shape), entry.clone()));
        }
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
        if covered != wanted.volume() as u128 || !stored.is_sorted_by(|(_, a), (_, b)| apart(a, b)) {
            return Err(fault("has slices that do not add up to it"));
        }
        let bytes = |(slice, entry): &(Slice, _)| self.data(key, entry, slice.volume().saturating_mul(width));
        let pieces: Vec<Bytes> = stored.iter().map(bytes).collect::<Result<_>>()?;
        let data = if matches!(&stored[..], [(only, _)] if *only == wanted) {
            pieces[0].clone()
        } else {
            let mut data = vec![0; wanted.volume() * width];
            for ((slice, _), piece) in stored.iter().zip(&pieces) {
                wanted.copy_from(&mut data, slice, piece, width);
            }
            data.into()
        };
        Tensor::new(cx, dtype, &wanted.shape(), data).ok_or_else(|| fault("has the wrong size"))
    }

    /// [`Checkpoint::tensor`] as a constant, which may also be of strings.
    pub fn constant<'s>(&self, cx: Context<'s>, key: &[u8], slice: &str) -> Result<Attr<'s>> {
        let Some(entry) = self.entry(key).filter(|entry| entry.dtype == DType::String as i32) else {
            return Ok(self.tensor(cx, key, slice)?.to_attr());
        };
        if !slice.is_empty() || !entry.slices.is_empty() {
            return Err(self.fault(key, "is of strings, and stored in slices").help("save it whole"));
        }
        let shape = self.shape(key, &entry)?;
        let (shard, data) = self.stored_bytes(key, &entry)?;
        let strings = strings::decode(&data, Slice::whole(&shape).volume(), entry.crc32c);
        let constant = strings.and_then(|strings| Attr::dense_strings(DType::String.tensor(cx, &shape), &strings));
        constant.ok_or_else(|| self.corrupt(key, &shard))
    }

    fn shape(&self, key: &[u8], entry: &BundleEntryProto) -> Result<Few<i64>> {
        let shape = read_shape(&entry.shape.clone().unwrap_or_default()).map_err(|text| self.fault(key, &text))?;
        shape.filter(|shape| !shape.contains(&DYNAMIC)).ok_or_else(|| self.fault(key, "has no shape"))
    }

    fn entry(&self, key: &[u8]) -> Option<BundleEntryProto> {
        BundleEntryProto::decode(self.entries.get(key)?.clone()).ok()
    }

    fn data(&self, key: &[u8], entry: &BundleEntryProto, size: usize) -> Result<Bytes> {
        if usize::try_from(entry.size) != Ok(size) {
            return Err(self.fault(key, "has a size that contradicts its shape"));
        }
        let (shard, data) = self.stored_bytes(key, entry)?;
        if table::checksum(&data) != entry.crc32c {
            return Err(self.corrupt(key, &shard));
        }
        Ok(data)
    }

    /// Fails if a shard is missing or cut short. No tensor is read.
    pub fn require_whole(&self) -> Result<()> {
        let stored = self.entries.keys().filter(|key| !key.is_empty()).filter_map(|key| Some((key, self.entry(key)?)));
        let mut stored: Vec<_> = stored.filter(|(_, entry)| entry.slices.is_empty()).collect();
        stored.sort_by_key(|&(key, ref entry)| (entry.shard_id, entry.offset, key));
        stored.iter().try_for_each(|(key, entry)| self.shard_with(key, entry).map(drop))
    }

    fn shard_with(&self, key: &[u8], entry: &BundleEntryProto) -> Result<Arc<ModelFile>> {
        let shard = self.shard(entry.shard_id)?;
        if (entry.offset as u64).saturating_add(entry.size as u64) > shard.size {
            return Err(self.fault(key, &format!("lies past the end of {}, which is cut short", shard.path.display())));
        }
        Ok(shard)
    }

    fn stored_bytes(&self, key: &[u8], entry: &BundleEntryProto) -> Result<(Arc<ModelFile>, Bytes)> {
        let shard = self.shard_with(key, entry)?;
        let data = shard.read(entry.offset as u64, entry.size as usize)?;
        Ok((shard, data))
    }

    fn shard(&self, id: i32) -> Result<Arc<ModelFile>> {
        let mut last = self.shard.lock().expect("opening a file does not panic");
        if let Some((last_id, shard)) = last.as_ref()
            && *last_id == id
        {
            return Ok(shard.clone());
        }
        let path = self.prefix.with_added_extension(format!("data-{id:05}-of-{:05}", self.num_shards));
        Ok(last.insert((id, Arc::new(ModelFile::open(&path)?))).1.clone())
    }

    fn corrupt(&self, key: &[u8], shard: &ModelFile) -> Error {
        self.fault(key, &format!("fails its checksum: {} is corrupt", shard.path.display()))
    }

    fn fault(&self, key: &[u8], fault: &str) -> Error {
        Error::new(format_args!("the checkpoint's tensor '{}' {fault}", String::from_utf8_lossy(key))).help(COPY_AGAIN)
    }
}

/// In the old format there is no index: each file is a table that holds its own tensors.
fn refuse_old_format(prefix: &Path) -> Result<()> {
    for path in files_of(prefix) {
        let file = ModelFile::open(&path)?;
        let footer = file.size.min(table::FOOTER_BYTES as u64);
        if table::is_table(&file.read(file.size - footer, footer as usize)?) {
            let fault = "is a checkpoint in the old V1 format, from before TensorFlow 0.12";
            return Err(Error::new(format_args!("{} {fault}", path.display()))
                .help("restore it in TensorFlow, and save it with tf.compat.v1.train.Saver(write_version=2)"));
        }
    }
    Ok(())
}
