//! Turns clusters into runtime ops and exports the host program.
//!
//! `launch` replaces each outlined cluster with the ops that compile and run it. `variables` and `optimize` then make
//! that program efficient, and `export` flattens it into graphs of single ops. `pipelines` has the order.
//! `opt_only` has the passes that no pipeline runs.

mod export;
mod launch;
mod opt_only;
mod optimize;
pub mod partitioned_calls;
mod pipelines;
mod programs;
mod variables;

pub use opt_only::OPT_ONLY;
pub use optimize::Optimizations;
pub use optimize::dynamic_layout::PASS as DYNAMIC_LAYOUT;
pub use optimize::space_to_depth::PASS as SPACE_TO_DEPTH;
pub use pipelines::{CHAIN_LOOPS, EXPORT, EXPORT_V1, TPU_RUNTIME, XLA_RUNTIME};
pub use programs::{DeviceProgram, DevicePrograms, Target, TpuProgram, lower_clusters};

/// The passes and pipelines of this crate that `compile` runs, and that `bridge opt` offers by name.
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
    optimize::dynamic_layout::PASS,
    optimize::dynamic_shape_copies::EXTRACT,
    optimize::hoist_invariants::PASS,
    optimize::space_to_depth::PASS,
    export::break_up_islands::PASS,
    export::devices::COLOCATE_SPLITS,
    export::devices::ORDINALS,
    export::devices::PROPAGATE,
    export::islands::WRAP_FUNCTION,
    export::loop_chains::PASS,
    export::stages::LAUNCHES,
    export::stages::PARALLEL_EXECUTES,
    export::stages::REPLICATES,
    export::to_graph::PASS,
    export::verify::PASS,
];
