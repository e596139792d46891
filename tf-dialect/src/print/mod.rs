//! Prints IR as TensorFlow does. Threads share the functions of a module, and the ops of a long block.

mod builtin_ops;
mod executor_ops;
mod text;
mod value_names;

use ir::parallel::{FEWEST_SHARED_OPS, read_shares};
use ir::{Attr, Block, Func, IndexSet, Loc, Map, Name, Op, Region, Type, TypeView, Value};

use crate::{Kind, TfOp, Traits};
pub use text::{Piece, Text};
use value_names::Names;

/// The form of printed text. The default is TensorFlow's: custom forms, and no locations.
#[derive(Clone, Copy, Default)]
pub struct PrintOptions {
    /// Use no custom forms.
    pub generic: bool,
    /// Whether and where `loc(...)` is written.
    pub locations: Locations,
}

/// How to show where each op came from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Locations {
    /// Not at all.
    #[default]
    Hidden,
    /// `loc("name")` after each op.
    InPlace,
    /// `loc(#loc1)` after each op, and the aliases at the end.
    Aliased,
}

/// The text of an op, usually a module, ending in a newline.
pub fn print(op: Op, options: PrintOptions) -> Vec<u8> {
    print_pieces(op, options).to_vec()
}

/// The same text in pieces, for a caller that writes them out and need not join them.
pub fn print_pieces(op: Op, options: PrintOptions) -> Text {
    let mut aliases = IndexSet::default();
    if options.locations == Locations::Aliased {
        op.walk(|inner| {
            aliases.insert(inner.loc().as_stated());
        });
    }
    let mut printer = Printer::new(options, Names::new(options.generic), &aliases);
    printer.names.name_results(op);
    printer.line(op);
    for (index, loc) in aliases.iter().enumerate() {
        printer.text(&format!("{} = {loc}\n", alias(index)));
    }
    printer.finish()
}

/// The text of a module with the given attributes and functions, without making one. The first function is printed
/// as the public `@main`, and the others as private.
pub fn print_module_of(attrs: &[(Name, Attr)], funcs: &[Func], options: PrintOptions) -> Text {
    let aliases = IndexSet::default();
    let mut printer = Printer::new(PrintOptions { generic: false, ..options }, Names::new(false), &aliases);
    printer.text("module");
    printer.keyword_attrs(attrs.iter().copied());
    printer.text(" {\n");
    for (index, func) in funcs.iter().enumerate() {
        let (name, visibility) = if index == 0 { ("main", None) } else { (func.symbol(), Some("private")) };
        printer.indent = 1;
        printer.text("  ");
        printer.func_as(*func, name, visibility);
        printer.end_line(func.op());
    }
    printer.text("}");
    printer.finish()
}

