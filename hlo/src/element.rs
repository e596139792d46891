//! Element types, and single numbers of any of them.

use half::{bf16, f16};
use num_complex::Complex64;

/// The type of a tensor's elements, under XLA's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// A boolean.
    Pred,
    /// A signed integer of 4 bits.
    S4,
    /// A signed integer of 8 bits.
    S8,
    /// A signed integer of 16 bits.
    S16,
    /// A signed integer of 32 bits.
    S32,
    /// A signed integer of 64 bits.
    S64,
    /// An unsigned integer of 4 bits.
    U4,
    /// An unsigned integer of 8 bits.
    U8,
    /// An unsigned integer of 16 bits.
    U16,
    /// An unsigned integer of 32 bits.
    U32,
    /// An unsigned integer of 64 bits.
    U64,
    /// A float with 4 bits of exponent, 3 of mantissa, and no infinities.
    F8E4M3FN,
    /// A float with 5 bits of exponent and 2 of mantissa.
    F8E5M2,
    /// IEEE half precision.
    F16,
    /// The upper 16 bits of an `F32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// A complex number of two `F32`s.
    C64,
    /// A complex number of two `F64`s.
    C128,
    /// Orders side effects and holds no data.
    Token,
}

use Element::*;

impl Element {
    /// The bits that carry information: 1 for a boolean, and both parts for a complex number.
    pub fn bits(self) -> u32 {
        match self {
            Token => 0,
            Pred => 1,
            S4 | U4 => 4,
            S8 | U8 | F8E4M3FN | F8E5M2 => 8,
            S16 | U16 | F16 | BF16 => 16,
            S32 | U32 | F32 => 32,
            S64 | U64 | F64 | C64 => 64,
            C128 => 128,
        }
    }

    /// The bytes an element takes in a [`Literal`](crate::Literal).
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// True for signed integers only, not for floats.
    pub fn is_signed(self) -> bool {
        matches!(self, S4 | S8 | S16 | S32 | S64)
    }

    /// True for unsigned integers only, not for booleans.
    pub fn is_unsigned(self) -> bool {
        matches!(self, U4 | U8 | U16 | U32 | U64)
    }

    /// Signed or unsigned; a boolean is neither.
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Real floats of any width.
    pub fn is_float(self) -> bool {
        matches!(self, F8E4M3FN | F8E5M2 | F16 | BF16 | F32 | F64)
    }

    /// `C64` or `C128`.
    pub fn is_complex(self) -> bool {
        matches!(self, C64 | C128)
    }

    /// Whether [`Scalar`]s convert to and from this type. Literals of the others can only be moved around.
    pub fn has_scalars(self) -> bool {
        !matches!(self, F8E4M3FN | F8E5M2 | Token)
    }

    /// The type of a complex number's parts; any other type is its own.
    pub fn real(self) -> Self {
        match self {
            C64 => F32,
            C128 => F64,
            other => other,
        }
    }

    /// The narrowest complex type that holds this one.
    pub fn complex(self) -> Self {
        if self.real() == F64 { C128 } else { C64 }
    }

    /// The unsigned integer type of the same width, up to 64 bits.
    pub fn unsigned(self) -> Self {
        match self.bits() {
            4 => U4,
            0..=8 => U8,
            16 => U16,
            32 => U32,
            _ => U64,
        }
    }

    /// The signed integer type of the same width, up to 64 bits.
    pub fn signed(self) -> Self {
        match self.unsigned() {
            U4 => S4,
            U8 => S8,
            U16 => S16,
            U32 => S32,
            _ => S64,
        }
    }

    /// The stored fraction bits of a floating-point type.
    pub fn mantissa_bits(self) -> u32 {
        match self.real() {
            F8E5M2 => 2,
            F8E4M3FN => 3,
            BF16 => 7,
            F16 => 10,
            F32 => 23,
            _ => 52,
        }
    }

    /// The gap between one and the next larger number.
    pub fn epsilon(self) -> f64 {
        0.5f64.powi(self.mantissa_bits() as i32)
    }

    /// The least positive normal number.
    pub fn tiny(self) -> f64 {
        match self.real() {
            F8E4M3FN => 0.5f64.powi(6),
            F8E5M2 | F16 => 0.5f64.powi(14),
            BF16 | F32 => f32::MIN_POSITIVE.into(),
            _ => f64::MIN_POSITIVE,
        }
    }

    /// The least and the greatest finite value.
    pub fn finite_range(self) -> (Scalar, Scalar) {
        let symmetric = |max: f64| (Scalar::Float(-max), Scalar::Float(max));
        let count = 1i128 << self.bits().min(64);
        match self.real() {
            F8E4M3FN => symmetric(448.0),
            F8E5M2 => symmetric(57344.0),
            F16 => symmetric(f16::MAX.into()),
            BF16 => symmetric(bf16::MAX.into()),
            F32 => symmetric(f32::MAX.into()),
            F64 => symmetric(f64::MAX),
            _ if self.is_signed() => (Scalar::Int(-count / 2), Scalar::Int(count / 2 - 1)),
            _ => (Scalar::Int(0), Scalar::Int(count - 1)),
        }
    }

