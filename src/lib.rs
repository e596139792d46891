//! Compiles TensorFlow graphs to StableHLO, HLO and TPU host programs.

pub mod emit;
pub mod input;
pub mod passes;
mod phase1;

pub use input::{Input, ModelOptions, load};
pub use ir::{Driver, Error, Module, Result};
pub use phase1::{Pipeline, Stage};
