//! Numbers, and the constant tensors `dense<...> : tensor<...>`.

use std::borrow::Cow;

use half::{bf16, f16};
use ir::{Attr, Float, Result, Signedness, Type, TypeView};

use super::{Reader, Source};

#[derive(Clone, Copy)]
pub enum Number {
    Int(i128),
    /// An integer, or the bits of a float.
    Hex(i128),
    Float(f64),
}

impl Number {
    /// The value as an integer of a type; a signless type takes the signed and the unsigned range.
    pub fn as_int(self, ty: Type) -> Option<i64> {
        let (Number::Int(value) | Number::Hex(value)) = self else { return None };
        let range = match ty.view() {
            TypeView::Integer { bits, signedness: Signedness::Unsigned } => 0..1 << bits,
            TypeView::Integer { bits, signedness: Signedness::Signed } => -(1 << (bits - 1))..1 << (bits - 1),
            TypeView::Integer { bits, .. } => -(1 << (bits - 1))..1 << bits,
            TypeView::Index => -(1 << 63)..1 << 63,
            _ => return None,
        };
        range.contains(&value).then_some(value as i64)
    }

    pub fn as_float(self, format: Float) -> Option<f64> {
        match (self, format) {
            (Number::Float(value), _) => Some(value),
            (Number::Hex(bits), Float::F16) => Some(f16::from_bits(bits.try_into().ok()?).into()),
            (Number::Hex(bits), Float::BF16) => Some(bf16::from_bits(bits.try_into().ok()?).into()),
            (Number::Hex(bits), Float::F32) => Some(f32::from_bits(bits.try_into().ok()?).into()),
            (Number::Hex(bits), Float::F64) => Some(f64::from_bits(bits.try_into().ok()?)),
            _ => None,
        }
    }

    /// Appends the number as an element of a real type.
    fn encode(self, ty: Type, out: &mut Vec<u8>) -> Option<()> {
        let bits = match (self, ty.view()) {
            (Number::Hex(bits), TypeView::Float(format)) => {
                if !(0..1 << format.bits()).contains(&bits) {
                    return None;
                }
                bits as u64
            }
            (Number::Float(value), TypeView::Float(format)) => match format {
                Float::F16 => f16::from_f64(value).to_bits().into(),
                Float::BF16 => bf16::from_f64(value).to_bits().into(),
                Float::F32 => (value as f32).to_bits().into(),
                Float::F64 => value.to_bits(),
                narrow => narrow.nearest_bits(ty.cx(), value),
            },
            (_, TypeView::Integer { bits, .. }) => self.as_int(ty)? as u64 & (u64::MAX >> (64 - bits)),
            _ => self.as_int(ty)? as u64,
        };
        out.extend_from_slice(&bits.to_le_bytes()[..ty.element_bytes()?]);
        Some(())
    }
}

/// The elements of a literal; a complex one is two numbers.
#[derive(Default)]
struct Literal<'a> {
    numbers: Vec<Number>,
    pairs: usize,
    strings: Vec<Cow<'a, [u8]>>,
}

impl<'a, 's> Reader<'a, 's> {
    pub fn number(&mut self) -> Result<Number> {
        let start = self.offset();
        let sign = if self.eat("-") { -1 } else { 1 };
        let text =
            |reader: &Self, from: usize| std::str::from_utf8(&reader.source.text[from..reader.at]).unwrap_or_default();
        let digits = |reader: &mut Self| reader.take_while(|byte| byte.is_ascii_digit()).len();
        let first_digit = self.offset();
        let number = if self.eat("0x") {
            self.take_while(|byte| byte.is_ascii_hexdigit());
            i128::from_str_radix(text(self, first_digit + 2), 16).ok().map(|value| Number::Hex(sign * value))
        } else if digits(self) == 0 {
            return Err(self.expected("a number"));
        } else if self.rest().starts_with(b".") {
            self.at += 1;
            digits(self);
            if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = self.rest() {
                self.at += 2;
                digits(self);
            }
            text(self, first_digit).parse().ok().map(|value: f64| Number::Float(value.copysign(sign as f64)))
        } else {
            text(self, first_digit).parse().ok().map(|value: i128| Number::Int(sign * value))
        };
        number.ok_or_else(|| self.error_at(start, "this number is malformed or too large"))
    }

