//! The order of the passes.

use ir::Pass;
use tf_transforms::{canonicalize, control_flow, cse, executor, symbol_dce};

use crate::export::{break_up_islands, devices, islands, loop_chains, stages, to_graph, verify};
use crate::launch::{program_key, tpu_rewrite, xla_rewrite};
use crate::optimize::{dynamic_shape_copies, hoist_invariants};
use crate::variables::{colocate_composite, merge, reformat};

/// Follows clustering for TPUs. [`crate::lower_clusters`] runs it, and also keeps the device programs.
pub const TPU_RUNTIME: Pass = Pass::pipeline(
    "tfrt-lower-cluster-to-runtime-ops-tpu",
    "Lowers TPU clusters to compile and execute ops",
    &[tpu_rewrite::PASS, AFTER_TPU_REWRITE, KEEP_VARIABLES_ON_TPUS],
);

pub(crate) const AFTER_TPU_REWRITE: Pass = Pass::pipeline(
    "after-tpu-rewrite",
    "Tidies a host program with TPUExecute ops",
    &[
        symbol_dce::PASS,
        tpu_rewrite::NOTHING_PARTITIONED,
        // Compiles once, not once for each replica.
        hoist_invariants::PASS,
        program_key::PASS,
    ],
);

pub(crate) const KEEP_VARIABLES_ON_TPUS: Pass = Pass::pipeline(
    "keep-variables-on-tpus",
    "Lets TPU programs use their variables in place",
    &[
        merge::PASS,
        dynamic_shape_copies::EXTRACT,
        // After merging, which leaves few reads and writes to place, and would not look into their launches.
        colocate_composite::PASS,
        reformat::PASS,
    ],
);

/// Follows clustering for CPUs and GPUs, as [`TPU_RUNTIME`] does for TPUs.
pub const XLA_RUNTIME: Pass = Pass::pipeline(
    "tfrt-lower-cluster-to-runtime-ops-non-tpu",
    "Lowers CPU and GPU clusters to XlaLaunch ops",
    &[xla_rewrite::PASS, AFTER_XLA_REWRITE],
);

pub(crate) const AFTER_XLA_REWRITE: Pass = Pass::pipeline(
    "after-xla-rewrite",
    "Tidies a host program with XlaLaunch ops",
    &[canonicalize::PASS, cse::PASS, symbol_dce::PASS],
);

/// Ends phase 1: side effects become control edges, so that TensorFlow's executor keeps their order.
pub const EXPORT: Pass = Pass::pipeline(
    "tf-dialect-to-executor-v2",
    "Turns a host program into graphs of single ops",
    &[
        control_flow::to_functional::PASS,
        to_graph::PASS,
        devices::ORDINALS,
        devices::PROPAGATE,
        devices::COLOCATE_SPLITS,
        symbol_dce::PASS,
        executor::prune_graph::PASS,
        verify::PASS,
    ],
);

/// A V1 graph has control edges and control flow of its own, so each stage keeps them and breaks up what it made.
pub const EXPORT_V1: Pass = Pass::pipeline(
    "tf-dialect-to-executor-v1",
    "Turns a V1 host program into graphs of single ops",
    &[
        control_flow::to_functional::PASS,
        islands::WRAP_FUNCTION,
        break_up_islands::PASS,
        stages::REPLICATES.with("legacy-graph-export=true"),
        break_up_islands::PASS,
        devices::ORDINALS,
        stages::PARALLEL_EXECUTES.with("legacy-graph-export=true"),
        break_up_islands::PASS,
        stages::LAUNCHES.with("legacy-graph-export=true"),
        break_up_islands::PASS,
        devices::PROPAGATE,
        devices::COLOCATE_SPLITS,
        symbol_dce::PASS,
        verify::PASS,
    ],
);

/// Follows either export.
pub const CHAIN_LOOPS: Pass = Pass::pipeline(
    "chain-loops",
    "Orders the iterations of host loops resource by resource",
    &[loop_chains::PASS, verify::PASS],
);
