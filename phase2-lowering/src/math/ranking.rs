//! The element of a given rank, without a sort: XLA counts much faster than it sorts.

use hlo::{Element, Value};

/// The element that an ascending sort of the last axis would put at `position`.
///
/// Its key is found one bit at a time from the top, as the greatest that at most `position` keys are below.
pub fn nth_least<'a>(x: Value<'a>, position: Value<'a>) -> Value<'a> {
    let (b, last, keys) = (x.builder(), x.rank() - 1, ordered_bits(x));
    let decide = |_, [found, bit]: [Value<'a>; 2]| {
        let tried = found | bit;
        let below = keys.lt(tried.expand(&[last])).convert(Element::S32).sum(&[last]);
        [below.le(position).select(tried, found), bit >> 1]
    };
    let start = [b.zeros(keys.element(), &x.dims()[..last]), top_bit(keys)];
    let [found, _] = b.for_loop(i64::from(keys.element().bits()), start, decide);
    match x.element() {
        float if float.is_float() => found.ge(top_bit(found)).select(found ^ top_bit(found), !found).bitcast(float),
        signed if signed.is_signed() => (found ^ top_bit(found)).bitcast(signed),
        _ => found,
    }
}

/// Unsigned integers in the total order of the numbers.
fn ordered_bits(x: Value) -> Value {
    let bits = x.bitcast(x.element().unsigned());
    match x.element() {
        float if float.is_float() => bits.lt(top_bit(bits)).select(bits ^ top_bit(bits), !bits),
        signed if signed.is_signed() => bits ^ top_bit(bits),
        _ => bits,
    }
}

fn top_bit(like: Value) -> Value {
    like.scalar_like(1) << i64::from(like.element().bits() - 1)
}
