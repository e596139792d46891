//! What ops mean, apart from any IR: shared by phase 1 and lowering.
//!
//! Sizes are `i64`, with [`ir::DYNAMIC`] for one that is not known. An error is the end of a sentence that begins
//! with the op's name.

pub mod optimizers;
pub mod window;

use ir::DYNAMIC;

/// The error continues a sentence that starts with the op, as in "has a stride of 0".
pub type Result<T> = std::result::Result<T, String>;

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    let valid = usize::try_from(position).ok().filter(|&position| position < rank);
    valid.ok_or_else(|| format!("has axis {axis}, which is out of range for rank {rank}"))
}

/// Axes that may count from the end, sorted and without repeats.
pub fn axis_set(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut set = axes.iter().map(|&each| axis(each, rank)).collect::<Result<Vec<_>>>()?;
    set.sort_unstable();
    set.dedup();
    Ok(set)
}

/// The size of an axis in a shape that is padded with leading ones to `rank`.
fn aligned(dims: &[i64], rank: usize, axis: usize) -> i64 {
    (axis + dims.len()).checked_sub(rank).map_or(1, |own| dims[own])
}

/// The shape that two shapes broadcast to.
pub fn broadcast(a: &[i64], b: &[i64]) -> Result<Vec<i64>> {
    let rank = a.len().max(b.len());
    let size = |axis| match (aligned(a, rank, axis), aligned(b, rank, axis)) {
        (1, size) | (size, 1) | (DYNAMIC, size) | (size, DYNAMIC) => Ok(size),
        (x, y) if x == y => Ok(x),
        _ => Err(format!("has shapes {a:?} and {b:?}, which do not broadcast together")),
    };
    (0..rank).map(size).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_sizes_broadcast_to_what_is_known() {
        assert_eq!(broadcast(&[-1, 1, -1], &[4, -1, 1]), Ok(vec![4, -1, -1]));
        assert!(broadcast(&[2], &[3]).is_err());
    }
}
