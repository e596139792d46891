//! Numeric constants.

use bytes::Bytes;
use half::{bf16, f16};
use ir::{Attr, Context, Dense, Type};

use crate::{DType, TfType};

/// A numeric constant of static shape. Cloning it does not copy its data.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Tensor<'s> {
    ty: Type<'s>,
    data: Bytes,
}

impl<'s> Tensor<'s> {
    /// From all elements, row-major and little-endian, or from one that stands for all. `None` if the length is
    /// neither, or if MLIR has no numeric constants of that type.
    pub fn new(cx: Context<'s>, dtype: DType, shape: &[i64], data: Bytes) -> Option<Tensor<'s>> {
        let ty = dtype.tensor(cx, shape);
        let (count, width) = (usize::try_from(ty.num_elements()?).ok()?, ty.element_bytes()?);
        let fits = data.len() == width || Some(data.len()) == count.checked_mul(width);
        fits.then(|| Tensor { ty, data: if count == 0 { Bytes::new() } else { data } })
    }

    /// Integers, converted to any numeric type but the floats of 8 bits or fewer. One value stands for all.
    #[track_caller]
    pub fn from_ints(cx: Context<'s>, dtype: DType, shape: &[i64], values: &[i64]) -> Tensor<'s> {
        Tensor::encode(cx, dtype, shape, values.iter().map(|&value| (value, value as f64)))
    }

    /// Like [`Tensor::from_ints`].
    #[track_caller]
    pub fn from_floats(cx: Context<'s>, dtype: DType, shape: &[i64], values: &[f64]) -> Tensor<'s> {
        Tensor::encode(cx, dtype, shape, values.iter().map(|&value| (value as i64, value)))
    }

    #[track_caller]
    fn encode(cx: Context<'s>, dtype: DType, shape: &[i64], values: impl Iterator<Item = (i64, f64)>) -> Tensor<'s> {
        let mut data = Vec::new();
        for (int, float) in values {
            match dtype {
                DType::Bool => data.push(u8::from(float != 0.0)),
                DType::F16 => data.extend(f16::from_f64(float).to_le_bytes()),
                DType::BF16 => data.extend(bf16::from_f64(float).to_le_bytes()),
                DType::F32 => data.extend((float as f32).to_le_bytes()),
                DType::F64 => data.extend(float.to_le_bytes()),
                DType::C64 => data.extend([float as f32, 0.0].map(f32::to_le_bytes).as_flattened()),
                DType::C128 => data.extend([float, 0.0].map(f64::to_le_bytes).as_flattened()),
                _ if dtype.is_integer() => data.extend(&int.to_le_bytes()[..dtype.bytes().unwrap_or_default()]),
                _ => panic!("cannot encode {dtype}"),
            }
        }
        Tensor::new(cx, dtype, shape, data.into()).expect("the values do not fit the shape")
    }

    /// Whether [`Tensor::from_ints`] and [`Tensor::from_floats`] take this type.
    pub fn can_encode(dtype: DType) -> bool {
        dtype.is_integer()
            || dtype.is_complex()
            || dtype == DType::Bool
            || (dtype.is_float() && dtype.bytes() > Some(1))
    }

    /// Shares the data of a dense attribute of numbers; `None` for any other.
    pub(crate) fn from_attr(attr: Attr) -> Option<Tensor> {
        attr.as_dense().map(|Dense { ty, data, .. }| Tensor { ty, data })
    }

    /// The dense attribute that a `tf.Const` would hold.
    pub fn to_attr(&self) -> Attr<'s> {
        Attr::dense(self.ty, self.data.clone()).expect("a tensor's data fits its type")
    }

    /// The session that its type belongs to.
    pub fn cx(&self) -> Context<'s> {
        self.ty.cx()
    }

    /// A tensor type of static shape.
    pub fn ty(&self) -> Type<'s> {
        self.ty
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.ty.dtype()
    }

    /// All sizes are known.
    pub fn shape(&self) -> &'s [i64] {
        self.ty.shape().unwrap_or_default()
    }

    /// The number of elements, which for a splat can be huge.
    pub fn len(&self) -> usize {
        self.ty.num_elements().unwrap_or_default() as usize
    }

    /// Whether it has no elements, since one of its sizes is 0.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// Whether one stored element stands for all.
    pub fn is_splat(&self) -> bool {
        self.data.len() == self.width()
    }

    /// The stored elements: all, or one if [`Tensor::is_splat`].
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The same elements in another shape of as many.
    pub fn reshaped(&self, shape: &[i64]) -> Option<Tensor<'s>> {
        let ty = self.ty.with_shape(shape);
        (ty.num_elements() == self.ty.num_elements()).then(|| Tensor { ty, data: self.data.clone() })
    }

    /// The bytes of an element, by its row-major index.
    pub fn element(&self, index: usize) -> &[u8] {
        if self.is_splat() { &self.data } else { &self.data[index * self.width()..][..self.width()] }
    }

    /// An element of an integer or boolean tensor.
    pub fn int(&self, index: usize) -> Option<i64> {
        let dtype = self.dtype();
        if index >= self.len() || !(dtype.is_integer() || dtype == DType::Bool) {
            return None;
        }
        let (element, mut bytes) = (self.element(index), [0; 8]);
        bytes[..element.len()].copy_from_slice(element);
        let ir::TypeView::Integer { bits, .. } = self.ty.element().view() else { return None };
        let (value, unused) = (i64::from_le_bytes(bytes), 64 - bits);
        Some(if dtype.is_signed() { (value << unused) >> unused } else { value })
    }

    /// An element of a real tensor, other than of floats of 8 bits or fewer.
    pub fn float(&self, index: usize) -> Option<f64> {
        if index >= self.len() {
            return None;
        }
        let element = self.element(index);
        Some(match self.dtype() {
            DType::F16 => f16::from_le_bytes(element.try_into().ok()?).into(),
            DType::BF16 => bf16::from_le_bytes(element.try_into().ok()?).into(),
            DType::F32 => f32::from_le_bytes(element.try_into().ok()?).into(),
            DType::F64 => f64::from_le_bytes(element.try_into().ok()?),
            DType::U64 => self.int(index)? as u64 as f64,
            _ => self.int(index)? as f64,
        })
    }

    /// All elements of an integer or boolean tensor; `None` for a splat too large to spell out.
    pub fn ints(&self) -> Option<Vec<i64>> {
        const LARGEST_SPLAT: usize = 1 << 20;
        if self.is_splat() && self.len() > LARGEST_SPLAT {
            return None;
        }
        (0..self.len()).map(|index| self.int(index)).collect()
    }

    /// The only element of an integer or boolean tensor.
    pub fn only_int(&self) -> Option<i64> {
        if self.len() == 1 { self.int(0) } else { None }
    }

    fn width(&self) -> usize {
        self.ty.element_bytes().unwrap_or_default()
    }
}
