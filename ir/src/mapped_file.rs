//! Files mapped into memory. This is here only because mapping is `unsafe`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

/// The contents of a file, mapped rather than copied if it is a regular one.
pub fn map_file(path: &Path) -> io::Result<Bytes> {
    let mut file = File::open(path)?;
    if !file.metadata()?.is_file() {
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        return Ok(contents.into());
    }
    // SAFETY: sound unless another process changes the file while it is compiled, which no tool can rule out.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&file)? }))
}