struct Printer<'a, 's> {
    /// What was printed before `out`.
    pieces: Text,
    out: Vec<u8>,
    options: PrintOptions,
    indent: usize,
    names: Names<'a, 's>,
    aliases: &'a IndexSet<Loc<'s>>,
    /// The text of the attributes of an op in generic form: that before its regions, and that after.
    known_attrs: Map<(Kind, Attr<'s>), [Box<[u8]>; 2]>,
    /// The attributes of the latest argument or result of a function, with their text.
    last_port: (Option<Attr<'s>>, Vec<u8>),
}

impl<'a, 's> Printer<'a, 's> {
    fn new(options: PrintOptions, names: Names<'a, 's>, aliases: &'a IndexSet<Loc<'s>>) -> Self {
        Printer {
            pieces: Text::default(),
            out: Vec::new(),
            options,
            indent: 0,
            names,
            aliases,
            known_attrs: Map::default(),
            last_port: Default::default(),
        }
    }

    fn finish(mut self) -> Text {
        self.pieces.push(self.out);
        self.pieces
    }

    /// Growing one huge buffer would copy it again and again.
    fn keep_piece_small(&mut self) {
        const PIECE_BYTES: usize = 64 << 10;
        if self.out.len() > PIECE_BYTES - PIECE_BYTES / 16 {
            self.pieces.push(std::mem::replace(&mut self.out, Vec::with_capacity(PIECE_BYTES)));
        }
    }

    fn line(&mut self, op: Op<'s>) {
        self.keep_piece_small();
        self.start_line();
        self.names.write_results(&mut self.out, op);
        if self.options.generic || !self.custom_op(op) {
            self.generic_op(op);
        }
        self.end_line(op);
    }

    fn start_line(&mut self) {
        self.out.resize(self.out.len() + 2 * self.indent, b' ');
    }

    fn end_line(&mut self, op: Op<'s>) {
        if self.options.locations != Locations::Hidden {
            let index = self.aliases.get_index_of(&op.loc().as_stated());
            self.text(&index.map_or_else(|| format!(" {}", op.loc()), |index| format!(" loc({})", alias(index))));
        }
        self.text("\n");
    }

    /// Prints an op's custom form, if it has one.
    fn custom_op(&mut self, op: Op<'s>) -> bool {
        let kind = op.kind();
        !kind.is_of(crate::Dialect::Tf) && (self.builtin_op(op, kind) || self.executor_op(op, kind))
    }

    fn generic_op(&mut self, op: Op<'s>) {
        ir::write_quoted(&mut self.out, op.name().as_str().as_bytes());
        self.text("(");
        self.values(op.operands());
        self.text(")");
        if op.successors().len() > 0 {
            self.text("[");
            self.list(op.successors(), Printer::block_name);
            self.text("]");
        }
        let key = (op.kind(), op.dictionary());
        match self.known_attrs.get(&key) {
            Some([inherent, others]) if op.num_regions() == 0 => {
                self.out.extend_from_slice(inherent);
                self.out.extend_from_slice(others);
            }
            _ => self.attrs_around_regions(op, op.kind(), op.dictionary()),
        }
        self.text(" : ");
        self.signature(op);
    }

    fn attrs_around_regions(&mut self, op: Op<'s>, kind: Kind, attrs: Attr<'s>) {
        const LONGEST_REMEMBERED: usize = 4096;
        let is_inherent = |(name, _): &(Name, Attr)| {
            kind.has(Traits::REGISTERED) && kind.def().attr(name.as_str()).is_some_and(|attr| attr.inherent)
        };
        let (start, num_pieces) = (self.out.len(), self.pieces.pieces().len());
        if attrs.entries().iter().any(is_inherent) {
            self.text(" <");
            self.entries(attrs.entries().iter().copied().filter(is_inherent));
            self.text(">");
        }
        let middle = self.out.len();
        if op.num_regions() > 0 {
            self.text(" (");
            self.list(op.regions(), |printer, region| printer.region(region, true));
            self.text(")");
        }
        self.attrs(attrs.entries().iter().copied().filter(|entry| !is_inherent(entry)));
        let is_one_piece = self.pieces.pieces().len() == num_pieces;
        if op.num_regions() == 0 && is_one_piece && self.out.len() - start < LONGEST_REMEMBERED {
            self.known_attrs.insert((kind, attrs), [self.out[start..middle].into(), self.out[middle..].into()]);
        }
    }

    /// Names the region's values and prints it.
    fn region(&mut self, region: Region<'s>, entry_header: bool) {
        self.named_region(region, entry_header, |_| {});
    }

    /// `before` prints what precedes the region, and may use the names of its arguments.
    fn named_region(&mut self, region: Region<'s>, entry_header: bool, before: impl FnOnce(&mut Self)) {
        let outer = self.names.enter(region);
        before(self);
        self.text("{\n");
        for (index, block) in region.blocks().enumerate() {
            if index > 0 || (entry_header && (block.num_args() > 0 || block.first().is_none())) {
                self.block_header(region, block);
            }
            self.indent += 1;
            self.lines(block);
            self.indent -= 1;
        }
        self.start_line();
        self.text("}");
        self.names.leave(outer);
    }

    fn lines(&mut self, block: Block<'s>) {
        let ops: Vec<Op> = block.ops().collect();
        let fewest =
            if block.parent_op().is_some_and(|parent| parent.is(Kind::Module)) { 1 } else { FEWEST_SHARED_OPS };
        if ops.len() < 2 * fewest {
            return ops.into_iter().for_each(|op| self.line(op));
        }
        let (options, indent, names, aliases) = (self.options, self.indent, &self.names, self.aliases);
        let print = |share: &[Op<'s>]| {
            let mut printer = Printer { indent, ..Printer::new(options, names.for_share(), aliases) };
            share.iter().for_each(|&op| printer.line(op));
            Ok(printer.finish())
        };
        self.pieces.push(std::mem::take(&mut self.out));
        for text in read_shares(&ops, fewest, print).expect("printing cannot fail") {
            self.pieces.append(text);
        }
    }

    fn block_header(&mut self, region: Region<'s>, block: Block<'s>) {
        self.start_line();
        self.block_name(block);
        if block.num_args() > 0 {
            self.text("(");
            self.list(block.args(), Printer::parameter);
            self.text(")");
        }
        self.text(":");
        let sources =
            || region.blocks().filter(|from| from.last().is_some_and(|op| op.successors().any(|to| to == block)));
        let num_sources = if region.first() == Some(block) { None } else { Some(sources().count()) };
        match num_sources {
            None => {}
            Some(0) => self.text("  // no predecessors"),
            Some(count) => {
                self.text(&if count == 1 { "  // pred: ".to_owned() } else { format!("  // {count} preds: ") });
                self.list(sources(), Printer::block_name);
            }
        }
        self.text("\n");
    }

    fn block_name(&mut self, block: Block<'s>) {
        let index = block.region().and_then(|region| region.blocks().position(|other| other == block));
        self.text(&format!("^bb{}", index.unwrap_or_default()));
    }

    #[inline]
    fn text(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.text(", ");
            }
            print(self, item);
        }
    }

