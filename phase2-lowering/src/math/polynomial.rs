//! Polynomial approximations, fitted on first use to a slow but plain definition of the function.
//!
//! Interpolating at Chebyshev's nodes is close to the best fit of each degree, and its coefficients show how many
//! terms a precision needs. So there are no tables of coefficients, and `f32` gets a shorter polynomial than `f64`.

use hlo::{Element, Value};
use std::f64::consts::PI;
use std::ops::Range;
use std::sync::OnceLock;

const NODES: usize = 32;

pub struct Fit {
    domain: Range<f64>,
    function: fn(f64) -> f64,
    /// In powers of the argument mapped to `[-1, 1]`, for single and for double precision.
    coefficients: [OnceLock<Vec<f64>>; 2],
}

impl Fit {
    pub const fn new(domain: Range<f64>, function: fn(f64) -> f64) -> Self {
        Self { domain, function, coefficients: [OnceLock::new(), OnceLock::new()] }
    }

    /// Meaningful only within the domain.
    pub fn at<'a>(&self, x: Value<'a>) -> Value<'a> {
        let is_double = x.element() == Element::F64;
        let coefficients =
            self.coefficients[usize::from(is_double)].get_or_init(|| self.fit(if is_double { 5e-16 } else { 3e-8 }));
        let Range { start, end } = self.domain;
        horner(x * (2.0 / (end - start)) - (end + start) / (end - start), coefficients)
    }

    fn fit(&self, tolerance: f64) -> Vec<f64> {
        let Range { start, end } = self.domain;
        let angle = |node: usize| PI * (node as f64 + 0.5) / NODES as f64;
        let samples: Vec<f64> =
            (0..NODES).map(|node| (self.function)(start + (end - start) * (angle(node).cos() + 1.0) / 2.0)).collect();
        let weight = |degree: usize| {
            let sum: f64 = samples.iter().enumerate().map(|(node, y)| y * (degree as f64 * angle(node)).cos()).sum();
            sum * if degree == 0 { 1.0 } else { 2.0 } / NODES as f64
        };
        let mut weights = vec![weight(0)];
        let negligible = tolerance * weights[0].abs();
        for degree in 1..NODES {
            weights.push(weight(degree));
            if weights[degree - 1..].iter().all(|weight| weight.abs() < negligible) {
                weights.truncate(degree - 1);
                break;
            }
        }

        // T(n+1) = 2 x T(n) - T(n-1), starting from T(-1) = x and T(0) = 1.
        let (mut powers, mut previous, mut current) = (vec![0.0; weights.len()], [0.0; NODES + 1], [0.0; NODES + 1]);
        (previous[1], current[0]) = (1.0, 1.0);
        for weight in weights {
            for (power, term) in powers.iter_mut().zip(current) {
                *power += weight * term;
            }
            let next = std::array::from_fn(|i| if i == 0 { 0.0 } else { 2.0 * current[i - 1] } - previous[i]);
            (previous, current) = (current, next);
        }
        powers
    }
}

/// The polynomial with these coefficients, from the constant term up.
pub fn horner<'a>(x: Value<'a>, coefficients: &[f64]) -> Value<'a> {
    let Some((&highest, lower)) = coefficients.split_last() else { return x.full_like(0) };
    lower.iter().rfold(x.full_like(highest), |sum, &coefficient| sum * x + coefficient)
}

/// The first of `fits`, which ascend, whose domain reaches `x`; or else the last.
pub fn piecewise<'a>(fits: &[Fit], x: Value<'a>) -> Value<'a> {
    let Some((last, lower)) = fits.split_last() else { return x.full_like(f64::NAN) };
    lower.iter().rfold(last.at(x), |beyond, fit| x.le(fit.domain.end).select(fit.at(x), beyond))
}

/// A sum whose term 0 is 1, and whose term `k` is `ratio(k)` times the one before.
pub fn series(terms: u32, ratio: impl Fn(f64) -> f64) -> f64 {
    (1..terms).rfold(1.0, |tail, k| 1.0 + tail * ratio(k.into()))
}
