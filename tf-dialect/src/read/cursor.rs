//! The tokens of the text, and positions in it.

use std::borrow::Cow;
use std::fmt::Display;

use ir::{Error, Loc, Located, Result};

use super::Reader;
use crate::limits;

const CUT_SHORT: &str = "a bracket is not closed, or the file is cut short";

/// How far lines have been counted.
#[derive(Clone, Copy, Default)]
pub struct Lines {
    counted_to: usize,
    count: u32,
    last_start: usize,
}

impl Lines {
    pub fn advance(&mut self, text: &[u8], offset: usize) -> &Lines {
        if offset < self.last_start {
            *self = Lines::default();
        }
        let from = self.counted_to.min(offset);
        if let Some(last) = memchr::memrchr(b'\n', &text[from..offset]) {
            self.count += 1 + memchr::memchr_iter(b'\n', &text[from..from + last]).count() as u32;
            self.last_start = from + last + 1;
        }
        self.counted_to = self.counted_to.max(offset);
        self
    }
}

/// A table of the bytes that match a pattern, which is faster than matching.
macro_rules! bytes_like {
    ($pattern:pat) => {{
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < table.len() {
            table[byte] = matches!(byte as u8, $pattern);
            byte += 1;
        }
        table
    }};
}

static IN_WORDS: [bool; 256] = bytes_like!(b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | b'.');
static SPACES: [bool; 256] = bytes_like!(b' ' | b'\n' | b'\t' | b'\r');
static BRACKETS_AND_QUOTES: [bool; 256] = bytes_like!(b'<' | b'{' | b'(' | b'[' | b'>' | b'}' | b')' | b']' | b'"');

#[inline]
pub fn is_word_byte(byte: u8) -> bool {
    IN_WORDS[usize::from(byte)]
}