    /// The identity of `max`.
    pub fn lowest(self) -> Scalar {
        if self.has_infinity() { Scalar::Float(f64::NEG_INFINITY) } else { self.finite_range().0 }
    }

    /// The identity of `min`.
    pub fn highest(self) -> Scalar {
        if self.has_infinity() { Scalar::Float(f64::INFINITY) } else { self.finite_range().1 }
    }

    fn has_infinity(self) -> bool {
        self.real().is_float() && self != F8E4M3FN
    }

    /// The type as MLIR spells it.
    pub fn name(self) -> &'static str {
        match self {
            Pred => "i1",
            S4 => "i4",
            S8 => "i8",
            S16 => "i16",
            S32 => "i32",
            S64 => "i64",
            U4 => "ui4",
            U8 => "ui8",
            U16 => "ui16",
            U32 => "ui32",
            U64 => "ui64",
            F8E4M3FN => "f8E4M3FN",
            F8E5M2 => "f8E5M2",
            F16 => "f16",
            BF16 => "bf16",
            F32 => "f32",
            F64 => "f64",
            C64 => "complex<f32>",
            C128 => "complex<f64>",
            Token => "!stablehlo.token",
        }
    }

    /// Reads one little-endian element.
    pub(crate) fn decode(self, bytes: &[u8]) -> Scalar {
        if self.is_complex() {
            let (re, im) = bytes.split_at(bytes.len() / 2);
            return Scalar::Complex(Complex64::new(self.real().decode(re).float(), self.real().decode(im).float()));
        }
        let raw = bytes.iter().rfold(0u64, |raw, &byte| raw << 8 | u64::from(byte));
        let unused = 64 - self.bits().max(1);
        match self {
            F16 => Scalar::Float(f16::from_bits(raw as u16).into()),
            BF16 => Scalar::Float(bf16::from_bits(raw as u16).into()),
            F32 => Scalar::Float(f32::from_bits(raw as u32).into()),
            F64 => Scalar::Float(f64::from_bits(raw)),
            Pred => Scalar::from(raw != 0),
            _ if self.is_signed() => Scalar::Int(((raw << unused) as i64 >> unused).into()),
            _ => Scalar::Int((raw << unused >> unused).into()),
        }
    }

    /// Converts as XLA does (integers wrap, floats saturate into integers) and gives the bits of the result.
    pub(crate) fn encode(self, value: Scalar) -> u128 {
        match (self, value) {
            (Pred, _) => (value.complex() != Complex64::ZERO).into(),
            (F16, _) => f16::from_f64(value.float()).to_bits().into(),
            (BF16, _) => bf16::from_f64(value.float()).to_bits().into(),
            (F32, Scalar::Int(int)) => (int as f32).to_bits().into(),
            (F32, _) => (value.float() as f32).to_bits().into(),
            (F64, _) => value.float().to_bits().into(),
            (C64 | C128, _) => {
                let part = |x: f64| self.real().encode(x.into());
                part(value.complex().re) | part(value.complex().im) << (self.bits() / 2)
            }
            (_, Scalar::Int(int)) => int as u128 & ((1 << self.bits()) - 1),
            _ => {
                let (least, greatest) = self.finite_range();
                self.encode(Scalar::Int(value.int().clamp(least.int(), greatest.int())))
            }
        }
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// A number wide enough for any element. Booleans are the integers 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// An integer of any width and sign, or a boolean.
    Int(i128),
    /// A real float of any width.
    Float(f64),
    /// A complex number of either width.
    Complex(Complex64),
}

impl Scalar {
    /// The real part, rounded towards zero.
    pub fn int(self) -> i128 {
        match self {
            Self::Int(int) => int,
            other => other.float() as i128,
        }
    }

    /// The real part; a large integer is rounded.
    pub fn float(self) -> f64 {
        self.complex().re
    }

    /// The number, with an imaginary part of 0 if it had none.
    pub fn complex(self) -> Complex64 {
        match self {
            Self::Int(int) => (int as f64).into(),
            Self::Float(float) => float.into(),
            Self::Complex(complex) => complex,
        }
    }
}

impl From<i64> for Scalar {
    fn from(int: i64) -> Self {
        Self::Int(int.into())
    }
}

impl From<bool> for Scalar {
    fn from(flag: bool) -> Self {
        Self::Int(flag.into())
    }
}

impl From<f64> for Scalar {
    fn from(float: f64) -> Self {
        Self::Float(float)
    }
}
