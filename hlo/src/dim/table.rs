//! Where expressions are kept, each once.
//!
//! The table belongs to the thread, so that a [`Dim`] needs no context for its arithmetic. It is emptied when the
//! thread's last builder goes.

use super::{Dim, Symbol, bounds};
use crate::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;

/// Every expression but a `Sum` is an *atom*, which arithmetic does not look into.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Expression {
    Symbol(Symbol),
    /// An element of an integer tensor, with what is known of it.
    Data {
        value: Id,
        position: i64,
        least: i64,
        most: Option<Dim>,
    },
    /// A size up to a bound, which a branch or a loop is yet to give.
    Pending(Dim),
    Quotient(Dim, Dim),
    Remainder(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
    /// The size that these broadcast to.
    Common(Vec<Dim>),
    /// In ascending order, and no two with the same factors.
    Sum(Vec<Term>),
}

/// A number times a product of atoms, which are sorted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Term {
    pub coefficient: i64,
    pub factors: SmallVec<[Dim; 2]>,
}

pub struct Entry {
    pub expression: Expression,
    pub depends_on_data: bool,
    /// The size of the expression, written out.
    pub weight: usize,
    /// How deeply expressions nest in it.
    pub depth: usize,
    /// The least and the greatest value.
    pub range: Cell<(i64, i64)>,
    /// What `bounds::upper` gave. It is kept because a tensor's storage must not change as more becomes known.
    pub upper: Cell<Option<Option<Dim>>>,
}

#[derive(Default)]
struct Table {
    entries: Vec<Rc<Entry>>,
    dims: FxHashMap<Expression, Dim>,
    leases: usize,
}

thread_local! {
    static TABLE: RefCell<Table> = RefCell::default();
}

/// Keeps the thread's table from being emptied.
pub struct Lease(PhantomData<Rc<()>>);

impl Lease {
    pub fn new() -> Self {
        TABLE.with_borrow_mut(|table| table.leases += 1);
        Self(PhantomData)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        TABLE.with_borrow_mut(|table| {
            table.leases -= 1;
            if table.leases == 0 && !table.entries.is_empty() {
                *table = Table::default();
            }
        });
    }
}

impl Expression {
    pub fn operands(&self) -> Vec<Dim> {
        match self {
            Self::Symbol(_) | Self::Data { .. } | Self::Pending(_) => vec![],
            Self::Quotient(a, b) | Self::Remainder(a, b) | Self::Min(a, b) | Self::Max(a, b) => vec![*a, *b],
            Self::Common(parts) => parts.clone(),
            Self::Sum(terms) => terms.iter().flat_map(|term| term.factors.iter().copied()).collect(),
        }
    }

    /// The size that this is: a number, if it can have only one value.
    pub fn intern(self) -> Dim {
        if let Some(known) = TABLE.with_borrow(|table| table.dims.get(&self).copied()) {
            return known;
        }
        let range = bounds::range_of(&self);
        let (least, most) = range;
        if least == most {
            return least.into();
        }
        let operands = self.operands();
        let is_data = matches!(self, Self::Data { .. } | Self::Pending(_));
        let entry = Entry {
            expression: self.clone(),
            depends_on_data: is_data || operands.iter().any(|operand| operand.depends_on_data()),
            weight: operands.iter().map(|&operand| weight(operand)).fold(1, usize::saturating_add),
            depth: operands
                .iter()
                .filter_map(|&operand| lookup(operand))
                .map(|entry| entry.depth + 1)
                .max()
                .unwrap_or(0),
            range: range.into(),
            upper: None.into(),
        };
        TABLE.with_borrow_mut(|table| {
            let dim = Dim(i64::MIN + table.entries.len() as i64);
            table.entries.push(Rc::new(entry));
            table.dims.insert(self, dim);
            dim
        })
    }
}

/// `dim` must not be a number.
pub fn entry(dim: Dim) -> Rc<Entry> {
    TABLE.with_borrow(|table| table.entries[(dim.0 - i64::MIN) as usize].clone())
}

/// `None` for a number.
pub fn lookup(dim: Dim) -> Option<Rc<Entry>> {
    if dim.is_static() { None } else { Some(entry(dim)) }
}

fn weight(dim: Dim) -> usize {
    lookup(dim).map_or(1, |entry| entry.weight)
}

/// The least and the greatest value.
pub fn range(dim: Dim) -> (i64, i64) {
    lookup(dim).map_or((dim.0, dim.0), |entry| entry.range.get())
}

/// A size as a polynomial.
pub fn terms(dim: Dim) -> Vec<Term> {
    match lookup(dim).as_ref().map(|entry| &entry.expression) {
        None if dim == 0 => vec![],
        None => vec![Term { coefficient: dim.0, factors: SmallVec::new() }],
        Some(Expression::Sum(terms)) => terms.clone(),
        Some(_) => vec![Term { coefficient: 1, factors: SmallVec::from_slice(&[dim]) }],
    }
}
