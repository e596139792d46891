//! The Fourier transform of a length that is not a number, which XLA's instruction cannot take.
//!
//! Bluestein's identity `2jk = j² + k² - (k - j)²` makes the transform a convolution with a chirp, and a convolution
//! may be padded to any length. We choose one with three known factors, so that its own transforms are three products
//! with small matrices.

use hlo::{Builder, Dim, Element, Span, Value};
use std::f64::consts::TAU;

/// The most that each of the first two factors is.
const RADIX: i64 = 64;

/// Transforms the last axis of a complex tensor.
pub fn transform(x: Value, is_inverse: bool) -> Value {
    let (b, element, last) = (x.builder(), x.element(), x.rank() - 1);
    let size = x.dim(last);
    if is_inverse {
        return transform(x.conj(), false).conj() / b.size(element.real(), size).convert(element);
    }
    let needed = size * 2;
    let factors = [needed.min(RADIX), needed.div_ceil(RADIX).min(RADIX), needed.div_ceil(RADIX * RADIX)];
    let padded: Dim = factors.iter().product();
    let chirp = |position| root_of_unity(Value::square(position), size * 2, element);
    let own_chirp = chirp(b.iota(Element::S64, &[size], 0));
    let around = b.iota(Element::S64, &[padded], 0);
    let kernel = chirp(around.min(padded - around)).conj();

    let signal = (x * own_chirp).pad_axis(x.scalar_like(0), last, 0, padded - size);
    let product = by_factors(signal, &factors) * by_factors(kernel, &factors);
    let convolved = by_factors(product.conj(), &factors).conj() / b.size(element.real(), padded).convert(element);
    convolved.slice_axis(last, Span::new(0, size)) * own_chirp
}

/// `exp(-2πi power / order)`, with the angle reduced while it is still an integer.
fn root_of_unity(power: Value, order: Dim, element: Element) -> Value {
    let angle = (power % order).convert(element.real()) / order * -TAU;
    angle.cos().complex(angle.sin())
}

/// The matrix of the root of unity to the power of row times column.
fn powers(b: &Builder, dims: [Dim; 2], order: Dim, element: Element) -> Value<'_> {
    root_of_unity(b.iota(Element::S64, &dims, 0) * b.iota(Element::S64, &dims, 1), order, element)
}

/// Cooley and Tukey's transform of the last axis, whose size is the product of `factors`.
fn by_factors<'a>(x: Value<'a>, factors: &[Dim]) -> Value<'a> {
    let Some((&first, others)) = factors.split_first() else { return x };
    let (b, element, last) = (x.builder(), x.element(), x.rank() - 1);
    let rest: Dim = others.iter().product();
    let columns = x.reshape(&[&x.dims()[..last], &[first, rest]].concat());
    let transformed = super::times_matrix(columns, last, powers(b, [first, first], first, element));
    let twiddled = transformed * powers(b, [rest, first], first * rest, element);
    by_factors(twiddled.matrix_transpose(), others).matrix_transpose().reshape(x.dims())
}
