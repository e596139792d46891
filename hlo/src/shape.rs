//! Tensor types.

use crate::{Dim, Element, Size};
use smallvec::SmallVec;
use std::fmt;

/// The size of each axis, outermost first. A few need no allocation.
pub type Dims = SmallVec<[Dim; 4]>;
/// Sizes, or an index, as numbers.
pub(crate) type Extents = SmallVec<[i64; 4]>;

/// The type of a value under construction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The type of each element.
    pub element: Element,
    /// The true sizes, whatever padding a value is stored with.
    pub dims: Dims,
}

/// The type of a constant, or of a value in a finished program. As in MLIR, a negative size is one that is not static.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorType {
    /// The type of each element.
    pub element: Element,
    /// The size of each axis, outermost first.
    pub dims: SmallVec<[i64; 4]>,
}

impl Shape {
    /// From numbers or from [`Dim`]s.
    pub fn new<S: Size>(element: Element, dims: &[S]) -> Self {
        Self { element, dims: dims.iter().map(|size| size.dim()).collect() }
    }

    /// A shape with no axes, and so one element.
    pub fn scalar(element: Element) -> Self {
        Self { element, dims: Dims::new() }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements.
    pub fn size(&self) -> Dim {
        self.dims.iter().product()
    }

    /// Whether all sizes are numbers.
    pub fn is_static(&self) -> bool {
        self.dims.iter().all(|dim| dim.is_static())
    }

    /// Whether the sizes that are numbers make a [valid](TensorType::is_valid) type.
    pub fn is_valid(&self) -> bool {
        are_valid(self.dims.iter().filter_map(|dim| dim.number()))
    }

    /// The type with -1 for each size that is not a number.
    pub fn tensor_type(&self) -> TensorType {
        TensorType { element: self.element, dims: self.dims.iter().map(|dim| dim.number().unwrap_or(-1)).collect() }
    }
}

fn are_valid(mut dims: impl Iterator<Item = i64>) -> bool {
    dims.try_fold(16i64, |size, dim| if dim < 0 { None } else { size.checked_mul(dim.max(1)) }).is_some()
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_static() {
            return self.tensor_type().fmt(f);
        }
        write!(f, "tensor of {}{:?}", self.element, self.dims)
    }
}

impl TensorType {
    /// The sizes are not checked.
    pub fn new(element: Element, dims: &[i64]) -> Self {
        Self { element, dims: Extents::from_slice(dims) }
    }

    /// A type with no axes, and so one element.
    pub fn scalar(element: Element) -> Self {
        Self::new(element, &[])
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements.
    pub fn size(&self) -> i64 {
        self.dims.iter().fold(1, |size, &dim| size.saturating_mul(dim))
    }

    /// Whether the sizes are static and small enough for any product of them to count bytes in an `i64`.
    pub fn is_valid(&self) -> bool {
        are_valid(self.dims.iter().copied())
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.element == Element::Token {
            return self.element.fmt(f);
        }
        f.write_str("tensor<")?;
        self.dims.iter().try_for_each(|&dim| if dim < 0 { f.write_str("?x") } else { write!(f, "{dim}x") })?;
        write!(f, "{}>", self.element)
    }
}

/// The row-major position of an index.
pub(crate) fn offset(dims: &[i64], index: impl IntoIterator<Item = i64>) -> usize {
    dims.iter().zip(index).fold(0, |offset, (dim, i)| offset * dim + i) as usize
}

/// Visits every index in row-major order.
pub(crate) fn for_each_index(dims: &[i64], mut visit: impl FnMut(&[i64])) {
    let mut index: Extents = dims.iter().map(|_| 0).collect();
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
