//! A TensorFlow program in memory: with the session that owns it, and as code inside that session sees it.

use ir::{Diagnostic, Kept, Session};
use tf_dialect::prelude::*;

/// A module with its entry function.
#[derive(Clone, Copy)]
pub struct TfProgram<'s> {
    /// Holds the entry function and all that it may call.
    pub module: Module<'s>,
    /// The function that stands for the program. MLIR with several public functions and no `@main` has none.
    pub entry: Option<Func<'s>>,
}

/// A [`TfProgram`] that owns its memory. It can move between threads, and is freed when it is dropped.
pub struct OwnedProgram {
    session: Session,
    module: Kept,
    entry: Option<String>,
}

impl<'s> TfProgram<'s> {
    /// The entry function, or an error that lists the functions to choose from.
    pub fn entry(self) -> Result<Func<'s>> {
        self.entry.ok_or_else(|| crate::input::no_function(self.module, "main"))
    }
}

impl OwnedProgram {
    /// Makes a program in a new session. `make` may return something else with it.
    pub(crate) fn new<T>(
        make: impl for<'s> FnOnce(Context<'s>) -> Result<(TfProgram<'s>, T)> + Send,
    ) -> Result<(OwnedProgram, T)> {
        let mut session = tf_dialect::new_session();
        let made = session.enter(|cx| {
            let (program, rest) = make(cx)?;
            Ok((cx.keep(program.module), program.entry.map(|entry| entry.symbol().to_owned()), rest))
        });
        let (module, entry, rest) = made.map_err(|error: Error| error.with_warnings(session.take_warnings()))?;
        Ok((OwnedProgram { session, module, entry }, rest))
    }

    /// Runs code that reads or changes the program.
    pub fn enter<R>(&mut self, work: impl for<'s> FnOnce(TfProgram<'s>) -> R + Send) -> R {
        self.session.enter(|cx| {
            let module = cx.module(self.module);
            work(TfProgram { module, entry: self.entry.as_deref().and_then(|name| module.func(name)) })
        })
    }

    /// [`OwnedProgram::enter`] for work that may fail. Its error gets the warnings so far.
    pub fn try_enter<R>(&mut self, work: impl for<'s> FnOnce(TfProgram<'s>) -> Result<R> + Send) -> Result<R> {
        self.enter(work).map_err(|error| error.with_warnings(self.take_warnings()))
    }

    /// The warnings since the last call, of loading too.
    pub fn take_warnings(&mut self) -> Vec<Diagnostic> {
        self.session.take_warnings()
    }

    /// Saves the time of freeing, in a process that ends after this program.
    pub fn never_free(&mut self) {
        self.session.never_free();
    }
}
