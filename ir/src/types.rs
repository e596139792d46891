//! Types: MLIR's builtin ones, and those of other dialects as opaque text.

use std::fmt;
use std::hash::Hash;
use std::sync::OnceLock;

use melior::ir::r#type::{FunctionType, IntegerType, RankedTensorType};
use melior::ir::{Type as MeliorType, TypeLike};
use mlir_sys::*;

use crate::cache::{Entry, Tag};
use crate::handle::{collect, string_ref};
use crate::{Attr, Context, Few};

/// The size of a dimension that is not known.
pub const DYNAMIC: i64 = -1;
const MLIR_DYNAMIC: i64 = i64::MIN;

interned! {
    /// An interned type.
    Type(TypeData)
}

pub(crate) struct TypeData {
    raw: MlirType,
    view: TypeView<'static>,
    cx: Context<'static>,
    tag: Tag,
    text: OnceLock<&'static str>,
}

impl Entry for TypeData {
    #[inline]
    fn address(&self) -> usize {
        self.raw.ptr.addr()
    }
}

/// How an integer type reads its highest bit.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Signedness {
    /// `i32`, which TensorFlow takes to be signed.
    Signless,
    /// `si32`
    Signed,
    /// `ui32`
    Unsigned,
}

/// A floating-point format, named as in MLIR.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[expect(missing_docs)]
pub enum Float {
    F16,
    BF16,
    F32,
    F64,
    F8E5M2,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E4M3B11FNUZ,
    F8E5M2FNUZ,
    F4E2M1FN,
}

type FloatMaker = fn(&melior::Context) -> MeliorType;

const FLOATS: [(Float, &str, u32, FloatMaker); 10] = [
    (Float::F16, "f16", 16, |context| MeliorType::float16(context)),
    (Float::BF16, "bf16", 16, |context| MeliorType::bfloat16(context)),
    (Float::F32, "f32", 32, |context| MeliorType::float32(context)),
    (Float::F64, "f64", 64, |context| MeliorType::float64(context)),
    (Float::F8E5M2, "f8E5M2", 8, |context| MeliorType::float8_e5m2(context)),
    (Float::F8E4M3FN, "f8E4M3FN", 8, |context| MeliorType::float8_e4m3fn(context)),
    (Float::F8E4M3FNUZ, "f8E4M3FNUZ", 8, |context| MeliorType::float8_e4m3fnuz(context)),
    (Float::F8E4M3B11FNUZ, "f8E4M3B11FNUZ", 8, |context| MeliorType::float8_e4m3b11fnuz(context)),
    (Float::F8E5M2FNUZ, "f8E5M2FNUZ", 8, |context| MeliorType::float8_e5m2fnuz(context)),
    (Float::F4E2M1FN, "f4E2M1FN", 4, |context| MeliorType::float4_e2m1fn(context)),
];

impl Float {
    /// The format that MLIR writes as `name`.
    pub fn from_name(name: &str) -> Option<Float> {
        FLOATS.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    /// The width of a number.
    pub fn bits(self) -> u32 {
        FLOATS[self as usize].2
    }
}

/// The parts of a type.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub enum TypeView<'s> {
    /// `shape` is `None` for an unranked tensor, and has [`DYNAMIC`] for a size that is not known.
    Tensor {
        shape: Option<&'s [i64]>,
        element: Type<'s>,
    },
    Integer {
        bits: u32,
        signedness: Signedness,
    },
    Float(Float),
    Complex(Type<'s>),
    Index,
    Function {
        inputs: &'s [Type<'s>],
        results: &'s [Type<'s>],
    },
    /// `!dialect.name`, or with parameters `!dialect.name<a, b>`.
    Opaque {
        dialect: &'s str,
        name: &'s str,
        parameters: &'s [Type<'s>],
    },
    None,
}