impl<'a, 's> Reader<'a, 's> {
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.source.text[self.at..]
    }

    /// Skips space and comments, and returns the next byte.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        let mut next = *self.source.text.get(self.at)?;
        if next == b' ' {
            self.at += 1;
            next = *self.source.text.get(self.at)?;
        }
        if next > b' ' && next != b'/' { Some(next) } else { self.peek_past_space() }
    }

    fn peek_past_space(&mut self) -> Option<u8> {
        loop {
            self.take_while(|byte| SPACES[usize::from(byte)]);
            if !self.rest().starts_with(b"//") {
                return self.rest().first().copied();
            }
            self.at += memchr::memchr2(b'\n', b'\r', self.rest()).unwrap_or(self.rest().len());
        }
    }

    #[inline]
    pub fn sees(&mut self, byte: u8) -> bool {
        self.peek() == Some(byte)
    }

    /// The offset of the next token.
    #[inline]
    pub fn offset(&mut self) -> usize {
        self.peek();
        self.at
    }

    /// This and its like are always inlined, so that a token is compared as a number or two.
    #[inline(always)]
    pub fn eat(&mut self, token: &str) -> bool {
        let found =
            self.peek() == token.bytes().next() && (token.len() == 1 || self.rest().starts_with(token.as_bytes()));
        self.at += if found { token.len() } else { 0 };
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected_token(token)) }
    }

    /// Like [`Reader::eat`], for a token that must not be the start of a longer word.
    #[inline(always)]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek();
        !self.rest().get(word.len()).copied().is_some_and(is_word_byte) && self.eat(word)
    }

    #[inline(always)]
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected_token(word)) }
    }

    #[inline]
    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// A bare identifier; empty if there is none.
    pub fn word(&mut self) -> &'a str {
        let starts = self.peek().is_some_and(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        if starts { std::str::from_utf8(self.take_while(is_word_byte)).unwrap_or_default() } else { "" }
    }

    /// The name after a `%`, `^`, `#` or `!`.
    #[inline(always)]
    pub fn name_after(&mut self, sigil: &str, what: &str) -> Result<&'a [u8]> {
        let name = if self.eat(sigil) { self.name() } else { &[] };
        if name.is_empty() { Err(self.expected(what)) } else { Ok(name) }
    }

    fn name(&mut self) -> &'a [u8] {
        let start = self.at;
        self.take_while(is_word_byte);
        // A name may have dashes, but that of `->` is not a part of it.
        while self.rest().starts_with(b"-") && !self.rest().starts_with(b"->") {
            self.at += 1;
            self.take_while(is_word_byte);
        }
        &self.source.text[start..self.at]
    }

    /// A decimal number without a sign.
    pub fn count<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let start = self.offset();
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        if digits.is_empty() {
            return Err(self.expected("a number"));
        }
        let value =
            digits.iter().try_fold(0u64, |value, digit| value.checked_mul(10)?.checked_add(u64::from(digit - b'0')));
        value.and_then(|value| value.try_into().ok()).ok_or_else(|| self.error_at(start, "this number is too large"))
    }

    /// The contents of a string literal.
    pub fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        let start = self.offset();
        if !self.eat("\"") {
            return Err(self.expected("a string"));
        }
        let mut unescaped = Vec::new();
        loop {
            let rest = self.rest();
            let (plain, special) = rest.split_at(memchr::memchr3(b'"', b'\\', b'\n', rest).unwrap_or(rest.len()));
            let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or_default() as u8;
            let (byte, length) = match *special {
                [b'"', ..] => {
                    self.at += plain.len() + 1;
                    return Ok(if unescaped.is_empty() { plain.into() } else { [&unescaped, plain].concat().into() });
                }
                [b'\\', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                    (digit(high) << 4 | digit(low), 3)
                }
                [b'\\', byte @ (b'"' | b'\\'), ..] => (byte, 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', ..] => {
                    let error = self.error_at(self.at + plain.len(), "unknown escape in a string");
                    return Err(error.help(r#"the escapes are \\, \", \n, \t and two hexadecimal digits"#));
                }
                [] => return Err(self.error_at(start, "the input ends inside this string").help(CUT_SHORT)),
                _ => {
                    let error = self.error_at(start, "this string does not end on its line");
                    return Err(error.help(r#"close it with '"', and write a line break in it as \n"#));
                }
            };
            unescaped.extend_from_slice(plain);
            unescaped.push(byte);
            self.at += plain.len() + length;
        }
    }

    /// A string literal that is a name.
    pub fn quoted_name(&mut self) -> Result<Cow<'a, str>> {
        let start = self.offset();
        let name = match self.string()? {
            Cow::Borrowed(bytes) => std::str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
        };
        name.ok_or_else(|| self.error_at(start, "this name is not valid UTF-8"))
    }

    /// A bare or quoted name.
    pub fn identifier(&mut self, what: &str) -> Result<Cow<'a, str>> {
        let start = self.offset();
        let name = if self.sees(b'"') { self.quoted_name()? } else { self.word().into() };
        if name.is_empty() {
            self.at = start;
            return Err(self.expected(what));
        }
        Ok(name)
    }

    /// One or more items with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items with commas between them, in brackets.
    #[inline]
    pub fn delimited<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.separated(item)?;
        if self.eat(close) { Ok(items) } else { Err(self.expected(format_args!("',' or '{close}'"))) }
    }

    /// The length of the text from the opening bracket at `start` to its match, if that is within `most` bytes.
    pub fn bracketed_length(&self, start: usize, most: usize) -> Option<usize> {
        let text = &self.source.text[start..];
        let (text, mut at, mut open) = (&text[..most.min(text.len())], 0, 0usize);
        loop {
            at += text.get(at..)?.iter().position(|&byte| BRACKETS_AND_QUOTES[usize::from(byte)])?;
            match text[at] {
                b'<' | b'{' | b'(' | b'[' => open += 1,
                b'>' if at > 0 && text[at - 1] == b'-' => {}
                b'>' | b'}' | b')' | b']' if open <= 1 => return Some(at + 1),
                b'>' | b'}' | b')' | b']' => open -= 1,
                _ => loop {
                    at += 1 + memchr::memchr2(b'"', b'\\', text.get(at + 1..)?)?;
                    if text[at] == b'"' {
                        break;
                    }
                    at += 1;
                },
            }
            at += 1;
        }
    }

    /// Reads one level deeper.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reach_depth(self.depth + 1)?;
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub fn reach_depth(&mut self, depth: usize) -> Result<()> {
        self.aliases.deepest = self.aliases.deepest.max(depth);
        if depth > limits::NESTING {
            let error = self.error_at(self.at, format_args!("this nests more than {} levels deep", limits::NESTING));
            return Err(error.help("move inner regions into functions"));
        }
        Ok(())
    }

    pub fn loc_at(&mut self, offset: usize) -> Loc<'s> {
        let (line, column) = self.line_and_column(offset);
        Loc::file(self.file, line, column)
    }

    pub fn line_and_column(&mut self, offset: usize) -> (u32, u32) {
        let lines = self.lines.advance(self.source.text, offset);
        (self.source.first_line + lines.count, (offset - lines.last_start + 1) as u32)
    }

    #[cold]
    pub fn error_at(&mut self, offset: usize, message: impl Display) -> Error {
        self.loc_at(offset).error(message)
    }

    #[cold]
    fn expected_token(&mut self, token: &str) -> Error {
        self.expected(format_args!("'{token}'"))
    }

    #[cold]
    pub fn expected(&mut self, what: impl Display) -> Error {
        let (text, next) = (self.source.text, self.offset());
        let word =
            self.rest().iter().take(40).enumerate().take_while(|&(i, &byte)| i == 0 || is_word_byte(byte)).count();
        let first =
            self.rest()[..self.rest().len().min(4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        let found = match first {
            _ if word == 0 => "the end of the input".to_owned(),
            // Such as the curly quotes and hard spaces of text that was copied from a page.
            Some(other) if !other.is_ascii() => format!("the character U+{:04X} ({other:?})", other as u32),
            _ => format!("'{}'", self.rest()[..word].escape_ascii()),
        };
        // What is missing at the end of a line is reported there, and not at the start of the next.
        let end = text[..next].trim_ascii_end().len();
        let last_line = &text[memchr::memrchr(b'\n', &text[..end]).map_or(0, |newline| newline + 1)..end];
        let on_new_line =
            end > 0 && text[end..next].contains(&b'\n') && memchr::memmem::find(last_line, b"//").is_none();
        let error = self.error_at(
            if on_new_line && first.is_none_or(|first| first.is_ascii()) { end } else { next },
            format_args!("expected {what}, found {found}"),
        );
        if word == 0 { error.help(CUT_SHORT) } else { error }
    }
}
