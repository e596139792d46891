//! TensorFlow's element types.

use ir::{Context, Slot, Type};
use std::fmt;

macro_rules! dtypes {
    ($($variant:ident = $number:literal, $name:literal, $text:literal, $reference:literal;)*) => {
        /// An element type, numbered as in TensorFlow's `DataType`.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        #[repr(u8)]
        pub enum DType { $(#[doc = concat!("TensorFlow's `", $name, "`.")] $variant = $number),* }

        /// Each type with its name in TensorFlow, its MLIR text, and the stem of its reference type.
        const ROWS: &[(DType, &str, &str, &str)] = &[$((DType::$variant, $name, $text, $reference)),*];
    };
}

dtypes! {
    Invalid = 0, "invalid", "none", "";
    F32 = 1, "float32", "f32", "f32";
    F64 = 2, "float64", "f64", "f64";
    I32 = 3, "int32", "i32", "int32";
    U8 = 4, "uint8", "ui8", "uint8";
    I16 = 5, "int16", "i16", "int16";
    I8 = 6, "int8", "i8", "int8";
    String = 7, "string", "!tf_type.string", "string";
    C64 = 8, "complex64", "complex<f32>", "complex64";
    I64 = 9, "int64", "i64", "int64";
    Bool = 10, "bool", "i1", "bool";
    QI8 = 11, "qint8", "!tf_type.qint8", "qint8";
    QU8 = 12, "quint8", "!tf_type.quint8", "quint8";
    QI32 = 13, "qint32", "!tf_type.qint32", "qint32";
    BF16 = 14, "bfloat16", "bf16", "bfloat16";
    QI16 = 15, "qint16", "!tf_type.qint16", "qint16";
    QU16 = 16, "quint16", "!tf_type.quint16", "quint16";
    U16 = 17, "uint16", "ui16", "uint16";
    C128 = 18, "complex128", "complex<f64>", "complex128";
    F16 = 19, "float16", "f16", "half";
    Resource = 20, "resource", "!tf_type.resource", "resource";
    Variant = 21, "variant", "!tf_type.variant", "variant";
    U32 = 22, "uint32", "ui32", "uint32";
    U64 = 23, "uint64", "ui64", "uint64";
    F8E5M2 = 24, "float8_e5m2", "f8E5M2", "float8e5m2";
    F8E4M3FN = 25, "float8_e4m3fn", "f8E4M3FN", "float8e4m3fn";
    F8E4M3FNUZ = 26, "float8_e4m3fnuz", "f8E4M3FNUZ", "float8e4m3fnuz";
    F8E4M3B11FNUZ = 27, "float8_e4m3b11fnuz", "f8E4M3B11FNUZ", "float8e4m3b11fnuz";
    F8E5M2FNUZ = 28, "float8_e5m2fnuz", "f8E5M2FNUZ", "float8e5m2fnuz";
    I4 = 29, "int4", "i4", "int4";
    U4 = 30, "uint4", "ui4", "uint4";
    I2 = 31, "int2", "i2", "int2";
    U2 = 32, "uint2", "ui2", "uint2";
    F4E2M1FN = 33, "float4_e2m1fn", "f4E2M1FN", "float4e2m1fn";
}

impl DType {
    /// Every type but `Invalid`.
    pub fn all() -> impl Iterator<Item = DType> {
        ROWS[1..].iter().map(|&(dtype, ..)| dtype)
    }

    /// From a value of `DataType`; a reference type, numbered 100 higher, gives the type it refers to.
    #[inline]
    pub fn from_number(number: i32) -> Option<DType> {
        const REFERENCE_OFFSET: i32 = 100;
        let row = if number > REFERENCE_OFFSET { number - REFERENCE_OFFSET } else { number };
        ROWS.get(usize::try_from(row).ok()?).map(|row| row.0).filter(|&dtype| dtype != DType::Invalid)
    }

    /// As TensorFlow's users know it: `float32`.
    pub fn name(self) -> &'static str {
        ROWS[self as usize].1
    }

    /// As MLIR writes it: `f32`.
    pub fn text(self) -> &'static str {
        ROWS[self as usize].2
    }

    /// The type that `!tf_type.NAME` is a reference to.
    pub(crate) fn referred_to_by(name: &str) -> Option<DType> {
        let stem = name.strip_suffix("ref")?;
        DType::all().find(|&dtype| ROWS[dtype as usize].3 == stem)
    }

    /// The element type.
    #[inline]
    pub fn ty(self, cx: Context<'_>) -> Type<'_> {
        static TYPES: [Slot; ROWS.len()] = [const { Slot::new() }; ROWS.len()];
        TYPES[self as usize].ty(cx, || crate::read_type(cx, self.text()).expect("the table holds valid types"))
    }

    /// The element type of a reference variable.
    pub fn reference_type(self, cx: Context<'_>) -> Type<'_> {
        Type::opaque(cx, "tf_type", &format!("{}ref", ROWS[self as usize].3), &[])
    }

    /// A ranked tensor type; a size may be [`ir::DYNAMIC`].
    pub fn tensor<'s>(self, cx: Context<'s>, shape: &[i64]) -> Type<'s> {
        Type::ranked(shape, self.ty(cx))
    }

    /// The tensor type of rank 0, not the bare element type.
    pub fn scalar(self, cx: Context<'_>) -> Type<'_> {
        self.tensor(cx, &[])
    }

    /// A tensor type such as `tensor<*xf32>`.
    pub fn unranked(self, cx: Context<'_>) -> Type<'_> {
        static TYPES: [Slot; ROWS.len()] = [const { Slot::new() }; ROWS.len()];
        TYPES[self as usize].ty(cx, || Type::unranked(self.ty(cx)))
    }

    /// The bytes of one numeric element; those narrower than a byte take one.
    pub fn bytes(self) -> Option<usize> {
        let bits: usize = match self.storage() {
            DType::C64 => 64,
            DType::C128 => 128,
            // The name of any other numeric type starts with its width, after a letter or two.
            other if other.text().starts_with('!') => return None,
            other => {
                other.text().split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()?
            }
        };
        Some(bits.div_ceil(8))
    }

    /// The integer type that holds a quantized one; any other type is its own.
    pub fn storage(self) -> DType {
        match self {
            DType::QI8 => DType::I8,
            DType::QU8 => DType::U8,
            DType::QI16 => DType::I16,
            DType::QU16 => DType::U16,
            DType::QI32 => DType::I32,
            other => other,
        }
    }

    /// Whether it is stored as an integer of another type, as `qint8` is.
    pub fn is_quantized(self) -> bool {
        self.storage() != self
    }

    /// True for plain signed integers only: not for floats, nor for quantized types.
    pub fn is_signed(self) -> bool {
        matches!(self, DType::I2 | DType::I4 | DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    /// True for plain unsigned integers only: not for booleans, nor for quantized types.
    pub fn is_unsigned(self) -> bool {
        matches!(self, DType::U2 | DType::U4 | DType::U8 | DType::U16 | DType::U32 | DType::U64)
    }

    /// Signed or unsigned, but neither boolean nor quantized.
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Real floats of any width, down to 4 bits.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64 | DType::F4E2M1FN)
            || (DType::F8E5M2..=DType::F8E5M2FNUZ).contains(&self)
    }

    /// `complex64` or `complex128`.
    pub fn is_complex(self) -> bool {
        matches!(self, DType::C64 | DType::C128)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
