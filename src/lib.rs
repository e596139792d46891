//! Compiles TensorFlow graphs to StableHLO, HLO and TPU host programs.

pub mod passes;

pub use ir::{Driver, Error, Module, Result};
