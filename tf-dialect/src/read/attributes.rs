//! Attributes.

use ir::{Attr, Float, Name, Result, Type, TypeView};

use super::Reader;
use super::aliases::Meaning;
use super::dense::Number;
use super::types::LONGEST_REMEMBERED;
use crate::attrs;

impl<'s> Reader<'_, 's> {
    pub fn attr(&mut self) -> Result<Attr<'s>> {
        let cx = self.cx();
        match self.peek() {
            Some(b'"') => self.string().map(|value| Attr::string(cx, value)),
            Some(b'[') => {
                self.nested(|reader| reader.delimited("[", "]", Reader::attr)).map(|value| Attr::array(cx, value))
            }
            Some(b'{') => self.dictionary(),
            Some(b'@') => self.symbol_reference(),
            Some(b'-' | b'0'..=b'9') => self.number_attr(),
            Some(b'#') if self.sees_alias() => {
                self.alias("an attribute", |meaning| if let Meaning::Attr(attr) = meaning { Some(attr) } else { None })
            }
            Some(b'#') => self.nested(Reader::dialect_attr),
            _ if self.eat_word("true") => Ok(Attr::of(cx, true)),
            _ if self.eat_word("false") => Ok(Attr::of(cx, false)),
            _ if self.eat_word("unit") => Ok(Attr::unit(cx)),
            _ if self.eat_word("dense") => self.dense(),
            _ if self.eat_word("dense_resource") => {
                let error = self.error_at(self.at, "this constant's elements are left out, or stored apart");
                Err(error.help("print the module with its constants in place, or give the GraphDef"))
            }
            _ if self.eat_word("array") => self.int_array(),
            Some(b'a'..=b'z' | b'(' | b'!') => self.ty().map(|value| Attr::of(cx, value)),
            _ => Err(self.expected("an attribute value")),
        }
    }

    /// `{a = 1, b}`
    pub fn dictionary(&mut self) -> Result<Attr<'s>> {
        let start = self.offset();
        let text = self.bracketed_length(start, LONGEST_REMEMBERED).map(|length| &self.rest()[..length]);
        if let Some((text, &known)) = text.and_then(|text| Some((text, self.known_dictionaries.get(text)?))) {
            self.at += text.len();
            return Ok(known);
        }
        let aliased = self.aliases.used_bytes;
        let entries = self.nested(|reader| reader.delimited("{", "}", Reader::entry))?;
        let dictionary = Attr::dict(self.cx(), entries.iter().copied());
        if dictionary.entries().len() < entries.len() {
            let twice = itertools::Itertools::duplicates(entries.iter().map(|(name, _)| name.as_str())).next();
            return Err(
                self.error_at(start, format_args!("the attribute '{}' is given twice", twice.unwrap_or_default()))
            );
        }
        if let Some(text) = text.filter(|text| start + text.len() == self.at && aliased == self.aliases.used_bytes) {
            self.known_dictionaries.insert(text, dictionary);
        }
        Ok(dictionary)
    }

    /// The entries of a dictionary, if one is next.
    pub fn optional_attrs(&mut self) -> Result<&'s [(Name<'s>, Attr<'s>)]> {
        Ok(if self.sees(b'{') { self.dictionary()?.entries() } else { &[] })
    }

    /// `@name`
    pub fn symbol(&mut self) -> Result<String> {
        if !self.eat("@") {
            return Err(self.expected("a name that starts with '@'"));
        }
        self.identifier("a name").map(String::from)
    }

    fn entry(&mut self) -> Result<(Name<'s>, Attr<'s>)> {
        let cx = self.cx();
        let name = Name::new(cx, &self.identifier("the name of an attribute")?);
        Ok((name, if self.eat("=") { self.attr()? } else { Attr::unit(cx) }))
    }

    pub fn symbol_reference(&mut self) -> Result<Attr<'s>> {
        let (root, mut path) = (self.symbol()?, Vec::new());
        while self.eat("::") {
            path.push(self.symbol()?);
        }
        Ok(Attr::nested_symbol(self.cx(), &root, &path.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    fn number_attr(&mut self) -> Result<Attr<'s>> {
        let cx = self.cx();
        let (start, number) = (self.offset(), self.number()?);
        let implied = || if let Number::Float(_) = number { Type::float(cx, Float::F64) } else { Type::int(cx, 64) };
        let ty = if self.eat(":") { self.ty()? } else { implied() };
        let attr = match ty.view() {
            TypeView::Float(format) => number.as_float(format).map(|value| Attr::float(cx, value, format)),
            _ => number.as_int(ty).map(|value| Attr::int(value, ty)),
        };
        attr.ok_or_else(|| self.error_at(start, format_args!("this number is not a value of {ty}")))
    }

    /// `array<i32: 1, 2>`
    fn int_array(&mut self) -> Result<Attr<'s>> {
        let cx = self.cx();
        self.expect("<")?;
        let (start, ty) = (self.offset(), self.ty()?);
        let numbers = if self.eat(":") { self.separated(Reader::number)? } else { Vec::new() };
        self.expect(">")?;
        match numbers.iter().map(|number| number.as_int(ty)).collect::<Option<Vec<i64>>>() {
            Some(values) if ty.is_int(64) => Ok(Attr::i64_array(cx, &values)),
            Some(values) if ty.is_int(32) => {
                Ok(Attr::i32_array(cx, &Vec::from_iter(values.iter().map(|&value| value as i32))))
            }
            _ => Err(self.error_at(start, "expected an array of values of i32 or i64")),
        }
    }

    fn dialect_attr(&mut self) -> Result<Attr<'s>> {
        self.expect("#")?;
        match self.word() {
            "tf_type.shape" => {
                self.expect("<")?;
                let shape = self.shape()?;
                self.expect(">")?;
                Ok(attrs::shape(self.cx(), shape.as_deref()))
            }
            "tf_type.func" => {
                self.expect("<")?;
                let name = if self.eat("\"\"") { String::new() } else { self.symbol()? };
                self.expect(",")?;
                let attributes = self.dictionary()?;
                self.expect(">")?;
                Ok(attrs::func(&name, attributes))
            }
            "" => Err(self.expected("the name of a dialect")),
            word => {
                let dialect = word.split('.').next().unwrap_or(word);
                let data = self.dialect_data(word, dialect)?;
                let ty = if self.eat(":") { Some(self.ty()?) } else { None };
                Ok(Attr::opaque(self.cx(), dialect, &data, ty))
            }
        }
    }
}
