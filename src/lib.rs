//! Compiles TensorFlow graphs to StableHLO, HLO and TPU host programs.

mod compile;
pub mod emit;
pub mod explain;
pub mod input;
pub mod manifest;
pub mod passes;
mod phase1;

pub use compile::{Cluster, Compiled, OpMetrics, compile};
pub use explain::explain;
pub use input::{Input, ModelOptions, load};
pub use ir::{Driver, Error, Module, Result};
pub use phase1::{Pipeline, Stage};
