use crate::Dim;
use std::fmt;

/// Why an instruction cannot be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// It is ill-typed.
    Invalid(String),
    /// It needs a number where it has this size.
    NeedsNumber(Dim),
    /// It would have a size that depends on data, and that nothing bounds.
    Unbounded,
}

/// What the builder and the evaluator return.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn invalid(cause: fmt::Arguments) -> Error {
        Self::Invalid(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Invalid(cause) => cause,
            Self::NeedsNumber(_) => "a size that is not a number stands where one is needed",
            Self::Unbounded => "a size depends on data, and nothing bounds it",
        })
    }
}

impl std::error::Error for Error {}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::invalid(format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;
