//! Passes over `tf_executor.graph`.

pub mod merge_islands;
pub mod prune_graph;
pub mod to_functional;
