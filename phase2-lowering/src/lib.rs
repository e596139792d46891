//! Phase 2: lowers TensorFlow ops to StableHLO, in one forward walk with one rule per op.
//!
//! The arguments' shapes are known, so every rule gets operands of known shape, in which a size may be symbolic or
//! depend on data, and may ask for an operand's value. The walk inlines calls, and carries variables, tensor lists, arrays and stacks as values of its
//! own. It only reads the IR, so several functions of one module can be lowered at once.
//!
//! * `entry` sets up the parameters and results, and `symbols` their open sizes;
//! * `walk` visits ops, and traces branches and loops;
//! * `node` is what a rule sees of its op;
//! * `rules` has one file per family of ops, `math` the numerical methods that they use, and `notation` the readers of
//!   einsum equations and of slices;
//! * `measure` finds what a function costs;
//! * `evaluate` applies one rule to what phase 1 knows of an op's operands.

mod entry;
mod evaluate;
mod fault;
mod math;
mod measure;
mod node;
mod notation;
mod options;
mod refused;
mod rules;
mod serialized;
mod support;
mod survey;
mod symbols;
mod types;
mod walk;

pub use entry::lower;
pub use evaluate::{Description, Evaluation, Want, constant_results, evaluate, has_shape_rule};
pub use fault::blames_the_graph;
pub use hlo::Precision;
pub use measure::{Measured, MeasuredOp, measure};
pub use options::{LoweringOptions, Options};
pub use refused::{REFUSALS, Refusal};
pub use support::{SupportedOp, has_rule, is_random, supported_ops};
pub use survey::refusals;
