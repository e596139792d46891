//! Limits on input, far above real use. `docs/limits.md` lists them.

/// How deeply regions, types, attributes or locations may nest in a text.
pub const NESTING: usize = 256;
/// The most dimensions of a tensor, as in TensorFlow.
pub const RANK: usize = 254;
/// The most bytes that one alias in a text may stand for, and that all uses of aliases of types and attributes may.
pub const ALIAS_BYTES: usize = 1 << 25;
/// The most ops that giving each call its own copy of its callee may add.
pub const COPIED_OPS: u64 = 1 << 21;
/// The most results that an op may declare without listing their types.
pub const IMPLIED_RESULTS: usize = 1 << 22;
/// The most replicas of one computation.
pub const REPLICAS: usize = 1 << 16;
