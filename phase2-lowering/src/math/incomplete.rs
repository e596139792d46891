//! The regularised incomplete gamma and beta functions, for `f32` and `f64`. Each iterates until every element has
//! converged.

use super::broadcast_all;
use super::gamma::{digamma, lgamma};
use hlo::{Element, Value};

const MAX_TERMS: i64 = 2000;

/// Repeats `step` on the elements that are `active`. It takes the term's number, from 1, and the state, and gives the
/// next state and whether that still needs more terms.
fn converge<'a, const N: usize>(
    active: Value<'a>,
    initial: [Value<'a>; N],
    step: impl FnOnce(Value<'a>, [Value<'a>; N]) -> ([Value<'a>; N], Value<'a>),
) -> [Value<'a>; N] {
    let b = active.builder();
    let all = [&initial[..], &[active, b.scalar(Element::S32, 1)]].concat();
    let last = b.while_loop_of(
        &all,
        |all| all[N].reduce_max(&active.axes()) & all[N + 1].le(MAX_TERMS),
        |all| {
            let (active, n) = (all[N], all[N + 1]);
            let (next, goes_on) = step(n.convert(all[0].element()), std::array::from_fn(|i| all[i]));
            (0..N).map(|i| active.select(next[i], all[i])).chain([active & goes_on, n + 1]).collect()
        },
    );
    std::array::from_fn(|i| last[i])
}

/// One of the two tails, as `exp(a log x - x) / Γ(a)` times `factor`.
struct Tail<'a> {
    is_upper: Value<'a>,
    factor: Value<'a>,
    /// The tail's derivative in `a`, on the scale of `factor`.
    slope: Value<'a>,
}

/// The smaller tail: the lower by its power series, the upper by Legendre's continued fraction.
fn smaller_tail<'a>(a: Value<'a>, x: Value<'a>, with_slope: bool) -> Tail<'a> {
    let epsilon = a.element().epsilon();
    let is_upper = x.gt(1) & x.gt(a) | x.eq(f64::INFINITY);
    let is_regular = a.gt(0) & x.gt(0) & a.is_finite() & x.is_finite();
    let matters = |change: Value<'a>, total: Value<'a>| change.abs().gt(total.abs() * epsilon);
    let either_matters = |value: Value<'a>, slope: Value<'a>| if with_slope { value | slope } else { value };

    let (first, first_slope) = (a.full_like(1), a.full_like(0));
    let [sum, sum_slope, ..] = converge(
        is_regular & !is_upper,
        [first, first_slope, first, first_slope],
        |n, [sum, sum_slope, term, slope]| {
            let ratio = x / (a + n);
            let (term, slope) = (term * ratio, (slope - term / (a + n)) * ratio);
            (
                [sum + term, sum_slope + slope, term, slope],
                either_matters(matters(term, sum), matters(slope, sum_slope)),
            )
        },
    );

    // Steed's method: each convergent differs from the last by `change`, with `d` the ratio of their denominators.
    let d = 1.0 / (x + 1.0 - a);
    let start = [d, d.square(), d, d.square(), d, d.square()];
    let [fraction, fraction_slope, ..] =
        converge(is_regular & is_upper, start, |n, [total, total_slope, change, change_slope, d, d_slope]| {
            let (numerator, denominator) = (n * (a - n), x + n * 2.0 + 1.0 - a);
            let (pull, pull_slope) = (numerator * d, n * d + numerator * d_slope);
            let next_d = 1.0 / (denominator + pull);
            let next_d_slope = (1.0 - pull_slope) * next_d.square();
            let (ratio, ratio_slope) = (-pull * next_d, -(pull_slope * next_d + pull * next_d_slope));
            let (change, change_slope) = (change * ratio, change_slope * ratio + change * ratio_slope);
            let goes_on = either_matters(matters(change, total), matters(change_slope, total_slope));
            ([total + change, total_slope + change_slope, change, change_slope, next_d, next_d_slope], goes_on)
        });
    // The series is scaled by `1 / Γ(a + 1)`, whose logarithmic slope stays small where that of `1 / Γ(a)` does not.
    let factor = is_upper.select(fraction, sum / a);
    let scale_slope = x.log() - digamma(a.unless(!is_upper, a + 1.0));
    Tail { is_upper, factor, slope: is_upper.select(fraction_slope, sum_slope / a) + factor * scale_slope }
}

