//! Ops that could not be lowered. The walk goes on past them, and in the end reports those that matter.

use super::{Item, Walk};
use ir::{Error, Op, Set};
use itertools::Itertools;

pub type FailureId = usize;

struct Failure<'s> {
    /// The op's own fault, if it has one besides its operands'.
    error: Option<(Op<'s>, Error)>,
    causes: Vec<FailureId>,
}

#[derive(Default)]
pub struct Failures<'s> {
    all: Vec<Failure<'s>>,
    /// Those of ops with side effects.
    fatal: Vec<FailureId>,
}

/// A point in the walk to compare with or to return to.
#[derive(Clone, Copy)]
pub struct Mark {
    all: usize,
    fatal: usize,
}

impl<'s> Failures<'s> {
    pub fn add(&mut self, error: Option<(Op<'s>, Error)>, causes: Vec<FailureId>, is_fatal: bool) -> FailureId {
        if is_fatal {
            self.fatal.push(self.all.len());
        }
        self.all.push(Failure { error, causes });
        self.all.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn mark(&self) -> Mark {
        Mark { all: self.all.len(), fatal: self.fatal.len() }
    }

    pub fn any_since(&self, mark: Mark) -> bool {
        self.all.len() > mark.all
    }

    /// Forgets the side effects of a trace that is being discarded.
    pub fn forgive_since(&mut self, mark: Mark) {
        self.fatal.truncate(mark.fatal);
    }

    /// The errors behind some failures, in program order and once per op.
    fn errors(&self, mut pending: Vec<FailureId>) -> ir::Result<()> {
        let mut reached = Set::default();
        while let Some(id) = pending.pop() {
            if reached.insert(id) {
                pending.extend(&self.all[id].causes);
            }
        }
        let errors = reached.into_iter().sorted().filter_map(|id| self.all[id].error.as_ref());
        Error::all(errors.unique_by(|(op, _)| *op).map(|(_, error)| error.clone()))
    }
}

pub fn failures_in<'a>(items: impl IntoIterator<Item = Item<'a>>) -> Vec<FailureId> {
    items.into_iter().filter_map(|item| if let Item::Failed(id) = item { Some(id) } else { None }).collect()
}

impl<'a> Walk<'a> {
    /// Visits an op, and fails with what stands behind its side effects and those of its results that are used.
    pub fn try_visit(&'a self, op: Op<'a>) -> ir::Result<()> {
        let mark = self.failures.borrow().mark();
        self.visit(op);
        let failures = self.failures.borrow();
        let mut found = failures_in(op.results().filter(|result| !result.is_unused()).map(|result| self.item(result)));
        found.extend(&failures.fatal[mark.fatal..]);
        failures.errors(found)
    }

    /// Fails with what stands behind any of `items`.
    pub fn require_lowered(&self, items: &[Item]) -> ir::Result<()> {
        self.failures.borrow().errors(failures_in(items.iter().copied()))
    }

    /// Fails with what stands behind the program's results and side effects.
    pub fn report_failures(&self, results: &[Item]) -> ir::Result<()> {
        let failures = self.failures.borrow();
        failures.errors([failures_in(results.iter().copied()), failures.fatal.clone()].concat())
    }
}
