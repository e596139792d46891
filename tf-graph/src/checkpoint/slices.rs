//! Boxes within a tensor: how a checkpoint names them, and copying between them.

use std::ops::Range;

use ir::Few;
use proto::tensorflow::TensorSliceProto;
use proto::tensorflow::tensor_slice_proto::extent::HasLengthHack;

/// A range along each axis.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Slice(Few<Range<i64>>);

impl Slice {
    pub fn whole(shape: &[i64]) -> Slice {
        Slice(shape.iter().map(|&size| 0..size).collect())
    }

    /// From a start and a length for each axis, where a length of -1 is the whole axis.
    pub fn new(shape: &[i64], extents: &[(i64, i64)]) -> Option<Slice> {
        let range = |(&size, &(start, length)): (&i64, &(i64, i64))| {
            let end = if length == -1 { size } else { start.checked_add(length)? };
            (0 <= start && start <= end && end <= size).then_some(start..end)
        };
        if shape.len() != extents.len() {
            return None;
        }
        Some(Slice(shape.iter().zip(extents).map(range).collect::<Option<_>>()?))
    }

    /// Reads the text that a restore op is given: the whole shape and the extents, as in `10 20 0,5:-`.
    pub fn parse(shape: &[i64], text: &str) -> Option<Slice> {
        let Some((sizes, extents)) = text.rsplit_once(' ') else { return text.is_empty().then(|| Slice::whole(shape)) };
        let extent = |text: &str| match text.split_once(',') {
            Some((start, length)) => start.parse().ok().zip(length.parse().ok()),
            None => (text == "-").then_some((0, -1)),
        };
        let agrees = sizes.split_whitespace().map(|size| size.parse().ok()).eq(shape.iter().map(|&size| Some(size)));
        if !agrees {
            return None;
        }
        let extents: Few<_> = extents.split(':').map(extent).collect::<Option<_>>()?;
        Slice::new(shape, &extents)
    }

    pub fn shape(&self) -> Few<i64> {
        self.0.iter().map(|range| (range.end - range.start).max(0)).collect()
    }

    pub fn volume(&self) -> usize {
        self.shape().iter().product::<i64>() as usize
    }

    pub fn intersection(&self, other: &Slice) -> Slice {
        Slice(self.0.iter().zip(&other.0).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect())
    }

    /// Copies the elements that this slice, held in `to`, shares with `source`, held in `from`.
    pub fn copy_from(&self, to: &mut [u8], source: &Slice, from: &[u8], width: usize) {
        let shared = self.intersection(source);
        if shared.volume() == 0 {
            return;
        }
        let sizes = shared.shape();
        let row = sizes.last().map_or(1, |&size| size as usize);
        let mut at: Few<i64> = shared.0.iter().map(|range| range.start).collect();
        for _ in 0..shared.volume() / row {
            to[self.offset(&at) * width..][..row * width]
                .copy_from_slice(&from[source.offset(&at) * width..][..row * width]);
            for (index, range) in at.iter_mut().zip(&shared.0).rev().skip(1) {
                *index = if *index + 1 < range.end { *index + 1 } else { range.start };
                if *index != range.start {
                    break;
                }
            }
        }
    }

    fn offset(&self, at: &[i64]) -> usize {
        self.0.iter().zip(at).fold(0, |offset, (range, at)| offset * (range.end - range.start) + (at - range.start))
            as usize
    }
}

pub fn extents(slice: &TensorSliceProto) -> Few<(i64, i64)> {
    let length = |length: Option<HasLengthHack>| length.map_or(-1, |HasLengthHack::Length(length)| length);
    slice.extent.iter().map(|extent| (extent.start, length(extent.has_length_hack))).collect()
}

/// The index key of one slice of a tensor, in an encoding that sorts as its parts do.
pub fn key(name: &[u8], extents: &[(i64, i64)]) -> Vec<u8> {
    let mut key = vec![0];
    for &byte in name {
        key.push(byte);
        if matches!(byte, 0 | 0xff) {
            key.push(!byte);
        }
    }
    key.extend([0, 1]);
    key.extend(if extents.is_empty() { vec![0] } else { vec![1, extents.len() as u8] });
    for number in extents.iter().flat_map(|&(start, length)| [start, length]) {
        // As few bytes as hold the number with its sign at 7 bits each; the spare bits count the bytes.
        let bytes = (65 - (number ^ (number >> 63)).leading_zeros()).div_ceil(7) as usize;
        let marked = i128::from(number) ^ (((1 << bytes) - 1) << (7 * bytes));
        key.extend(&marked.to_be_bytes()[16 - bytes..]);
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_keys_grow_a_byte_at_64() {
        assert_eq!(key(b"w", &[(63, 64), (0, -1)]), b"\0w\0\x01\x01\x02\xbf\xc0\x40\x80\x7f");
    }

    #[test]
    fn copies_only_the_shared_elements() {
        let (whole, part) = (Slice::whole(&[3, 3]), Slice::parse(&[3, 3], "3 3 1,2:0,2").unwrap());
        let mut data = [0; 9];
        whole.copy_from(&mut data, &part, &[1, 2, 3, 4], 1);
        assert_eq!(data, [0, 0, 0, 1, 2, 0, 3, 4, 0]);
    }
}
