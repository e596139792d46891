//! Forms device clusters from a TensorFlow graph.

/// Every pass and pipeline of this crate that `bridge opt` offers.
pub const PASSES: &[ir::Pass] = &[];
