//! The gamma function's logarithm and derivatives, and Hurwitz's zeta function, for `f32` and `f64`.

use super::polynomial::{Fit, horner};
use super::{broadcast_all, is_infinite};
use hlo::Value;
use std::f64::consts::{PI, TAU};

/// B(2), B(4), ...: the coefficients of all the asymptotic series here.
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];
/// From here on those series reach double precision.
const LARGE: i64 = 10;

fn bernoulli_over(divisor: impl Fn(f64) -> f64) -> [f64; 8] {
    std::array::from_fn(|i| BERNOULLI[i] / divisor(2.0 * (i + 1) as f64))
}

fn stirling_coefficients() -> [f64; 8] {
    bernoulli_over(|n| n * (n - 1.0))
}

/// Stirling's series, after raising the argument with `Γ(x + 1) = x Γ(x)`.
fn plain_lgamma(x: f64) -> f64 {
    let (z, raised) = (x + LARGE as f64, (0..LARGE).map(|i| x + i as f64).product::<f64>());
    let series = stirling_coefficients().iter().rfold(0.0, |sum, coefficient| sum / (z * z) + coefficient) / z;
    (z - 0.5) * z.ln() - z + TAU.ln() / 2.0 + series - raised.ln()
}

/// `log |Γ(x)|`.
pub fn lgamma(x: Value) -> Value {
    // Over the logarithm of 0.5 to LARGE, and without the zeros at 1 and 2 so that the error stays relative.
    static SMALL: Fit = Fit::new(-0.7..2.31, |log| plain_lgamma(log.exp()) / ((log.exp() - 1.0) * (log.exp() - 2.0)));
    let reflects = x.lt(0.5);
    let z = x.unless(reflects, 1.0 - x);
    let (log, inverse) = (z.log(), 1.0 / z);
    let large =
        (z - 0.5) * (log - 1.0) + (TAU.ln() - 1.0) / 2.0 + horner(inverse.square(), &stirling_coefficients()) * inverse;
    let direct = z.lt(LARGE).select((z - 1.0) * (z - 2.0) * SMALL.at(log), large);
    let sine = ((x - x.round_even()).abs() * PI).sin();
    direct.unless(reflects, PI.ln() - sine.log() - direct).unless(is_infinite(x), f64::INFINITY)
}

pub fn digamma(x: Value) -> Value {
    let reflects = x.lt(0);
    let z = x.unless(reflects, 1.0 - x);
    let raised = z + LARGE;
    let inverse_square = 1.0 / raised.square();
    let at_raised = raised.log() - 0.5 / raised - horner(inverse_square, &bernoulli_over(|n| n)) * inverse_square;
    let direct = (0..LARGE).rfold(at_raised, |sum, i| sum - 1.0 / (z + i));
    direct
        .unless(reflects, direct - PI / ((x - x.round_even()) * PI).tan())
        .unless(is_pole(x), f64::NAN)
        .unless(x.eq(0), f64::NEG_INFINITY)
}

fn is_pole(x: Value) -> Value {
    x.le(0) & x.eq(x.floor())
}

/// The sum of `(q + k)^-s` over `k ≥ 0`: the first terms one by one, the rest by the Euler-Maclaurin formula.
pub fn zeta<'a>(s: Value<'a>, q: Value<'a>) -> Value<'a> {
    let [s, q] = broadcast_all([s, q]);
    // The formula needs a positive base, so a negative `q` takes more terms; past this many, the answer is NaN.
    const MOST_NEGATIVE: f64 = -1e6;
    let is_early = |base: Value<'a>| base.lt(2 * LARGE) & base.gt(MOST_NEGATIVE);
    let [head, base] = s.builder().while_loop(
        [q.full_like(0), q],
        |[_, base]| is_early(base).reduce_max(&base.axes()),
        |[head, base]| [head.unless(is_early(base), head + base.pow(-s)), base.unless(is_early(base), base + 1.0)],
    );
    let factorial = |n: f64| (1..=n as u32).map(f64::from).product::<f64>();
    let corrections =
        bernoulli_over(factorial).into_iter().enumerate().rfold(q.full_like(0), |tail, (i, coefficient)| {
            tail * (s + (2 * i + 1) as f64) * (s + (2 * i + 2) as f64) / base.square() + coefficient
        });
    let term = base.pow(-s);
    let sum = head + (term * (base / (s - 1.0) + 0.5 + corrections * s / base)).unless(term.eq(0), 0);
    let is_whole = s.eq(s.floor());
    let at_pole = (is_whole & (s % 2.0).eq(0)).select(s.full_like(f64::INFINITY), f64::NAN);
    let is_undefined = s.lt(1) | q.le(0) & !is_whole | q.le(MOST_NEGATIVE);
    sum.unless(is_undefined, f64::NAN).unless(is_pole(q) & s.gt(1), at_pole).unless(s.eq(1), f64::INFINITY)
}

/// The `n`-th derivative of the digamma function.
pub fn polygamma<'a>(n: Value<'a>, x: Value<'a>) -> Value<'a> {
    let sign = (n % 2.0) * 2.0 - 1.0;
    let derivative = sign * lgamma(n + 1.0).exp() * zeta(n + 1.0, x);
    derivative.unless(n.eq(0), digamma(x)).unless(n.lt(0) | n.ne(n.floor()), f64::NAN)
}
