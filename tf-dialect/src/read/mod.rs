//! Reads TensorFlow's MLIR text.
//!
//! MLIR's own parser knows none of TensorFlow's custom forms, and is too slow: a training step has thousands of ops
//! but only a few hundred distinct types and attributes. This reader remembers each by its text, and reads large
//! modules one function to a thread. MLIR's parser never sees the user's text.

mod aliases;
mod attributes;
mod builtin_ops;
mod cursor;
mod dense;
mod executor_ops;
mod flat_graph;
mod large_constants;
mod locations;
mod node_scan;
mod ops;
mod scope;
mod types;

use std::rc::Rc;

use ir::parallel::{Handle, build_each};
use ir::{Attr, Builder, Context, Loc, Map, Module, Name, Op, Result, Type};

use crate::{Kind, limits};
use aliases::Aliases;
use cursor::Lines;
pub use large_constants::set_constants_aside;
use ops::Tail;
use scope::Scope;

/// A text and where it is from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// MLIR text, or bytecode.
    pub text: &'a [u8],
    /// The name for errors.
    pub file: &'a str,
    /// The number of the text's first line in that file.
    pub first_line: u32,
    /// What [`set_constants_aside`] took out of the text.
    pub constants: &'a [bytes::Bytes],
    /// The buffer that `text` lies in. With it, the large constants of bytecode are shared and not copied.
    pub buffer: Option<&'a bytes::Bytes>,
}

impl<'a> Source<'a> {
    /// A text that is a whole file, and so starts at line 1.
    pub fn new(text: &'a [u8], file: &'a str) -> Source<'a> {
        Source { text, file, first_line: 1, constants: &[], buffer: None }
    }
}

/// Reads and verifies a module, as text or as bytecode. Ops at the top level are put in one.
pub fn read<'s>(cx: Context<'s>, source: Source) -> Result<Module<'s>> {
    read_module(Reader::new(cx, source))
}

/// Like [`read`], for a module that is to be compiled. If all its graphs are plain, each becomes the list of the ops
/// that lead to its fetch or to one that `is_root` accepts.
pub fn read_flattened<'s>(cx: Context<'s>, source: Source, is_root: fn(Op) -> bool) -> Result<Module<'s>> {
    read_module(Reader { flat: Some(is_root), ..Reader::new(cx, source) }).or_else(|_| read(cx, source))
}

fn read_module<'s>(mut reader: Reader<'_, 's>) -> Result<Module<'s>> {
    let (cx, source) = (reader.cx, reader.source);
    if source.text.starts_with(mlir_bytecode::MAGIC) {
        let bytes = match source.buffer {
            Some(buffer) => buffer.slice_ref(source.text),
            None => bytes::Bytes::copy_from_slice(source.text),
        };
        return crate::bytecode::read(cx, source.file, &bytes);
    }
    reader.eat("\u{feff}");
    let module = Module::new(cx, Loc::file(reader.file, source.first_line, 1));
    while reader.peek().is_some() {
        if !reader.file_metadata()? && !reader.alias_definition()? {
            reader.op(Builder::at_end(module.body()))?;
        }
    }
    let only = module.body().first().filter(|op| op.next().is_none()).and_then(Module::cast);
    if let Some(inner) = only {
        Builder::detached(cx, inner.loc()).insert(inner.op());
    }
    let module = only.unwrap_or(module);
    crate::verify(module)?;
    Ok(module)
}

/// Reads a type, such as `tensor<2x?xf32>`.
pub fn read_type<'s>(cx: Context<'s>, text: &str) -> Result<Type<'s>> {
    read_whole(cx, text, Reader::ty)
}

/// Reads an attribute, such as `[1, 2]`.
pub fn read_attr<'s>(cx: Context<'s>, text: &str) -> Result<Attr<'s>> {
    read_whole(cx, text, Reader::attr)
}

/// Whether an op has the custom form `arith.addf %a, %b : T`.
pub(crate) fn is_arithmetic(name: &str) -> bool {
    matches!(name, "arith.addf" | "arith.addi" | "arith.subf" | "arith.subi" | "arith.mulf" | "arith.muli")
}

fn read_whole<'a, 's, T>(
    cx: Context<'s>,
    text: &'a str,
    read: impl FnOnce(&mut Reader<'a, 's>) -> Result<T>,
) -> Result<T> {
    let mut reader = Reader::new(cx, Source::new(text.as_bytes(), "<text>"));
    let value = read(&mut reader)?;
    if reader.peek().is_some() { Err(reader.expected("nothing more")) } else { Ok(value) }
}

