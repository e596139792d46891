//! Analyses and general rewrites of TensorFlow programs.

pub mod aliases;
pub mod canonicalize;
pub mod captured_variables;
pub mod control_flow;
pub mod cse;
pub mod edit;
pub mod effects;
pub mod executor;
mod fold;
pub mod inline;
pub mod launches;
pub mod one_use;
mod opt_only;
pub mod resized_variables;
pub mod shapes;
pub mod side_effects;
pub mod symbol_dce;

pub use opt_only::OPT_ONLY;
pub use tf_dialect::calls;

/// The passes and pipelines of this crate that `compile` runs, and that `bridge opt` offers by name.
pub const PASSES: &[ir::Pass] = &[
    canonicalize::PASS,
    control_flow::drop_shape_invariant::IN_CLUSTERS,
    control_flow::to_functional::PASS,
    control_flow::to_regions::PASS,
    cse::PASS,
    executor::prune_graph::PASS,
    executor::to_functional::PASS,
    inline::PASS,
    one_use::PASS,
    shapes::PASS,
    symbol_dce::PASS,
];
