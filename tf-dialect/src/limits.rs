//! Limits on input, far above real use. `docs/limits.md` lists them.

/// How deeply regions, types, attributes or locations may nest in a text.
pub const NESTING: usize = 256;
/// The most dimensions of a tensor, as in TensorFlow.
pub const RANK: usize = 254;
/// The most bytes that one alias in a text may stand for.
pub const ALIAS_BYTES: usize = 1 << 24;
/// The most results that an op may declare without listing their types.
pub const IMPLIED_RESULTS: usize = 1 << 22;
/// The most replicas of one computation.
pub const REPLICAS: usize = 1 << 16;
