//! Types: MLIR's builtin ones, and those of other dialects as opaque text.

use std::fmt;
use std::sync::OnceLock;

use mlir_sys::*;

use crate::context::context;
use crate::handle::{bytes_of, collect, string_ref};
use crate::{Attr, Facts, Few};

/// The size of a dimension that is not known.
pub const DYNAMIC: i64 = -1;
const MLIR_DYNAMIC: i64 = i64::MIN;

handle! {
    /// An interned type.
    Type(MlirType)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Signedness {
    Signless,
    Signed,
    Unsigned,
}

/// A floating-point format.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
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

type FloatMaker = unsafe extern "C" fn(MlirContext) -> MlirType;

const FLOATS: [(Float, &str, u32, FloatMaker); 10] = [
    (Float::F16, "f16", 16, mlirF16TypeGet),
    (Float::BF16, "bf16", 16, mlirBF16TypeGet),
    (Float::F32, "f32", 32, mlirF32TypeGet),
    (Float::F64, "f64", 64, mlirF64TypeGet),
    (Float::F8E5M2, "f8E5M2", 8, mlirFloat8E5M2TypeGet),
    (Float::F8E4M3FN, "f8E4M3FN", 8, mlirFloat8E4M3FNTypeGet),
    (Float::F8E4M3FNUZ, "f8E4M3FNUZ", 8, mlirFloat8E4M3FNUZTypeGet),
    (Float::F8E4M3B11FNUZ, "f8E4M3B11FNUZ", 8, mlirFloat8E4M3B11FNUZTypeGet),
    (Float::F8E5M2FNUZ, "f8E5M2FNUZ", 8, mlirFloat8E5M2FNUZTypeGet),
    (Float::F4E2M1FN, "f4E2M1FN", 4, mlirFloat4E2M1FNTypeGet),
];

impl Float {
    pub fn from_name(name: &str) -> Option<Float> {
        FLOATS.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    pub fn bits(self) -> u32 {
        FLOATS[self as usize].2
    }
}

/// The parts of a type.
#[derive(Clone, Copy, Debug)]
pub enum TypeView {
    /// `shape` is `None` for an unranked tensor, and has [`DYNAMIC`] for a size that is not known.
    Tensor {
        shape: Option<&'static [i64]>,
        element: Type,
    },
    Integer {
        bits: u32,
        signedness: Signedness,
    },
    Float(Float),
    Complex(Type),
    Index,
    Function {
        inputs: &'static [Type],
        results: &'static [Type],
    },
    /// `!dialect.data`
    Opaque {
        dialect: &'static str,
        data: &'static str,
    },
    None,
}

struct Decoded {
    view: TypeView,
    text: OnceLock<String>,
}

impl Type {
    pub fn integer(bits: u32, signedness: Signedness) -> Type {
        // SAFETY: live context.
        Type::from_raw(unsafe {
            match signedness {
                Signedness::Signless => mlirIntegerTypeGet(context(), bits),
                Signedness::Signed => mlirIntegerTypeSignedGet(context(), bits),
                Signedness::Unsigned => mlirIntegerTypeUnsignedGet(context(), bits),
            }
        })
    }

    /// The signless integer type, such as `i32`.
    pub fn int(bits: u32) -> Type {
        Type::integer(bits, Signedness::Signless)
    }

    pub fn float(format: Float) -> Type {
        // SAFETY: live context.
        Type::from_raw(unsafe { FLOATS[format as usize].3(context()) })
    }

    pub fn complex(part: Type) -> Type {
        // SAFETY: live handle.
        Type::from_raw(unsafe { mlirComplexTypeGet(part.raw()) })
    }

    pub fn index() -> Type {
        // SAFETY: live context.
        Type::from_raw(unsafe { mlirIndexTypeGet(context()) })
    }

    pub fn none() -> Type {
        // SAFETY: live context.
        Type::from_raw(unsafe { mlirNoneTypeGet(context()) })
    }

    /// A ranked tensor type; any negative size is [`DYNAMIC`].
    pub fn ranked(shape: &[i64], element: Type) -> Type {
        Type::encoded(shape, element, None)
    }

    /// A ranked tensor type with an attribute, such as the bounds of its dynamic sizes.
    pub fn encoded(shape: &[i64], element: Type, encoding: Option<Attr>) -> Type {
        let shape: Few<i64> = shape.iter().map(|&size| if size < 0 { MLIR_DYNAMIC } else { size }).collect();
        let encoding = encoding.map_or(MlirAttribute { ptr: std::ptr::null() }, Attr::raw);
        // SAFETY: MLIR copies the shape.
        Type::from_raw(unsafe {
            mlirRankedTensorTypeGet(shape.len() as isize, shape.as_ptr(), element.raw(), encoding)
        })
    }

    pub fn unranked(element: Type) -> Type {
        // SAFETY: live handle.
        Type::from_raw(unsafe { mlirUnrankedTensorTypeGet(element.raw()) })
    }

    pub fn tensor(shape: Option<&[i64]>, element: Type) -> Type {
        shape.map_or_else(|| Type::unranked(element), |shape| Type::ranked(shape, element))
    }

    pub fn function(inputs: &[Type], results: &[Type]) -> Type {
        let (n, m) = (inputs.len() as isize, results.len() as isize);
        // SAFETY: `Type` has the layout of `MlirType`, and MLIR copies both lists.
        Type::from_raw(unsafe { mlirFunctionTypeGet(context(), n, inputs.as_ptr().cast(), m, results.as_ptr().cast()) })
    }

    /// `!dialect.data`
    pub fn opaque(dialect: &str, data: &str) -> Type {
        // SAFETY: MLIR copies both strings.
        Type::from_raw(unsafe { mlirOpaqueTypeGet(context(), string_ref(dialect), string_ref(data)) })
    }

    #[inline]
    pub fn view(self) -> TypeView {
        self.decoded().view
    }

    /// The type as MLIR prints it.
    #[inline]
    pub fn text(self) -> &'static str {
        self.decoded().text.get_or_init(|| {
            // SAFETY: live handle.
            let text = collect(|callback, out| unsafe { mlirTypePrint(self.raw(), callback, out) });
            String::from_utf8_lossy(&text).into_owned()
        })
    }

    #[inline]
    pub fn is_tensor(self) -> bool {
        matches!(self.view(), TypeView::Tensor { .. })
    }

    /// A tensor's element type; any other type is its own.
    #[inline]
    pub fn element(self) -> Type {
        if let TypeView::Tensor { element, .. } = self.view() { element } else { self }
    }

    /// The sizes of a ranked tensor, some of which may be [`DYNAMIC`].
    #[inline]
    pub fn shape(self) -> Option<&'static [i64]> {
        if let TypeView::Tensor { shape, .. } = self.view() { shape } else { None }
    }

    #[inline]
    pub fn rank(self) -> Option<usize> {
        self.shape().map(<[i64]>::len)
    }

    /// The sizes of a tensor, if all are known.
    #[inline]
    pub fn static_shape(self) -> Option<&'static [i64]> {
        self.shape().filter(|shape| !shape.contains(&DYNAMIC))
    }

    /// The element count of a tensor of static shape, unless it overflows.
    #[inline]
    pub fn num_elements(self) -> Option<i64> {
        self.static_shape()?.iter().try_fold(1i64, |count, &size| count.checked_mul(size))
    }

    /// A ranked tensor of the same element type.
    pub fn with_shape(self, shape: &[i64]) -> Type {
        Type::ranked(shape, self.element())
    }

    /// A tensor of the same shape.
    pub fn with_element(self, element: Type) -> Type {
        Type::tensor(self.shape(), element)
    }

    #[inline]
    fn decoded(self) -> &'static Decoded {
        static DECODED: Facts<Decoded> = Facts::new();
        DECODED.get(self.id(), || Decoded { view: self.decode(), text: OnceLock::new() })
    }

    #[cold]
    fn decode(self) -> TypeView {
        let raw = self.raw();
        // SAFETY: live handle; each getter is called after the test for its kind of type, with an index in range.
        unsafe {
            if mlirTypeIsATensor(raw) {
                let sizes =
                    || (0..mlirShapedTypeGetRank(raw)).map(|d| mlirShapedTypeGetDimSize(raw, d as isize).max(DYNAMIC));
                let shape = mlirShapedTypeHasRank(raw).then(|| &*Vec::from_iter(sizes()).leak());
                TypeView::Tensor { shape, element: Type::from_raw(mlirShapedTypeGetElementType(raw)) }
            } else if mlirTypeIsAInteger(raw) {
                let signedness = match (mlirIntegerTypeIsSigned(raw), mlirIntegerTypeIsUnsigned(raw)) {
                    (true, _) => Signedness::Signed,
                    (_, true) => Signedness::Unsigned,
                    _ => Signedness::Signless,
                };
                TypeView::Integer { bits: mlirIntegerTypeGetWidth(raw), signedness }
            } else if mlirTypeIsAOpaque(raw) {
                let text = |string| std::str::from_utf8(bytes_of(string)).unwrap_or_default();
                TypeView::Opaque {
                    dialect: text(mlirOpaqueTypeGetDialectNamespace(raw)),
                    data: text(mlirOpaqueTypeGetData(raw)),
                }
            } else if mlirTypeIsAFunction(raw) {
                let inputs =
                    (0..mlirFunctionTypeGetNumInputs(raw)).map(|i| Type::from_raw(mlirFunctionTypeGetInput(raw, i)));
                let results =
                    (0..mlirFunctionTypeGetNumResults(raw)).map(|i| Type::from_raw(mlirFunctionTypeGetResult(raw, i)));
                TypeView::Function { inputs: Vec::from_iter(inputs).leak(), results: Vec::from_iter(results).leak() }
            } else if mlirTypeIsAComplex(raw) {
                TypeView::Complex(Type::from_raw(mlirComplexTypeGetElementType(raw)))
            } else if mlirTypeIsAIndex(raw) {
                TypeView::Index
            } else {
                FLOATS
                    .iter()
                    .find(|row| Type::float(row.0) == self)
                    .map_or(TypeView::None, |row| TypeView::Float(row.0))
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.text())
    }
}
