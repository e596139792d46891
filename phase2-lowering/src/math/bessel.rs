//! Modified Bessel functions of the first kind, scaled by `exp(-|x|)`, for `f32` and `f64`.

use super::polynomial::{Fit, series};
use super::with_sign_of;
use hlo::Value;
use std::f64::consts::TAU;

const SPLIT: f64 = 8.0;

/// `exp(-x) I(order, x)` for `x > 0`: by the power series, or for large `x` by the asymptotic one.
fn scaled(order: f64, x: f64) -> f64 {
    if x < 25.0 {
        return (-x).exp() * (x / 2.0).powf(order) * series(70, |k| x * x / (4.0 * k * (k + order)));
    }
    series(30, |k| ((2.0 * k - 1.0).powi(2) - 4.0 * order * order) / (8.0 * k * x)) / (TAU * x).sqrt()
}

pub fn i0e(x: Value) -> Value {
    static NEAR: Fit = Fit::new(0.0..SPLIT, |x| scaled(0.0, x));
    static FAR: Fit = Fit::new(0.0..1.0 / SPLIT, |inverse| scaled(0.0, 1.0 / inverse) / inverse.sqrt());
    let size = x.abs();
    size.le(SPLIT).select(NEAR.at(size), FAR.at(1.0 / size) * size.rsqrt())
}

pub fn i1e(x: Value) -> Value {
    static NEAR: Fit = Fit::new(0.0..SPLIT, |x| scaled(1.0, x) * (1.0 + x) / x);
    static FAR: Fit = Fit::new(0.0..1.0 / SPLIT, |inverse| scaled(1.0, 1.0 / inverse) / inverse.sqrt());
    let size = x.abs();
    with_sign_of(size.le(SPLIT).select(NEAR.at(size) * size / (1.0 + size), FAR.at(1.0 / size) * size.rsqrt()), x)
}

/// Undoes the scaling, in two steps so that the result overflows no sooner than it must.
pub fn unscaled<'a>(scaled: Value<'a>, x: Value<'a>) -> Value<'a> {
    let half = (x.abs() * 0.5).exp();
    scaled * half * half
}
