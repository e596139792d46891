//! The error function, its complement and their inverses, for `f32` and `f64`.

use super::polynomial::Fit;
use super::with_sign_of;
use hlo::Value;
use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

/// `erf(x) / x` by its Taylor series, for small `x²`.
fn erf_over_x(square: f64) -> f64 {
    let (mut sum, mut power) = (0.0, 1.0);
    for n in 0..30 {
        sum += power / f64::from(2 * n + 1);
        power *= -square / f64::from(n + 1);
    }
    FRAC_2_SQRT_PI * sum
}

/// `exp(x²) erfc(x)` for `x ≥ 0`, by Laplace's continued fraction where that converges.
fn scaled_erfc(x: f64) -> f64 {
    if x < 1.0 {
        return (x * x).exp() * (1.0 - x * erf_over_x(x * x));
    }
    FRAC_2_SQRT_PI / 2.0 / (1..300).rfold(x, |tail, n| x + f64::from(n) / 2.0 / tail)
}

/// `1 / (x + PIVOT)` maps all positive numbers to an interval on which the scaled complement is nearly linear.
const PIVOT: f64 = 3.0;

fn erfc_of_positive(x: Value) -> Value {
    static SCALED: Fit = Fit::new(0.0..1.0 / PIVOT, |t| scaled_erfc(1.0 / t - PIVOT) / t);
    let t = 1.0 / (x + PIVOT);
    (-x.square()).exp() * t * SCALED.at(t)
}

pub fn erfc(x: Value) -> Value {
    let tail = erfc_of_positive(x.abs());
    tail.unless(x.lt(0), 2.0 - tail)
}

pub fn erf(x: Value) -> Value {
    static CENTRE: Fit = Fit::new(0.0..1.0, erf_over_x);
    let size = x.abs();
    size.lt(1).select(x * CENTRE.at(x.square()), with_sign_of(1.0 - erfc_of_positive(size), x))
}

/// `erfinv(x) / x`, where `w = -log(1 - x²)`: Newton's method on the logarithm of the complement.
fn inverse_ratio(w: f64) -> f64 {
    let x = (-(-w).exp_m1()).sqrt();
    let log_complement = -w - x.ln_1p();
    let step = |y: f64| match y < 1.0 {
        true => y - (y * erf_over_x(y * y) - x) * (y * y).exp() / FRAC_2_SQRT_PI,
        false => y + (scaled_erfc(y).ln() - y * y - log_complement) * scaled_erfc(y) / FRAC_2_SQRT_PI,
    };
    (0..8).fold(0.88 * w.sqrt(), |y, _| step(y)) / x
}

/// `erfinv(x)`, given also `w = -log(1 - x²)`, which keeps the precision that `x` loses near 1.
fn inverse<'a>(x: Value<'a>, w: Value<'a>) -> Value<'a> {
    const SPLIT: f64 = 4.0;
    static CENTRE: Fit = Fit::new(0.0..SPLIT, inverse_ratio);
    // Over the logarithm of `w`, up to that of the least positive double.
    static TAIL: Fit = Fit::new(1.38..6.62, |log| inverse_ratio(log.exp()) / (log / 2.0).exp());
    x * w.lt(SPLIT).select(CENTRE.at(w), TAIL.at(w.log()) * w.sqrt()).unless(w.eq(f64::INFINITY), f64::INFINITY)
}

pub fn erfinv(x: Value) -> Value {
    inverse(x, -((1.0 - x) * (1.0 + x)).log())
}

/// The quantile function of the standard normal distribution.
pub fn ndtri(p: Value) -> Value {
    inverse(p * 2.0 - 1.0, -(p * (1.0 - p) * 4.0).log()) * SQRT_2
}
