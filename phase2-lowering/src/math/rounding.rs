//! Products and quotients that round as written, for results that a comparison or a `floor` makes sensitive to their
//! last bit, such as whether a sample lies on the edge of an image or past it.

use hlo::{Element, Operand, Value};

/// XLA would fuse a product into the sum that follows and round once. The clamp stands between them.
pub fn product<'a>(x: Value<'a>, y: impl Operand<'a>) -> Value<'a> {
    let (least, greatest) = x.element().finite_range();
    (x * y).clamp(least, greatest)
}

/// XLA divides by a constant by multiplying with its reciprocal. In 64 bits that error does not reach an `f32`.
pub fn quotient<'a>(x: Value<'a>, y: impl Operand<'a>) -> Value<'a> {
    (x.convert(Element::F64) / y.beside(x).convert(Element::F64)).convert(x.element())
}
