//! Ops: their results' names, the generic form, and the choice of a custom one.

use std::rc::Rc;

use ir::{Attr, Builder, Few, Loc, Located, Name, NewOp, Op, Result, Type};

use super::Reader;
use super::scope::{Named, Operand};
use super::types::LONGEST_REMEMBERED;
use crate::{Dialect, Kind};

const HOW_OPS_LOOK: &str = "the input must be TF-dialect MLIR, where ops are written \"tf.Name\"(operands) : type";

/// What follows the operands of an op without regions. Most ops of a large graph repeat an earlier one's.
pub struct Tail<'s> {
    /// With the op's default attributes.
    dictionary: Attr<'s>,
    inputs: Vec<Type<'s>>,
    results: Vec<Type<'s>>,
}

/// The name, the offset and the size of each group of an op's results.
type ResultNames<'a> = Few<(&'a [u8], usize, u32)>;

impl<'a, 's> Reader<'a, 's> {
    /// Reads an op of a block, or a graph that is to become many.
    pub fn statement(&mut self, position: Builder<'s>) -> Result<()> {
        let Some(is_root) = self.flat.filter(|_| self.depth == self.function_depth) else {
            return self.op(position).map(drop);
        };
        let names = self.result_names()?;
        if !self.eat_word("tf_executor.graph") {
            return self.op_with_results(position, &names).map(drop);
        }
        if self.scope.fetched.is_some() {
            return Err(self.expected("only one graph"));
        }
        let fetched = self.flat_graph(position, is_root)?;
        let total = self.scope.fetched.insert(fetched).len();
        self.define_groups(&names, || position.loc(), total, |first, count| Named::Fetched { first, count })
    }

    /// Reads an op, and adds it at the builder's position.
    pub fn op(&mut self, position: Builder<'s>) -> Result<Op<'s>> {
        let start = self.offset();
        if !self.read_ahead.is_empty()
            && let Some((op, end)) = self.read_ahead.remove(&start)
        {
            self.at = end;
            return Ok(position.insert(op));
        }
        let names = self.result_names()?;
        self.op_with_results(position, &names)
    }

    fn op_with_results(&mut self, position: Builder<'s>, names: &ResultNames<'a>) -> Result<Op<'s>> {
        let name_offset = self.offset();
        let b = position.at(self.loc_at(name_offset));
        let op = if self.sees(b'"') { self.generic_op(b)? } else { self.custom_op(b)? };
        self.apply_stated_location(op)?;
        self.define_groups(names, || op.loc(), op.num_results(), |first, count| Named::Results { op, first, count })?;
        Ok(op)
    }

    /// Gives names to all of `total` results, or to none; `group` makes the meaning of a range of them.
    #[inline]
    fn define_groups(
        &mut self,
        names: &ResultNames<'a>,
        loc: impl FnOnce() -> Loc<'s>,
        total: usize,
        group: impl Fn(u32, u32) -> Named<'s>,
    ) -> Result<()> {
        let named: u64 = names.iter().map(|&(_, _, count)| u64::from(count)).sum();
        if !names.is_empty() && named != total as u64 {
            return Err(loc().error(format_args!("this op has {total} results, but {named} are named")));
        }
        let mut first = 0;
        for &(name, offset, count) in names {
            self.define(name, offset, group(first, count))?;
            first += count;
        }
        Ok(())
    }

    #[inline]
    pub fn apply_stated_location(&mut self, op: Op<'s>) -> Result<()> {
        if let Some(stated) = self.stated_location()? {
            op.set_loc(stated.read_at(op.cx(), op.loc()));
        }
        Ok(())
    }