    #[inline]
    fn value(&mut self, value: Value<'s>) {
        self.names.write_use(&mut self.out, value);
    }

    fn values(&mut self, values: impl IntoIterator<Item = Value<'s>>) {
        self.list(values, |printer, value| {
            printer.keep_piece_small();
            printer.value(value);
        });
    }

    /// `%name: type`
    fn parameter(&mut self, arg: Value<'s>) {
        self.value(arg);
        self.text(": ");
        self.ty(arg.ty());
    }

    #[inline]
    fn ty(&mut self, ty: Type<'s>) {
        self.text(ty.text());
    }

    fn types(&mut self, types: impl IntoIterator<Item = Type<'s>>) {
        self.list(types, |printer, ty| {
            printer.keep_piece_small();
            printer.ty(ty);
        });
    }

    /// `(inputs) -> results`
    fn signature(&mut self, op: Op<'s>) {
        self.function_type(op.operand_types(), op.result_types());
    }

    fn function_type(
        &mut self,
        inputs: impl Iterator<Item = Type<'s>>,
        results: impl ExactSizeIterator<Item = Type<'s>> + Clone,
    ) {
        self.text("(");
        self.types(inputs);
        let bare = results.len() == 1 && results.clone().all(|ty| !matches!(ty.view(), TypeView::Function { .. }));
        self.text(if bare { ") -> " } else { ") -> (" });
        self.types(results);
        self.text(if bare { "" } else { ")" });
    }

    /// ` {a = 1}`, or nothing.
    fn attrs(&mut self, entries: impl IntoIterator<Item = (Name<'s>, Attr<'s>)>) {
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_some() {
            self.text(" ");
            self.entries(entries);
        }
    }

    /// `{a = 1}`
    fn entries(&mut self, entries: impl IntoIterator<Item = (Name<'s>, Attr<'s>)>) {
        Attr::write_entries(&mut self.out, entries, |value, out| self.pieces.attr(value, out));
    }

    /// The attributes of an op, less those that its custom form shows in another way.
    fn other_attrs(&mut self, op: Op<'s>, shown: &[&str]) {
        self.attrs(attrs_except(op, shown));
    }

    /// ` attributes {a = 1}`, or nothing.
    fn keyword_attrs(&mut self, entries: impl IntoIterator<Item = (Name<'s>, Attr<'s>)>) {
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_some() {
            self.text(" attributes");
            self.attrs(entries);
        }
    }

    /// ` %a, %b : A, B`, or nothing.
    fn operands_with_types(&mut self, op: Op<'s>) {
        if op.num_operands() > 0 {
            self.text(" ");
            self.values(op.operands());
            self.text(" : ");
            self.types(op.operand_types());
        }
    }
}

fn alias(index: usize) -> String {
    if index == 0 { "#loc".to_owned() } else { format!("#loc{index}") }
}

fn attrs_except<'s>(op: Op<'s>, shown: &[&str]) -> impl Iterator<Item = (Name<'s>, Attr<'s>)> {
    op.attrs().filter(|(name, _)| !shown.contains(&name.as_str()))
}
