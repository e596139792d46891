//! Constant tensors as attributes.
//!
//! MLIR copies and hashes the data of a dense attribute, which is too dear for model weights. Large data
//! therefore stays where it is, in a table here, and the attribute holds only its index.

use std::sync::RwLock;

use bytes::Bytes;
use mlir_sys::*;

use crate::handle::{bytes_of, string_ref};
use crate::{Attr, Float, Type, TypeView};

const BLOB_DIALECT: &str = "bridge_blob";
const LARGEST_COPIED_BYTES: usize = 4096;

static BLOBS: RwLock<Vec<Bytes>> = RwLock::new(Vec::new());

/// The contents of a numeric constant.
#[derive(Clone, Debug)]
pub struct Dense {
    /// A tensor type of static shape.
    pub ty: Type,
    /// Row-major little-endian elements; those narrower than a byte take one each.
    pub data: Bytes,
    /// Whether `data` holds a single element that stands for all.
    pub splat: bool,
}

impl Type {
    /// The bytes that one element takes in a [`Dense`], if this is a numeric type or a tensor of one.
    pub fn element_bytes(self) -> Option<usize> {
        match self.element().view() {
            TypeView::Integer { bits, .. } => Some(bits.div_ceil(8) as usize),
            TypeView::Float(format) => Some(format.bits().div_ceil(8) as usize),
            TypeView::Complex(part) => Some(2 * part.element_bytes()?),
            TypeView::Index => Some(8),
            _ => None,
        }
    }
}

impl Attr {
    /// A numeric constant from all of its elements, or from one that stands for all.
    /// `None` if the type is not a static numeric tensor, or the data has another length.
    pub fn dense(ty: Type, data: Bytes) -> Option<Attr> {
        let (count, width) = (usize::try_from(ty.num_elements()?).ok()?, ty.element_bytes()?);
        if data.len() != width && Some(data.len()) != count.checked_mul(width) {
            return None;
        }
        let data = match count {
            0 => Bytes::new(),
            _ if data[width..] == data[..data.len() - width] => data.slice(..width),
            _ => data,
        };
        if data.len() > LARGEST_COPIED_BYTES {
            let mut blobs = BLOBS.write().expect("pushing does not panic");
            blobs.push(data);
            return Some(Attr::opaque(BLOB_DIALECT, (blobs.len() - 1).to_le_bytes(), Some(ty)));
        }
        // SAFETY: the type is a static tensor, the data has a length that suits it, and MLIR copies the data.
        Attr::from_nullable(unsafe {
            if ty.element() == Type::int(1) {
                let flags: Vec<i32> = data.iter().map(|&byte| i32::from(byte != 0)).collect();
                mlirDenseElementsAttrBoolGet(ty.raw(), flags.len() as isize, flags.as_ptr())
            } else {
                mlirDenseElementsAttrRawBufferGet(ty.raw(), data.len(), data.as_ptr().cast())
            }
        })
    }

    /// A scalar constant, rounded by MLIR to any format.
    pub fn dense_float(value: f64, format: Float) -> Attr {
        let ty = Type::ranked(&[], Type::float(format));
        // SAFETY: the element is of the tensor's element type.
        Attr::from_raw(unsafe { mlirDenseElementsAttrSplatGet(ty.raw(), Attr::float(value, format).raw()) })
    }

    /// A constant of an opaque element type, from all of its elements or from one that stands for all.
    pub fn dense_strings(ty: Type, strings: &[impl AsRef<[u8]>]) -> Option<Attr> {
        let count = ty.num_elements()?;
        if ty.element_bytes().is_some() || (strings.len() != 1 && strings.len() as i64 != count) {
            return None;
        }
        let mut strings: Vec<MlirStringRef> = strings.iter().take(count as usize).map(string_ref).collect();
        // SAFETY: the count suits the type, and MLIR copies the strings.
        Attr::from_nullable(unsafe {
            mlirDenseElementsAttrStringGet(ty.raw(), strings.len() as isize, strings.as_mut_ptr())
        })
    }

    /// The contents of a numeric constant, without copying them.
    pub fn as_dense(self) -> Option<Dense> {
        let crate::AttrView::Dense(ty) = self.view() else { return None };
        let width = ty.element_bytes()?;
        if let Some(data) = self.blob() {
            return Some(Dense { ty, data, splat: false });
        }
        let (stored, splat) = self.stored_elements(ty)?;
        // SAFETY: a dense attribute stores that many elements, for ever; booleans are read through their getter.
        let data = unsafe {
            if stored == 0 {
                Bytes::new()
            } else if ty.element() == Type::int(1) {
                (0..stored).map(|i| u8::from(mlirDenseElementsAttrGetBoolValue(self.raw(), i as isize))).collect()
            } else {
                Bytes::from_static(std::slice::from_raw_parts(
                    mlirDenseElementsAttrGetRawData(self.raw()).cast(),
                    stored * width,
                ))
            }
        };
        Some(Dense { ty, data, splat })
    }

    /// The elements of a constant of strings: one if it stands for all.
    pub fn as_dense_strings(self) -> Option<Vec<&'static [u8]>> {
        let crate::AttrView::Dense(ty) = self.view() else { return None };
        let (stored, _) = self.stored_elements(ty).filter(|_| ty.element_bytes().is_none())?;
        // SAFETY: a dense attribute that is not numeric holds strings, which the context owns.
        Some(
            (0..stored)
                .map(|i| unsafe { bytes_of(mlirDenseElementsAttrGetStringValue(self.raw(), i as isize)) })
                .collect(),
        )
    }

    fn stored_elements(self, ty: Type) -> Option<(usize, bool)> {
        let count = ty.num_elements()? as usize;
        // SAFETY: the callers pass a dense attribute that is not a blob.
        let splat = count > 0 && unsafe { mlirDenseElementsAttrIsSplat(self.raw()) };
        Some((if splat { 1 } else { count }, splat))
    }

    pub(crate) fn blob(self) -> Option<Bytes> {
        // SAFETY: the getters follow the test for their kind.
        let index = unsafe {
            let raw = self.raw();
            if !mlirAttributeIsAOpaque(raw)
                || bytes_of(mlirOpaqueAttrGetDialectNamespace(raw)) != BLOB_DIALECT.as_bytes()
            {
                return None;
            }
            usize::from_le_bytes(bytes_of(mlirOpaqueAttrGetData(raw)).try_into().ok()?)
        };
        BLOBS.read().expect("pushing does not panic").get(index).cloned()
    }
}
