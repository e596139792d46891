//! Rewrites that make a host program faster, or that place its ops next to the TPUs they serve.

pub mod compile_early;
pub mod dynamic_layout;
pub mod dynamic_shape_copies;
pub mod hoist_invariants;
pub mod space_to_depth;
