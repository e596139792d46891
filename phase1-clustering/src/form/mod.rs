//! Forming clusters.

pub mod clean_attributes;
pub mod launches;
mod position;
mod replicate;
pub mod tpu_clusters;
pub mod xla_clusters;

/// On a cluster: whether ops that XLA cannot compile may move to the host.
pub const SOFT_PLACEMENT: &str = "allow_soft_placement";
