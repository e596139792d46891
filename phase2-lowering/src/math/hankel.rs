//! The Bessel functions J, Y and K of the orders 0 and 1.
//!
//! Up to [`SPLIT`] they come from the power series, and beyond it from Hankel's integral, which is smooth in `1/x`.

use super::integrals::EULER_GAMMA;
use super::polynomial::{Fit, horner, piecewise};
use super::with_sign_of;
use hlo::{Element, Value};
use num_complex::Complex64;
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

const SPLIT: f64 = 2.0;

/// The order of a Bessel function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Zero,
    One,
}

/// The mean of `(1 + u t / 2)^(order - 1/2)` under the weight `exp(-u) u^(order - 1/2)`. With `u = s²`, plain sums
/// converge fast.
fn hankel_mean(order: i32, t: Complex64) -> Complex64 {
    let (mut sum, mut total) = (Complex64::ZERO, 0.0);
    for u in (0..36).rev().map(|step| ((f64::from(step) + 0.5) * 0.2).powi(2)) {
        let (weight, base) = ((-u).exp() * u.powi(order), 1.0 + t * u / 2.0);
        sum += weight * base.powi(order) / base.sqrt();
        total += weight;
    }
    sum / total
}

/// Fits a function of `1/x`.
const fn far(function: fn(f64) -> f64) -> [Fit; 2] {
    [Fit::new(0.0..0.125, function), Fit::new(0.125..1.0 / SPLIT, function)]
}

/// The function of the first kind, and what the one of the second kind adds to its product with `ln(x/2)`. `sign` is
/// -1 for J and Y, and 1 for I and K.
fn near(order: Order, x: Value, sign: f64) -> [Value; 2] {
    let (n, terms) = (f64::from(order as u8), if x.element() == Element::F64 { 14 } else { 8 });
    let (mut regular, mut companion) = (vec![], vec![]);
    let (mut coefficient, mut digamma) = (1.0, n / 2.0 - EULER_GAMMA);
    for k in (1..=terms).map(f64::from) {
        regular.push(coefficient);
        companion.push(-coefficient * digamma);
        coefficient *= sign / (4.0 * k * (k + n));
        digamma += (1.0 / k + 1.0 / (k + n)) / 2.0;
    }
    let [regular, companion] = [regular, companion].map(|coefficients| horner(x.square(), &coefficients));
    match order {
        Order::Zero => [regular, companion],
        Order::One => [regular * x / 2.0, companion * x / 2.0 + sign / x],
    }
}

fn near_second_kind(order: Order, x: Value, sign: f64) -> Value {
    let [regular, companion] = near(order, x, sign);
    (regular * (x / 2.0).log()).unless(regular.eq(0), 0) + companion
}

/// J and Y of a large positive argument.
fn waves(order: Order, x: Value) -> [Value; 2] {
    /// The mean, turned back by an eighth of a turn and scaled by the square root of 2.
    fn turned(order: i32, inverse: f64) -> Complex64 {
        hankel_mean(order, Complex64::i() * inverse) * Complex64::new(1.0, -1.0)
    }
    static PARTS: [[[Fit; 2]; 2]; 2] = [
        [far(|inverse| turned(0, inverse).re), far(|inverse| turned(0, inverse).im)],
        [far(|inverse| turned(1, inverse).im), far(|inverse| -turned(1, inverse).re)],
    ];
    let [real, imaginary] = PARTS[order as usize].each_ref().map(|fits| piecewise(fits, 1.0 / x) * (x * PI).rsqrt());
    [real * x.cos() - imaginary * x.sin(), real * x.sin() + imaginary * x.cos()]
}

pub fn j(order: Order, x: Value) -> Value {
    let size = x.abs();
    let value = size.le(SPLIT).select(near(order, size, -1.0)[0], waves(order, size)[0]);
    if order == Order::One { with_sign_of(value, x) } else { value }
}

/// Y, which like K keeps below zero the infinity that it has there.
pub fn y(order: Order, x: Value) -> Value {
    let near = near_second_kind(order, x, -1.0) * FRAC_2_PI;
    x.le(SPLIT).select(near.unless(x.le(0), f64::NEG_INFINITY), waves(order, x)[1])
}

/// K, or if `is_scaled` its product with `exp(x)`.
pub fn k(order: Order, x: Value, is_scaled: bool) -> Value {
    static MEANS: [[Fit; 2]; 2] =
        [far(|inverse| hankel_mean(0, inverse.into()).re), far(|inverse| hankel_mean(1, inverse.into()).re)];
    let near = near_second_kind(order, x, 1.0) * if order == Order::One { 1.0 } else { -1.0 };
    let scaled = piecewise(&MEANS[order as usize], 1.0 / x) * (FRAC_PI_2 / x).sqrt();
    let (near, far) = if is_scaled { (near * x.exp(), scaled) } else { (near, scaled * (-x).exp()) };
    x.le(SPLIT).select(near.unless(x.le(0), f64::INFINITY), far)
}
