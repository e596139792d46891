//! An input file in memory.

use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;
use tf_dialect::Source;
use tf_graph::files;

/// A smaller text is read as it is, which is faster if it has no weights.
const LEAST_STREAMED_BYTES: usize = 16 << 20;

/// The contents of an input file.
#[derive(Clone)]
pub struct Contents {
    /// All of the file, less the digits of `constants`.
    pub bytes: Bytes,
    /// The large constants of MLIR text, whose digits would take twice their room.
    constants: Vec<Bytes>,
}

impl Contents {
    /// Reads a file or a pipe.
    pub fn read(path: &Path) -> io::Result<Contents> {
        files::read_with(path, |file, size| {
            if let Some(size @ LEAST_STREAMED_BYTES..) = size {
                let mut start = vec![0; 64 << 10];
                file.read_exact_at(&mut start, 0)?;
                if !start.starts_with(mlir_bytecode::MAGIC) && super::require_mlir(path, &start).is_ok() {
                    let (bytes, constants) =
                        tf_dialect::set_constants_aside(BufReader::with_capacity(256 << 10, file), size)?;
                    return Ok(Contents { bytes, constants });
                }
            }
            files::read_whole(file, size).map(Contents::from)
        })
    }

    /// For the reader of MLIR. `name` is what errors call the file.
    pub fn source<'a>(&'a self, name: &'a str) -> Source<'a> {
        Source { constants: &self.constants, buffer: Some(&self.bytes), ..Source::new(&self.bytes, name) }
    }
}

impl From<Bytes> for Contents {
    fn from(bytes: Bytes) -> Contents {
        Contents { bytes, constants: Vec::new() }
    }
}
