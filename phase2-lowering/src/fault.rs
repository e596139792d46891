//! Why a rule refuses an op.

use ir::Located;
use itertools::Itertools;

pub type Result<T> = std::result::Result<T, Fault>;

/// The way out of a fault that has none of its own. Nearly all of those are ops that TensorFlow rejects too.
const CHECK_THE_OP: &str = "check the shapes given with --input, and the op's operands and attributes; \
    if TensorFlow runs it as it is, keep it outside the compiled function";

/// The way out of an op that fails on every input.
pub const CORRECT_THE_GRAPH: &str = "correct the graph, or the shapes given with --input";

/// Whether an error blames the graph, so that TensorFlow's own kernels would most likely fail as well.
pub fn blames_the_graph(error: &ir::Diagnostic) -> bool {
    matches!(error.help.as_deref(), Some(CHECK_THE_OP | CORRECT_THE_GRAPH))
}

/// The way out of a size that nothing bounds.
pub const BOUND_THE_SIZE: &str = "compute it from constants and shapes alone, clamp it with tf.minimum, or off the TPU give the most that it can be with --max-size";

pub enum Fault {
    /// The end of a sentence that begins with the op's name, and perhaps the way out.
    Cause(String, Option<&'static str>),
    /// The op needs a number where it has this size.
    NeedsNumber(hlo::Dim),
    /// An error that already has its place.
    Located(ir::Error),
}

impl Fault {
    #[cold]
    #[inline(never)]
    pub fn because(cause: std::fmt::Arguments, help: Option<&'static str>) -> Fault {
        Self::Cause(cause.to_string(), help)
    }

    /// The error, which always has a way out.
    pub fn at(self, op: ir::Op) -> ir::Error {
        match self {
            Self::Cause(cause, help) => op.error(cause).help(help.unwrap_or(CHECK_THE_OP)),
            Self::NeedsNumber(size) => needs_number(op, size),
            Self::Located(error) => error.or_help(CHECK_THE_OP),
        }
    }
}

fn needs_number(op: ir::Op, size: hlo::Dim) -> ir::Error {
    if size.depends_on_data() {
        let error = op.error("needs a number for a size that depends on run-time data");
        return error.help("give the operand a fixed shape, by masking its elements in place of selecting them");
    }
    let symbols = size.symbols();
    let sources = symbols.iter().map(|symbol| format!("`{}` is {}", symbol.name, symbol.source)).join(", and ");
    let error = op.error(format_args!("needs a number for the size `{size}`, where {sources}"));
    let flags: Option<Vec<&str>> = symbols.iter().map(|symbol| symbol.remedy.as_deref()).collect();
    match flags {
        Some(flags) => error.help(format_args!("give a number in place of N in {}", flags.join(" and "))),
        None => error.help("fix the shape with tf.ensure_shape, or batch the dataset with drop_remainder=True"),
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
    #[cold]
    #[inline(never)]
    fn from(error: hlo::Error) -> Self {
        match error {
            hlo::Error::Invalid(cause) => format!("is invalid: {cause}").into(),
            hlo::Error::NeedsNumber(size) => Self::NeedsNumber(size),
            hlo::Error::Unbounded => Self::Cause(
                "has a size that depends on run-time data, and that no shape bounds".into(),
                Some("clamp it with tf.minimum"),
            ),
        }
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
        return Err($crate::fault::Fault::because(format_args!($($message),+), None))
    };
    ($($message:expr),+; $help:expr) => {
        return Err($crate::fault::Fault::because(format_args!($($message),+), Some($help)))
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
