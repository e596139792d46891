//! The first half of reading a flat graph: finds each node's line, and the nodes that it names. This touches no IR, so
//! another thread can scan ahead of the one that builds the ops.
//!
//! Within a line it knows only the spacing that TensorFlow prints, and it gives `None` for anything else.

use std::ops::Range;

use ir::Map;

use super::cursor::is_word_byte;

/// A node has two names, and the shortest of lines twice this many bytes.
const LEAST_BYTES_PER_NAME: usize = 32;
const FETCH: &str = "tf_executor.fetch";

/// `%a, %b = tf_executor.island(%control) wraps "tf.Op"(%x) {...} : type`, on one line.
pub struct Line {
    /// The line and the column of the island.
    pub position: (u32, u32),
    /// The offsets of the op's name, without its quotes, and of what follows its operands on the line.
    pub name: Range<usize>,
    pub tail: Range<usize>,
    /// The offset of the next node.
    pub next: usize,
    /// How many results have names.
    pub named: u32,
    /// Both are ranges of the batch's `inputs`.
    pub controls: Range<usize>,
    pub operands: Range<usize>,
}

/// The use of a name.
#[derive(Clone, Copy)]
pub struct Input {
    pub offset: usize,
    /// `None` for a value from outside the graph.
    pub output: Option<Output>,
}

/// A result of an island, which has those of its op and then a control.
#[derive(Clone, Copy, PartialEq)]
pub struct Output {
    pub node: u32,
    pub index: u32,
}

/// Consecutive nodes.
#[derive(Default)]
pub struct Batch {
    pub lines: Vec<Line>,
    pub inputs: Vec<Input>,
    /// In the last batch: the range of `inputs` that the graph fetches, and the offset of what follows them.
    pub fetch: Option<(Range<usize>, usize)>,
}

pub struct Scanner<'a> {
    text_length: usize,
    /// The text that is still to be scanned.
    rest: &'a [u8],
    line_number: u32,
    line_start: usize,
    num_nodes: u32,
    names: Names<'a>,
}

impl<'a> Scanner<'a> {
    /// `at` is the offset of what follows the graph's brace, on the line with that number.
    pub fn new(
        text: &'a [u8],
        (at, line_number): (usize, u32),
        outer_names: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Option<Scanner<'a>> {
        let length = memchr::memmem::find(&text[at..], FETCH.as_bytes())?;
        let mut names = Names { most_numbered: length / LEAST_BYTES_PER_NAME, ..Names::default() };
        names.others.reserve(outer_names.len());
        for name in outer_names {
            names.define(names.split_key(name).0, Meaning::Outer);
        }
        let mut scanner =
            Scanner { text_length: text.len(), rest: &text[at..], line_number, line_start: at, num_nodes: 0, names };
        scanner.skip_blank_lines();
        // Columns count from the start of a line.
        (scanner.line_number > line_number).then_some(scanner)
    }

    /// Replaces the contents of `batch` with up to `most` further nodes.
    pub fn scan(&mut self, batch: &mut Batch, most: usize) -> Option<()> {
        batch.lines.clear();
        batch.inputs.clear();
        while batch.lines.len() < most && batch.fetch.is_none() {
            if self.eat(FETCH) {
                self.eat(" ");
                batch.fetch = Some((self.inputs(&mut batch.inputs)?, self.offset()));
            } else {
                batch.lines.push(self.node(&mut batch.inputs)?);
            }
        }
        Some(())
    }

    fn node(&mut self, inputs: &mut Vec<Input>) -> Option<Line> {
        let named = self.define_results()?;
        let position = (self.line_number, (self.offset() - self.line_start + 1) as u32);
        self.expect("tf_executor.island")?;
        let controls = if self.eat("(") { self.inputs_and_parenthesis(inputs)? } else { 0..0 };
        self.expect(" wraps \"")?;
        let name_start = self.offset();
        self.skip_while(is_word_byte);
        let name = name_start..self.offset();
        self.expect("\"(")?;
        let operands = self.inputs_and_parenthesis(inputs)?;
        self.eat(" ");
        let tail_start = self.offset();
        self.skip_line_to(memchr::memchr(b'\n', self.rest)?);
        let tail = tail_start..self.offset();
        self.skip_blank_lines();
        self.num_nodes += 1;
        Some(Line { position, name, tail, next: self.offset(), named, controls, operands })
    }

    /// Reads `%a, %b:2 = `, and returns the number of results.
    fn define_results(&mut self) -> Option<u32> {
        let mut named = 0u32;
        while self.eat(if named == 0 { "%" } else { ", %" }) {
            let key = self.key();
            let count = if self.eat(":") { self.number().filter(|&count| count > 0)? } else { 1 };
            if !self.names.define(key, Meaning::Results(Output { node: self.num_nodes, index: named }, count)) {
                return None;
            }
            named = named.checked_add(count)?;
        }
        (named == 0 || self.eat(" = ")).then_some(named)
    }

    fn inputs_and_parenthesis(&mut self, inputs: &mut Vec<Input>) -> Option<Range<usize>> {
        let range = self.inputs(inputs)?;
        self.expect(")")?;
        Some(range)
    }

