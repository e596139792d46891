//! Constant tensors as attributes.
//!
//! MLIR copies and hashes the data of a dense attribute, which is too dear for model weights. Large data therefore
//! stays where it is, held by the session, and MLIR's attribute has only its number.

use bytes::Bytes;
use mlir_sys::*;

use crate::attr::Contents;
use crate::handle::{bytes_of, string_ref};
use crate::{Attr, AttrView, Context, Float, Type, TypeView};

const LARGEST_COPIED_BYTES: usize = 4096;
/// No text can name this dialect, so no other attribute is taken for a large constant.
const LARGE_CONSTANT: &str = "large constant";

/// The contents of a numeric constant.
#[derive(Clone, Debug)]
pub struct Dense<'s> {
    /// A tensor type of static shape.
    pub ty: Type<'s>,
    /// Row-major little-endian elements; those narrower than a byte take one each.
    pub data: Bytes,
    /// Whether `data` holds a single element that stands for all.
    pub splat: bool,
}

impl Type<'_> {
    /// The bytes that one element takes in a [`Dense`], if this is a numeric type or a tensor of one.
    pub fn element_bytes(self) -> Option<usize> {
        match self.element().view() {
            TypeView::Integer { bits, .. } => Some(bits.div_ceil(8) as usize),
            TypeView::Float(format) => Some(format.bits().div_ceil(8) as usize),
            TypeView::Complex(part) if matches!(part.view(), TypeView::Float(_)) => Some(2 * part.element_bytes()?),
            TypeView::Index => Some(8),
            _ => None,
        }
    }
}

impl Float {
    /// The bits of the number of this format that is nearest to `value`.
    pub fn nearest_bits(self, cx: Context, value: f64) -> u64 {
        let (ty, mut bits) = (Type::ranked(&[], Type::float(cx, self)), [0; 8]);
        let width = self.bits().div_ceil(8) as usize;
        // SAFETY: the element is of the tensor's element type, and MLIR stores that many bytes for it.
        bits[..width].copy_from_slice(unsafe {
            let scalar = mlirDenseElementsAttrSplatGet(ty.raw(), Attr::float(cx, value, self).raw());
            std::slice::from_raw_parts(mlirDenseElementsAttrGetRawData(scalar).cast(), width)
        });
        u64::from_le_bytes(bits)
    }
}

impl<'s> Attr<'s> {
    /// A numeric constant from all of its elements, or from one that stands for all.
    /// `None` if the type is not a static numeric tensor, or the data has another length.
    pub fn dense(ty: Type<'s>, data: Bytes) -> Option<Attr<'s>> {
        let (cx, count, width) = (ty.cx(), usize::try_from(ty.num_elements()?).ok()?, ty.element_bytes()?);
        if data.len() != width && Some(data.len()) != count.checked_mul(width) {
            return None;
        }
        let data = match count {
            0 => Bytes::new(),
            _ if data[width..] == data[..data.len() - width] => data.slice(..width),
            _ => data,
        };
        let view = AttrView::Dense(ty.stored_in(cx));
        if data.len() > LARGEST_COPIED_BYTES {
            let (data, number) = cx.hold_buffer(data);
            let raw = Attr::raw_opaque(LARGE_CONSTANT, &number.to_le_bytes(), ty);
            return Some(Attr::with_contents(cx, raw, || (view, Contents::Numbers(data))));
        }
        let is_of_flags = ty.element().is_int(1);
        // SAFETY: the type is a static tensor, the data has a length that suits it, and MLIR copies the data.
        let raw = unsafe {
            if is_of_flags {
                let flags: Vec<i32> = data.iter().map(|&byte| i32::from(byte != 0)).collect();
                mlirDenseElementsAttrBoolGet(ty.raw(), flags.len() as isize, flags.as_ptr())
            } else {
                mlirDenseElementsAttrRawBufferGet(ty.raw(), data.len(), data.as_ptr().cast())
            }
        };
        if raw.ptr.is_null() {
            return None;
        }
        Some(Attr::with_contents(cx, raw, || {
            // A copy does not keep alive the larger buffer that the data may be a part of.
            let copy = data.iter().map(|&byte| if is_of_flags { u8::from(byte != 0) } else { byte }).collect();
            (view, Contents::Numbers(cx.hold_buffer(copy).0))
        }))
    }

    /// A constant of an opaque element type, from all of its elements or from one that stands for all.
    pub fn dense_strings(ty: Type<'s>, strings: &[impl AsRef<[u8]>]) -> Option<Attr<'s>> {
        let (cx, count) = (ty.cx(), ty.num_elements()?);
        if ty.element_bytes().is_some() || (strings.len() != 1 && strings.len() as i64 != count) {
            return None;
        }
        let mut strings: Vec<MlirStringRef> = strings.iter().take(count as usize).map(string_ref).collect();
        // SAFETY: the count suits the type, and MLIR copies the strings.
        let raw = unsafe { mlirDenseElementsAttrStringGet(ty.raw(), strings.len() as isize, strings.as_mut_ptr()) };
        Some(Attr::with_contents(cx, raw, || {
            // SAFETY: the attribute holds one string or all of them, and the context owns those.
            let held: Vec<&[u8]> = unsafe {
                let stored = if count > 0 && mlirDenseElementsAttrIsSplat(raw) { 1 } else { count as isize };
                (0..stored).map(|index| bytes_of(mlirDenseElementsAttrGetStringValue(raw, index))).collect()
            };
            (AttrView::Dense(ty.stored_in(cx)), Contents::Strings(cx.hold_all(&held)))
        }))
    }

    /// The contents of a numeric constant, without copying them.
    pub fn as_dense(self) -> Option<Dense<'s>> {
        let (AttrView::Dense(ty), Contents::Numbers(data)) = (self.view(), self.0.contents) else { return None };
        Some(Dense { ty, data: data.clone(), splat: Some(data.len()) == ty.element_bytes() })
    }

    /// The elements of a constant of strings: one if it stands for all.
    pub fn as_dense_strings(self) -> Option<&'s [&'s [u8]]> {
        if let Contents::Strings(strings) = self.0.contents { Some(strings) } else { None }
    }
}
