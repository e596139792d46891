//! Reads a portable artifact. `mlir-bytecode` reads the container; here its types and attributes are decoded, as they
//! are asked for.

use super::{ELEMENTS, code, declared};
use crate::Element::{self, *};
use crate::{Literal, TensorType};
use bytes::Bytes;
use mlir_bytecode::{Cursor, Entry, Op, builtin};

/// A serialized module.
pub struct Module<'m> {
    file: mlir_bytecode::Module<'m>,
}

/// An attribute. Each getter gives `None` for one of another kind.
#[derive(Clone, Copy)]
pub struct Attribute<'m> {
    module: &'m Module<'m>,
    entry: Entry<'m>,
}

/// An op's name less its version: `add` for `vhlo.add_v1`. Empty for an op of another dialect.
pub fn stem<'m>(op: &Op<'m>) -> &'m str {
    match op.name.rsplit_once("_v") {
        Some((stem, _)) if op.dialect == "vhlo" => stem,
        _ => "",
    }
}

impl<'m> Module<'m> {
    /// `None` if the bytes are corrupt, or of a newer version.
    pub fn read(bytes: &'m [u8]) -> Option<Self> {
        mlir_bytecode::Module::read(bytes).map(|file| Self { file })
    }

    /// The name and the body of each function.
    pub fn functions(&'m self) -> impl Iterator<Item = (&'m str, &'m mlir_bytecode::Region<'m>)> {
        let ops = self.file.root.regions.iter().flat_map(|region| &region.ops);
        ops.filter(|op| stem(op) == "func")
            .filter_map(|op| Some((self.attribute_of(op, "sym_name")?.text()?, op.regions.first()?)))
    }

    /// An attribute of an op, whether it is among its properties or in its dictionary.
    pub fn attribute_of(&'m self, op: &Op<'m>, name: &str) -> Option<Attribute<'m>> {
        let stated = || self.attribute(op.dictionary?)?.get(name);
        // Each dialect lays out its properties in its own way.
        let Some(mut properties) = op.properties else { return stated() };
        if op.dialect != "vhlo" {
            return stated();
        }
        match declared(stem(op), op.name.ends_with("_v1")).position(|own| own == name) {
            Some(position) => {
                for _ in 0..position {
                    properties.number()?;
                }
                self.attribute(properties.number()?)
            }
            None => stated(),
        }
    }

    /// A ranked tensor type, in which a symbolic size is negative.
    pub fn tensor_type(&self, index: usize) -> Option<TensorType> {
        let mut data = after_code(*self.file.types.get(index)?, "vhlo", code::TENSOR_TYPE)?;
        let dims = data.list(Cursor::signed)?;
        Some(TensorType::new(self.element(data.number()?)?, &dims))
    }

    fn element(&self, index: usize) -> Option<Element> {
        let real = |index: usize| {
            let entry = *self.file.types.get(index)?;
            if after_code(entry, "vhlo", code::INDEX_TYPE).is_some() {
                return Some(S64);
            }
            ELEMENTS
                .into_iter()
                .find(|&(code, _)| after_code(entry, "vhlo", code).is_some())
                .map(|(_, element)| element)
        };
        match after_code(*self.file.types.get(index)?, "vhlo", code::COMPLEX_TYPE) {
            Some(mut part) => Some(if real(part.number()?)? == F64 { C128 } else { C64 }),
            None => real(index),
        }
    }

    fn attribute(&'m self, index: usize) -> Option<Attribute<'m>> {
        Some(Attribute { module: self, entry: *self.file.attributes.get(index)? })
    }
}

fn after_code<'m>(Entry { dialect, mut data }: Entry<'m>, wanted_dialect: &str, code: usize) -> Option<Cursor<'m>> {
    (dialect == wanted_dialect && data.number()? == code).then_some(data)
}

impl<'m> Attribute<'m> {
    fn data(self, code: usize) -> Option<Cursor<'m>> {
        after_code(self.entry, "vhlo", code)
    }

    /// The contents of a string attribute, VHLO's or builtin.
    pub fn text(self) -> Option<&'m str> {
        let mut data = self.data(code::STRING).or(after_code(self.entry, "builtin", builtin::STRING))?;
        self.module.file.text(data.number()?)
    }

    /// The value of a boolean attribute.
    pub fn flag(self) -> Option<bool> {
        Some(self.data(code::BOOLEAN)?.number()? != 0)
    }

    /// An integer of 8, 32 or 64 bits.
    pub fn int(self) -> Option<i64> {
        let mut data = self.data(code::INTEGER)?;
        match self.module.element(data.number()?)? {
            U8 => Some(data.bytes(1)?[0].into()),
            S32 => Some((data.signed()? as i32).into()),
            _ => data.signed(),
        }
    }

    /// The item that an enum's value selects.
    pub fn choice<T: Copy>(self, items: &[T]) -> Option<T> {
        items.get(self.variant()?).copied()
    }

    pub(crate) fn variant(self) -> Option<usize> {
        code::ENUMS.into_iter().find_map(|code| self.data(code))?.number()
    }

    /// The elements of an array attribute.
    pub fn items(self) -> Option<Vec<Attribute<'m>>> {
        self.data(code::ARRAY)?.list(|data| self.module.attribute(data.number()?))
    }

    /// The keys and values of a dictionary.
    pub fn entries(self) -> Option<Vec<[Attribute<'m>; 2]>> {
        let mut data = self.data(code::DICTIONARY).or(after_code(self.entry, "builtin", builtin::DICTIONARY))?;
        data.list(|data| Some([self.module.attribute(data.number()?)?, self.module.attribute(data.number()?)?]))
    }

    /// An entry of a dictionary.
    pub fn get(self, name: &str) -> Option<Attribute<'m>> {
        self.entries()?.into_iter().find(|[key, _]| key.text() == Some(name)).map(|[_, value]| value)
    }

    /// The contents of a tensor attribute.
    pub fn literal(self) -> Option<Literal> {
        let mut data = self.data(code::TENSOR)?;
        let shape = self.module.tensor_type(data.number()?).filter(TensorType::is_valid)?;
        let (stored, count) = (data.blob()?, shape.size() as usize);
        let bytes = match stored {
            _ if shape.element != Pred => Bytes::copy_from_slice(stored),
            // Booleans take a bit each, and one byte can stand for all.
            _ if stored.len() == count.div_ceil(8) => (0..count).map(|i| stored[i / 8] >> (i % 8) & 1).collect(),
            _ => stored.iter().map(|&byte| u8::from(byte != 0)).collect(),
        };
        Literal::new(shape, bytes).ok()
    }

    /// A short list of integers or booleans.
    pub fn ints(self) -> Option<Vec<i64>> {
        self.literal()
            .filter(|literal| literal.size() <= 1 << 10 && literal.element().has_scalars())
            .map(|literal| literal.ints())
    }

    /// Whether this is the value that asks for no particular algorithm or accuracy.
    pub fn is_unset(self) -> bool {
        let no_type =
            || after_code(*self.module.file.types.get(self.data(code::TYPE)?.number()?)?, "vhlo", code::NONE_TYPE);
        let default_accuracy = || {
            let mut data = self.data(code::ACCURACY)?;
            let tolerances = [data.bits()?, data.bits()?, data.bits()?];
            self.module.attribute(data.number()?)?.choice(&[tolerances == [0; 3]])
        };
        no_type().is_some() || default_accuracy() == Some(true)
    }
}
