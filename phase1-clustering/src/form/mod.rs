//! Forming clusters, and taking them apart.

pub mod clean_attributes;
pub mod inline_clusters;
pub mod late_inlining;
pub mod launches;
mod position;
pub mod prune_identities;
mod replicate;
pub mod tpu_clusters;
pub mod xla_clusters;

/// On a cluster: whether ops that XLA cannot compile may move to the host.
pub const SOFT_PLACEMENT: &str = "allow_soft_placement";
