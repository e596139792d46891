//! Tensor types.

use crate::Element;
use smallvec::SmallVec;
use std::fmt;

/// Sizes are signed, as in MLIR, which leaves the negative ones for dimensions that are not static. The builder
/// refuses those.
pub type Dims = SmallVec<[i64; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub element: Element,
    pub dims: Dims,
}

impl Shape {
    pub fn new(element: Element, dims: &[i64]) -> Self {
        Self { element, dims: Dims::from_slice(dims) }
    }

    pub fn scalar(element: Element) -> Self {
        Self::new(element, &[])
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements.
    pub fn size(&self) -> i64 {
        self.dims.iter().fold(1, |size, &dim| size.saturating_mul(dim))
    }

    /// Whether the sizes are static and small enough for any product of them to count bytes in an `i64`.
    pub fn is_valid(&self) -> bool {
        self.dims.iter().try_fold(16i64, |size, &dim| size.checked_mul(dim.max(1)).filter(|_| dim >= 0)).is_some()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.element == Element::Token {
            return self.element.fmt(f);
        }
        f.write_str("tensor<")?;
        self.dims.iter().try_for_each(|dim| write!(f, "{dim}x"))?;
        write!(f, "{}>", self.element)
    }
}

/// The row-major position of an index.
pub(crate) fn offset(dims: &[i64], index: impl IntoIterator<Item = i64>) -> usize {
    dims.iter().zip(index).fold(0, |offset, (dim, i)| offset * dim + i) as usize
}

/// Visits every index in row-major order.
pub(crate) fn for_each_index(dims: &[i64], mut visit: impl FnMut(&[i64])) {
    let mut index: Dims = dims.iter().map(|_| 0).collect();
    for _ in 0..dims.iter().product() {
        visit(&index);
        for (i, &dim) in index.iter_mut().zip(dims).rev() {
            *i += 1;
            if *i < dim {
                break;
            }
            *i = 0;
        }
    }
}

/// The axes below `rank` that are not `taken`, in order.
pub fn other_axes(rank: usize, taken: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !taken.contains(axis)).collect()
}
