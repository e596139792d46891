//! Why a rule refuses an op.

use ir::Located;

pub type Result<T> = std::result::Result<T, Fault>;

/// The way out of a fault that has none of its own. Nearly all of those are ops that TensorFlow rejects too.
const CHECK_THE_OP: &str = "check the shapes given with --input, and the op's operands and attributes; \
    if TensorFlow runs it as it is, keep it outside the compiled function";

pub enum Fault {
    /// The end of a sentence that begins with the op's name, and perhaps the way out.
    Cause(String, Option<&'static str>),
    /// An error that already has its place.
    Located(ir::Error),
}

impl Fault {
    /// The error, which always has a way out.
    pub fn at(self, op: ir::Op) -> ir::Error {
        match self {
            Self::Cause(cause, help) => op.error(cause).help(help.unwrap_or(CHECK_THE_OP)),
            Self::Located(error) => error.or_help(CHECK_THE_OP),
        }
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Cause(cause, None)
    }
}

impl From<ir::Error> for Fault {
    fn from(error: ir::Error) -> Self {
        Self::Located(error)
    }
}

impl From<hlo::Error> for Fault {
    fn from(error: hlo::Error) -> Self {
        format!("is invalid: {error}").into()
    }
}

impl From<xla_sharding::Error> for Fault {
    fn from(error: xla_sharding::Error) -> Self {
        let help = "give it a sharding for its rank and the program's cores, or remove the sharding";
        Self::Cause(format!("has an invalid sharding: {error}"), Some(help))
    }
}

/// Refuses the op being lowered. The message follows the op's name, and a way out may follow a `;`.
macro_rules! refuse {
    ($($message:expr),+ $(,)?) => {
        return Err($crate::fault::Fault::Cause(format!($($message),+), None))
    };
    ($($message:expr),+; $help:expr) => {
        return Err($crate::fault::Fault::Cause(format!($($message),+), Some($help)))
    };
}

/// [`refuse!`] unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::fault::refuse!($($message)+)
        }
    }};
}

pub(crate) use {refuse, require};
