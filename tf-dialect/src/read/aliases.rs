//! Aliases: `!name = type`, `#name = attribute` and `#name = loc(...)`.

use std::sync::{Arc, OnceLock};

use ir::{Attr, Loc, Map, Result, Type};

use super::Reader;
use super::cursor::is_word_byte;
use crate::limits;

#[derive(Clone, Copy)]
pub enum Meaning<'s> {
    Type(Type<'s>),
    Attr(Attr<'s>),
    Loc(Loc<'s>),
}

/// Aliases of aliases could make a short text stand for something huge or deep, so each carries its true extent.
#[derive(Clone, Copy)]
struct Alias<'s> {
    meaning: Meaning<'s>,
    bytes: usize,
    depth: usize,
}

#[derive(Clone, Default)]
pub struct Aliases<'a, 's> {
    /// By name, with its sigil.
    defined: Map<&'a [u8], Alias<'s>>,
    /// Locations are defined after their uses: the offset of each line that may be a definition.
    later: Arc<OnceLock<Map<&'a [u8], usize>>>,
    /// The whole text, for a reader that is given only a part.
    pub whole_text: Option<&'a [u8]>,
    expanded_bytes: usize,
    /// What all uses so far stand for, but for those of locations, which stay shared. A text that adds to this must
    /// not be remembered, or its repeats would not count.
    pub used_bytes: usize,
    pub deepest: usize,
}

impl Aliases<'_, '_> {
    pub fn are_all_locations(&self) -> bool {
        self.defined.values().all(|alias| matches!(alias.meaning, Meaning::Loc(_)))
    }
}

impl<'a, 's> Reader<'a, 's> {
    /// Reads a definition, if one is next.
    pub fn alias_definition(&mut self) -> Result<bool> {
        let start = self.offset();
        let (Some(b'!') | Some(b'#')) = self.peek() else { return Ok(false) };
        let name = self.alias_name()?;
        self.expect("=")?;
        let outer = (std::mem::take(&mut self.aliases.expanded_bytes), std::mem::take(&mut self.aliases.deepest));
        let meaning = match name[0] {
            b'!' => Meaning::Type(self.ty()?),
            _ => match self.stated_location()? {
                Some(loc) => Meaning::Loc(loc),
                None => Meaning::Attr(self.attr()?),
            },
        };
        let (expanded, depth) = (self.aliases.expanded_bytes, self.aliases.deepest.saturating_sub(self.depth));
        (self.aliases.expanded_bytes, self.aliases.deepest) = outer;
        self.check_expansion(start, expanded)?;
        let earlier = self.aliases.defined.insert(name, Alias { meaning, bytes: expanded + self.at - start, depth });
        if earlier.is_some() && !matches!(meaning, Meaning::Loc(_)) {
            return Err(self.error_at(start, format_args!("the alias {} is defined twice", name.escape_ascii())));
        }
        Ok(true)
    }

    /// Whether the `!` or `#` that is next starts an alias rather than a dialect's type or attribute.
    pub fn sees_alias(&mut self) -> bool {
        let start = self.offset();
        let is_alias = self.alias_name().is_ok_and(|name| !name.contains(&b'.') && !self.rest().starts_with(b"<"));
        self.at = start;
        is_alias
    }

    /// Reads a use of an alias, which `wanted` must accept.
    pub fn alias<T>(&mut self, what: &str, wanted: impl FnOnce(Meaning<'s>) -> Option<T>) -> Result<T> {
        let start = self.offset();
        let name = self.alias_name()?;
        if !self.aliases.defined.contains_key(name) {
            self.define_from_later_line(name)?;
        }
        let Some(alias) = self.aliases.defined.get(name).copied() else {
            return Err(self.error_at(start, format_args!("the alias {} is not defined", name.escape_ascii())));
        };
        self.aliases.expanded_bytes += alias.bytes;
        if !matches!(alias.meaning, Meaning::Loc(_)) {
            self.aliases.used_bytes += alias.bytes;
            self.check_expansion(start, self.aliases.used_bytes)?;
        }
        self.reach_depth(self.depth + alias.depth)?;
        wanted(alias.meaning).ok_or_else(|| self.error_at(start, format_args!("{} is not {what}", name.escape_ascii())))
    }

    fn check_expansion(&mut self, offset: usize, bytes: usize) -> Result<()> {
        if bytes > limits::ALIAS_BYTES {
            let message = format_args!("aliases expand to more than {} bytes here", limits::ALIAS_BYTES);
            return Err(self.error_at(offset, message).help("write the values in place of their aliases"));
        }
        Ok(())
    }

    fn alias_name(&mut self) -> Result<&'a [u8]> {
        let start = self.offset();
        let sigil = if self.sees(b'!') { "!" } else { "#" };
        self.name_after(sigil, "a name")?;
        Ok(&self.source.text[start..self.at])
    }

    fn define_from_later_line(&mut self, name: &[u8]) -> Result<()> {
        let text = self.aliases.whole_text.unwrap_or(self.source.text);
        let index = || {
            let definition = |newline: usize| {
                let line = &text[newline + 1..];
                let (name, rest) = line.split_at(1 + line[1..].iter().take_while(|&&byte| is_word_byte(byte)).count());
                let value = rest.trim_ascii_start().strip_prefix(b"=")?.trim_ascii_start();
                value.starts_with(b"loc").then_some((name, newline + 1))
            };
            memchr::memmem::find_iter(text, "\n#").filter_map(definition).collect()
        };
        let Some(&offset) = self.aliases.later.get_or_init(index).get(name) else { return Ok(()) };
        let back =
            (std::mem::replace(&mut self.at, offset), std::mem::replace(&mut self.source.text, text), self.lines);
        let defined = self.nested(Reader::alias_definition);
        (self.at, self.source.text, self.lines) = back;
        defined.map(drop)
    }
}
