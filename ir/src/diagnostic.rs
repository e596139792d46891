//! Errors and warnings about a program.

use std::fmt;

use crate::scope::Scope;
use crate::{Func, Loc, Module, Op, Position, Value};

/// What every fallible step of the compiler returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One finding. It holds nothing of a session.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// What the finding is about.
    pub place: Place,
    /// The name of the op there.
    pub op: Option<String>,
    /// The cause.
    pub message: String,
    /// Other places that bear on it.
    pub notes: Vec<(Place, String)>,
    /// The way out.
    pub help: Option<String>,
}

/// What is known of where something came from.
#[derive(Clone, Default, PartialEq, Eq, Hash, Debug)]
pub struct Place {
    /// In the input, if that is text.
    pub position: Option<Position>,
    /// In the user's Python.
    pub python_line: Option<Position>,
    /// The name of the graph node.
    pub node: Option<String>,
}

impl Place {
    /// A graph node that is not in the IR.
    pub fn node(name: &str) -> Place {
        Place { node: Some(name.to_owned()), ..Place::default() }
    }

    /// The position that a message starts with.
    pub fn first(&self) -> Option<&Position> {
        self.position.as_ref().or(self.python_line.as_ref())
    }

    /// The line of Python, unless that is the [first](Place::first) position already.
    pub fn further_line(&self) -> Option<&Position> {
        self.position.as_ref().and(self.python_line.as_ref())
    }
}

/// One or more reasons why a program cannot be compiled.
#[derive(Clone, Debug)]
pub struct Error(Box<Findings>);

#[derive(Clone, Debug)]
struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

/// Something that a diagnostic can point at.
pub trait Located {
    /// Where it is.
    fn place(&self) -> Place;

    /// The name of the op, if it is one.
    fn op_name(&self) -> Option<String> {
        None
    }

    /// An error here. The message follows the op's name: `op.error("has 2 replicas, but ...")`.
    #[cold]
    #[inline(never)]
    fn error(&self, message: impl fmt::Display) -> Error {
        let (place, op) = (self.place(), self.op_name());
        Error::of(vec![Diagnostic { place, op, message: message.to_string(), notes: Vec::new(), help: None }])
    }

    /// Records a warning in the session that this thread is working on.
    #[track_caller]
    fn warn(&self, message: impl fmt::Display) {
        Scope::with_context(|cx| cx.expect("only code in a session can warn").warn(self.error(message)));
    }
}

impl Located for Place {
    fn place(&self) -> Place {
        self.clone()
    }
}

impl Located for Position {
    fn place(&self) -> Place {
        Place { position: Some(self.clone()), ..Place::default() }
    }
}

impl Located for Loc<'_> {
    fn place(&self) -> Place {
        Place { position: self.position(), python_line: self.python_line(), node: self.node_name().map(String::from) }
    }
}

impl Located for Value<'_> {
    fn place(&self) -> Place {
        self.loc().place()
    }
}

impl Located for Op<'_> {
    fn place(&self) -> Place {
        self.loc().place()
    }

    fn op_name(&self) -> Option<String> {
        (Func::cast(*self).is_none() && Module::cast(*self).is_none()).then(|| self.name().to_string())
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
    fn of(errors: Vec<Diagnostic>) -> Error {
        Error(Box::new(Findings { errors, warnings: Vec::new() }))
    }

    /// An error that is about no particular place.
    pub fn new(message: impl fmt::Display) -> Error {
        Loc::unknown().error(message)
    }

    /// Fails with all of the errors, if there are any. What several say alike of one place is said once.
    pub fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut said = crate::Set::default();
        let mut diagnostics: Vec<Diagnostic> = errors.into_iter().flat_map(|error| error.0.errors).collect();
        diagnostics.retain(|diagnostic| said.insert((diagnostic.place.position.clone(), diagnostic.sentence())));
        if diagnostics.is_empty() { Ok(()) } else { Err(Error::of(diagnostics)) }
    }

    /// Adds `advice`, which makes needless each way out that `is_superseded`.
    pub fn with_advice(mut self, advice: Error, is_superseded: impl Fn(&str) -> bool) -> Error {
        for error in &mut self.0.errors {
            error.help.take_if(|help| is_superseded(help));
        }
        self.0.errors.extend(advice.0.errors);
        self
    }

    /// Says what the user can do.
    #[cold]
    #[inline(never)]
    pub fn help(mut self, help: impl fmt::Display) -> Error {
        self.last().help = Some(help.to_string());
        self
    }

    /// [`Error::help`], unless there already is advice.
    #[cold]
    #[inline(never)]
    pub fn or_help(mut self, help: impl fmt::Display) -> Error {
        self.last().help.get_or_insert_with(|| help.to_string());
        self
    }

    /// Points at another place.
    #[cold]
    #[inline(never)]
    pub fn note(mut self, at: impl Located, message: impl fmt::Display) -> Error {
        self.last().notes.push((at.place(), message.to_string()));
        self
    }

    /// Never empty.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0.errors
    }

    /// What the failed work had warned of before.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }

    /// Adds to [`Error::warnings`].
    pub fn with_warnings(mut self, warnings: Vec<Diagnostic>) -> Error {
        self.0.warnings.extend(warnings);
        self
    }

    fn last(&mut self) -> &mut Diagnostic {
        self.0.errors.last_mut().expect("an error has a diagnostic")
    }
}

impl Diagnostic {
    /// The note for a line of Python.
    pub const MADE_HERE: &str = "the op was made here";

    /// The message with its subject: `tf.MatMul (node 'dense/MatMul') has ...`.
    pub fn sentence(&self) -> String {
        match (&self.op, &self.place.node) {
            (Some(op), Some(node)) => format!("{op} (node '{node}') {}", self.message),
            (Some(op), None) => format!("{op} {}", self.message),
            (None, Some(node)) => format!("node '{node}': {}", self.message),
            (None, None) => self.message.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = |place: &Place| place.first().map(|at| format!("{at}: ")).unwrap_or_default();
        for (index, diagnostic) in self.0.errors.iter().enumerate() {
            let separator = if index > 0 { "\n" } else { "" };
            write!(f, "{separator}{}error: {}", prefix(&diagnostic.place), diagnostic.sentence())?;
            if let Some(line) = diagnostic.place.further_line() {
                write!(f, "\n{line}: note: {}", Diagnostic::MADE_HERE)?;
            }
            diagnostic.notes.iter().try_for_each(|(place, note)| write!(f, "\n{}note: {note}", prefix(place)))?;
            diagnostic.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
