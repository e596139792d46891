//! The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", with their bits laid
//! out as XLA does. A state is a key and then a counter, in 64-bit words; each generator gives the next one and the bits.

use super::distributions::Pairing;
use hlo::Element::{U32, U64};
use hlo::{Dim, Shape, Value};

/// The low and the high 32 bits.
fn halves(x: Value) -> [Value; 2] {
    [x, x >> 32].map(|half| half.convert(U32))
}

fn joined<'a>(low: Value<'a>, high: Value<'a>) -> Value<'a> {
    low.convert(U64) | high.convert(U64) << 32
}

/// Philox-4x32-10: four 32-bit words for each counter, which comes as its low and its high 64 bits.
pub fn philox_block<'a>(key: Value<'a>, low: Value<'a>, high: Value<'a>) -> [Value<'a>; 4] {
    let ([mut a, mut b], [mut c, mut d]) = (halves(low), halves(high.broadcast_to(low.dims())));
    let [mut key_a, mut key_c] = halves(key);
    for _ in 0..10 {
        let [a_low, a_high] = halves(a.convert(U64) * 0xd251_1f53);
        let [c_low, c_high] = halves(c.convert(U64) * 0xcd9e_8d57);
        [a, b, c, d] = [c_high ^ b ^ key_a, c_low, a_high ^ d ^ key_c, a_low];
        (key_a, key_c) = (key_a + 0x9e37_79b9, key_c + 0xbb67_ae85);
    }
    [a, b, c, d]
}

pub fn philox<'a>(state: Value<'a>, bits: &Shape) -> [Value<'a>; 2] {
    let (builder, key, low) = (state.builder(), state.at(0, 0), state.at(0, 1));
    // In a state of two words, the key is also the counter's high half.
    let high = if state.size().known_ge(3) { state.at(0, 2) } else { key };
    let advanced = |steps: Value<'a>| {
        let sum = low + steps;
        [sum, high + sum.lt(low).convert(U64)]
    };
    let per_block = if bits.element == U64 { 2 } else { 4 };
    let blocks = bits.size().div_ceil(per_block);
    let [lows, highs] = advanced(builder.iota(U64, &[blocks], 0));
    let [a, b, c, d] = philox_block(key, lows, highs);
    let words = if bits.element == U64 { vec![joined(a, b), joined(c, d)] } else { vec![a, b, c, d] };
    let stream = builder.stack(&words, 1).flatten().crop(&[bits.size()]);
    let [next_low, next_high] = advanced(builder.size(U64, blocks));
    let next = builder.stack(&[key, next_low, next_high][..builder.number(state.size()) as usize], 0);
    [next, stream.reshape(&bits.dims).convert(bits.element)]
}

/// Threefry-2x32-20: two 32-bit words for each counter.
fn three_fry_block<'a>(key: Value<'a>, counter: Value<'a>) -> [Value<'a>; 2] {
    const ROTATIONS: [[i64; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let ([first, second], [x, y]) = (halves(key), halves(counter));
    let keys = [first, second, first ^ second ^ 0x1bd1_1bda];
    let (mut x, mut y) = (x + first, y + second);
    for injection in 1..=5 {
        for bits in ROTATIONS[(injection - 1) % 2] {
            x = x + y;
            y = x ^ (y << bits | y >> (32 - bits));
        }
        x = x + keys[injection % 3];
        y = y + (keys[(injection + 1) % 3] + injection as i64);
    }
    [x, y]
}

pub fn three_fry<'a>(state: Value<'a>, bits: &Shape) -> [Value<'a>; 2] {
    let (builder, key, counter) = (state.builder(), state.at(0, 0), state.at(0, 1));
    // A block is one element of 64 bits, or a pair of narrower ones.
    let pairing = Pairing::of(builder, &bits.dims);
    let dims = if bits.element == U64 { bits.dims.to_vec() } else { pairing.dims_of_half() };
    let blocks: Dim = dims.iter().product();
    let [x, y] = three_fry_block(key, counter + builder.iota(U64, &[blocks], 0).reshape(&dims));
    let stream =
        if bits.element == U64 { joined(x, y) } else { pairing.unpaired(builder.stack(&[x, y], pairing.axis)) };
    [builder.stack(&[key, counter + blocks], 0), stream.convert(bits.element)]
}
