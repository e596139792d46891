//! A size in a form that outlives its builder, for those who call a program.

use super::table::{self, Expression, Term};
use super::{Dim, Size};

/// An expression shares its parts, so written out it can be exponentially long.
const LONGEST: usize = 1000;

/// How a size follows from the sizes of a program's parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Formula {
    /// The same for every call.
    Number(i64),
    /// The name of a parameter's size.
    Symbol(String),
    /// `sum`, `product`, `floordiv`, `mod`, `min`, `max` or `broadcast`, and its operands.
    Apply(&'static str, Vec<Formula>),
}

impl Dim {
    /// `None` if the size depends on data, or is too long to write out.
    pub fn formula(self) -> Option<Formula> {
        let Some(entry) = table::lookup(self) else { return self.number().map(Formula::Number) };
        if entry.weight > LONGEST {
            return None;
        }
        match &entry.expression {
            Expression::Symbol(symbol) => Some(Formula::Symbol(symbol.name.clone())),
            Expression::Data { .. } | Expression::Pending(_) => None,
            Expression::Quotient(a, b) => apply("floordiv", &[*a, *b]),
            Expression::Remainder(a, b) => apply("mod", &[*a, *b]),
            Expression::Min(a, b) => apply("min", &[*a, *b]),
            Expression::Max(a, b) => apply("max", &[*a, *b]),
            Expression::Common(parts) => apply("broadcast", parts),
            Expression::Sum(terms) => Some(Formula::Apply("sum", terms.iter().map(product).collect::<Option<_>>()?)),
        }
    }
}

fn apply(operation: &'static str, operands: &[Dim]) -> Option<Formula> {
    Some(Formula::Apply(operation, operands.iter().map(|operand| operand.formula()).collect::<Option<_>>()?))
}

fn product(term: &Term) -> Option<Formula> {
    let mut factors = term.factors.to_vec();
    if term.coefficient != 1 || factors.is_empty() {
        factors.insert(0, term.coefficient.dim());
    }
    match factors[..] {
        [only] => only.formula(),
        _ => apply("product", &factors),
    }
}
