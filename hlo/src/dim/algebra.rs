//! Arithmetic on sizes that are not both numbers. Results are polynomials in normal form, whose atoms are simplified as
//! far as is cheap. Missing a simplification costs an assertion or a few scalar instructions, and never a wrong value.

use super::table::{self, Expression, Term, range, terms};
use super::{Dim, Size};
use itertools::Itertools;
use std::cmp::Ordering;

/// By degree first, so that the last term of a product is the product of the last terms.
fn order(a: &Term, b: &Term) -> Ordering {
    let words = |term: &Term| term.factors.iter().map(|factor| factor.0).collect_vec();
    a.factors.len().cmp(&b.factors.len()).then_with(|| words(a).cmp(&words(b)))
}

pub fn sum_of(unsorted: impl IntoIterator<Item = Term>) -> Dim {
    let mut merged: Vec<Term> = vec![];
    for term in unsorted.into_iter().sorted_by(order) {
        match merged.last_mut() {
            Some(last) if last.factors == term.factors => {
                last.coefficient = last.coefficient.saturating_add(term.coefficient)
            }
            _ => merged.push(term),
        }
    }
    merged.retain(|term| term.coefficient != 0);
    match &merged[..] {
        [] => Dim::ZERO,
        [only] if only.factors.is_empty() => only.coefficient.dim(),
        [only] if only.coefficient == 1 && only.factors.len() == 1 => only.factors[0],
        _ => Expression::Sum(merged).intern(),
    }
}

pub fn add(a: Dim, b: Dim) -> Dim {
    sum_of(terms(a).into_iter().chain(terms(b)))
}

pub fn subtract(a: Dim, b: Dim) -> Dim {
    let negated = terms(b).into_iter().map(|term| Term { coefficient: term.coefficient.saturating_neg(), ..term });
    sum_of(terms(a).into_iter().chain(negated))
}

pub fn multiply(a: Dim, b: Dim) -> Dim {
    sum_of(terms(a).iter().cartesian_product(&terms(b)).map(|(x, y)| Term {
        coefficient: x.coefficient.saturating_mul(y.coefficient),
        factors: x.factors.iter().chain(&y.factors).copied().sorted_by_key(|factor| factor.0).collect(),
    }))
}

/// Long division of polynomials; `None` if something remains.
fn exact_quotient(mut rest: Dim, divisor: Dim) -> Option<Dim> {
    const MOST_TERMS: usize = 64;
    let (leading, mut quotient) = (terms(divisor).pop()?, Dim::ZERO);
    for _ in 0..MOST_TERMS {
        let Some(mut term) = terms(rest).pop() else { return Some(quotient) };
        if term.coefficient.checked_rem(leading.coefficient)? != 0 {
            return None;
        }
        term.coefficient /= leading.coefficient;
        for factor in &leading.factors {
            let position = term.factors.iter().position(|own| own == factor)?;
            term.factors.remove(position);
        }
        let step = sum_of([term]);
        (rest, quotient) = (rest - step * divisor, quotient + step);
    }
    None
}

/// `(whole, rest)` such that `dividend = whole * divisor + rest`, with as much as possible in `whole`.
fn split(dividend: Dim, divisor: i64) -> (Dim, Dim) {
    let (mut whole, mut rest) = (vec![], vec![]);
    for term in terms(dividend) {
        let divides = term.factors.is_empty() || term.coefficient % divisor == 0;
        let times = if divides { term.coefficient.div_euclid(divisor) } else { 0 };
        whole.push(Term { coefficient: times, ..term.clone() });
        rest.push(Term { coefficient: term.coefficient.wrapping_sub(times.wrapping_mul(divisor)), ..term });
    }
    (sum_of(whole), sum_of(rest))
}

pub fn quotient(dividend: Dim, divisor: Dim) -> Dim {
    let Some(number) = divisor.number() else {
        return exact_quotient(dividend, divisor).unwrap_or_else(|| Expression::Quotient(dividend, divisor).intern());
    };
    if number < 0 {
        return -dividend / -number;
    }
    let (whole, rest) = split(dividend, number.max(1));
    if rest.is_static() {
        return whole;
    }
    // Strided windows in a row: floor((floor(a / k) + c) / m) is floor((a + c * k) / (k * m)).
    if let Some(Term { coefficient: 1, factors }) = terms(rest).pop()
        && let [inner] = factors[..]
        && let Expression::Quotient(a, k) = table::entry(inner).expression
        && k.is_static()
        && (rest - inner).is_static()
    {
        return whole + (a + (rest - inner) * k) / (k * number);
    }
    whole + Expression::Quotient(rest, divisor).intern()
}

pub fn remainder(dividend: Dim, divisor: Dim) -> Dim {
    let rest = match divisor.number() {
        Some(..0) => return -(-dividend % -divisor),
        Some(number) => split(dividend, number.max(1)).1,
        None if exact_quotient(dividend, divisor).is_some() => return Dim::ZERO,
        None => dividend,
    };
    if rest == 0 || rest.known_ge(0) && rest.known_le(divisor - 1) {
        return rest;
    }
    Expression::Remainder(rest, divisor).intern()
}

pub fn min(a: Dim, b: Dim) -> Dim {
    ordered(a, b).map_or_else(|(a, b)| Expression::Min(a, b).intern(), |(lesser, _)| lesser)
}

pub fn max(a: Dim, b: Dim) -> Dim {
    ordered(a, b).map_or_else(|(a, b)| Expression::Max(a, b).intern(), |(_, greater)| greater)
}

/// The lesser and the greater; or if that is not known, both in an order that does not depend on the one given.
fn ordered(a: Dim, b: Dim) -> Result<(Dim, Dim), (Dim, Dim)> {
    if a.known_le(b) {
        Ok((a, b))
    } else if b.known_le(a) {
        Ok((b, a))
    } else if a.0 < b.0 {
        Err((a, b))
    } else {
        Err((b, a))
    }
}

pub fn common(a: Dim, b: Dim) -> Dim {
    let is_never_one = |dim: &Dim| dim.is_static() || range(*dim).0 > 1 && !dim.depends_on_data();
    if let Some(decisive) = [a, b].into_iter().filter(is_never_one).max_by_key(|dim| dim.0) {
        return decisive;
    }
    let parts = |dim: Dim| match &table::entry(dim).expression {
        Expression::Common(parts) => parts.clone(),
        _ => vec![dim],
    };
    Expression::Common([a, b].into_iter().flat_map(parts).sorted_by_key(|part| part.0).dedup().collect()).intern()
}