    /// Reads `%a, %b#1`, and returns where they are in `inputs`.
    fn inputs(&mut self, inputs: &mut Vec<Input>) -> Option<Range<usize>> {
        let first = inputs.len();
        let mut has_more = self.eat("%");
        while has_more {
            let (offset, key) = (self.offset() - 1, self.key());
            let element = if self.eat("#") { self.number()? } else { 0 };
            let output = match self.names.get(key) {
                Meaning::Outer => None,
                Meaning::Results(start, count) if element < count && start.node < self.num_nodes => {
                    Some(Output { index: start.index + element, ..start })
                }
                _ => return None,
            };
            inputs.push(Input { offset, output });
            has_more = self.eat(", %");
        }
        Some(first..inputs.len())
    }

    #[inline]
    fn key(&mut self) -> Key<'a> {
        let (key, rest) = self.names.split_key(self.rest);
        self.rest = rest;
        key
    }

    fn number(&mut self) -> Option<u32> {
        std::str::from_utf8(self.skip_while(|byte| byte.is_ascii_digit())).ok()?.parse().ok()
    }

    /// Skips the lines that hold no more than a comment, and the indentation of the next.
    fn skip_blank_lines(&mut self) {
        loop {
            self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'));
            if self.eat("//") {
                self.skip_while(|byte| !matches!(byte, b'\r' | b'\n'));
            } else if self.rest.starts_with(b"\n") {
                self.skip_line_to(0);
            } else {
                return;
            }
        }
    }

    fn skip_line_to(&mut self, newline: usize) {
        self.rest = &self.rest[newline + 1..];
        (self.line_number, self.line_start) = (self.line_number + 1, self.offset());
    }

    #[inline]
    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) -> &'a [u8] {
        let (skipped, rest) = split_while(self.rest, is_skipped);
        self.rest = rest;
        skipped
    }

    #[inline(always)]
    fn eat(&mut self, token: &str) -> bool {
        self.expect(token).is_some()
    }

    #[inline(always)]
    fn expect(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(token.as_bytes())?;
        Some(())
    }

    fn offset(&self) -> usize {
        self.text_length - self.rest.len()
    }
}

/// TensorFlow calls nearly all results `outputs_N` and `control_N`, with a rising number. In a list by that number,
/// neighbours stay in the cache together, which is several times as fast as a hash map.
#[derive(Default)]
struct Names<'a> {
    numbered: Vec<Meaning>,
    /// Higher numbers go to `others`, so that the list cannot outgrow the text.
    most_numbered: usize,
    others: Map<&'a [u8], Meaning>,
}

/// Where the meaning of a name is kept.
#[derive(Clone, Copy)]
enum Key<'a> {
    Numbered(usize),
    Other(&'a [u8]),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Meaning {
    #[default]
    Undefined,
    Outer,
    /// The first of some results, and their number.
    Results(Output, u32),
}

impl<'a> Names<'a> {
    #[inline]
    fn get(&self, key: Key) -> Meaning {
        let meaning = match key {
            Key::Numbered(at) => self.numbered.get(at),
            Key::Other(name) => self.others.get(name),
        };
        meaning.copied().unwrap_or_default()
    }

    /// Returns whether this is a name, and a new one.
    #[inline]
    fn define(&mut self, key: Key<'a>, meaning: Meaning) -> bool {
        match key {
            Key::Other(name) => !name.is_empty() && self.others.insert(name, meaning).is_none(),
            Key::Numbered(at) => {
                if at >= self.numbered.len() {
                    self.numbered.resize(2 * at, Meaning::Undefined);
                }
                std::mem::replace(&mut self.numbered[at], meaning) == Meaning::Undefined
            }
        }
    }

    /// The key of the name that starts `text`, and what follows it.
    #[inline(always)]
    fn split_key(&self, text: &'a [u8]) -> (Key<'a>, &'a [u8]) {
        self.split_numbered(text).unwrap_or_else(|| {
            let (name, rest) = split_while(text, is_in_names);
            (Key::Other(name), rest)
        })
    }

    #[inline(always)]
    fn split_numbered(&self, text: &'a [u8]) -> Option<(Key<'a>, &'a [u8])> {
        let (stem, mut rest @ [b'1'..=b'9', ..]) = text.split_first_chunk()? else { return None };
        let which = [b"outputs_", b"control_"].iter().position(|&known| known == stem)?;
        let mut number = 0;
        while let [digit @ b'0'..=b'9', after @ ..] = rest
            && number <= self.most_numbered
        {
            (number, rest) = (10 * number + usize::from(digit - b'0'), after);
        }
        if number > self.most_numbered || rest.first().copied().is_some_and(is_in_names) {
            return None;
        }
        Some((Key::Numbered(2 * number + which), rest))
    }
}

fn is_in_names(byte: u8) -> bool {
    is_word_byte(byte) || byte == b'-'
}

#[inline]
fn split_while(text: &[u8], is_first: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| !is_first(byte)).unwrap_or(text.len()))
}
