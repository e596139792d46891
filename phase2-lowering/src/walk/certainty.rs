//! Ops that fail whenever they run. That is an error only if they are certain to run; in a branch or a loop that may
//! not, the op gets the value that XLA gives it.

use super::{Item, Walk};
use crate::fault::Result;
use crate::node::Node;
use ir::{Error, Located};

impl Walk<'_> {
    /// Traces what may never run. Also gives the error that it would end in, if it did.
    pub(super) fn perhaps<T>(&self, trace: impl FnOnce() -> T) -> (T, Option<Error>) {
        let outer = self.errors_if_run.replace(Some(vec![]));
        let traced = trace();
        let errors = self.errors_if_run.replace(outer);
        (traced, errors.and_then(|errors| errors.into_iter().next()))
    }

    /// Fails, unless the current op may never run.
    pub(super) fn fail_if_run(&self, error: Error) -> Result<()> {
        match &mut *self.errors_if_run.borrow_mut() {
            Some(errors) => errors.push(error),
            None => return Err(error.into()),
        }
        Ok(())
    }
}

impl<'a> Node<'a> {
    /// Says that TensorFlow's kernel for this op fails, whatever the program's inputs are.
    pub fn always_fails(self, cause: impl std::fmt::Display) -> Result<()> {
        let error = self.op.error(format_args!("fails on every input: {cause}"));
        self.walk.fail_if_run(error.help(crate::fault::CORRECT_THE_GRAPH))
    }

    /// Whether a loop's condition holds at the start, if that is known.
    pub(super) fn holds_at_first(self, condition: impl FnOnce() -> Result<Vec<Item<'a>>>) -> Option<bool> {
        let (walk, mark) = (self.walk, self.walk.failures.borrow().mark());
        let ((results, _), _) = walk.perhaps(|| walk.undoing(|| self.b.region().build(condition)));
        walk.failures.borrow_mut().forgive_since(mark);
        self.b.resume_node(self.origin);
        let Ok(&[Item::Tensor(predicate), ..]) = results.as_deref() else { return None };
        self.try_constant(predicate).map(|known| known.ints() == [1])
    }
}
