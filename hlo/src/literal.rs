//! Constant tensors.

use crate::error::ensure;
use crate::{Element, Result, Scalar, TensorType};
use bytes::Bytes;

/// A constant tensor: little-endian elements in row-major order, or a single element that fills the shape.
/// Cloning shares the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal {
    pub(crate) shape: TensorType,
    pub(crate) data: Bytes,
}

impl Literal {
    /// Fails unless `data` holds all elements, or one that stands for all.
    pub fn new(shape: TensorType, data: Bytes) -> Result<Self> {
        ensure!(shape.is_valid(), "{shape} is not a valid type for a constant");
        let width = shape.element.bytes();
        let fits = data.len() == width || data.len() == shape.size() as usize * width;
        ensure!(fits, "{} bytes do not make a {shape}", data.len());
        Ok(Self { shape, data })
    }

    /// `values` must hold every element, or just one.
    pub(crate) fn from_scalars(shape: TensorType, values: impl IntoIterator<Item = Scalar>) -> Self {
        let mut data = Vec::new();
        for value in values {
            data.extend_from_slice(&shape.element.encode(value).to_le_bytes()[..shape.element.bytes()]);
        }
        Self { shape, data: data.into() }
    }

    /// Its type, whose sizes are all static.
    pub fn shape(&self) -> &TensorType {
        &self.shape
    }

    /// The type of each element.
    pub fn element(&self) -> Element {
        self.shape.element
    }

    /// The size of each axis, outermost first.
    pub fn dims(&self) -> &[i64] {
        &self.shape.dims
    }

    /// The number of elements, however few are stored.
    pub fn size(&self) -> usize {
        self.shape.size() as usize
    }

    /// The stored bytes: one element if this [`is_splat`](Self::is_splat).
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// Whether one stored element stands for all.
    pub fn is_splat(&self) -> bool {
        self.data.len() == self.element().bytes()
    }

    pub(crate) fn raw(&self, position: usize) -> &[u8] {
        let width = self.element().bytes();
        if self.is_splat() { &self.data } else { &self.data[position * width..][..width] }
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Scalar {
        self.element().decode(self.raw(position))
    }

    /// Every element in row-major order, with a splat spelled out.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        (0..self.size()).map(|position| self.get(position))
    }

    /// Like [`Literal::scalars`], each rounded towards zero.
    pub fn ints(&self) -> Vec<i64> {
        self.scalars().map(|scalar| scalar.int() as i64).collect()
    }

    /// The bytes of every element, with a splat written out.
    pub fn dense_data(&self) -> Vec<u8> {
        if self.is_splat() { self.data.repeat(self.size()) } else { self.data.to_vec() }
    }
}
