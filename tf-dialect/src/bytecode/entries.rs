//! The types, attributes and locations of a bytecode file, decoded as they are asked for.
//!
//! MLIR's builtin ones have a binary form. Those of TensorFlow's dialects are stored as their text.

use bytes::Bytes;
use half::{bf16, f16};
use ir::{Attr, Context, Float, Loc, Name, Signedness, Type, TypeView};
use mlir_bytecode::{Cursor, Entry, Module, builtin};

use crate::limits;

/// The numbers that open the binary form of a type.
mod type_code {
    use ir::Float::{self, *};

    pub const INTEGER: usize = 0;
    pub const INDEX: usize = 1;
    pub const FUNCTION: usize = 2;
    pub const COMPLEX: usize = 9;
    pub const NONE: usize = 12;
    pub const RANKED: usize = 13;
    pub const RANKED_WITH_ENCODING: usize = 14;
    pub const UNRANKED: usize = 18;
    pub const FLOATS: [(usize, Float); 10] = [
        (3, BF16),
        (4, F16),
        (5, F32),
        (6, F64),
        (22, F8E5M2),
        (24, F8E4M3FN),
        (25, F8E5M2FNUZ),
        (26, F8E4M3FNUZ),
        (27, F8E4M3B11FNUZ),
        (29, F4E2M1FN),
    ];
}

