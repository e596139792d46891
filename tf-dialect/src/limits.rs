//! Limits on input, far above real use. `docs/limits.md` lists them.

/// How deeply regions, types, attributes or locations may nest in a text.
pub const NESTING: usize = 256;
/// The most dimensions of a tensor, as in TensorFlow.
pub const RANK: usize = 254;
/// The most bytes that one alias in a text may stand for, and that all uses of aliases of types and attributes may.
pub(crate) const ALIAS_BYTES: usize = 1 << 25;
/// The most ops that giving each call its own copy of its callee may add.
pub(crate) const COPIED_OPS: u64 = 1 << 21;
/// The most results that the ops of a text may declare without listing their types.
pub const IMPLIED_RESULTS: usize = 1 << 22;
/// The most replicas of one computation.
pub const REPLICAS: usize = 1 << 16;
/// The most host ops that copying one `tf_device.replicate` for its replicas may make.
pub const REPLICATED_OPS: usize = 1 << 23;

/// Whether a tensor may have a shape: it is within [`RANK`], and an `i64` can count its elements.
pub fn allows_shape(sizes: &[i64]) -> bool {
    sizes.len() <= RANK && sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size.max(1))).is_some()
}
