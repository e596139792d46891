//! Turns clusters into runtime ops and exports the host program.
//!
//! `launch` replaces each outlined cluster with the ops that compile and run it. `variables` and `optimize` then make
//! that program efficient, and `export` flattens it into graphs of single ops. `pipelines` has the order.

mod export;
mod launch;
mod optimize;
pub mod partitioned_calls;
mod pipelines;
mod programs;
mod variables;

pub use export::legacy_attributes::PASS as TO_LEGACY_ATTRIBUTES;
pub use pipelines::{EXPORT, EXPORT_V1, TPU_RUNTIME, XLA_RUNTIME};
pub use programs::{DeviceProgram, DevicePrograms, Target, TpuProgram, lower_clusters};

/// Every pass and pipeline of this crate that `bridge opt` offers.
pub const PASSES: &[ir::Pass] = &[
    TPU_RUNTIME,
    XLA_RUNTIME,
    EXPORT,
    EXPORT_V1,
    launch::program_key::PASS,
    launch::tpu_rewrite::PASS,
    launch::xla_rewrite::PASS,
    variables::colocate_composite::PASS,
    variables::merge::PASS,
    variables::reformat::PASS,
    variables::sink_writes::PASS,
    optimize::compile_early::PASS,
    optimize::dynamic_layout::PASS,
    optimize::dynamic_shape_copies::COLOCATE,
    optimize::dynamic_shape_copies::EXTRACT,
    optimize::hoist_invariants::PASS,
    optimize::space_to_depth::PASS,
    export::break_up_islands::PASS,
    export::control_edges::PASS,
    export::devices::COLOCATE_SPLITS,
    export::devices::ORDINALS,
    export::devices::PROPAGATE,
    export::islands::SPLIT,
    export::islands::WRAP_FUNCTION,
    export::legacy_attributes::PASS,
    export::loop_chains::PASS,
    export::stages::LAUNCHES,
    export::stages::PARALLEL_EXECUTES,
    export::stages::REPLICATES,
    export::to_graph::PASS,
    export::verify::PASS,
];