#[derive(Clone, Copy)]
enum Meaning<'s> {
    Type(Type<'s>),
    Attr(Attr<'s>),
    Loc(Loc<'s>),
}

/// Entries of entries could make a small file stand for something huge or deep, so each carries its true extent.
#[derive(Clone, Copy, Default)]
struct Extent {
    entries: usize,
    depth: usize,
}

pub struct Entries<'m, 's> {
    pub cx: Context<'s>,
    file: &'m Module<'m>,
    /// What `file` was read from.
    buffer: &'m Bytes,
    /// The attributes, and then the types.
    decoded: Vec<Option<(Meaning<'s>, Extent)>>,
    /// For each entry that is being decoded, outermost first, what it holds so far.
    open: Vec<Extent>,
}

impl<'m, 's> Entries<'m, 's> {
    pub fn new(cx: Context<'s>, file: &'m Module<'m>, buffer: &'m Bytes) -> Entries<'m, 's> {
        Entries { cx, file, buffer, decoded: vec![None; file.attributes.len() + file.types.len()], open: Vec::new() }
    }

    fn cx(&self) -> Context<'s> {
        self.cx
    }

    pub fn ty(&mut self, index: usize) -> Option<Type<'s>> {
        let entry = *self.file.types.get(index)?;
        let decode = |entries: &mut Self| entries.new_type(entry).map(Meaning::Type);
        if let Meaning::Type(ty) = self.once(self.file.attributes.len() + index, decode)? { Some(ty) } else { None }
    }

    pub fn attr(&mut self, index: usize) -> Option<Attr<'s>> {
        if let Meaning::Attr(attr) = self.attr_or_location(index)? { Some(attr) } else { None }
    }

    pub fn location(&mut self, index: usize) -> Option<Loc<'s>> {
        if let Meaning::Loc(loc) = self.attr_or_location(index)? { Some(loc) } else { None }
    }

    fn attr_or_location(&mut self, index: usize) -> Option<Meaning<'s>> {
        let Entry { dialect, mut data } = *self.file.attributes.get(index)?;
        self.once(index, |entries| match dialect {
            "" => crate::read_attr(entries.cx, text_of(data)?).ok().map(Meaning::Attr),
            "builtin" => match data.number()? {
                code @ (builtin::CALL_SITE..=builtin::UNKNOWN | builtin::RANGE) => {
                    entries.new_location(code, data).map(Meaning::Loc)
                }
                code => entries.new_attr(code, data).map(Meaning::Attr),
            },
            _ => None,
        })
    }

    /// Decodes an entry unless that has been done, and counts it in the one that holds it.
    fn once(&mut self, slot: usize, decode: impl FnOnce(&mut Self) -> Option<Meaning<'s>>) -> Option<Meaning<'s>> {
        if self.decoded[slot].is_none() && self.open.len() < limits::NESTING {
            self.open.push(Extent { entries: 1, depth: 1 });
            let meaning = decode(self);
            self.decoded[slot] = meaning.zip(self.open.pop());
        }
        let (meaning, own) = self.decoded[slot]?;
        if let Some(holder) = self.open.last_mut() {
            *holder = Extent { entries: holder.entries + own.entries, depth: holder.depth.max(own.depth + 1) };
            if holder.entries > limits::ALIAS_BYTES || holder.depth > limits::NESTING {
                return None;
            }
        }
        Some(meaning)
    }

    fn new_type(&mut self, Entry { dialect, mut data }: Entry) -> Option<Type<'s>> {
        let cx = self.cx();
        use type_code::*;
        match dialect {
            "" => return crate::read_type(cx, text_of(data)?).ok(),
            "builtin" => {}
            _ => return None,
        }
        Some(match data.number()? {
            INTEGER => {
                let packed = data.number()?;
                let signedness = *[Signedness::Signless, Signedness::Signed, Signedness::Unsigned].get(packed & 3)?;
                let bits = packed >> 2;
                if !(1..=64).contains(&bits) {
                    return None;
                }
                Type::integer(cx, bits as u32, signedness)
            }
            INDEX => Type::index(cx),
            NONE => Type::none(cx),
            FUNCTION => {
                let inputs = data.list(|data| self.ty(data.number()?))?;
                Type::function(cx, &inputs, &data.list(|data| self.ty(data.number()?))?)
            }
            COMPLEX => {
                let is_wide_float = |part: &Type| matches!(part.view(), TypeView::Float(Float::F32 | Float::F64));
                Type::complex(self.ty(data.number()?).filter(is_wide_float)?)
            }
            UNRANKED => Type::unranked(self.element_type(data.number()?)?),
            code @ (RANKED | RANKED_WITH_ENCODING) => {
                let encoding = if code == RANKED { None } else { Some(self.attr(data.number()?)?) };
                let shape = data.list(Cursor::signed).filter(|shape| limits::allows_shape(shape))?;
                Type::encoded(&shape, self.element_type(data.number()?)?, encoding)
            }
            code => {
                let &(_, format) = FLOATS.iter().find(|&&(known, _)| known == code)?;
                Type::float(cx, format)
            }
        })
    }

    fn element_type(&mut self, index: usize) -> Option<Type<'s>> {
        self.ty(index)
            .filter(|ty| !matches!(ty.view(), TypeView::Tensor { .. } | TypeView::Function { .. } | TypeView::None))
    }

    fn new_attr(&mut self, code: usize, mut data: Cursor) -> Option<Attr<'s>> {
        let cx = self.cx();
        use builtin::*;
        Some(match code {
            ARRAY => Attr::array(cx, data.list(|data| self.attr(data.number()?))?),
            DICTIONARY => {
                Attr::dict(cx, data.list(|data| Some((Name::new(cx, self.text(data)?), self.attr(data.number()?)?)))?)
            }
            STRING => Attr::string(cx, self.file.strings.get(data.number()?)?),
            FLAT_SYMBOL => Attr::symbol(cx, self.text(&mut data)?),
            SYMBOL => {
                let root = self.text(&mut data)?;
                Attr::nested_symbol(cx, root, &data.list(|data| self.attr(data.number()?)?.as_symbol())?)
            }
            TYPE => Attr::of(cx, self.ty(data.number()?)?),
            UNIT => Attr::unit(cx),
            INTEGER | FLOAT => number(self.ty(data.number()?)?, data)?,
            DENSE_ARRAY => {
                let (ty, _count, bytes) = (self.ty(data.number()?)?, data.number()?, data.blob()?);
                match ty.view() {
                    TypeView::Integer { bits: 32, .. } => Attr::i32_array(cx, &bytemuck::pod_collect_to_vec(bytes)),
                    TypeView::Integer { bits: 64, .. } => Attr::i64_array(cx, &bytemuck::pod_collect_to_vec(bytes)),
                    _ => return None,
                }
            }
            DENSE => dense(self.ty(data.number()?)?, self.buffer.slice_ref(data.blob()?))?,
            DENSE_STRINGS => {
                let (ty, is_splat) = (self.ty(data.number()?)?, data.number()? != 0);
                let count = if is_splat { 1 } else { ty.num_elements()? };
                let strings: Option<Vec<_>> = (0..count).map(|_| self.file.strings.get(data.number()?)).collect();
                Attr::dense_strings(ty, &strings?)?
            }
            _ => return None,
        })
    }

    fn new_location(&mut self, code: usize, mut data: Cursor) -> Option<Loc<'s>> {
        let cx = self.cx();
        use builtin::*;
        let small = |data: &mut Cursor| u32::try_from(data.number()?).ok();
        Some(match code {
            CALL_SITE => Loc::call_site(cx, self.location(data.number()?)?, self.location(data.number()?)?),
            POSITION => Loc::file(Name::new(cx, self.text(&mut data)?), small(&mut data)?, small(&mut data)?),
            RANGE => {
                let (file, numbers) = (self.text(&mut data)?, data.list(small)?);
                Loc::file(
                    Name::new(cx, file),
                    numbers.first().copied().unwrap_or(0),
                    numbers.get(1).copied().unwrap_or(0),
                )
            }
            FUSED | FUSED_WITH_METADATA => {
                let parts = data.list(|data| self.location(data.number()?))?;
                Loc::fused(cx, &parts, if code == FUSED { None } else { Some(self.attr(data.number()?)?) })
            }
            NAMED => Loc::named(cx, self.text(&mut data)?, self.location(data.number()?)?),
            _ => Loc::unknown(),
        })
    }

    /// The text of the string attribute whose index is next.
    fn text(&mut self, data: &mut Cursor) -> Option<&'s str> {
        self.attr(data.number()?)?.as_str()
    }
}

