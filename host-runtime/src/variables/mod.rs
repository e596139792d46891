//! Keeps variables on the TPUs that use them.

pub mod colocate_composite;
pub mod merge;
pub mod reformat;