struct Reader<'a, 's> {
    cx: Context<'s>,
    source: Source<'a>,
    /// The source's name.
    file: Name<'s>,
    /// The offset of the next byte.
    at: usize,
    lines: Lines,
    depth: usize,
    /// The depth of the ops that are directly in the current function.
    function_depth: usize,
    /// If graphs are to be flattened: which ops to keep though nothing needs them.
    flat: Option<fn(Op) -> bool>,
    aliases: Aliases<'a, 's>,
    /// How many results so far were counted rather than listed.
    implied_results: usize,
    known_names: Map<&'s [u8], (Kind, Name<'s>)>,
    scope: Scope<'a, 's>,
    known_types: Map<&'a [u8], Type<'s>>,
    known_dictionaries: Map<&'a [u8], Attr<'s>>,
    known_tails: Map<(Name<'s>, &'a [u8]), Rc<Tail<'s>>>,
    /// Functions that were read ahead, by their offset, with the offset of their end.
    read_ahead: Map<usize, (Op<'s>, usize)>,
}

impl<'a, 's> Reader<'a, 's> {
    fn cx(&self) -> Context<'s> {
        self.cx
    }

    fn new(cx: Context<'s>, source: Source<'a>) -> Reader<'a, 's> {
        Reader {
            cx,
            source,
            file: Name::new(cx, source.file),
            at: 0,
            lines: Lines::default(),
            depth: 0,
            function_depth: 0,
            flat: None,
            known_names: Map::default(),
            aliases: Aliases::default(),
            implied_results: 0,
            scope: Scope::default(),
            known_types: Map::default(),
            known_dictionaries: Map::default(),
            known_tails: Map::default(),
            read_ahead: Map::default(),
        }
    }

    /// Skips a `{-# ... #-}` block, if one is next. In TensorFlow's dumps it holds the passes that were about to run.
    fn file_metadata(&mut self) -> Result<bool> {
        let start = self.offset();
        if !self.eat("{-#") {
            return Ok(false);
        }
        while !self.eat("#-}") {
            match self.peek() {
                Some(b'"') => {
                    self.string()?;
                }
                Some(_) => self.at += 1,
                None => return Err(self.error_at(start, "this '{-#' is never closed").help("the file is cut short")),
            }
        }
        Ok(true)
    }

    /// Reads in parallel whatever looks like a function of the outermost module. A function depends on nothing around
    /// it, so a guess is right if the main reader arrives at its offset; a failed one is simply read again.
    fn read_functions_ahead(&mut self) {
        const INDENT: &str = "\n  ";
        const WORTHWHILE_BYTES: usize = 64 << 10;
        let (source, aliases, depth) = (self.source, &self.aliases, self.depth + 1);
        if source.text.len() - self.at < WORTHWHILE_BYTES || rayon::current_num_threads() == 1 {
            return;
        }
        // One reader must count all that these expand to.
        if !aliases.are_all_locations() {
            return;
        }
        let mut lines = self.lines;
        let starts: Vec<(usize, Lines)> = memchr::memmem::find_iter(&source.text[self.at..], "\n  func.func ")
            .map(|found| self.at + found + INDENT.len())
            .map(|start| (start, *lines.advance(source.text, start)))
            .collect();
        if starts.len() < 2 {
            return;
        }
        // Each guess sees only the text up to the next, so that wrong guesses cannot cost quadratic time.
        let ends = starts.iter().skip(1).map(|&(offset, _)| offset).chain([source.text.len()]);
        let guesses: Vec<((usize, Lines), usize)> = starts.iter().copied().zip(ends).collect();
        // A reader remembers what it has read, so each takes several functions.
        let shares: Vec<_> = guesses.chunks(guesses.len().div_ceil(4 * rayon::current_num_threads())).collect();
        let (cx, flat) = (self.cx, self.flat);
        let read_share = |share: &&[((usize, Lines), usize)]| {
            // A guess that would add to what only the main reader can count fails, and is left to it.
            let implied_results = limits::IMPLIED_RESULTS;
            let mut reader = Reader { aliases: aliases.clone(), flat, implied_results, ..Reader::new(cx, source) };
            reader.aliases.whole_text = Some(source.text);
            let mut read = Vec::new();
            for &((start, lines), end) in *share {
                (reader.at, reader.lines, reader.depth, reader.scope) = (start, lines, depth, Scope::default());
                reader.source.text = &source.text[..end];
                if let Ok(op) = reader.op(Builder::detached(cx, Loc::unknown())) {
                    read.push((start, op.sent(), reader.at));
                }
            }
            Ok(read)
        };
        let read = build_each(cx, &shares, read_share).into_iter().flatten().flatten();
        self.read_ahead = read.map(|(start, op, end)| (start, (op.get(), end))).collect();
    }
}
