//! Serialized StableHLO, as JAX's exports hold it.
//!
//! The format is MLIR bytecode of VHLO, the versioned copy of StableHLO. MLIR cannot read it without that dialect, so
//! [`bytecode`] does, and [`attributes`] decodes the dialect's types and attributes. [`replay`] then runs the module
//! on the builder. As each op gets operands of known shape, and sizes are evaluated as constants, that also fixes the
//! dimensions that the module leaves symbolic.

mod attributes;
mod bytecode;
mod custom_calls;
mod instructions;
mod linear_algebra;
mod replay;

pub use bytecode::Module;
pub use replay::Replay;

/// The error for anything in the bytes that makes no sense.
fn corrupt() -> crate::fault::Fault {
    let cause = "holds a StableHLO module that is corrupt, or in a newer format than the bridge reads";
    crate::fault::Fault::Cause(cause.into(), Some("export it again, with the JAX that goes with TensorFlow 2.22"))
}

/// The way out of what a module may hold, but the bridge does not lower.
const AVOID_IN_JAX: &str = "write the JAX function without it, or keep the call outside the compiled function";
