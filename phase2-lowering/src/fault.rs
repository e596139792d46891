//! Why a rule refuses an op.

use ir::Located;

pub type Result<T> = std::result::Result<T, Fault>;

pub enum Fault {
    /// The end of a sentence that begins with the op's name.
    Cause(String),
    /// An error that already has its place.
    Located(ir::Error),
}

impl Fault {
    pub fn at(self, op: ir::Op) -> ir::Error {
        match self {
            Self::Cause(cause) => op.error(cause),
            Self::Located(error) => error,
        }
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Cause(cause)
    }
}

impl From<ir::Error> for Fault {
    fn from(error: ir::Error) -> Self {
        Self::Located(error)
    }
}

impl From<hlo::Error> for Fault {
    fn from(error: hlo::Error) -> Self {
        Self::Cause(format!("is invalid: {error}"))
    }
}

impl From<xla_sharding::Error> for Fault {
    fn from(error: xla_sharding::Error) -> Self {
        Self::Cause(format!("has an invalid sharding: {error}"))
    }
}

/// Refuses the op being lowered. The message follows the op's name.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::fault::Fault::Cause(format!($($message)+)))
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
