//! From a host program to a graph of single ops with control edges, which is what a GraphDef can hold.
//!
//! [`to_graph`] does it in one step. The other passes are TensorFlow's separate stages, over the same parts:
//! [`device_regions`] removes launches, replicates and parallel_executes, and [`islands`] wraps and splits.

pub mod break_up_islands;
pub mod control_edges;
pub mod device_regions;
pub mod devices;
pub mod islands;
pub mod legacy_attributes;
pub mod loop_chains;
pub mod stages;
pub mod to_graph;
pub mod verify;
