//! The samples that TensorFlow's CPU kernels draw from a Philox key and counter. They use the same stream of bits as
//! its compiler does, but turn them into floats differently.

use super::distributions::box_muller;
use super::generators::philox_block;
use hlo::{Binary, Dim, Element, Span, Value, Window, dims};

/// A key, and a counter whose low word is zero.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub key: Value<'a>,
    pub high_counter: Value<'a>,
}

impl<'a> Stream<'a> {
    /// The blocks at any positions. Adds a last axis of four 32-bit words, held in 64 bits.
    fn blocks(self, positions: Value<'a>) -> Value<'a> {
        let block = philox_block(self.key, positions, self.high_counter);
        positions.builder().stack(&block, positions.rank()).convert(Element::U64)
    }

    /// Uniform samples from the low bits of each word, or for `f64` of each pair: four or two per position.
    fn uniform_blocks(self, positions: Value<'a>, element: Element) -> Value<'a> {
        let (words, last) = (self.blocks(positions), positions.rank());
        let every_other = |start: i64| words.slice_axis(last, Span { stride: 2, ..Span::new(start, 4) });
        let bits = if element == Element::F64 { every_other(0) << 32 | every_other(1) } else { words };
        (bits & ((1 << element.mantissa_bits()) - 1)).convert(element) * element.epsilon()
    }

    /// Enough blocks for a tensor, in order.
    fn leading_blocks(self, element: Element, dims: &[Dim]) -> Value<'a> {
        let blocks = dims.iter().product::<Dim>().div_ceil(per_block(element));
        self.key.builder().iota(Element::U64, &[blocks], 0)
    }

    pub fn uniform(self, element: Element, dims: &[Dim]) -> Value<'a> {
        shaped(self.uniform_blocks(self.leading_blocks(element, dims), element), dims)
    }

    fn normal_blocks(self, positions: Value<'a>, element: Element) -> Value<'a> {
        let uniform = self.uniform_blocks(positions, if element == Element::F64 { element } else { Element::F32 });
        box_muller(uniform.reshape(&dims![uniform.size() / 2, 2]), 1).reshape(uniform.dims())
    }

    pub fn normal(self, element: Element, dims: &[Dim]) -> Value<'a> {
        shaped(self.normal_blocks(self.leading_blocks(element, dims), element), dims).convert(element)
    }

    /// Each block of results has a stretch of the stream to itself, and takes the first samples there that are within
    /// two deviations.
    pub fn truncated_normal(self, element: Element, dims: &[Dim]) -> Value<'a> {
        /// The chance that these hold too few is below 1e-18.
        const BLOCKS_TRIED: i64 = 8;
        let (b, groups, wanted) = (self.key.builder(), self.leading_blocks(element, dims), per_block(element));
        let positions = (groups * (64 * wanted)).expand(&[1]) + b.iota(Element::U64, &[BLOCKS_TRIED], 0);
        let tried = Dim::from(BLOCKS_TRIED * wanted);
        let candidates = self.normal_blocks(positions, element).reshape(&dims![groups.size(), 1, tried]);
        let is_kept = candidates.abs().lt(2);
        let so_far = Window { size: tried, low: tried - 1, ..Window::UNIT };
        let rank = is_kept.convert(Element::S32).pool(Binary::Add, &[Window::UNIT, Window::UNIT, so_far]);
        let is_chosen = is_kept & rank.eq(b.iota(Element::S32, &[wanted, 1], 0) + 1);
        shaped(is_chosen.select(candidates, 0).sum(&[2]), dims).convert(element)
    }
}

fn per_block(element: Element) -> i64 {
    if element == Element::F64 { 2 } else { 4 }
}

fn shaped<'a>(samples: Value<'a>, dims: &[Dim]) -> Value<'a> {
    samples.flatten().crop(&[dims.iter().product()]).reshape(dims)
}
