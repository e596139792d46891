//! `tf.StridedSlice`'s indexing, which is Python's: `x[1:, ..., None, -1]`.

use ir::DYNAMIC;
use tf_dialect::semantics::Result;

/// Bit `i` of each mask is about entry `i` of `begin`, `end` and `strides`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Masks {
    /// Entries that start at the first element, whatever `begin` says.
    pub begin: i64,
    /// Entries that run to the last element, whatever `end` says.
    pub end: i64,
    /// The entry that stands for all axes that no other entry has.
    pub ellipsis: i64,
    /// Entries that add an axis of size 1, and use up none of the input's.
    pub new_axis: i64,
    /// Entries that take one element, and drop its axis.
    pub shrink_axis: i64,
}

impl Masks {
    /// From the op's integer attributes.
    pub fn read(attr: impl Fn(&'static str) -> Option<i64>) -> Self {
        let names = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
        let [begin, end, ellipsis, new_axis, shrink_axis] = names.map(|name| attr(name).unwrap_or(0));
        Self { begin, end, ellipsis, new_axis, shrink_axis }
    }
}

/// What is taken from one axis of the input: `count` elements, from `start` on, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisSlice {
    /// `None` if it depends on something unknown.
    pub start: Option<i64>,
    /// The step between the elements taken; negative to go backwards.
    pub stride: i64,
    /// How many elements are taken; [`ir::DYNAMIC`] if that is unknown.
    pub count: i64,
    /// The entry of `begin`, `end` and `strides` that applies; `None` within the ellipsis.
    pub entry: Option<usize>,
}

/// A strided slice with its masks resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// One for each axis of the input.
    pub axes: Vec<AxisSlice>,
    /// The counts, with new axes added and shrunk ones removed.
    pub result: Vec<i64>,
}

/// `begin` and `end` have `None` for an entry that is not known.
pub fn resolve(
    dims: &[i64],
    begin: &[Option<i64>],
    end: &[Option<i64>],
    strides: &[i64],
    masks: Masks,
) -> Result<Slice> {
    let entries = strides.len();
    if begin.len() != entries || end.len() != entries || entries > 63 {
        return Err("needs `begin`, `end` and `strides` of one length, below 64".into());
    }
    let has = |mask: i64, entry: usize| mask >> entry & 1 == 1;
    let mut ellipses = (0..entries).filter(|&entry| has(masks.ellipsis, entry));
    let ellipsis = ellipses.next().unwrap_or(entries);
    if ellipses.next().is_some() {
        return Err("has more than one ellipsis".into());
    }
    let indexed = (0..entries).filter(|&entry| entry != ellipsis && !has(masks.new_axis, entry)).count();
    let Some(skipped) = dims.len().checked_sub(indexed) else {
        return Err(format!("indexes {indexed} axes of a tensor of rank {}", dims.len()));
    };

    let mut slice = Slice { axes: vec![], result: vec![] };
    for entry in 0..entries.max(ellipsis + 1) {
        if entry == ellipsis {
            for &count in &dims[slice.axes.len()..][..skipped] {
                slice.axes.push(AxisSlice { start: Some(0), stride: 1, count, entry: None });
                slice.result.push(count);
            }
        } else if has(masks.new_axis, entry) {
            slice.result.push(1);
        } else if strides[entry] == 0 {
            return Err("has a stride of 0".into());
        } else if has(masks.shrink_axis, entry) {
            let start = index(dims[slice.axes.len()], begin[entry], strides[entry])?;
            slice.axes.push(AxisSlice { start, stride: 1, count: 1, entry: Some(entry) });
        } else {
            let bounds = [(begin[entry], has(masks.begin, entry)), (end[entry], has(masks.end, entry))];
            let (start, count) = range(dims[slice.axes.len()], bounds, strides[entry]);
            slice.axes.push(AxisSlice { start, stride: strides[entry], count, entry: Some(entry) });
            slice.result.push(count);
        }
    }
    Ok(slice)
}

fn index(dim: i64, index: Option<i64>, stride: i64) -> Result<Option<i64>> {
    match index {
        _ if stride < 0 => Err("has a negative stride on a single index".into()),
        Some(index) if dim == DYNAMIC => Ok((index >= 0).then_some(index)),
        Some(index) if !(-dim..dim).contains(&index) => Err(format!("has index {index}, out of range for size {dim}")),
        _ => Ok(index.map(|index| index.rem_euclid(dim))),
    }
}

/// The start and the count, from the two bounds and whether each is left open.
fn range(dim: i64, bounds: [(Option<i64>, bool); 2], stride: i64) -> (Option<i64>, i64) {
    if dim == DYNAMIC {
        return (None, DYNAMIC);
    }
    let (least, greatest) = if stride > 0 { (0, dim) } else { (-1, dim - 1) };
    let extremes = if stride > 0 { [least, greatest] } else { [greatest, least] };
    let [start, end] = [0, 1].map(|side| match bounds[side] {
        (_, true) => Some(extremes[side]),
        (bound, false) => bound.map(|bound| if bound < 0 { bound + dim } else { bound }.clamp(least, greatest)),
    });
    let distance = start.zip(end).map(|(start, end)| ((end - start) * stride.signum()).max(0) as u64);
    (start, distance.map_or(DYNAMIC, |distance| distance.div_ceil(stride.unsigned_abs()) as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_like_python() {
        // x[::-2, ..., None, -1]
        let masks = Masks { begin: 1, end: 1, ellipsis: 2, new_axis: 4, shrink_axis: 8 };
        let slice = resolve(&[5, -1, 3, 4], &[0, 0, 0, -1].map(Some), &[None; 4], &[-2, 1, 1, 1], masks).unwrap();
        assert_eq!(slice.result, [3, -1, 3, 1]);
        assert_eq!(slice.axes.iter().map(|axis| axis.start).collect::<Vec<_>>(), [4, 0, 0, 3].map(Some));
    }
}
