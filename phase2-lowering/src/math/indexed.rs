//! Reads and writes at positions that are known only at run time, for shapes that need no check.

use hlo::{Binary, Dim, Indexing, Value};

/// The slice at a position of the first axis, without that axis.
pub fn element<'a>(x: Value<'a>, position: Value<'a>) -> Value<'a> {
    x.dynamic_slice_axis(0, position, 1).squeeze(&[0])
}

/// Replaces what [`element`] reads.
pub fn with_element<'a>(x: Value<'a>, position: Value<'a>, new: Value<'a>) -> Value<'a> {
    x.dynamic_update_axis(0, position, new.expand(&[0]))
}

/// Indexing in which the last axis of `addresses` lists positions along the first `depth` axes of `x`.
pub fn leading(x: Value, addresses: Value, depth: usize) -> Indexing {
    let index_axis = addresses.rank() - 1;
    Indexing {
        window_axes: (index_axis..index_axis + x.rank() - depth).collect(),
        collapsed_axes: (0..depth).collect(),
        indexed_axes: (0..depth).collect(),
        index_axis,
        ..Indexing::default()
    }
}

/// Positions along `N` axes, which are broadcast together, in a new last axis.
fn addresses<const N: usize>(place: [Value; N]) -> Value {
    let parts = super::broadcast_all(place.map(|part| part.convert(hlo::Element::S32)));
    parts[0].builder().stack(&parts, parts[0].rank())
}

/// The slices at positions along the first `N` axes, which are clamped.
pub fn read_at<'a, const N: usize>(x: Value<'a>, place: [Value<'a>; N]) -> Value<'a> {
    let addresses = addresses(place);
    x.gather(addresses, leading(x, addresses, N), &[&[Dim::ONE; N], &x.dims()[N..]].concat())
}

/// Adds slices at positions along the first `N` axes. Those outside are dropped.
pub fn added_at<'a, const N: usize>(x: Value<'a>, place: [Value<'a>; N], terms: Value<'a>) -> Value<'a> {
    let addresses = addresses(place);
    x.scatter(addresses, terms, leading(x, addresses, N), x.builder().combiner(Binary::Add, x.element()))
}

/// Replaces elements of a vector. Positions outside it are dropped.
pub fn with_elements<'a>(x: Value<'a>, positions: Value<'a>, new: Value<'a>) -> Value<'a> {
    let addresses = addresses([positions]);
    x.scatter(addresses, new, leading(x, addresses, 1), x.builder().computation(&[x.element(); 2], |p| vec![p[1]]))
}
