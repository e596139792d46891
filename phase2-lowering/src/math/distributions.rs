//! Turns random bits into samples, in the way that makes them TensorFlow's.

use super::error_function::{erfc, ndtri};
use hlo::{Builder, Dim, Element, Value};
use std::f64::consts::{FRAC_1_SQRT_2, TAU};

/// The type that samples of a type are drawn in.
pub fn sampling_type(element: Element) -> Element {
    if element == Element::BF16 { Element::F32 } else { element }
}

/// Narrows samples by dropping bits, since rounding could reach the excluded end of their range.
pub fn narrowed(samples: Value, element: Element) -> Value {
    if samples.element() != Element::F32 || element.bits() >= 32 {
        return samples.convert(element);
    }
    let dropped = Element::F32.mantissa_bits() - element.mantissa_bits();
    (samples.bitcast(Element::U32) & (-1i64 << dropped)).bitcast(Element::F32).convert(element)
}

/// Uniform in `[0, 1)`, from bits of the same width.
pub fn unit_interval(bits: Value, element: Element) -> Value {
    let mantissa = i64::from(element.mantissa_bits());
    let fraction = if element == Element::F16 {
        bits & ((1 << mantissa) - 1)
    } else {
        bits >> (i64::from(element.bits()) - mantissa)
    };
    fraction.convert(element) * element.epsilon()
}

/// Uniform in `[low, high)`, from bits of the same width.
pub fn integers<'a>(bits: Value<'a>, low: Value<'a>, high: Value<'a>) -> Value<'a> {
    let [start, end] = [low, high].map(|bound| bound.bitcast(bits.element()));
    (start + bits % (end - start)).bitcast(low.element())
}

/// Turns the pairs of uniform samples along an axis of size two into pairs of standard normal ones.
pub fn box_muller(pairs: Value, axis: usize) -> Value {
    let (radius, angle) = ((pairs.at(axis, 0).max(1e-7).log() * -2.0).sqrt(), pairs.at(axis, 1) * TAU);
    pairs.builder().stack(&[angle.sin() * radius, angle.cos() * radius], axis)
}

/// How XLA divides a tensor into pairs: as neighbours along the first even axis, or else along the longest.
pub struct Pairing<'d> {
    whole: &'d [Dim],
    /// With the divided axis as a count of pairs and then a 2.
    dims: Vec<Dim>,
    /// The axis of `dims` that runs within a pair.
    pub axis: usize,
}

impl<'d> Pairing<'d> {
    /// An open size is an error of the builder's, if the choice of the axis depends on it.
    pub fn of(b: &Builder, whole: &'d [Dim]) -> Self {
        let mut dims = if whole.is_empty() { vec![Dim::ONE] } else { whole.to_vec() };
        let longest = || {
            dims.iter().position(|&dim| dims.len() == 1 || dims.iter().all(|&other| b.number(other) <= b.number(dim)))
        };
        let divided =
            dims.iter().position(|&dim| dims.len() == 1 || b.number(dim % 2) == 0).or_else(longest).unwrap_or(0);
        dims[divided] = (dims[divided] + 1) / 2;
        dims.insert(divided + 1, 2.into());
        Self { whole, dims, axis: divided + 1 }
    }

    /// The shape of the first, or the second, elements of all pairs.
    pub fn dims_of_half(&self) -> Vec<Dim> {
        [&self.dims[..self.axis], &self.dims[self.axis + 1..]].concat()
    }

    /// The whole tensor, from its pairs.
    pub fn unpaired<'a>(&self, pairs: Value<'a>) -> Value<'a> {
        let mut padded = self.dims_of_half();
        padded[self.axis - 1] *= 2;
        pairs.reshape(&padded).crop(if self.whole.is_empty() { &[Dim::ONE] } else { self.whole }).reshape(self.whole)
    }
}

/// Standard normal samples from pairs of `uniform` ones.
pub fn normal<'a>(b: &Builder, dims: &[Dim], uniform: impl FnOnce(&[Dim]) -> Value<'a>) -> Value<'a> {
    let pairing = Pairing::of(b, dims);
    pairing.unpaired(box_muller(uniform(&pairing.dims), pairing.axis))
}

/// Standard normal samples between two bounds, by inverting the distribution function.
pub fn truncated_normal<'a>(uniform: Value<'a>, low: Value<'a>, high: Value<'a>) -> Value<'a> {
    // The function is precise only in its lower tail, so an interval above zero is mirrored.
    let side = low.gt(0).select(low.scalar_like(-1), 1);
    let [from, to] = [low, high].map(|bound| erfc(bound * side * -FRAC_1_SQRT_2) * 0.5);
    let quantile =
        (from + (to - from) * uniform).clamp(uniform.element().tiny(), 1.0 - uniform.element().epsilon() / 2.0);
    (ndtri(quantile) * side).clamp(low, high)
}

/// Noise whose addition to logits makes their maximum a sample of their softmax.
pub fn gumbel(uniform: Value) -> Value {
    -(-uniform.max(uniform.element().tiny()).log()).log()
}