fn gamma_scale<'a>(a: Value<'a>, x: Value<'a>) -> Value<'a> {
    (a * x.log() - x - lgamma(a)).exp()
}

fn outside_gamma_domain<'a>(a: Value<'a>, x: Value<'a>) -> Value<'a> {
    !(a.gt(0) & x.ge(0))
}

/// The lower tail `P(a, x)`, or the upper tail `Q(a, x)`.
pub fn igamma<'a>(a: Value<'a>, x: Value<'a>, upper: bool) -> Value<'a> {
    let [a, x] = broadcast_all([a, x]);
    let tail = smaller_tail(a, x, false);
    let smaller = (gamma_scale(a, x) * tail.factor).unless(x.eq(0) | x.eq(f64::INFINITY), 0);
    let is_other = if upper { !tail.is_upper } else { tail.is_upper };
    smaller.unless(is_other, 1.0 - smaller).unless(outside_gamma_domain(a, x), f64::NAN)
}

/// The derivative of `P(a, x)` in `a`, divided by `exp(a log x - x) / Γ(a)`.
fn unscaled_slope<'a>(a: Value<'a>, x: Value<'a>) -> Value<'a> {
    let [a, x] = broadcast_all([a, x]);
    let tail = smaller_tail(a, x, true);
    tail.slope.unless(tail.is_upper, -tail.slope)
}

/// The derivative of `P(a, x)` in `a`.
pub fn igamma_slope<'a>(a: Value<'a>, x: Value<'a>) -> Value<'a> {
    (unscaled_slope(a, x) * gamma_scale(a, x)).unless(outside_gamma_domain(a, x), f64::NAN).unless(x.eq(0), 0)
}

/// How a sample `x` of the gamma distribution moves with `a`, at a fixed quantile.
pub fn gamma_sample_slope<'a>(a: Value<'a>, x: Value<'a>) -> Value<'a> {
    (-unscaled_slope(a, x) * x).unless(outside_gamma_domain(a, x), f64::NAN).unless(x.eq(0), 0)
}

/// `I(x; a, b)`, by Lentz's method on the side of the mean where the continued fraction converges fast.
pub fn betainc<'a>(a: Value<'a>, b: Value<'a>, x: Value<'a>) -> Value<'a> {
    let [a, b, x] = broadcast_all([a, b, x]);
    let is_valid = a.gt(0) & b.gt(0) & x.ge(0) & x.le(1);
    let flips = x.gt((a + 1.0) / (a + b + 2.0));
    let (log_x, log_rest) = (x.log(), (-x).log1p());
    let scale = (a * log_x + b * log_rest + lgamma(a + b) - lgamma(a) - lgamma(b)).exp();
    let (a, b, x) = (flips.select(b, a), flips.select(a, b), x.unless(flips, 1.0 - x));

    let (epsilon, tiny) = (a.element().epsilon(), a.element().tiny().sqrt());
    let nonzero = |value: Value<'a>| value.unless(value.abs().lt(tiny), tiny);
    let d = 1.0 / nonzero(1.0 - (a + b) * x / (a + 1.0));
    let [fraction, ..] = converge(is_valid, [d, x.full_like(1), d], |m, state| {
        let middle = a + m * 2.0;
        let numerators =
            [m * (b - m) * x / ((middle - 1.0) * middle), -(a + m) * (a + b + m) * x / (middle * (middle + 1.0))];
        let [fraction, c, d] = numerators.into_iter().fold(state, |[fraction, c, d], numerator| {
            let (c, d) = (nonzero(1.0 + numerator / c), 1.0 / nonzero(1.0 + numerator * d));
            [fraction * c * d, c, d]
        });
        ([fraction, c, d], (c * d - 1.0).abs().gt(epsilon))
    });
    let tail = (scale * fraction / a).unless(x.eq(0), 0);
    tail.unless(flips, 1.0 - tail).unless(!is_valid, f64::NAN)
}