fn text_of(data: Cursor<'_>) -> Option<&str> {
    std::str::from_utf8(data.0.strip_suffix(&[0])?).ok()
}

/// An integer or a float, which is stored as its bits.
fn number<'s>(ty: Type<'s>, mut data: Cursor) -> Option<Attr<'s>> {
    let cx = ty.cx();
    let is_one_byte = ty.element_bytes()? == 1;
    let bits = if is_one_byte { data.bytes(1)?[0].into() } else { data.signed()? };
    Some(match ty.view() {
        TypeView::Integer { .. } | TypeView::Index => Attr::int(bits, ty),
        TypeView::Float(format @ Float::F16) => Attr::float(cx, f16::from_bits(bits as u16).into(), format),
        TypeView::Float(format @ Float::BF16) => Attr::float(cx, bf16::from_bits(bits as u16).into(), format),
        TypeView::Float(format @ Float::F32) => Attr::float(cx, f32::from_bits(bits as u32).into(), format),
        TypeView::Float(format @ Float::F64) => Attr::float(cx, f64::from_bits(bits as u64), format),
        _ => return None,
    })
}

fn dense<'s>(ty: Type<'s>, bytes: Bytes) -> Option<Attr<'s>> {
    if !ty.element().is_int(1) {
        return Attr::dense(ty, bytes);
    }
    // Booleans are packed eight to a byte, and a byte of all ones or all zeros stands for any number of them.
    let count = usize::try_from(ty.num_elements()?).ok()?;
    let flags: Bytes = match bytes[..] {
        [byte @ (0 | 0xff)] => vec![byte & 1].into(),
        _ if bytes.len() == count.div_ceil(8) => {
            (0..count).map(|index| (bytes[index / 8] >> (index % 8)) & 1).collect()
        }
        _ => return None,
    };
    Attr::dense(ty, flags)
}