    /// `%a, %b:2 =`
    #[inline]
    fn result_names(&mut self) -> Result<ResultNames<'a>> {
        let mut groups = Few::new();
        if self.sees(b'%') {
            while groups.is_empty() || self.eat(",") {
                let (offset, name) = (self.offset(), self.name_after("%", "the name of a result")?);
                groups.push((name, offset, if self.eat(":") { self.count()? } else { 1 }));
            }
            self.expect("=")?;
        }
        Ok(groups)
    }

    /// `"name"(operands) [successors] <{properties}> (regions) {attributes} : type`
    pub fn generic_op(&mut self, b: Builder<'s>) -> Result<Op<'s>> {
        let (name, operands) = (self.op_name()?, self.parenthesized_operands()?);
        self.peek();
        self.generic_op_with(b, name, &operands, self.rest_of_line())
    }

    /// What follows the operands of [`Reader::generic_op`]. `line` is the [`remembered_part`] of that.
    pub fn generic_op_with(
        &mut self,
        b: Builder<'s>,
        (kind, name): (Kind, Name<'s>),
        operands: &[Operand<'s>],
        line: &'a [u8],
    ) -> Result<Op<'s>> {
        let values = operands.iter().map(|&(value, _)| value);
        let tail_start = self.at;
        if let Some(tail) = self.known_tails.get(&(name, line)).cloned() {
            self.at += line.len();
            self.check_types(operands, &tail.inputs)?;
            let op = b.op(name).dictionary(tail.dictionary);
            return Ok(op.operands(values).results(tail.results.iter().copied()).build());
        }
        let aliased = self.aliases.used_bytes;
        let op = self.parts_after_operands(if kind == Kind::Unknown { b.op(name) } else { b.op(kind) }, kind)?;
        let (inputs, results) = self.function_type()?;
        self.check_types(operands, &inputs)?;
        let op = op.operands(values).results(results.iter().copied()).build();
        let is_self_contained = op.num_regions() == 0 && op.successors().len() == 0;
        if is_self_contained && self.at == tail_start + line.len() && aliased == self.aliases.used_bytes {
            self.known_tails.insert((name, line), Rc::new(Tail { dictionary: op.dictionary(), inputs, results }));
        }
        Ok(op)
    }

    pub fn op_name(&mut self) -> Result<(Kind, Name<'s>)> {
        let (start, text) = (self.offset(), self.string()?);
        if let Some(&known) = self.known_names.get(&*text) {
            return Ok(known);
        }
        let has_dialect =
            |name: &&str| name.split_once('.').is_some_and(|(dialect, op)| !dialect.is_empty() && !op.is_empty());
        let Some(name) = std::str::from_utf8(&text)
            .ok()
            .filter(|name| has_dialect(name) && !name.contains('\0'))
            .map(|name| Name::new(self.cx(), name))
        else {
            return Err(self
                .error_at(start, format_args!("'{}' is not the name of an op", text.escape_ascii()))
                .help("write it like \"tf.Add\""));
        };
        let kind = crate::op::kind_of(name);
        if kind == Kind::Graph && self.flat.is_some() {
            return Err(self.expected("a graph in its custom form"));
        }
        Ok(*self.known_names.entry(name.as_str().as_bytes()).or_insert((kind, name)))
    }

    fn rest_of_line(&self) -> &'a [u8] {
        let window = &self.rest()[..self.rest().len().min(LONGEST_REMEMBERED)];
        remembered_part(&window[..memchr::memchr(b'\n', window).unwrap_or(0)])
    }

    /// `[successors] <{properties}> (regions) {attributes} :`
    fn parts_after_operands(&mut self, mut op: NewOp<'s>, kind: Kind) -> Result<NewOp<'s>> {
        if self.sees(b'[') {
            op = op.successors(self.delimited("[", "]", Reader::successor)?);
        }
        if self.eat("<") {
            op = op.attrs(self.dictionary()?.entries().iter().copied());
            self.expect(">")?;
        }
        if self.sees(b'(') {
            let isolated = kind.has(crate::Traits::ISOLATED);
            let regions = self.delimited("(", ")", |reader| {
                if isolated { reader.isolated_region(&[], false) } else { reader.region(&[]) }
            })?;
            for region in regions {
                op = op.region(region);
            }
        }
        op = self.with_attrs(op)?;
        self.expect(":")?;
        Ok(op)
    }

    fn custom_op(&mut self, b: Builder<'s>) -> Result<Op<'s>> {
        let (start, name) = (self.offset(), self.word());
        let kind = match name {
            "" => return Err(self.expected("an op").or_help(HOW_OPS_LOOK)),
            "tf_executor.island" => Kind::Island,
            "module" => Kind::Module,
            "unrealized_conversion_cast" => Kind::UnrealizedCast,
            "return" => Kind::Return,
            "call" => Kind::Call,
            "call_indirect" => Kind::CallIndirect,
            "constant" => Kind::FuncConstant,
            _ => Kind::from_name(name),
        };
        let op = match kind {
            Kind::Module => self.module(b)?,
            Kind::Func => self.func(b)?,
            Kind::Return | Kind::DeviceReturn | Kind::Fetch | Kind::IslandYield => self.terminator(b.op(kind))?,
            Kind::Call => self.call(b)?,
            Kind::CallIndirect => self.call_indirect(b)?,
            Kind::FuncConstant => self.func_constant(b)?,
            Kind::ArithConstant => self.arith_constant(b)?,
            Kind::UnrealizedCast | Kind::TensorCast => self.cast(b.op(kind))?,
            Kind::Branch => self.branch(b)?,
            Kind::CondBranch => self.cond_branch(b)?,
            Kind::Graph if self.flat.is_none() => self.graph(b)?,
            Kind::Island => return self.island(b),
            Kind::ExecSwitch | Kind::ExecMerge | Kind::ExecLoopCond | Kind::ExecExit => self.node(b.op(kind), kind)?,
            Kind::ExecSwitchN => self.switch_n(b)?,
            Kind::ExecEnter => self.enter(b)?,
            Kind::ExecControlTrigger => self.control_trigger(b)?,
            Kind::NextIterationSource | Kind::NextIterationSink => self.next_iteration(b.op(kind), kind)?,
            Kind::Replicate => self.replicate(b)?,
            _ if super::is_arithmetic(name) => self.arithmetic(b.op(Name::new(b.cx(), name)))?,
            _ => {
                let error = self.error_at(start, format_args!("'{name}' is not an op with a custom form"));
                let is_lowered = name == "HloModule" || Dialect::StableHlo.owns(name) || Dialect::Mhlo.owns(name);
                return Err(error.help(if is_lowered {
                    "this is XLA's input; give a TensorFlow graph"
                } else {
                    HOW_OPS_LOOK
                }));
            }
        };
        Ok(op.build())
    }
}

/// The end of a line, less the location that it may state; empty if it is long.
#[inline]
pub fn remembered_part(line: &[u8]) -> &[u8] {
    let line = if line.len() < LONGEST_REMEMBERED { line.trim_ascii_end() } else { &[] };
    if !line.ends_with(b")") {
        return line;
    }
    let location = memchr::memrchr_iter(b'(', line).find_map(|at| line[..at].strip_suffix(b" loc")).map(<[u8]>::len);
    &line[..location.unwrap_or(line.len())]
}
