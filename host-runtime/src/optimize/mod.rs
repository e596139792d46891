//! Rewrites that make a host program faster, or that place its ops next to the TPUs they serve.

pub mod dynamic_layout;
pub mod dynamic_shape_copies;
pub mod hoist_invariants;
pub mod space_to_depth;

/// The rewrites that run only when they are asked for. Each warns if it finds nothing to change.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Optimizations {
    /// Folds blocks of pixels into channels on the host, for a TPU cluster's first strided convolution.
    pub space_to_depth: bool,
    /// Copies the values of host iterators to the TPU in the layout that its compiler chooses.
    pub dynamic_layout: bool,
    /// Lets the iterations of a host loop overlap where they use different resources.
    pub loop_chains: bool,
}
