//! A limit on the work of folding, so that a small file cannot keep the compiler busy or fill its memory.

use std::cell::Cell;

use tf_dialect::prelude::*;

/// The elements that one pass may compute for a whole module, besides those of cheap folds.
const MODULE_WORK: usize = 1 << 26;
/// In a module of more functions, only cheap folds are made.
const MOST_SHARES: usize = 1 << 10;

/// One function's equal share of [`MODULE_WORK`]. No thread draws on another's, so their timing changes nothing.
#[derive(Default)]
pub struct Budget<'s> {
    func: Option<Func<'s>>,
    /// Worked out when a fold first needs it.
    left: Cell<Option<usize>>,
}

impl Budget<'_> {
    /// The default budget, in contrast, allows only cheap folds.
    pub fn of(func: Func) -> Budget {
        Budget { func: Some(func), left: Cell::new(None) }
    }

    pub(super) fn left(&self) -> usize {
        let left = self.left.get().unwrap_or_else(|| self.func.map_or(0, share));
        self.left.set(Some(left));
        left
    }

    pub(super) fn spend(&self, work: usize) {
        self.left.set(Some(self.left().saturating_sub(work)));
    }
}

fn share(func: Func) -> usize {
    match Module::around(func.op()).map_or(1, Module::whole_size) {
        shares @ 1..=MOST_SHARES => MODULE_WORK / shares,
        _ => 0,
    }
}
