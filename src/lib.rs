//! Compiles TensorFlow graphs to StableHLO, HLO and TPU host programs.

pub mod input;
pub mod passes;

pub use input::{Input, ModelOptions, load};
pub use ir::{Driver, Error, Module, Result};
