//! The first half of reading a flat graph: finds each node's line, and the nodes that it names. This touches no IR, so
//! another thread can scan ahead of the one that builds the ops.

use std::ops::Range;

use ir::{Context, Map, Result};

use super::cursor::{Lines, is_word_byte};
use super::{Reader, Source};

/// A node has two names, and the shortest of lines twice this many bytes.
const LEAST_BYTES_PER_NAME: usize = 32;
const FETCH: &str = "tf_executor.fetch";

/// `%a, %b = tf_executor.island(%control) wraps "tf.Op"(%x) {...} : type`, on one line.
pub struct Line {
    /// The offsets of the island, of the op's name, of what follows its operands, and of the next node.
    pub island: usize,
    pub name: usize,
    pub tail: usize,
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
    source: Source<'a>,
    at: usize,
    num_nodes: u32,
    names: Names<'a>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Meaning {
    #[default]
    Undefined,
    Outer,
    /// The first of some results, and their number.
    Results(Output, u32),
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

impl<'a> Names<'a> {
    #[inline]
    fn get(&self, key: Key) -> Meaning {
        let meaning = match key {
            Key::Numbered(at) => self.numbered.get(at),
            Key::Other(name) => self.others.get(name),
        };
        meaning.copied().unwrap_or_default()
    }

    /// Returns whether the name is new.
    #[inline]
    fn define(&mut self, key: Key<'a>, meaning: Meaning) -> bool {
        match key {
            Key::Other(name) => self.others.insert(name, meaning).is_none(),
            Key::Numbered(at) => {
                if at >= self.numbered.len() {
                    self.numbered.resize(2 * at, Meaning::Undefined);
                }
                std::mem::replace(&mut self.numbered[at], meaning) == Meaning::Undefined
            }
        }
    }

    /// Reads `%name`.
    #[inline]
    fn key(&self, reader: &mut Reader<'a, '_>) -> Result<Key<'a>> {
        if reader.sees(b'%')
            && let Some((key, length)) = self.numbered_key(&reader.rest()[1..])
        {
            reader.at += 1 + length;
            return Ok(key);
        }
        reader.name_after("%", "a value").map(Key::Other)
    }

    /// The key and the length of the name that starts `text`, if it belongs in the list.
    #[inline]
    fn numbered_key(&self, text: &[u8]) -> Option<(Key<'a>, usize)> {
        let (stem, mut rest @ [b'1'..=b'9', ..]) = text.split_first_chunk()? else { return None };
        let which = [b"outputs_", b"control_"].iter().position(|&known| known == stem)?;
        let mut number = 0;
        while let [digit @ b'0'..=b'9', after @ ..] = rest
            && number <= self.most_numbered
        {
            (number, rest) = (10 * number + usize::from(digit - b'0'), after);
        }
        let goes_on = rest.first().is_some_and(|&byte| is_word_byte(byte) || byte == b'-');
        if goes_on || number > self.most_numbered {
            return None;
        }
        Some((Key::Numbered(2 * number + which), text.len() - rest.len()))
    }
}

impl<'a> Scanner<'a> {
    /// `at` is the offset of the first node.
    pub fn new(source: Source<'a>, at: usize, outer_names: impl ExactSizeIterator<Item = &'a [u8]>) -> Scanner<'a> {
        let length = memchr::memmem::find(&source.text[at..], FETCH.as_bytes()).unwrap_or(0);
        let mut names = Names { most_numbered: length / LEAST_BYTES_PER_NAME, ..Names::default() };
        names.others.reserve(outer_names.len());
        for name in outer_names {
            let key = names.numbered_key(name).map_or(Key::Other(name), |(key, _)| key);
            names.define(key, Meaning::Outer);
        }
        Scanner { source, at, num_nodes: 0, names }
    }

    /// Replaces the contents of `batch` with up to `most` further nodes.
    pub fn scan(&mut self, cx: Context, batch: &mut Batch, most: usize) -> Result<()> {
        let reader = &mut Reader { at: self.at, lines: Lines::ignored_before(self.at), ..Reader::new(cx, self.source) };
        batch.lines.clear();
        batch.inputs.clear();
        while batch.lines.len() < most && batch.fetch.is_none() {
            if reader.eat_word(FETCH) {
                batch.fetch = Some((self.inputs(reader, &mut batch.inputs)?, reader.at));
            } else {
                batch.lines.push(self.line(reader, &mut batch.inputs)?);
            }
        }
        self.at = reader.at;
        Ok(())
    }

    fn line(&mut self, reader: &mut Reader<'a, '_>, inputs: &mut Vec<Input>) -> Result<Line> {
        let (named, island) = (self.define_results(reader)?, reader.offset());
        reader.expect("tf_executor.island")?;
        let controls = if reader.sees(b'(') { self.parenthesized_inputs(reader, inputs)? } else { 0..0 };
        reader.expect_word("wraps")?;
        let name = reader.offset();
        reader.string()?;
        let (operands, tail) = (self.parenthesized_inputs(reader, inputs)?, reader.at);
        reader.at += memchr::memchr(b'\n', reader.rest()).unwrap_or(reader.rest().len());
        self.num_nodes += 1;
        Ok(Line { island, name, tail, next: reader.offset(), named, controls, operands })
    }

    /// Reads `%a, %b:2 =`, and returns the number of results.
    fn define_results(&mut self, reader: &mut Reader<'a, '_>) -> Result<u32> {
        if !reader.sees(b'%') {
            return Ok(0);
        }
        let mut named = 0u32;
        loop {
            let (key, count) = (self.names.key(reader)?, if reader.eat(":") { reader.count()? } else { 1 });
            let is_new = self.names.define(key, Meaning::Results(Output { node: self.num_nodes, index: named }, count));
            named = named.checked_add(count).filter(|_| is_new).ok_or_else(|| reader.expected("a new name"))?;
            if !reader.eat(",") {
                return reader.expect("=").map(|()| named);
            }
        }
    }

    #[inline]
    fn parenthesized_inputs(&self, reader: &mut Reader<'a, '_>, inputs: &mut Vec<Input>) -> Result<Range<usize>> {
        reader.expect("(")?;
        let range = self.inputs(reader, inputs)?;
        reader.expect(")")?;
        Ok(range)
    }

    fn inputs(&self, reader: &mut Reader<'a, '_>, inputs: &mut Vec<Input>) -> Result<Range<usize>> {
        let first = inputs.len();
        while if inputs.len() == first { reader.sees(b'%') } else { reader.eat(",") } {
            let (offset, key) = (reader.offset(), self.names.key(reader)?);
            let element = if reader.eat("#") { reader.count()? } else { 0 };
            let output = match self.names.get(key) {
                Meaning::Outer => None,
                Meaning::Results(start, count) if element < count && start.node < self.num_nodes => {
                    Some(Output { index: start.index + element, ..start })
                }
                _ => return Err(reader.expected("a value that is defined")),
            };
            inputs.push(Input { offset, output });
        }
        Ok(first..inputs.len())
    }
}
