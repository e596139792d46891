//! Inverse trigonometric and hyperbolic functions, real and complex. The complex ones follow Kahan's formulas, which
//! put the branch cuts where C has them.

use super::with_sign_of;
use hlo::Value;
use std::f64::consts::LN_2;

fn is_complex(x: Value) -> bool {
    x.element().is_complex()
}

fn times_i(z: Value) -> Value {
    (-z.imag()).complex(z.real())
}

fn over_i(z: Value) -> Value {
    z.imag().complex(-z.real())
}

/// The square root of `re + i im`. Unlike XLA's, it tells the sides of the branch cut apart by the sign of a zero.
fn root<'a>(re: Value<'a>, im: Value<'a>) -> Value<'a> {
    let upper = re.complex(im.abs()).sqrt();
    upper.unless(im.bitcast(im.element().signed()).lt(0), upper.conj())
}

/// `sqrt(1 - z)` and `sqrt(1 + z)`.
fn roots(z: Value) -> [Value; 2] {
    [root(1.0 - z.real(), -z.imag()), root(1.0 + z.real(), z.imag())]
}

/// Beyond this, `x² ± 1` is `x²`.
fn is_huge(x: Value) -> Value {
    x.gt(1.0 / x.element().epsilon())
}

pub fn asin(x: Value) -> Value {
    if !is_complex(x) {
        return x.atan2(((1.0 - x) * (1.0 + x)).sqrt());
    }
    let [minus, plus] = roots(x);
    x.real().atan2((minus * plus).real()).complex(asinh((minus.conj() * plus).imag()))
}

pub fn acos(x: Value) -> Value {
    if !is_complex(x) {
        return ((1.0 - x) * (1.0 + x)).sqrt().atan2(x);
    }
    let [minus, plus] = roots(x);
    (minus.real().atan2(plus.real()) * 2.0).complex(asinh((plus.conj() * minus).imag()))
}

pub fn atan(x: Value) -> Value {
    if is_complex(x) { over_i(atanh(times_i(x))) } else { x.atan2(1) }
}

pub fn asinh(x: Value) -> Value {
    if is_complex(x) {
        return over_i(asin(times_i(x)));
    }
    let size = x.abs();
    let moderate = (size + size.square() / (1.0 + (1.0 + size.square()).sqrt())).log1p();
    with_sign_of(moderate.unless(is_huge(size), size.log() + LN_2), x)
}

pub fn acosh(x: Value) -> Value {
    if is_complex(x) {
        let [below, above] = [-1.0, 1.0].map(|shift| root(x.real() + shift, x.imag()));
        return asinh((below.conj() * above).real()).complex(below.imag().atan2(above.real()) * 2.0);
    }
    let below = (x - 1.0).sqrt();
    (below * (below + (x + 1.0).sqrt())).log1p().unless(is_huge(x), x.log() + LN_2)
}

pub fn atanh(x: Value) -> Value {
    if !is_complex(x) {
        return (x.log1p() - (-x).log1p()) * 0.5;
    }
    let (re, im) = (x.real(), x.imag());
    let real = (re.abs() * 4.0 / ((1.0 - re.abs()).square() + im.square())).log1p() * 0.25;
    with_sign_of(real, re).complex((im * 2.0).atan2((1.0 - re) * (1.0 + re) - im.square()) * 0.5)
}

/// `exp(x) / 2`, which is finite a little further than `exp(x)`.
fn half_exp(x: Value) -> Value {
    (x - LN_2).exp()
}

pub fn cosh(x: Value) -> Value {
    if is_complex(x) {
        return (cosh(x.real()) * x.imag().cos()).complex(sinh(x.real()) * x.imag().sin());
    }
    (half_exp(x) + half_exp(-x)).max(1)
}

pub fn sinh(x: Value) -> Value {
    if is_complex(x) {
        return (sinh(x.real()) * x.imag().cos()).complex(cosh(x.real()) * x.imag().sin());
    }
    let grown = x.expm1();
    x.abs().lt(1).select((grown + grown / (grown + 1.0)) * 0.5, half_exp(x) - half_exp(-x))
}
