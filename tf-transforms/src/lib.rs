//! Analyses and general rewrites of TensorFlow programs.

pub mod aliases;
pub mod calls;
pub mod control_flow;
pub mod cse;
pub mod edit;
pub mod effects;
pub mod executor;
pub mod one_use;
pub mod side_effects;
pub mod symbol_dce;

/// Every pass and pipeline of this crate that `bridge opt` offers.
pub const PASSES: &[ir::Pass] = &[
    control_flow::drop_shape_invariant::IN_CLUSTERS,
    control_flow::drop_shape_invariant::PASS,
    control_flow::to_functional::PASS,
    control_flow::to_regions::PASS,
    cse::PASS,
    executor::coarsen_islands::PASS,
    executor::prune_graph::PASS,
    executor::to_functional::PASS,
    one_use::PASS,
    symbol_dce::PASS,
];
