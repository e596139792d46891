//! The first half of reading a flat graph: finds each node's line, and the nodes that it names. This touches no IR, so
//! another thread can scan ahead of the one that builds the ops.

use std::ops::Range;

use ir::{Context, Map, Result};

use super::cursor::Lines;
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

impl<'a> Names<'a> {
    #[inline]
    fn get(&self, name: &[u8]) -> Meaning {
        self.position(name)
            .map_or_else(|| self.others.get(name), |at| self.numbered.get(at))
            .copied()
            .unwrap_or_default()
    }

    /// Returns whether the name is new.
    #[inline]
    fn define(&mut self, name: &'a [u8], meaning: Meaning) -> bool {
        let Some(at) = self.position(name) else { return self.others.insert(name, meaning).is_none() };
        self.numbered.resize(self.numbered.len().max(at + 1), Meaning::Undefined);
        std::mem::replace(&mut self.numbered[at], meaning) == Meaning::Undefined
    }

    #[inline]
    fn position(&self, name: &[u8]) -> Option<usize> {
        let (stem, digits @ [b'1'..=b'9', ..]) = name.split_first_chunk()? else { return None };
        let which = [b"outputs_", b"control_"].iter().position(|&known| known == stem)?;
        let add_digit = |number: usize, digit: &u8| {
            Some(10 * number + char::from(*digit).to_digit(10)? as usize).filter(|&number| number <= self.most_numbered)
        };
        Some(2 * digits.iter().try_fold(0, add_digit)? + which)
    }
}

impl<'a> Scanner<'a> {
    /// `at` is the offset of the first node.
    pub fn new(source: Source<'a>, at: usize, outer_names: impl ExactSizeIterator<Item = &'a [u8]>) -> Scanner<'a> {
        let length = memchr::memmem::find(&source.text[at..], FETCH.as_bytes()).unwrap_or(0);
        let mut names = Names { most_numbered: length / LEAST_BYTES_PER_NAME, ..Names::default() };
        names.others.reserve(outer_names.len());
        for name in outer_names {
            names.define(name, Meaning::Outer);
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
        let (names, island) = (reader.result_names()?, reader.offset());
        reader.expect("tf_executor.island")?;
        let controls = if reader.sees(b'(') { self.parenthesized_inputs(reader, inputs)? } else { 0..0 };
        reader.expect_word("wraps")?;
        let name = reader.offset();
        reader.string()?;
        let (operands, tail) = (self.parenthesized_inputs(reader, inputs)?, reader.at);
        reader.at += memchr::memchr(b'\n', reader.rest()).unwrap_or(reader.rest().len());

        let mut named = 0u32;
        for &(name, _, count) in &names {
            let is_new =
                self.names.define(name, Meaning::Results(Output { node: self.num_nodes, index: named }, count));
            named = named.checked_add(count).filter(|_| is_new).ok_or_else(|| reader.expected("new names"))?;
        }
        self.num_nodes += 1;
        Ok(Line { island, name, tail, next: reader.offset(), named, controls, operands })
    }

    fn parenthesized_inputs(&self, reader: &mut Reader<'a, '_>, inputs: &mut Vec<Input>) -> Result<Range<usize>> {
        reader.expect("(")?;
        let range = self.inputs(reader, inputs)?;
        reader.expect(")")?;
        Ok(range)
    }

    fn inputs(&self, reader: &mut Reader<'a, '_>, inputs: &mut Vec<Input>) -> Result<Range<usize>> {
        let first = inputs.len();
        while if inputs.len() == first { reader.sees(b'%') } else { reader.eat(",") } {
            let (offset, (name, element)) = (reader.offset(), reader.value_name()?);
            let output = match self.names.get(name) {
                Meaning::Outer => None,
                Meaning::Results(start, count) if element < count => {
                    Some(Output { index: start.index + element, ..start })
                }
                _ => return Err(reader.expected("a value that is defined")),
            };
            inputs.push(Input { offset, output });
        }
        Ok(first..inputs.len())
    }
}
