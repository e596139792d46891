//! From a host program to a graph of single ops with control edges, which is what a GraphDef can hold.
//!
//! [`to_graph`] does it in one step. A V1 graph has control edges of its own to keep, so it goes through [`stages`] and
//! [`break_up_islands`]. Both ways use the same parts: [`device_regions`] copies replicas out, [`islands`] wraps and
//! splits, and `tf_transforms` dissolves launches and orders effects.

pub mod break_up_islands;
pub mod device_regions;
pub mod devices;
pub mod islands;
pub mod loop_chains;
pub mod stages;
pub mod to_graph;
pub mod verify;
