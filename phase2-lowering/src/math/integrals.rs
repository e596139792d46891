//! Functions that are defined by integrals: Dawson's, the exponential integral, Fresnel's and Spence's.
//!
//! Each is fitted piece by piece to a plain series, with its growth or its oscillation taken out first.

use super::polynomial::{Fit, piecewise, series};
use super::with_sign_of;
use hlo::Value;
use num_complex::Complex64;
use std::f64::consts::{FRAC_PI_2, PI};

pub const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;

/// Dawson's integral of `x`, over `x`, from the square of `x`.
fn dawson_ratio(square: f64) -> f64 {
    (-square).exp() * series(200, |k| square / k * (2.0 * k - 1.0) / (2.0 * k + 1.0))
}

pub fn dawson(x: Value) -> Value {
    static NEAR: [Fit; 4] = [
        Fit::new(0.0..3.0, dawson_ratio),
        Fit::new(3.0..9.0, dawson_ratio),
        Fit::new(9.0..20.0, dawson_ratio),
        Fit::new(20.0..42.0, dawson_ratio),
    ];
    static FAR: Fit = Fit::new(0.0..1.0 / 42.0, |inverse| series(40, |k| (k - 0.5) * inverse) / 2.0);
    let square = x.square();
    square.le(42).select(x * piecewise(&NEAR, square), FAR.at(1.0 / square) / x)
}

/// `(Ei(x) - ln x - γ) / x`.
fn exponential_series(x: f64) -> f64 {
    series(200, |k| x * k / (k + 1.0).powi(2))
}

/// `x exp(-x) Ei(x)`, from the inverse of `x`.
fn exponential_scaled(inverse: f64) -> f64 {
    let x = 1.0 / inverse;
    if x < 45.0 {
        return x * (-x).exp() * (EULER_GAMMA + x.ln() + x * exponential_series(x));
    }
    series(42, |k| k * inverse)
}

/// `Ei`, which is NaN below zero.
pub fn exponential(x: Value) -> Value {
    static NEAR: Fit = Fit::new(0.0..4.0, exponential_series);
    static FAR: [Fit; 4] = [
        Fit::new(0.0..1.0 / 32.0, exponential_scaled),
        Fit::new(1.0 / 32.0..1.0 / 16.0, exponential_scaled),
        Fit::new(1.0 / 16.0..1.0 / 8.0, exponential_scaled),
        Fit::new(1.0 / 8.0..1.0 / 4.0, exponential_scaled),
    ];
    x.le(4).select(EULER_GAMMA + x.log() + x * NEAR.at(x), x.exp() / x * piecewise(&FAR, 1.0 / x))
}

/// `(C(x) + i S(x)) / x`, from the phase `πx²/2`.
fn fresnel_series(phase: f64) -> Complex64 {
    let ratio = |k: f64| Complex64::i() * phase / k * (2.0 * k - 1.0) / (2.0 * k + 1.0);
    (1..50).rfold(Complex64::ONE, |tail, k| 1.0 + tail * ratio(k.into()))
}

/// The `A` of `C(x) + i S(x) = (1 + i) (1/2 - exp(iπx²/2) A / x)`, from the inverse of `x`. It is the continued
/// fraction of the error function.
fn fresnel_amplitude(inverse: f64) -> Complex64 {
    let z = Complex64::new(1.0, -1.0) * PI.sqrt() / (2.0 * inverse);
    0.5 / (PI.sqrt() * inverse * (1..400).rfold(z, |tail, k| z + f64::from(k) / 2.0 / tail))
}

/// Fresnel's integrals of the cosine and of the sine.
pub fn fresnel(x: Value) -> [Value; 2] {
    static COSINE: Fit = Fit::new(0.0..4.0, |phase| fresnel_series(phase).re);
    static SINE: Fit = Fit::new(0.0..4.0, |phase| fresnel_series(phase).im / phase);
    const fn pieces(part: fn(f64) -> f64) -> [Fit; 3] {
        [Fit::new(0.0..0.16, part), Fit::new(0.16..0.32, part), Fit::new(0.32..0.64, part)]
    }
    static REAL: [Fit; 3] = pieces(|inverse| fresnel_amplitude(inverse).re);
    static IMAGINARY: [Fit; 3] = pieces(|inverse| fresnel_amplitude(inverse).im);
    let (phase, inverse) = (x.square() * FRAC_PI_2, 1.0 / x.abs());
    let [real, imaginary] = [&REAL, &IMAGINARY].map(|fits| piecewise(fits, inverse) * inverse);
    let (sum, difference) = (real + imaginary, real - imaginary);
    let waves = [difference * phase.cos() - sum * phase.sin(), sum * phase.cos() + difference * phase.sin()];
    let [cosine, sine] = waves.map(|wave| with_sign_of(0.5 - wave.unless(super::is_infinite(phase), 0), x));
    [phase.le(4).select(x * COSINE.at(phase), cosine), phase.le(4).select(x * phase * SINE.at(phase), sine)]
}

/// The dilogarithm of `1 - x`. Inversion and reflection bring its argument between 0 and 1/2.
pub fn spence(x: Value) -> Value {
    static RATIO: Fit = Fit::new(0.0..0.5, |w| series(60, |k| w * (k / (k + 1.0)).powi(2)));
    let is_inverted = x.gt(1);
    let y = x.unless(is_inverted, 1.0 / x);
    let rest = is_inverted.select(x.lt(2).select((x - 1.0) / x, 1.0 - y), 1.0 - x);
    let small = y.min(rest);
    let dilogarithm = small * RATIO.at(small);
    let reflected = PI * PI / 6.0 - (y.log() * (-y).log1p()).unless(y.eq(0), 0) - dilogarithm;
    let within = y.lt(0.5).select(reflected, dilogarithm);
    within.unless(is_inverted, -within - 0.5 * x.log().square())
}
