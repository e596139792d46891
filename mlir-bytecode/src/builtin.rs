//! The numbers that open the binary form of an attribute or a location of the builtin dialect.
#![expect(missing_docs, reason = "each is named after its attribute")]

pub const ARRAY: usize = 0;
pub const DICTIONARY: usize = 1;
pub const STRING: usize = 2;
pub const FLAT_SYMBOL: usize = 4;
pub const SYMBOL: usize = 5;
pub const TYPE: usize = 6;
pub const UNIT: usize = 7;
pub const INTEGER: usize = 8;
pub const FLOAT: usize = 9;
pub const CALL_SITE: usize = 10;
pub const POSITION: usize = 11;
pub const FUSED: usize = 12;
pub const FUSED_WITH_METADATA: usize = 13;
pub const NAMED: usize = 14;
pub const UNKNOWN: usize = 15;
pub const DENSE_ARRAY: usize = 17;
pub const DENSE: usize = 18;
pub const DENSE_STRINGS: usize = 19;
pub const RANGE: usize = 22;
