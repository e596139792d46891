//! Compiles TensorFlow graphs to StableHLO, HLO and TPU host programs.
//!
//! [`load`] reads a SavedModel, a GraphDef or TF-dialect MLIR, and [`compile`] runs both phases on it:
//!
//! ```
//! use bridge::{Driver, ModelOptions};
//!
//! let input = bridge::load("examples/training_step.mlir".as_ref(), &ModelOptions::default())?;
//! let compiled = bridge::compile(&Driver::default(), input, None)?;
//!
//! let cluster = &compiled.clusters[0];
//! assert_eq!(cluster.tpu.as_ref().map(|tpu| tpu.metadata.num_replicas), Some(2));
//! let mut text = Vec::new();
//! cluster.program.write_stablehlo(&mut text)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! * The methods of [`Pipeline`] are the stages of phase 1, and [`lower_clusters`] is phase 2. `examples/phases.rs`
//!   runs them one by one.
//! * [`lower`] is phase 2 alone, for a whole function or signature. If that needs a host, [`numeric_part`] finds a cut.
//! * [`saved_model::compile`] makes a SavedModel that TensorFlow serves in the place of the original.
//! * [`Input::lowering`] chooses the precision of products, and the platform of a JAX export.
//! * [`Input::optimizations`] turns on the rewrites of the host program that are off by default.
//! * [`explain()`] reports what the phases decide.
//! * A [`Driver`] runs the passes, and can time them or show the IR after each.
//!
//! [`compile`], [`lower`] and [`explain()`] use up their input. What they return owns its memory and holds their
//! warnings, and nothing is left when it is dropped. Any number of threads may compile, each an input of its own:
//!
//! ```compile_fail,E0382
//! # use bridge::{Driver, ModelOptions};
//! let input = bridge::load("examples/training_step.mlir".as_ref(), &ModelOptions::default()).unwrap();
//! std::thread::scope(|threads| {
//!     threads.spawn(|| bridge::compile(&Driver::default(), input, None));
//!     threads.spawn(|| bridge::compile(&Driver::default(), input, None));
//! });
//! ```

mod automatic;
mod compile;
mod cut;
pub mod emit;
pub mod explain;
pub mod input;
pub mod interface;
pub mod manifest;
mod metrics;
pub mod passes;
mod phase1;
mod phase2;
mod port_names;
mod program;
mod requirements;
pub mod saved_model;

pub use compile::{Compiled, compile, compile_and};
pub use cut::{Cut, numeric_part};
pub use explain::explain;
pub use hlo::vhlo::Version as StablehloVersion;
pub use host_runtime::Optimizations;
pub use input::{Input, ModelOptions, load};
pub use ir::{Diagnostic, Driver, Error, Module, Result};
pub use metrics::OpMetrics;
pub use phase1::{Pipeline, Stage};
pub use phase2::{Cluster, Lowered, Tpu, lower, lower_clusters};
pub use phase2_lowering::{LoweringOptions, Precision};
pub use program::{OwnedProgram, TfProgram};
pub use tf_dialect::{PrintOptions, print};
