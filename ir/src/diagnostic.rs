//! Errors and warnings about a program.

use std::fmt;
use std::sync::Mutex;

use crate::{Func, IndexMap, Loc, Module, Name, Op, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One finding.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub loc: Loc,
    /// The op that the message is about.
    pub op: Option<Name>,
    /// The cause.
    pub message: String,
    /// Other places that bear on it.
    pub notes: Vec<(Loc, String)>,
    /// The way out.
    pub help: Option<String>,
}

/// One or more reasons why a program cannot be compiled.
#[derive(Clone, Debug)]
pub struct Error(Vec<Diagnostic>);

/// Something that a diagnostic can point at.
pub trait Located {
    fn location(&self) -> Loc;

    fn op_name(&self) -> Option<Name> {
        None
    }

    /// An error here. The message follows the op's name: `op.error("has 2 replicas, but ...")`.
    fn error(&self, message: impl fmt::Display) -> Error {
        let (loc, op) = (self.location(), self.op_name());
        Error(vec![Diagnostic { loc, op, message: message.to_string(), notes: Vec::new(), help: None }])
    }

    /// Records a warning, for [`take_warnings`].
    fn warn(&self, message: impl fmt::Display) {
        WARNINGS.lock().expect("pushing does not panic").extend(self.error(message).0);
    }
}

impl Located for Loc {
    fn location(&self) -> Loc {
        *self
    }
}

impl Located for Value {
    fn location(&self) -> Loc {
        self.loc()
    }
}

impl Located for Op {
    fn location(&self) -> Loc {
        self.loc()
    }

    fn op_name(&self) -> Option<Name> {
        (Func::cast(*self).is_none() && Module::cast(*self).is_none()).then(|| self.name())
    }
}

/// Returns an error at an op, a value or a location: `bail!(op, "has {n} operands")`, or with a way out,
/// `bail!(op, "has {n} operands"; "pass {wanted}")`.
#[macro_export]
macro_rules! bail {
    ($at:expr, $($message:expr),+ $(; $($help:expr),+)? $(,)?) => {{
        use $crate::Located as _;
        return Err($at.error(format_args!($($message),+))$(.help(format_args!($($help),+)))?.into());
    }};
}

/// [`bail!`] unless a condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($rest:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($rest)+)
        }
    }};
}

impl Error {
    /// An error that is about no particular place.
    pub fn new(message: impl fmt::Display) -> Error {
        Loc::unknown().error(message)
    }

    /// Fails with all of the errors, if there are any. What several say alike of one place is said once.
    pub fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut said = crate::Set::default();
        let mut diagnostics: Vec<Diagnostic> = errors.into_iter().flat_map(|error| error.0).collect();
        diagnostics.retain(|diagnostic| said.insert((diagnostic.loc.position(), diagnostic.sentence())));
        if diagnostics.is_empty() { Ok(()) } else { Err(Error(diagnostics)) }
    }

    /// Says what the user can do.
    pub fn help(mut self, help: impl fmt::Display) -> Error {
        self.last().help = Some(help.to_string());
        self
    }

    /// [`Error::help`], unless there already is advice.
    pub fn or_help(mut self, help: impl fmt::Display) -> Error {
        self.last().help.get_or_insert_with(|| help.to_string());
        self
    }

    /// Points at another place.
    pub fn note(mut self, loc: Loc, message: impl fmt::Display) -> Error {
        self.last().notes.push((loc, message.to_string()));
        self
    }

    /// Never empty.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    fn last(&mut self) -> &mut Diagnostic {
        self.0.last_mut().expect("an error has a diagnostic")
    }
}

impl Diagnostic {
    /// The note for a line of Python.
    pub const MADE_HERE: &str = "the op was made here";

    /// The message with its subject: `tf.MatMul (node 'dense/MatMul') has ...`.
    pub fn sentence(&self) -> String {
        match (self.op, self.loc.node_name()) {
            (Some(op), Some(node)) => format!("{op} (node '{node}') {}", self.message),
            (Some(op), None) => format!("{op} {}", self.message),
            (None, Some(node)) => format!("node '{node}': {}", self.message),
            (None, None) => self.message.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = |loc: Loc| loc.position().or(loc.python_line()).map(|at| format!("{at}: ")).unwrap_or_default();
        for (index, diagnostic) in self.0.iter().enumerate() {
            let separator = if index > 0 { "\n" } else { "" };
            write!(f, "{separator}{}error: {}", prefix(diagnostic.loc), diagnostic.sentence())?;
            if let Some(line) = diagnostic.loc.position().and(diagnostic.loc.python_line()) {
                write!(f, "\n{line}: note: {}", Diagnostic::MADE_HERE)?;
            }
            diagnostic.notes.iter().try_for_each(|(loc, note)| write!(f, "\n{}note: {note}", prefix(*loc)))?;
            diagnostic.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

static WARNINGS: Mutex<Vec<Diagnostic>> = Mutex::new(Vec::new());

/// The warnings recorded since the last call, in an order that does not depend on threads.
pub fn take_warnings() -> Vec<Diagnostic> {
    let mut warnings = std::mem::take(&mut *WARNINGS.lock().expect("pushing does not panic"));
    warnings.sort_by_cached_key(|warning| (warning.loc.position(), warning.sentence()));
    warnings
}

/// [`take_warnings`], with those that say the same of several ops given once, at the first of them and with a count.
pub fn take_counted_warnings() -> Vec<Diagnostic> {
    let mut warnings = take_warnings();
    // An op warns again at each call of its function.
    warnings.dedup_by(|a, b| a.loc == b.loc && a.loc != Loc::unknown() && a.message == b.message);
    let mut alike: IndexMap<String, (Diagnostic, usize)> = IndexMap::default();
    for warning in warnings {
        alike.entry(warning.message.clone()).or_insert((warning, 0)).1 += 1;
    }
    let counted = |(mut first, count): (Diagnostic, usize)| {
        if count > 1 {
            first.message += &format!(" ({count} ops in all)");
        }
        first
    };
    alike.into_values().map(counted).collect()
}