impl<'s> Type<'s> {
    /// An integer type of 1 to 64 bits.
    pub fn integer(cx: Context<'s>, bits: u32, signedness: Signedness) -> Type<'s> {
        assert!((1..=64).contains(&bits), "an integer has 1 to 64 bits");
        let ty = match signedness {
            Signedness::Signless => IntegerType::new(cx.mlir(), bits),
            Signedness::Signed => IntegerType::signed(cx.mlir(), bits),
            Signedness::Unsigned => IntegerType::unsigned(cx.mlir(), bits),
        };
        Type::described(cx, ty.to_raw(), || TypeView::Integer { bits, signedness })
    }

    /// The signless integer type, such as `i32`.
    pub fn int(cx: Context<'s>, bits: u32) -> Type<'s> {
        Type::integer(cx, bits, Signedness::Signless)
    }

    /// The type of a format's numbers.
    pub fn float(cx: Context<'s>, format: Float) -> Type<'s> {
        Type::described(cx, FLOATS[format as usize].3(cx.mlir()).to_raw(), || TypeView::Float(format))
    }

    /// `complex<part>`
    pub fn complex(part: Type<'s>) -> Type<'s> {
        // SAFETY: live handle.
        let raw = unsafe { mlirComplexTypeGet(part.raw()) };
        Type::described(part.cx(), raw, || TypeView::Complex(part.stored_in(part.cx())))
    }

    /// `index`
    pub fn index(cx: Context<'s>) -> Type<'s> {
        Type::described(cx, MeliorType::index(cx.mlir()).to_raw(), || TypeView::Index)
    }

    /// `none`
    pub fn none(cx: Context<'s>) -> Type<'s> {
        Type::described(cx, MeliorType::none(cx.mlir()).to_raw(), || TypeView::None)
    }

    /// A ranked tensor type; any negative size is [`DYNAMIC`].
    pub fn ranked(shape: &[i64], element: Type<'s>) -> Type<'s> {
        let is_same = |view| matches!(view, TypeView::Tensor { shape: Some(sizes), element: of } if (sizes, of) == (shape, element));
        Type::recalled(element.cx(), (shape, element), is_same, || Type::encoded(shape, element, None))
    }

    /// A ranked tensor type with an attribute, such as the bounds of its dynamic sizes.
    pub fn encoded(shape: &[i64], element: Type<'s>, encoding: Option<Attr<'s>>) -> Type<'s> {
        let cx = element.cx();
        let sizes: Few<u64> = shape.iter().map(|&size| if size < 0 { MLIR_DYNAMIC } else { size } as u64).collect();
        let encoding = encoding.map(|encoding| encoding.stored_in(cx).melior());
        Type::described(cx, RankedTensorType::new(&sizes, element.melior(), encoding).to_raw(), || {
            let shape: Few<i64> = shape.iter().map(|&size| size.max(DYNAMIC)).collect();
            TypeView::Tensor { shape: Some(cx.hold_all(&shape)), element: element.stored_in(cx) }
        })
    }

    /// `tensor<*xelement>`
    pub fn unranked(element: Type<'s>) -> Type<'s> {
        let is_same = |view| matches!(view, TypeView::Tensor { shape: None, element: of } if of == element);
        Type::recalled(element.cx(), element, is_same, || Type::new_unranked(element))
    }

    fn new_unranked(element: Type<'s>) -> Type<'s> {
        // SAFETY: live handle.
        let raw = unsafe { mlirUnrankedTensorTypeGet(element.raw()) };
        Type::described(element.cx(), raw, || TypeView::Tensor {
            shape: None,
            element: element.stored_in(element.cx()),
        })
    }

    /// A tensor type, which is unranked without a shape.
    pub fn tensor(shape: Option<&[i64]>, element: Type<'s>) -> Type<'s> {
        shape.map_or_else(|| Type::unranked(element), |shape| Type::ranked(shape, element))
    }

    /// `(inputs) -> results`
    pub fn function(cx: Context<'s>, inputs: &[Type<'s>], results: &[Type<'s>]) -> Type<'s> {
        let for_mlir =
            |types: &[Type]| -> Few<MeliorType> { types.iter().map(|ty| ty.stored_in(cx).melior()).collect() };
        let raw = FunctionType::new(cx.mlir(), &for_mlir(inputs), &for_mlir(results)).to_raw();
        Type::described(cx, raw, || TypeView::Function { inputs: held(cx, inputs), results: held(cx, results) })
    }

    /// `!dialect.name<parameters>`, with no brackets if there are no parameters.
    pub fn opaque(cx: Context<'s>, dialect: &str, name: &str, parameters: &[Type<'s>]) -> Type<'s> {
        let parts = (dialect, name, parameters);
        let is_same = |view| matches!(view, TypeView::Opaque { dialect, name, parameters } if (dialect, name, parameters) == parts);
        Type::recalled(cx, parts, is_same, || Type::new_opaque(cx, dialect, name, parameters))
    }

    fn new_opaque(cx: Context<'s>, dialect: &str, name: &str, parameters: &[Type<'s>]) -> Type<'s> {
        let listed: Few<&str> = parameters.iter().map(|ty| ty.text()).collect();
        let data = if listed.is_empty() { name.to_owned() } else { format!("{name}<{}>", listed.join(", ")) };
        // SAFETY: live context; MLIR copies both strings.
        let raw = unsafe { mlirOpaqueTypeGet(cx.raw(), string_ref(dialect), string_ref(&data)) };
        let (dialect, name) = (|| cx.hold_text(dialect), || cx.hold_text(name));
        Type::described(cx, raw, || TypeView::Opaque {
            dialect: dialect(),
            name: name(),
            parameters: held(cx, parameters),
        })
    }

    /// The type that was lately made of the same parts, which is ten times as fast as asking MLIR.
    #[inline]
    fn recalled(
        cx: Context<'s>,
        parts: impl Hash,
        is_same: impl FnOnce(TypeView<'s>) -> bool,
        make: impl FnOnce() -> Type<'s>,
    ) -> Type<'s> {
        Type(cx.0.types_by_parts.by_parts(parts, |known| is_same(known.view), || make().stored_in(cx).0))
    }

    /// `view` is called if MLIR's type is new.
    #[inline]
    fn described(cx: Context<'s>, raw: MlirType, view: impl FnOnce() -> TypeView<'static>) -> Type<'s> {
        let describe =
            move || TypeData { raw, view: view(), cx: cx.stored(), tag: Tag::default(), text: OnceLock::new() };
        Type(cx.0.types.get(cx, raw.ptr.addr(), describe))
    }

    /// A type that MLIR has from us.
    #[inline]
    pub(crate) fn from_raw(cx: Context<'s>, raw: MlirType) -> Type<'s> {
        Type::described(cx, raw, || unreachable!("every type is made in this file"))
    }

    #[inline]
    pub(crate) fn raw(self) -> MlirType {
        self.0.raw
    }

    #[inline]
    pub(crate) fn melior(self) -> MeliorType<'s> {
        // SAFETY: live handle.
        unsafe { MeliorType::from_raw(self.0.raw) }
    }

    /// The parts.
    #[inline]
    pub fn view(self) -> TypeView<'s> {
        self.0.view
    }

    /// A number that a dialect keeps with this type. `compute` is called the first time.
    #[inline]
    pub fn tag(self, compute: impl FnOnce() -> u32) -> u32 {
        self.0.tag.get(compute)
    }

    /// The type as MLIR prints it.
    #[inline]
    pub fn text(self) -> &'s str {
        self.0.text.get_or_init(|| {
            // SAFETY: live handle.
            let text = collect(|callback, out| unsafe { mlirTypePrint(self.raw(), callback, out) });
            self.cx().hold_text(&String::from_utf8_lossy(&text))
        })
    }

    /// Whether this is a tensor type, ranked or not.
    #[inline]
    pub fn is_tensor(self) -> bool {
        matches!(self.0.view, TypeView::Tensor { .. })
    }

    /// Whether this is the signless integer type of that width.
    #[inline]
    pub fn is_int(self, width: u32) -> bool {
        matches!(self.0.view, TypeView::Integer { bits, signedness: Signedness::Signless } if bits == width)
    }

    /// A tensor's element type; any other type is its own.
    #[inline]
    pub fn element(self) -> Type<'s> {
        if let TypeView::Tensor { element, .. } = self.0.view { element } else { self }
    }

    /// The sizes of a ranked tensor, some of which may be [`DYNAMIC`].
    #[inline]
    pub fn shape(self) -> Option<&'s [i64]> {
        if let TypeView::Tensor { shape, .. } = self.0.view { shape } else { None }
    }

    /// The number of dimensions of a ranked tensor.
    #[inline]
    pub fn rank(self) -> Option<usize> {
        self.shape().map(<[i64]>::len)
    }

    /// The sizes of a tensor, if all are known.
    #[inline]
    pub fn static_shape(self) -> Option<&'s [i64]> {
        self.shape().filter(|shape| !shape.contains(&DYNAMIC))
    }

    /// The element count of a tensor of static shape, unless it overflows.
    #[inline]
    pub fn num_elements(self) -> Option<i64> {
        self.static_shape()?.iter().try_fold(1i64, |count, &size| count.checked_mul(size))
    }

    /// A ranked tensor of the same element type.
    pub fn with_shape(self, shape: &[i64]) -> Type<'s> {
        Type::ranked(shape, self.element())
    }

    /// A tensor of the same shape.
    pub fn with_element(self, element: Type<'s>) -> Type<'s> {
        Type::tensor(self.shape(), element)
    }
}

fn held(cx: Context, types: &[Type]) -> &'static [Type<'static>] {
    cx.hold_all(&types.iter().map(|ty| ty.stored_in(cx)).collect::<Few<_>>())
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.text())
    }
}
