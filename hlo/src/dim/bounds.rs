//! What is known of a size's value: its range in numbers, proofs of inequalities, and the bound that it is stored at.

use super::algebra::sum_of;
use super::table::{self, Expression, Term, range, terms};
use super::{Dim, floor_div};

/// `get_dimension_size` gives 32 bits.
const LARGEST_SYMBOL: i64 = i32::MAX as i64;

pub fn range_of(expression: &Expression) -> (i64, i64) {
    match *expression {
        Expression::Symbol(ref symbol) => (symbol.least, LARGEST_SYMBOL),
        Expression::Data { least, most, .. } => (least, most.map_or(i64::MAX, |most| range(most).1.max(least))),
        Expression::Pending(most) => (0, range(most).1),
        Expression::Quotient(a, b) => {
            let ((least, most), (low, high)) = (range(a), range(b));
            let by_either = |dividend: i64| [low, high].map(|divisor| floor_div(dividend, divisor.max(1)));
            let ([a, b], [c, d]) = (by_either(least), by_either(most));
            (a.min(b), c.max(d))
        }
        Expression::Remainder(_, b) => (0, range(b).1.max(1) - 1),
        Expression::Min(a, b) => {
            let ((least, most), (low, high)) = (range(a), range(b));
            (least.min(low), most.min(high))
        }
        Expression::Max(a, b) => {
            let ((least, most), (low, high)) = (range(a), range(b));
            (least.max(low), most.max(high))
        }
        Expression::Common(ref parts) => {
            let widen = |(least, most): (i64, i64), (low, high)| (least.min(low), most.max(high));
            parts.iter().map(|&part| range(part)).fold((i64::MAX, 0), widen)
        }
        Expression::Sum(ref terms) => {
            // A saturated end stands for no limit, and must stay so.
            let add = |sum: i64, end: i64, unlimited: i64| {
                if sum == unlimited || end == unlimited { unlimited } else { sum.saturating_add(end) }
            };
            let (mut least, mut most) = (0, 0);
            for (low, high) in terms.iter().map(range_of_term) {
                least = add(least, low, i64::MIN);
                most = add(most, high, i64::MAX);
            }
            (least, most)
        }
    }
}

fn range_of_term(term: &Term) -> (i64, i64) {
    let (mut least, mut most) = (term.coefficient, term.coefficient);
    for &factor in &term.factors {
        let (low, high) = range(factor);
        let [a, b, c, d] = [(least, low), (least, high), (most, low), (most, high)].map(|(x, y)| x.saturating_mul(y));
        (least, most) = (a.min(b).min(c).min(d), a.max(b).max(c).max(d));
    }
    (least, most)
}

/// Whether the size can be proved to be at least 0, with a small amount of work.
pub fn is_never_negative(dim: Dim) -> bool {
    const STEPS: usize = 24;
    prove(dim, &mut { STEPS })
}

/// Replaces one atom at a time by what bounds it, until the range shows the answer.
fn prove(dim: Dim, steps: &mut usize) -> bool {
    let (least, most) = range(dim);
    if least >= 0 || most < 0 || *steps == 0 {
        return least >= 0;
    }
    *steps -= 1;
    // Later atoms are made of earlier ones, so they are opened first.
    for term in terms(dim).into_iter().rev() {
        let [atom] = term.factors[..] else { continue };
        let (times, is_added) = (term.coefficient, term.coefficient > 0);
        let rest = dim - atom * times;
        let mut holds_with = |other: Dim| prove(rest + other * times, steps);
        let is_proved = match table::entry(atom).expression {
            Expression::Min(a, b) if is_added => holds_with(a) && holds_with(b),
            Expression::Max(a, b) if !is_added => holds_with(a) && holds_with(b),
            Expression::Min(a, b) | Expression::Max(a, b) => holds_with(a) || holds_with(b),
            Expression::Common(ref parts) => parts.iter().all(|&part| holds_with(part)),
            Expression::Data { most: Some(most), .. } | Expression::Pending(most) if !is_added => holds_with(most),
            Expression::Remainder(_, divisor) if !is_added && range(divisor).0 > 0 => holds_with(divisor - 1),
            // The sum is an integer, so `k` times it need only exceed `-k`.
            Expression::Quotient(a, k) if k.is_static() => {
                let scaled = if is_added { a - k + 1 } else { a };
                prove(rest * k + scaled * times + k - 1, steps)
            }
            _ => false,
        };
        if is_proved {
            return true;
        }
    }
    false
}

/// A size that does not depend on data, and that `dim` never exceeds.
pub fn upper(dim: Dim) -> Option<Dim> {
    if !dim.depends_on_data() {
        return Some(dim);
    }
    let entry = table::entry(dim);
    if let Some(known) = entry.upper.get() {
        return known;
    }
    let found = upper_of(&entry.expression);
    entry.upper.set(Some(found));
    found
}

fn upper_of(expression: &Expression) -> Option<Dim> {
    match *expression {
        Expression::Symbol(_) => None,
        Expression::Data { most, .. } => upper(most?),
        Expression::Pending(most) => Some(most),
        Expression::Quotient(a, b) if b.depends_on_data() => Some(upper(a)?.max(0)),
        Expression::Quotient(a, b) => Some(upper(a)? / b),
        Expression::Remainder(_, b) => Some(upper(b)?.max(1) - 1),
        Expression::Min(a, b) => [a, b].into_iter().filter_map(upper).reduce(Dim::min),
        Expression::Max(a, b) => Some(upper(a)?.max(upper(b)?)),
        Expression::Common(ref parts) => parts.iter().try_fold(Dim::ZERO, |most, &part| Some(most.max(upper(part)?))),
        Expression::Sum(ref terms) => terms.iter().try_fold(Dim::ZERO, |sum, term| Some(sum + upper_of_term(term)?)),
    }
}

fn upper_of_term(term: &Term) -> Option<Dim> {
    /// A range that reaches this far comes from an integer's type, and bounds nothing.
    const UNLIMITED: i64 = 1 << 30;
    if !term.factors.iter().any(|factor| factor.depends_on_data()) {
        return Some(sum_of([term.clone()]));
    }
    if term.factors.len() > 1 && term.factors.iter().any(|&factor| range(factor).0 < 0) {
        return None;
    }
    let mut product = Dim::from(term.coefficient);
    for &factor in &term.factors {
        product *= match range(factor).0 {
            _ if term.coefficient > 0 || !factor.depends_on_data() => upper(factor)?,
            least if least > -UNLIMITED => least.into(),
            _ => return None,
        };
    }
    Some(product)
}
