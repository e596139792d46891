//! Forms device clusters from a TensorFlow graph.
//!
//! `prepare` checks and normalizes the graph, `form` gathers ops into clusters, `resources` moves variables out of
//! them, `outside` moves host ops out, and `outline` makes each a function. `pipelines` has the order.
//! `embedding` has the passes for TPU embeddings, and `v1` those that fit TF1 session graphs to the rest.
//! [`split`] finds the clusters of a graph that has no marks. `opt_only` has the passes that no pipeline runs.

mod embedding;
mod form;
mod hosts;
mod opt_only;
mod order;
mod outline;
mod outside;
mod pipelines;
mod prepare;
mod resources;
pub mod split;
mod v1;

pub use form::SOFT_PLACEMENT;
pub use opt_only::OPT_ONLY;
pub use outside::mark::{HostReason, PASS as MARK_HOST_OPS, host_reason};
pub use pipelines::{EXTRACT_AND_OUTLINE, FORM, NON_REPLICATED, REPLICATED, SESSION, survives_pruning};
pub use v1::is_session_graph;

/// The passes and pipelines of this crate that `compile` runs, and that `bridge opt` offers by name.
pub const PASSES: &[ir::Pass] = &[
    REPLICATED,
    NON_REPLICATED,
    SESSION,
    prepare::canonicalize_attributes::PASS,
    prepare::decompose_reduce_dataset::PASS,
    prepare::partitioned_ops_to_v2::PASS,
    prepare::reorder_partitioned_inputs::PASS,
    prepare::validate_tpu_inputs::PASS,
    prepare::validate_xla_inputs::PASS,
    form::clean_attributes::PASS,
    form::launches::PASS,
    form::tpu_clusters::PASS,
    form::xla_clusters::PASS,
    resources::decompose::IN_CLUSTERS,
    resources::hoist_reads::PASS,
    resources::hoist_writes::PASS,
    resources::infer_devices::PASS,
    resources::lift::PASS,
    resources::partition::PASS,
    resources::read_for_write::PASS,
    outside::expand_head::PASS,
    outside::extract::PASS,
    outside::head_and_tail::PASS,
    outside::mark::PASS,
    outside::merge_ifs::PASS,
    outline::aliases::PASS,
    outline::bound_dynamic_inputs::PASS,
    outline::broadcast::PASS,
    outline::functions::CLUSTERS,
    outline::same_across_replicas::PASS,
    outline::sink_constants::PASS,
    outline::verify::NO_HOST_MARKS,
    outline::verify::PASS,
    embedding::deduplication::PASS,
    embedding::enqueue_mode::PASS,
    embedding::pipelining::PASS,
    embedding::sequencing::PASS,
    v1::coarsen::PASS,
    v1::inline::PASS,
    v1::outline::PASS,
    v1::validate::PASS,
];
