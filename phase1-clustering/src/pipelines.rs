//! The clustering pipelines.

use tf_transforms::control_flow::{drop_shape_invariant, to_regions};
use tf_transforms::executor::{prune_graph, to_functional};
use tf_transforms::{canonicalize, cse, inline, launches, one_use, shapes};

use tf_dialect::prelude::*;

use crate::{embedding, form, outline, outside, prepare, resources, v1};

/// Whether pruning must keep an op that nothing depends on, for [`tf_dialect::read_flattened`].
pub fn survives_pruning(op: Op) -> bool {
    matches!(op.kind(), Kind::TPUReplicateMetadata | Kind::TPUCompilationResult | Kind::TPUReplicatedOutput)
        || tf_transforms::effects::must_execute(op)
}

/// For TPU graphs.
pub const REPLICATED: Pass = Pass::pipeline(
    "tf-replicated-clustering-bridge-v2",
    "Turns a TPU graph into outlined, sharded clusters",
    &[FORM, outside::mark::PASS, EXTRACT_AND_OUTLINE],
);

/// The start of [`REPLICATED`], which ends with every op still in its cluster.
pub const FORM: Pass = Pass::pipeline(
    "form-clusters",
    "Forms TPU clusters and lifts their variables",
    &[
        prepare::validate_tpu_inputs::PASS,
        prepare::canonicalize_attributes::PASS,
        prune_graph::PASS
            .with("ops-to-preserve=tf.TPUReplicateMetadata,tf.TPUCompilationResult,tf.TPUReplicatedOutput"),
        to_functional::PASS,
        // A function with one caller can take that caller's shapes.
        one_use::PASS,
        shapes::PASS,
        prepare::partitioned_ops_to_v2::PASS,
        prepare::reorder_partitioned_inputs::PASS,
        prepare::decompose_reduce_dataset::PASS,
        // Sequencing takes the embedding ops that pipelining leaves.
        embedding::pipelining::PASS,
        embedding::sequencing::PASS,
        form::tpu_clusters::PASS,
        one_use::PASS,
        form::clean_attributes::PASS,
        // Rewrites drop attributes, so devices wait out the next few passes as launches.
        form::launches::PASS,
        canonicalize::PASS,
        resources::decompose::IN_CLUSTERS,
        outside::expand_head::PASS,
        embedding::enqueue_mode::PASS,
        launches::PASS,
        outside::mark::IN_HOST_CALLS,
        // From here on a cluster holds all its ops, so that passes need not look through calls.
        to_regions::PASS,
        inline::PASS,
        // XLA needs each loop value to keep its shape, so shapes may be inferred through the loops of clusters.
        drop_shape_invariant::IN_CLUSTERS,
        shapes::AND_CANONICALIZE,
        form::clean_attributes::PASS,
        resources::rotate_loops::PASS,
        resources::lift::PASS,
        canonicalize::PASS,
        cse::PASS,
        outside::merge_ifs::PASS,
    ],
);

/// The end of [`REPLICATED`], once the ops for the host are marked.
pub const EXTRACT_AND_OUTLINE: Pass = Pass::pipeline(
    "extract-and-outline",
    "Moves host ops out of TPU clusters, outlines them and infers their shardings",
    &[
        outside::head_and_tail::PASS,
        outside::extract::PASS,
        outline::verify::NO_HOST_MARKS,
        // Ahead of outlining, which would turn a captured axis into a run-time argument.
        outline::sink_constants::PASS,
        resources::infer_devices::PASS,
        resources::hoist_reads::PASS,
        outline::broadcast::PASS,
        outline::functions::CLUSTERS,
        outline::interface::CHECK,
        resources::read_for_write::PASS,
        // Sharding follows the aliases, and partitioning needs the shardings.
        outline::aliases::PASS,
        xla_sharding::inference::PASS,
        resources::partition::PASS,
        outline::same_across_replicas::PASS,
        embedding::deduplication::PASS,
        outline::bound_dynamic_inputs::PASS,
        resources::hoist_writes::PASS,
        outline::verify::PASS,
    ],
);

/// For TPU graphs with V1 control flow or reference variables.
pub const SESSION: Pass = Pass::pipeline(
    "tf-replicated-clustering-bridge-v1",
    "Turns the TPU islands of a TF1 session graph into outlined, sharded clusters",
    &[
        v1::validate::PASS,
        prepare::canonicalize_attributes::PASS,
        one_use::PASS,
        // The outlined functions know of their arguments only what their types say.
        shapes::PASS,
        v1::coarsen::PASS,
        v1::outline::PASS,
        Pass::in_nested_modules(&[v1::outline::EXPOSE, REPLICATED]),
        v1::inline::PASS,
    ],
);

/// For CPU and GPU graphs with `jit_compile` functions.
pub const NON_REPLICATED: Pass = Pass::pipeline(
    "tf-non-replicated-clustering-bridge-v2",
    "Turns the compiled calls of a CPU or GPU graph into outlined clusters",
    &[
        prepare::validate_xla_inputs::PASS,
        prepare::canonicalize_attributes::PASS,
        prune_graph::PASS,
        to_functional::PASS,
        one_use::PASS,
        shapes::PASS,
        form::xla_clusters::PASS,
        canonicalize::PASS,
        resources::decompose::IN_CLUSTERS,
        shapes::PASS,
        canonicalize::PASS,
        inline::PASS,
        resources::lift::PASS,
        outline::sink_constants::PASS,
        outline::functions::CLUSTERS,
        outline::verify::PASS,
    ],
);
