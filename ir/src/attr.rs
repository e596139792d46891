//! Attributes: the constant data of ops.

use std::cell::RefCell;

use mlir_sys::*;
use smallvec::SmallVec;

use crate::context::context;
use crate::handle::{bytes_of, string_ref};
use crate::{Facts, Few, Float, Map, Name, Signedness, Type, TypeView};

handle! {
    /// An interned attribute.
    Attr(MlirAttribute)
}

/// The parts of an attribute.
#[derive(Clone, Copy, Debug)]
pub enum AttrView {
    Unit,
    Bool(bool),
    /// An unsigned value above `i64::MAX` wraps around.
    Int(i64, Type),
    Float(f64, Type),
    String(&'static [u8]),
    Type(Type),
    Array(&'static [Attr]),
    /// Sorted by name.
    Dict(&'static [(Name, Attr)]),
    /// `@root`, or `@root::@nested` in a nested module.
    Symbol {
        root: &'static str,
        nested: &'static [Attr],
    },
    /// `array<i32: 1, 2>`, with its element type.
    IntArray(&'static [i64], Type),
    /// A constant tensor; see [`Attr::as_dense`] and [`Attr::as_dense_strings`].
    Dense(Type),
    /// `#dialect.data`, with a type if it has one.
    Opaque {
        dialect: &'static str,
        data: &'static [u8],
        ty: Option<Type>,
    },
    Other,
}

impl Attr {
    pub fn unit() -> Attr {
        // SAFETY: live context.
        Attr::from_raw(unsafe { mlirUnitAttrGet(context()) })
    }

    /// An integer of the given integer or index type.
    pub fn int(value: i64, ty: Type) -> Attr {
        assert!(matches!(ty.view(), TypeView::Integer { .. } | TypeView::Index));
        // SAFETY: the type was just checked.
        Attr::from_raw(unsafe { mlirIntegerAttrGet(ty.raw(), value) })
    }

    pub fn float(value: f64, format: Float) -> Attr {
        // SAFETY: the type is a float type.
        Attr::from_raw(unsafe { mlirFloatAttrDoubleGet(context(), Type::float(format).raw(), value) })
    }

    /// A string, which need not be UTF-8.
    pub fn string(bytes: impl AsRef<[u8]>) -> Attr {
        // SAFETY: MLIR copies the bytes.
        Attr::from_raw(unsafe { mlirStringAttrGet(context(), string_ref(&bytes)) })
    }

    /// `[a, b]`; from `i64`s, TensorFlow's `list(int)`, and from `&str`s its `list(string)`.
    pub fn array(items: impl IntoIterator<Item = impl Into<Attr>>) -> Attr {
        let items: Few<Attr> = items.into_iter().map(Into::into).collect();
        // SAFETY: `Attr` has the layout of `MlirAttribute`, and MLIR copies the list.
        Attr::from_raw(unsafe { mlirArrayAttrGet(context(), items.len() as isize, items.as_ptr().cast()) })
    }

    /// `{a = 1}`. Of entries with the same name, the last counts.
    pub fn dict(entries: impl IntoIterator<Item = (impl Into<Name>, Attr)>) -> Attr {
        let entries: SmallVec<[(Name, Attr); 12]> =
            entries.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Attr::dict_of(&entries)
    }

    /// Ops repeat a few dictionaries, and finding one here is much faster than having MLIR sort and intern it.
    pub(crate) fn dict_of(entries: &[(Name, Attr)]) -> Attr {
        type Known = Map<Box<[(Name, Attr)]>, Attr>;
        thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
        KNOWN.with_borrow_mut(|known| {
            known.get(entries).copied().unwrap_or_else(|| {
                let mut sorted = entries.to_vec();
                sorted.sort_by_key(|entry| entry.0.as_str());
                let last_of_each = sorted.chunk_by(|a, b| a.0 == b.0).map(|same| same[same.len() - 1]);
                let raw: Vec<_> = last_of_each
                    .map(|(name, value)| MlirNamedAttribute { name: name.raw(), attribute: value.raw() })
                    .collect();
                // SAFETY: MLIR copies the list, whose names are distinct.
                let dictionary =
                    Attr::from_raw(unsafe { mlirDictionaryAttrGet(context(), raw.len() as isize, raw.as_ptr()) });
                *known.entry(entries.into()).or_insert(dictionary)
            })
        })
    }

    pub fn empty_dict() -> Attr {
        Attr::dict_of(&[])
    }

    /// `@name`
    pub fn symbol(name: &str) -> Attr {
        // SAFETY: MLIR copies the name.
        Attr::from_raw(unsafe { mlirFlatSymbolRefAttrGet(context(), string_ref(name)) })
    }

    /// `@root::@a::@b`
    pub fn nested_symbol(root: &str, path: &[&str]) -> Attr {
        let path: Few<MlirAttribute> = path.iter().map(|name| Attr::symbol(name).raw()).collect();
        // SAFETY: the path holds flat symbols, and MLIR copies it.
        Attr::from_raw(unsafe { mlirSymbolRefAttrGet(context(), string_ref(root), path.len() as isize, path.as_ptr()) })
    }

    /// `array<i32: 1, 2>`, the form of `operandSegmentSizes`.
    pub fn i32_array(values: &[i32]) -> Attr {
        // SAFETY: MLIR copies the values.
        Attr::from_raw(unsafe { mlirDenseI32ArrayGet(context(), values.len() as isize, values.as_ptr()) })
    }

    /// `array<i64: 1, 2>`
    pub fn i64_array(values: &[i64]) -> Attr {
        // SAFETY: MLIR copies the values.
        Attr::from_raw(unsafe { mlirDenseI64ArrayGet(context(), values.len() as isize, values.as_ptr()) })
    }

    /// `#dialect.data`
    pub fn opaque(dialect: &str, data: impl AsRef<[u8]>, ty: Option<Type>) -> Attr {
        let (data, ty) = (data.as_ref(), ty.unwrap_or_else(Type::none));
        // SAFETY: MLIR copies both strings.
        Attr::from_raw(unsafe {
            mlirOpaqueAttrGet(context(), string_ref(dialect), data.len() as isize, data.as_ptr().cast(), ty.raw())
        })
    }

    #[inline]
    pub fn view(self) -> AttrView {
        static VIEWS: Facts<AttrView> = Facts::new();
        *VIEWS.get(self.id(), || self.decode())
    }

    pub fn as_bool(self) -> Option<bool> {
        if let AttrView::Bool(value) = self.view() { Some(value) } else { None }
    }

    pub fn as_int(self) -> Option<i64> {
        if let AttrView::Int(value, _) = self.view() { Some(value) } else { None }
    }

    pub fn as_float(self) -> Option<f64> {
        if let AttrView::Float(value, _) = self.view() { Some(value) } else { None }
    }

    #[inline]
    pub fn as_bytes(self) -> Option<&'static [u8]> {
        // SAFETY: the getter follows the test for its kind, and the context owns the bytes.
        unsafe { mlirAttributeIsAString(self.raw()).then(|| bytes_of(mlirStringAttrGetValue(self.raw()))) }
    }

    /// A string that is valid UTF-8.
    pub fn as_str(self) -> Option<&'static str> {
        std::str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_type(self) -> Option<Type> {
        if let AttrView::Type(ty) = self.view() { Some(ty) } else { None }
    }

    pub fn as_array(self) -> Option<&'static [Attr]> {
        if let AttrView::Array(items) = self.view() { Some(items) } else { None }
    }

    /// The integers of `[1, 2]` or of `array<i32: 1, 2>`.
    pub fn as_ints(self) -> Option<Vec<i64>> {
        match self.view() {
            AttrView::Array(items) => items.iter().map(|item| item.as_int()).collect(),
            AttrView::IntArray(values, _) => Some(values.to_vec()),
            _ => None,
        }
    }

    /// The name in `@name`, which has no nested part.
    pub fn as_symbol(self) -> Option<&'static str> {
        if let AttrView::Symbol { root, nested: [] } = self.view() { Some(root) } else { None }
    }

    /// A dictionary's entries; none for any other attribute.
    pub fn entries(self) -> &'static [(Name, Attr)] {
        if let AttrView::Dict(entries) = self.view() { entries } else { &[] }
    }

