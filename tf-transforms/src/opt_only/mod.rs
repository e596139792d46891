//! The passes that only `bridge opt` runs. No pipeline of `compile` has them.

mod coarsen_islands;
mod drop_shape_invariant;

use crate::{canonicalize, cse, executor, shapes, symbol_dce};

/// The passes that only `bridge opt` runs.
pub const OPT_ONLY: &[ir::Pass] = &[STANDARD, coarsen_islands::PASS, drop_shape_invariant::PASS];

/// The clean-up that TensorFlow gives an imported graph.
const STANDARD: ir::Pass = ir::Pass::pipeline(
    "tf-standard-pipeline",
    "Prunes, simplifies and infers shapes",
    &[
        executor::prune_graph::PASS,
        coarsen_islands::PASS,
        // A graph that is now a single island dissolves.
        canonicalize::PASS,
        shapes::PASS,
        symbol_dce::PASS,
        canonicalize::PASS,
        cse::PASS,
    ],
);
