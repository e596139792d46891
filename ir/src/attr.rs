//! Attributes: the constant data of ops.

use std::ffi::c_void;
use std::hash::Hash;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use bytes::Bytes;
use melior::ir::attribute::{
    BoolAttribute, DenseI32ArrayAttribute, DenseI64ArrayAttribute, FlatSymbolRefAttribute, FloatAttribute,
    IntegerAttribute, TypeAttribute,
};
use melior::ir::{Attribute, AttributeLike};
use mlir_sys::*;

use crate::cache::Entry;
use crate::dictionary::name_bit;
use crate::handle::{bytes_of, string_ref};
use crate::{Context, Few, Float, Name, Signedness, Type, TypeView};

interned! {
    /// An interned attribute.
    Attr(AttrData)
}

pub(crate) struct AttrData {
    /// Null for an array or a dictionary that no op has carried yet; see [`crate::composite`].
    raw: AtomicPtr<c_void>,
    view: AttrView<'static>,
    cx: Context<'static>,
    pub contents: Contents,
    /// For a dictionary, the [`name_bit`] of each entry.
    pub name_bits: u64,
    derived: OnceLock<Option<Attr<'static>>>,
    pub printed: OnceLock<&'static [u8]>,
}

/// What an attribute holds beyond its view.
#[derive(Clone, Copy)]
pub(crate) enum Contents {
    None,
    /// A string that is valid UTF-8.
    Text(&'static str),
    Numbers(&'static Bytes),
    Strings(&'static [&'static [u8]]),
}

impl Entry for AttrData {
    #[inline]
    fn address(&self) -> usize {
        self.raw.load(Ordering::Relaxed).addr()
    }
}

impl AttrData {
    pub fn new(cx: Context, raw: *const c_void, view: AttrView<'static>, contents: Contents) -> AttrData {
        let entries = if let AttrView::Dict(entries) = view { entries } else { &[] };
        AttrData {
            raw: AtomicPtr::new(raw.cast_mut()),
            view,
            cx: cx.stored(),
            contents,
            name_bits: entries.iter().fold(0, |bits, (name, _)| bits | name_bit(name.as_str())),
            derived: OnceLock::new(),
            printed: OnceLock::new(),
        }
    }
}

/// The parts of an attribute.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub enum AttrView<'s> {
    Unit,
    Bool(bool),
    /// An unsigned value above `i64::MAX` wraps around.
    Int(i64, Type<'s>),
    Float(f64, Type<'s>),
    String(&'s [u8]),
    Type(Type<'s>),
    Array(&'s [Attr<'s>]),
    /// Sorted by name.
    Dict(&'s [(Name<'s>, Attr<'s>)]),
    /// `@root`, or `@root::@nested` in a nested module.
    Symbol {
        root: &'s str,
        nested: &'s [Attr<'s>],
    },
    /// `array<i32: 1, 2>`, with its element type.
    IntArray(&'s [i64], Type<'s>),
    /// A constant tensor; see [`Attr::as_dense`] and [`Attr::as_dense_strings`].
    Dense(Type<'s>),
    /// `#dialect.data`, with a type if it has one.
    Opaque {
        dialect: &'s str,
        data: &'s [u8],
        ty: Option<Type<'s>>,
    },
}

/// Making attributes.
impl<'s> Attr<'s> {
    /// The attribute for a flag, a number, a text or a type.
    #[inline]
    pub fn of(cx: Context<'s>, value: impl IntoAttr<'s>) -> Attr<'s> {
        value.into_attr(cx)
    }

    /// The attribute that is only there or not.
    pub fn unit(cx: Context<'s>) -> Attr<'s> {
        Attr::described(cx, Attribute::unit(cx.mlir()).to_raw(), || AttrView::Unit)
    }

    /// An integer of the given integer or index type, cut to its width.
    pub fn int(value: i64, ty: Type<'s>) -> Attr<'s> {
        let is_same = |view| matches!(view, AttrView::Int(known, of) if (known, of) == (value, ty));
        Attr::recalled(ty.cx(), (value, ty), is_same, || Attr::new_int(value, ty))
    }

    fn new_int(value: i64, ty: Type<'s>) -> Attr<'s> {
        let signedness = match ty.view() {
            TypeView::Integer { signedness, .. } => signedness,
            TypeView::Index => Signedness::Signless,
            _ => panic!("{ty} is not an integer type"),
        };
        let attr = IntegerAttribute::new(ty.melior(), value);
        Attr::described(ty.cx(), attr.to_raw(), || match signedness {
            Signedness::Signless if ty.is_int(1) => AttrView::Bool(attr.value() != 0),
            Signedness::Signless => AttrView::Int(attr.value(), ty.stored_in(ty.cx())),
            Signedness::Signed => AttrView::Int(attr.signed_value(), ty.stored_in(ty.cx())),
            Signedness::Unsigned => AttrView::Int(attr.unsigned_value() as i64, ty.stored_in(ty.cx())),
        })
    }

    /// A number, rounded to a format.
    pub fn float(cx: Context<'s>, value: f64, format: Float) -> Attr<'s> {
        let ty = Type::float(cx, format);
        let attr = FloatAttribute::new(cx.mlir(), ty.melior(), value);
        Attr::described(cx, attr.to_raw(), || AttrView::Float(attr.value(), ty.stored_in(cx)))
    }

    /// A string, which need not be UTF-8.
    pub fn string(cx: Context<'s>, bytes: impl AsRef<[u8]>) -> Attr<'s> {
        let bytes = bytes.as_ref();
        let is_same = |view| matches!(view, AttrView::String(known) if known == bytes);
        Attr::recalled(cx, bytes, is_same, || Attr::new_string(cx, bytes))
    }

    fn new_string(cx: Context<'s>, bytes: &[u8]) -> Attr<'s> {
        // SAFETY: live context; MLIR copies the bytes.
        let raw = unsafe { mlirStringAttrGet(cx.raw(), string_ref(bytes)) };
        Attr::with_contents(cx, raw, || {
            // SAFETY: the context owns its copy.
            let bytes = unsafe { bytes_of(mlirStringAttrGetValue(raw)) };
            (AttrView::String(bytes), std::str::from_utf8(bytes).map_or(Contents::None, Contents::Text))
        })
    }

    /// `[a, b]`; from `i64`s, TensorFlow's `list(int)`, and from `&str`s its `list(string)`.
    pub fn array(cx: Context<'s>, items: impl IntoIterator<Item = impl IntoAttr<'s>>) -> Attr<'s> {
        let items: Few<Attr> = items.into_iter().map(|item| item.into_attr(cx).stored_in(cx)).collect();
        Attr::interned_array(cx, &items)
    }

    /// `@name`
    pub fn symbol(cx: Context<'s>, name: &str) -> Attr<'s> {
        let raw = FlatSymbolRefAttribute::new(cx.mlir(), name).to_raw();
        Attr::described(cx, raw, || AttrView::Symbol { root: cx.hold_text(name), nested: &[] })
    }

    /// `@root::@a::@b`
    pub fn nested_symbol(cx: Context<'s>, root: &str, path: &[&str]) -> Attr<'s> {
        let path: Few<Attr> = path.iter().map(|name| Attr::symbol(cx, name).stored_in(cx)).collect();
        let parts: Few<MlirAttribute> = path.iter().map(|part| part.raw()).collect();
        // SAFETY: the path holds flat symbols, and MLIR copies it.
        let raw = unsafe { mlirSymbolRefAttrGet(cx.raw(), string_ref(root), parts.len() as isize, parts.as_ptr()) };
        Attr::described(cx, raw, || AttrView::Symbol { root: cx.hold_text(root), nested: cx.hold_all(&path) })
    }

    /// `array<i32: 1, 2>`, the form of `operandSegmentSizes`.
    pub fn i32_array(cx: Context<'s>, values: &[i32]) -> Attr<'s> {
        Attr::described(cx, DenseI32ArrayAttribute::new(cx.mlir(), values).to_raw(), || {
            let values: Few<i64> = values.iter().map(|&value| value.into()).collect();
            AttrView::IntArray(cx.hold_all(&values), Type::int(cx.stored(), 32))
        })
    }

    /// `array<i64: 1, 2>`
    pub fn i64_array(cx: Context<'s>, values: &[i64]) -> Attr<'s> {
        let raw = DenseI64ArrayAttribute::new(cx.mlir(), values).to_raw();
        Attr::described(cx, raw, || AttrView::IntArray(cx.hold_all(values), Type::int(cx.stored(), 64)))
    }

    /// `#dialect.data`
    pub fn opaque(cx: Context<'s>, dialect: &str, data: impl AsRef<[u8]>, ty: Option<Type<'s>>) -> Attr<'s> {
        let ty = ty.map(|ty| ty.stored_in(cx)).filter(|ty| !matches!(ty.view(), TypeView::None));
        let raw = Attr::raw_opaque(dialect, data.as_ref(), ty.unwrap_or_else(|| Type::none(cx.stored())));
        // SAFETY: the context owns its copy of the data.
        let data = || unsafe { bytes_of(mlirOpaqueAttrGetData(raw)) };
        Attr::described(cx, raw, || AttrView::Opaque { dialect: cx.hold_text(dialect), data: data(), ty })
    }

    pub(crate) fn raw_opaque(dialect: &str, data: &[u8], ty: Type) -> MlirAttribute {
        let (length, data) = (data.len() as isize, data.as_ptr().cast());
        // SAFETY: live handle; MLIR copies both strings.
        unsafe { mlirOpaqueAttrGet(ty.cx().raw(), string_ref(dialect), length, data, ty.raw()) }
    }

    /// The attribute that was lately made of the same parts, which is ten times as fast as asking MLIR.
    #[inline]
    fn recalled(
        cx: Context<'s>,
        parts: impl Hash,
        is_same: impl FnOnce(AttrView<'s>) -> bool,
        make: impl FnOnce() -> Attr<'s>,
    ) -> Attr<'s> {
        Attr(cx.0.attrs_by_parts.by_parts(parts, |known| is_same(known.view), || make().stored_in(cx).0))
    }

    /// `view` is called if MLIR's attribute is new.
    #[inline]
    pub(crate) fn described(cx: Context<'s>, raw: MlirAttribute, view: impl FnOnce() -> AttrView<'static>) -> Attr<'s> {
        Attr::with_contents(cx, raw, || (view(), Contents::None))
    }

    #[inline]
    pub(crate) fn with_contents(
        cx: Context<'s>,
        raw: MlirAttribute,
        parts: impl FnOnce() -> (AttrView<'static>, Contents),
    ) -> Attr<'s> {
        Attr(cx.0.attrs.get(cx, raw.ptr.addr(), move || {
            let (view, contents) = parts();
            AttrData::new(cx, raw.ptr, view, contents)
        }))
    }

    #[inline]
    pub(crate) fn raw(self) -> MlirAttribute {
        let ptr = self.0.raw.load(Ordering::Acquire);
        if ptr.is_null() { self.first_raw() } else { MlirAttribute { ptr } }
    }

    #[cold]
    fn first_raw(self) -> MlirAttribute {
        let (cx, raw) = (self.cx(), self.make_in_mlir());
        // In this order, whoever has MLIR's attribute can find ours.
        cx.0.attrs.insert(raw.ptr.addr(), self.stored_in(cx).0);
        self.0.raw.store(raw.ptr.cast_mut(), Ordering::Release);
        raw
    }

    #[inline]
    pub(crate) fn melior(self) -> Attribute<'s> {
        // SAFETY: live handle.
        unsafe { Attribute::from_raw(self.raw()) }
    }
}

/// Reading attributes. Each `as_` method gives `None` for an attribute of another kind.
#[expect(missing_docs)]
impl<'s> Attr<'s> {
    #[inline]
    pub fn view(self) -> AttrView<'s> {
        self.0.view
    }

    /// What a dialect has decoded from this attribute, as another one. `decode` is called the first time.
    pub fn derived(self, decode: impl FnOnce() -> Option<Attr<'s>>) -> Option<Attr<'s>> {
        if let Some(&known) = self.0.derived.get() {
            return known;
        }
        let decoded = decode().map(|attr| attr.stored_in(self.cx()));
        *self.0.derived.get_or_init(|| decoded)
    }

    pub fn as_bool(self) -> Option<bool> {
        if let AttrView::Bool(value) = self.0.view { Some(value) } else { None }
    }

    pub fn as_int(self) -> Option<i64> {
        if let AttrView::Int(value, _) = self.0.view { Some(value) } else { None }
    }

    pub fn as_float(self) -> Option<f64> {
        if let AttrView::Float(value, _) = self.0.view { Some(value) } else { None }
    }

    #[inline]
    pub fn as_bytes(self) -> Option<&'s [u8]> {
        if let AttrView::String(bytes) = self.0.view { Some(bytes) } else { None }
    }

    /// A string that is valid UTF-8.
    #[inline]
    pub fn as_str(self) -> Option<&'s str> {
        if let Contents::Text(text) = self.0.contents { Some(text) } else { None }
    }

    #[inline]
    pub fn as_type(self) -> Option<Type<'s>> {
        if let AttrView::Type(ty) = self.0.view { Some(ty) } else { None }
    }

    pub fn as_array(self) -> Option<&'s [Attr<'s>]> {
        if let AttrView::Array(items) = self.0.view { Some(items) } else { None }
    }

    /// The integers of `[1, 2]` or of `array<i32: 1, 2>`.
    pub fn as_ints(self) -> Option<Vec<i64>> {
        match self.0.view {
            AttrView::Array(items) => items.iter().map(|item| item.as_int()).collect(),
            AttrView::IntArray(values, _) => Some(values.to_vec()),
            _ => None,
        }
    }

    /// The name in `@name`, which has no nested part.
    pub fn as_symbol(self) -> Option<&'s str> {
        if let AttrView::Symbol { root, nested: [] } = self.0.view { Some(root) } else { None }
    }
}

/// An attribute, or a plain value that stands for one.
pub trait IntoAttr<'s> {
    /// The attribute in `cx`.
    fn into_attr(self, cx: Context<'s>) -> Attr<'s>;
}

impl<'s> IntoAttr<'s> for Attr<'s> {
    #[inline]
    fn into_attr(self, _: Context<'s>) -> Attr<'s> {
        self
    }
}

impl<'s> IntoAttr<'s> for bool {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        Attr::described(cx, BoolAttribute::new(cx.mlir(), self).to_raw(), || AttrView::Bool(self))
    }
}

impl<'s> IntoAttr<'s> for Type<'s> {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        let ty = self.stored_in(cx);
        let make = || Attr::described(cx, TypeAttribute::new(ty.melior()).to_raw(), || AttrView::Type(ty));
        Attr::recalled(cx, ty, |view| matches!(view, AttrView::Type(known) if known == self), make)
    }
}

impl<'s> IntoAttr<'s> for i64 {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        Attr::int(self, Type::int(cx, 64))
    }
}

impl<'s> IntoAttr<'s> for i32 {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        Attr::int(self.into(), Type::int(cx, 32))
    }
}

impl<'s> IntoAttr<'s> for f32 {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        Attr::float(cx, self.into(), Float::F32)
    }
}

impl<'s> IntoAttr<'s> for &str {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        Attr::string(cx, self)
    }
}

impl<'s> IntoAttr<'s> for String {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        Attr::string(cx, self)
    }
}

impl<'s> IntoAttr<'s> for &String {
    fn into_attr(self, cx: Context<'s>) -> Attr<'s> {
        Attr::string(cx, self)
    }
}
