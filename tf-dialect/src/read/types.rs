//! Types, and shapes as types and attributes write them.

use ir::{Context, DYNAMIC, Float, Result, Signedness, Type, TypeView};

use super::Reader;
use super::aliases::Meaning;
use crate::{DType, limits, types};

/// Longer texts are not worth remembering.
pub const LONGEST_REMEMBERED: usize = 4096;

impl<'a, 's> Reader<'a, 's> {
    pub fn ty(&mut self) -> Result<Type<'s>> {
        const TENSOR: &str = "tensor";
        let start = self.offset();
        let is_tensor = self.rest().starts_with(b"tensor<");
        let length = if is_tensor { self.bracketed_length(start + TENSOR.len(), LONGEST_REMEMBERED) } else { None };
        let text = length.map(|length| &self.rest()[..TENSOR.len() + length]);
        if let Some(text) = text
            && let Some(&known) = self.known_types.get(text)
        {
            self.at += text.len();
            return Ok(known);
        }
        let aliased = self.aliases.used_bytes;
        let ty = self.nested(Reader::new_type)?;
        if let Some(text) = text.filter(|text| start + text.len() == self.at && aliased == self.aliases.used_bytes) {
            self.known_types.insert(text, ty);
        }
        Ok(ty)
    }

    /// `(inputs) -> results`
    pub fn function_type(&mut self) -> Result<(Vec<Type<'s>>, Vec<Type<'s>>)> {
        let inputs = self.delimited("(", ")", Reader::ty)?;
        self.expect("->")?;
        let results = if self.sees(b'(') { self.delimited("(", ")", Reader::ty)? } else { vec![self.ty()?] };
        Ok((inputs, results))
    }

    /// `2x?`, or `*` for `None`. In a tensor type each size is followed by an `x`.
    pub fn shape(&mut self) -> Result<Option<Vec<i64>>> {
        let start = self.offset();
        if self.eat("*") {
            self.eat("x");
            return Ok(None);
        }
        let mut sizes = Vec::new();
        while let Some(byte @ (b'?' | b'-' | b'0'..=b'9')) = self.peek() {
            let unknown = self.eat("?") || (byte == b'-' && self.eat("-1"));
            sizes.push(if unknown { DYNAMIC } else { self.count()? });
            if !self.eat("x") {
                break;
            }
        }
        if sizes.len() > limits::RANK {
            return Err(self.error_at(start, format_args!("a tensor has at most {} dimensions", limits::RANK)));
        }
        if !limits::allows_shape(&sizes) {
            return Err(self.error_at(start, "the number of elements of this shape does not fit in 63 bits"));
        }
        Ok(Some(sizes))
    }

    fn new_type(&mut self) -> Result<Type<'s>> {
        let cx = self.cx();
        let start = self.offset();
        match self.peek() {
            Some(b'(') => return self.function_type().map(|(inputs, results)| Type::function(cx, &inputs, &results)),
            Some(b'!') if self.sees_alias() => {
                return self.alias("a type", |meaning| if let Meaning::Type(ty) = meaning { Some(ty) } else { None });
            }
            Some(b'!') => return self.dialect_type(),
            _ => {}
        }
        match self.word() {
            "tensor" => {
                self.expect("<")?;
                let shape = self.shape()?;
                let element = self.type_where("an element type", |view| {
                    !matches!(view, TypeView::Tensor { .. } | TypeView::Function { .. } | TypeView::None)
                })?;
                let encoding = if shape.is_some() && self.eat(",") { Some(self.attr()?) } else { None };
                self.expect(">")?;
                Ok(match (shape, encoding) {
                    (Some(shape), Some(_)) => Type::encoded(&shape, element, encoding),
                    (shape, _) => Type::tensor(shape.as_deref(), element),
                })
            }
            "complex" => {
                self.expect("<")?;
                let part =
                    self.type_where("f32 or f64", |view| matches!(view, TypeView::Float(Float::F32 | Float::F64)))?;
                self.expect(">")?;
                Ok(Type::complex(part))
            }
            "index" => Ok(Type::index(cx)),
            "none" => Ok(Type::none(cx)),
            name => Float::from_name(name)
                .map(|format| Type::float(cx, format))
                .or_else(|| integer_type(cx, name))
                .ok_or_else(|| {
                    self.at = start;
                    self.expected("a type")
                }),
        }
    }

    fn type_where(&mut self, what: &str, valid: impl FnOnce(TypeView<'s>) -> bool) -> Result<Type<'s>> {
        let (start, ty) = (self.offset(), self.ty()?);
        if valid(ty.view()) { Ok(ty) } else { Err(self.error_at(start, format_args!("expected {what}, found {ty}"))) }
    }

    fn dialect_type(&mut self) -> Result<Type<'s>> {
        let cx = self.cx();
        let start = self.offset();
        self.expect("!")?;
        let word = self.word();
        let (dialect, name) = word.split_once('.').unwrap_or((word, ""));
        match (dialect, name) {
            ("tf_executor", "control" | "token") => Ok(Type::opaque(cx, dialect, name, &[])),
            ("tf_type", "resource" | "variant") => {
                let subtype = |reader: &mut Self| {
                    reader.type_where("a tensor type", |view| matches!(view, TypeView::Tensor { .. }))
                };
                let subtypes =
                    if self.rest().starts_with(b"<") { self.delimited("<", ">", subtype)? } else { Vec::new() };
                let dtype = if name == "resource" { DType::Resource } else { DType::Variant };
                Ok(if subtypes.is_empty() {
                    Type::opaque(cx, dialect, name, &[])
                } else {
                    types::handle(cx, dtype, &subtypes)
                })
            }
            ("tf_type", _)
                if DType::referred_to_by(name).is_some() || DType::all().any(|dtype| dtype.text()[1..] == *word) =>
            {
                Ok(Type::opaque(cx, dialect, name, &[]))
            }
            ("tf_executor" | "tf_type" | "tf" | "", _) => {
                Err(self.error_at(start, format_args!("there is no type !{word}")))
            }
            _ => Ok(Type::opaque(cx, dialect, &self.dialect_data(word, dialect)?, &[])),
        }
    }

    /// What MLIR keeps of `dialect.name<...>` or `dialect<...>`, whose first `word` has just been read.
    pub fn dialect_data(&mut self, word: &str, dialect: &str) -> Result<String> {
        let (start, name) = (self.at - word.len(), self.at - word.len() + dialect.len() + 1);
        if self.rest().starts_with(b"<") {
            self.at += self
                .bracketed_length(self.at, usize::MAX)
                .ok_or_else(|| self.error_at(start, "this '<' is never closed"))?;
        }
        let data = self.source.text.get(name..self.at - usize::from(word == dialect));
        data.and_then(|data| String::from_utf8(self.source.spelled_out(data).into()).ok())
            .ok_or_else(|| self.error_at(start, "expected UTF-8 text in '<...>'"))
    }
}

fn integer_type<'s>(cx: Context<'s>, name: &str) -> Option<Type<'s>> {
    let (prefix, bits) = name.split_once('i')?;
    let signedness = match prefix {
        "" => Signedness::Signless,
        "s" => Signedness::Signed,
        "u" => Signedness::Unsigned,
        _ => return None,
    };
    bits.parse().ok().filter(|bits| (1..=64).contains(bits)).map(|bits| Type::integer(cx, bits, signedness))
}
