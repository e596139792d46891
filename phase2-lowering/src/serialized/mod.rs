//! Serialized StableHLO, as JAX's exports hold it.
//!
//! [`hlo::vhlo`] reads the format, and [`replay`] runs the module on the builder. Each op gets operands of known shape,
//! and sizes are evaluated, so the sizes that the module leaves symbolic become those of the call's operands.

mod custom_calls;
mod instructions;
mod linear_algebra;
mod replay;

pub use replay::Replay;

/// The error for anything in the bytes that makes no sense.
pub fn corrupt() -> crate::fault::Fault {
    let cause = "holds a StableHLO module that is corrupt, or in a newer format than the bridge reads";
    crate::fault::Fault::Cause(cause.into(), Some("export it again, with the JAX that goes with TensorFlow 2.22"))
}

/// The way out of what a module may hold, but the bridge does not lower.
const AVOID_IN_JAX: &str = "write the JAX function without it, or keep the call outside the compiled function";
