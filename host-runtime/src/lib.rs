//! Turns clusters into runtime ops and exports the host program.

/// Every pass and pipeline of this crate that `bridge opt` offers.
pub const PASSES: &[ir::Pass] = &[];
