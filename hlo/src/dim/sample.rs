//! The value that a size has if every symbol is 1.

use super::table::{self, Expression, Term};
use super::{Dim, floor_div, floor_mod};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// Remembers what it has computed, since expressions share their parts.
#[derive(Default)]
pub(crate) struct Sample(RefCell<FxHashMap<Dim, i64>>);

impl Sample {
    /// A size that would be negative is 0.
    pub fn of(&self, dim: Dim) -> u64 {
        self.value(dim).max(0) as u64
    }

    fn value(&self, dim: Dim) -> i64 {
        let Some(entry) = table::lookup(dim) else { return dim.0 };
        if let Some(&known) = self.0.borrow().get(&dim) {
            return known;
        }
        let of = |dim: &Dim| self.value(*dim);
        let product = |term: &Term| term.factors.iter().map(of).fold(term.coefficient, i64::saturating_mul);
        let value = match &entry.expression {
            Expression::Symbol(_) => 1,
            Expression::Data { most, .. } => most.as_ref().map_or(1, of),
            Expression::Pending(most) => of(most),
            Expression::Quotient(a, b) => floor_div(of(a), of(b)),
            Expression::Remainder(a, b) => floor_mod(of(a), of(b)),
            Expression::Min(a, b) => of(a).min(of(b)),
            Expression::Max(a, b) => of(a).max(of(b)),
            Expression::Common(parts) => parts.iter().map(of).max().unwrap_or(1),
            Expression::Sum(terms) => terms.iter().map(product).fold(0, i64::saturating_add),
        };
        // The least number has no negative.
        let value = value.max(-i64::MAX);
        self.0.borrow_mut().insert(dim, value);
        value
    }
}
