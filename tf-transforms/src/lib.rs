//! Analyses and general rewrites of TensorFlow programs.

pub mod aliases;
pub mod canonicalize;
pub mod captured_variables;
pub mod control_flow;
pub mod cse;
pub mod edit;
pub mod effects;
pub mod executor;
pub mod fold;
pub mod inline;
pub mod launches;
pub mod one_use;
pub mod resized_variables;
pub mod shapes;
pub mod side_effects;
pub mod symbol_dce;

pub use tf_dialect::calls;

/// Every pass and pipeline of this crate that `bridge opt` offers.
pub const PASSES: &[ir::Pass] = &[
    canonicalize::PASS,
    control_flow::drop_shape_invariant::IN_CLUSTERS,
    control_flow::drop_shape_invariant::PASS,
    control_flow::to_functional::PASS,
    control_flow::to_regions::PASS,
    cse::PASS,
    executor::coarsen_islands::PASS,
    executor::prune_graph::PASS,
    executor::to_functional::PASS,
    inline::PASS,
    one_use::PASS,
    shapes::PASS,
    symbol_dce::PASS,
    STANDARD,
];

/// The clean-up that an imported graph gets before anything else is done with it.
pub const STANDARD: ir::Pass = ir::Pass::pipeline(
    "tf-standard-pipeline",
    "Prunes, simplifies and infers shapes",
    &[
        executor::prune_graph::PASS,
        executor::coarsen_islands::PASS,
        // A graph that is now a single island dissolves.
        canonicalize::PASS,
        shapes::ALWAYS,
        symbol_dce::PASS,
        canonicalize::PASS,
        cse::PASS,
    ],
);