    /// A dictionary's entry.
    pub fn get(self, name: &str) -> Option<Attr> {
        self.entries().iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    /// This dictionary with one entry set.
    pub fn with(self, name: &str, value: impl Into<Attr>) -> Attr {
        Attr::dict(self.entries().iter().copied().chain([(Name::new(name), value.into())]))
    }

    /// This dictionary less one entry.
    pub fn without(self, name: &str) -> Attr {
        if self.get(name).is_none() {
            self
        } else {
            Attr::dict(self.entries().iter().copied().filter(|entry| entry.0 != name))
        }
    }

    #[cold]
    fn decode(self) -> AttrView {
        let raw = self.raw();
        // SAFETY: each getter follows the test for its kind, with an index in range; the context owns all strings.
        unsafe {
            let text = |string| std::str::from_utf8(bytes_of(string)).unwrap_or_default();
            let ty = || Type::from_raw(mlirAttributeGetType(raw));
            if let Some(bytes) = self.as_bytes() {
                AttrView::String(bytes)
            } else if mlirAttributeIsABool(raw) {
                AttrView::Bool(mlirBoolAttrGetValue(raw))
            } else if mlirAttributeIsAInteger(raw) {
                let value = match ty().view() {
                    TypeView::Integer { signedness: Signedness::Unsigned, .. } => {
                        mlirIntegerAttrGetValueUInt(raw) as i64
                    }
                    TypeView::Integer { signedness: Signedness::Signed, .. } => mlirIntegerAttrGetValueSInt(raw),
                    _ => mlirIntegerAttrGetValueInt(raw),
                };
                AttrView::Int(value, ty())
            } else if mlirAttributeIsAFloat(raw) {
                AttrView::Float(mlirFloatAttrGetValueDouble(raw), ty())
            } else if mlirAttributeIsAArray(raw) {
                let items =
                    (0..mlirArrayAttrGetNumElements(raw)).map(|i| Attr::from_raw(mlirArrayAttrGetElement(raw, i)));
                AttrView::Array(Vec::from_iter(items).leak())
            } else if mlirAttributeIsADictionary(raw) {
                let entries =
                    (0..mlirDictionaryAttrGetNumElements(raw)).map(|i| entry(mlirDictionaryAttrGetElement(raw, i)));
                AttrView::Dict(Vec::from_iter(entries).leak())
            } else if mlirAttributeIsADenseElements(raw) || self.blob().is_some() {
                AttrView::Dense(ty())
            } else if mlirAttributeIsAType(raw) {
                AttrView::Type(Type::from_raw(mlirTypeAttrGetValue(raw)))
            } else if mlirAttributeIsASymbolRef(raw) {
                let nested = (0..mlirSymbolRefAttrGetNumNestedReferences(raw))
                    .map(|i| Attr::from_raw(mlirSymbolRefAttrGetNestedReference(raw, i)));
                AttrView::Symbol {
                    root: text(mlirSymbolRefAttrGetRootReference(raw)),
                    nested: Vec::from_iter(nested).leak(),
                }
            } else if mlirAttributeIsADenseI32Array(raw) {
                let values =
                    (0..mlirDenseArrayGetNumElements(raw)).map(|i| i64::from(mlirDenseI32ArrayGetElement(raw, i)));
                AttrView::IntArray(Vec::from_iter(values).leak(), Type::int(32))
            } else if mlirAttributeIsADenseI64Array(raw) {
                let values = (0..mlirDenseArrayGetNumElements(raw)).map(|i| mlirDenseI64ArrayGetElement(raw, i));
                AttrView::IntArray(Vec::from_iter(values).leak(), Type::int(64))
            } else if mlirAttributeIsAOpaque(raw) {
                let (dialect, data) =
                    (text(mlirOpaqueAttrGetDialectNamespace(raw)), bytes_of(mlirOpaqueAttrGetData(raw)));
                AttrView::Opaque { dialect, data, ty: Some(ty()).filter(|&ty| ty != Type::none()) }
            } else if mlirAttributeIsAUnit(raw) {
                AttrView::Unit
            } else {
                AttrView::Other
            }
        }
    }
}

#[inline]
fn entry(raw: MlirNamedAttribute) -> (Name, Attr) {
    (Name::from_raw(raw.name), Attr::from_raw(raw.attribute))
}

impl From<bool> for Attr {
    fn from(value: bool) -> Attr {
        // SAFETY: live context.
        Attr::from_raw(unsafe { mlirBoolAttrGet(context(), value.into()) })
    }
}

impl From<Type> for Attr {
    fn from(ty: Type) -> Attr {
        // SAFETY: live handle.
        Attr::from_raw(unsafe { mlirTypeAttrGet(ty.raw()) })
    }
}

impl From<i64> for Attr {
    fn from(value: i64) -> Attr {
        Attr::int(value, Type::int(64))
    }
}

impl From<i32> for Attr {
    fn from(value: i32) -> Attr {
        Attr::int(value.into(), Type::int(32))
    }
}

impl From<f32> for Attr {
    fn from(value: f32) -> Attr {
        Attr::float(value.into(), Float::F32)
    }
}

impl From<&str> for Attr {
    fn from(text: &str) -> Attr {
        Attr::string(text)
    }
}

impl From<String> for Attr {
    fn from(text: String) -> Attr {
        Attr::string(text)
    }
}

impl From<&String> for Attr {
    fn from(text: &String) -> Attr {
        Attr::string(text)
    }
}