    /// What follows the word `dense`.
    pub fn dense(&mut self) -> Result<Attr<'s>> {
        self.expect("<")?;
        let (start, mut literal) = (self.offset(), Literal::default());
        let shape = if self.sees(b'>') { Vec::new() } else { self.literal(&mut literal)? };
        self.expect(">")?;
        self.expect(":")?;
        let ty = self.ty()?;
        let problem = if ty.static_shape().is_none() {
            format!("a constant needs a tensor type of static shape, not {ty}")
        } else if !shape.is_empty() && ty.shape() != Some(&shape) {
            format!("the elements have the shape {shape:?}, but the type is {ty}")
        } else if let Some(attr) = literal.into_attr(self.source, ty, shape.is_empty()) {
            return Ok(attr);
        } else {
            format!("these elements are not values of {ty}")
        };
        Err(self.error_at(start, problem))
    }

    /// Reads an element or a list, and returns its shape.
    fn literal(&mut self, literal: &mut Literal<'a>) -> Result<Vec<i64>> {
        let start = self.offset();
        match self.peek() {
            Some(b'[') => {
                let mut first = None;
                let row = |reader: &mut Self| {
                    reader.literal(literal).map(|shape| *first.get_or_insert_with(|| shape.clone()) == shape)
                };
                let alike = self.nested(|reader| reader.delimited("[", "]", row))?;
                if alike.contains(&false) {
                    return Err(self.error_at(start, "the rows of this constant differ in shape"));
                }
                return Ok([vec![alike.len() as i64], first.unwrap_or_default()].concat());
            }
            Some(b'"') => literal.strings.push(self.string()?),
            _ if self.eat("(") => {
                let real = self.number()?;
                self.expect(",")?;
                literal.numbers.extend([real, self.number()?]);
                literal.pairs += 1;
                self.expect(")")?;
            }
            _ if self.eat_word("true") => literal.numbers.push(Number::Int(1)),
            _ if self.eat_word("false") => literal.numbers.push(Number::Int(0)),
            _ => literal.numbers.push(self.number()?),
        }
        Ok(Vec::new())
    }
}

impl Literal<'_> {
    fn into_attr<'s>(self, source: Source, ty: Type<'s>, unbracketed: bool) -> Option<Attr<'s>> {
        if ty.element_bytes().is_none() {
            let strings: Vec<_> = self.strings.iter().map(|string| source.spelled_out(string)).collect();
            return if self.numbers.is_empty() { Attr::dense_strings(ty, &strings) } else { None };
        }
        if let Some(hex) = self.strings.first() {
            if !unbracketed || !hex.starts_with(b"0x") {
                return None;
            }
            let mut data = source.constant(hex).cloned().or_else(|| Some(const_hex::decode(hex).ok()?.into()))?;
            let count = ty.num_elements()? as usize;
            // Up to version 22, MLIR packs booleans eight to a byte.
            if ty.element().is_int(1) && data.len() == count.div_ceil(8) {
                data = (0..count).map(|index| (data[index / 8] >> (index % 8)) & 1).collect();
            }
            return Attr::dense(ty, data);
        }
        let (part, pairs) = match ty.element().view() {
            TypeView::Complex(part) => (part, self.numbers.len()),
            _ => (ty.element(), 0),
        };
        let mut data = Vec::new();
        self.numbers.iter().try_for_each(|number| number.encode(part, &mut data))?;
        if 2 * self.pairs == pairs { Attr::dense(ty, data.into()) } else { None }
    }
}
