//! Analyses and general rewrites of TensorFlow programs.

/// Every pass and pipeline of this crate that `bridge opt` offers.
pub const PASSES: &[ir::Pass] = &[];
