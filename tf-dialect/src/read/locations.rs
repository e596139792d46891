//! `loc(...)`

use ir::{Loc, Name, Result};

use super::Reader;
use super::aliases::Meaning;

impl<'s> Reader<'_, 's> {
    /// A `loc(...)`, if one is next.
    #[inline]
    pub fn stated_location(&mut self) -> Result<Option<Loc<'s>>> {
        if !self.eat_word("loc") {
            return Ok(None);
        }
        self.parenthesized_location().map(Some)
    }

    fn parenthesized_location(&mut self) -> Result<Loc<'s>> {
        self.expect("(")?;
        let loc = self.location()?;
        self.expect(")")?;
        Ok(loc)
    }

    fn location(&mut self) -> Result<Loc<'s>> {
        let cx = self.cx();
        self.nested(|reader| match reader.peek() {
            Some(b'#') => {
                reader.alias("a location", |meaning| if let Meaning::Loc(loc) = meaning { Some(loc) } else { None })
            }
            Some(b'"') => reader.name_or_position(),
            _ if reader.eat_word("unknown") => Ok(Loc::unknown()),
            _ if reader.eat_word("callsite") => {
                reader.expect("(")?;
                let callee = reader.location()?;
                reader.expect_word("at")?;
                let caller = reader.location()?;
                reader.expect(")")?;
                Ok(Loc::call_site(cx, callee, caller))
            }
            _ if reader.eat_word("fused") => {
                let metadata = if reader.sees(b'<') { reader.delimited("<", ">", Reader::attr)?.pop() } else { None };
                Ok(Loc::fused(cx, &reader.delimited("[", "]", Reader::location)?, metadata))
            }
            _ => Err(reader.expected("a location")),
        })
    }

    fn name_or_position(&mut self) -> Result<Loc<'s>> {
        let name = self.quoted_name()?;
        if !self.eat(":") {
            return Ok(Loc::named(
                self.cx(),
                &name,
                if self.sees(b'(') { self.parenthesized_location()? } else { Loc::unknown() },
            ));
        }
        let (line, column) = (self.count()?, if self.eat(":") { self.count()? } else { 0 });
        // Of a range, only the start is kept.
        if self.eat_word("to") {
            self.peek();
            self.take_while(|byte| byte.is_ascii_digit() || byte == b':');
        }
        Ok(Loc::file(Name::new(self.cx, &name), line, column))
    }
}
