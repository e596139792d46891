//! MLIR's bytecode: the tables, and the ops with their regions. Versions 0 to 6 are read, and 6 is written.
//!
//! MLIR's own reader and writer need each dialect that a file uses, and we load none. So this handles the container,
//! and leaves the encoding of attributes, types and properties to whoever knows their dialect.

pub mod builtin;
mod read;
mod write;

pub use read::{Cursor, Entry, Module, Op, Region};
pub use write::{Encoded, OpHeader, Writer};

/// The first bytes of a file.
pub const MAGIC: &[u8] = b"ML\xefR";
const NEWEST_VERSION: usize = 6;

/// The ids of the sections.
mod section {
    pub const STRINGS: usize = 0;
    pub const DIALECTS: usize = 1;
    pub const ENTRIES: usize = 2;
    pub const ENTRY_SIZES: usize = 3;
    pub const OPS: usize = 4;
    pub const PROPERTIES: usize = 8;
}

/// The bits that say which parts an op has.
mod has {
    pub const ATTRIBUTES: u8 = 0x01;
    pub const RESULTS: u8 = 0x02;
    pub const OPERANDS: u8 = 0x04;
    pub const SUCCESSORS: u8 = 0x08;
    pub const REGIONS: u8 = 0x10;
    pub const USE_ORDERS: u8 = 0x20;
    pub const PROPERTIES: u8 = 0x40;
}
