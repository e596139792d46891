//! Ops: their results' names, the generic form, and the choice of a custom one.

use std::rc::Rc;

use ir::{Attr, Builder, Few, Located, Name, NewOp, Op, Result, Type};

use super::Reader;
use super::scope::Named;
use super::types::LONGEST_REMEMBERED;
use crate::Kind;

/// What follows the operands of an op without regions. Most ops of a large graph repeat an earlier one's.
pub struct Tail {
    attrs: Vec<(Name, Attr)>,
    inputs: Vec<Type>,
    results: Vec<Type>,
}

impl<'a> Reader<'a> {
    /// Reads an op, and adds it at the builder's position.
    pub fn op(&mut self, position: Builder) -> Result<Op> {
        let start = self.offset();
        if let Some((op, end)) = (!self.read_ahead.is_empty()).then(|| self.read_ahead.remove(&start)).flatten() {
            self.at = end;
            return Ok(position.insert(op));
        }
        let groups = self.result_names()?;
        let name_offset = self.offset();
        let b = position.at(self.loc_at(name_offset));
        let op = if self.sees(b'"') { self.generic_op(b)? } else { self.custom_op(b)? };
        self.apply_stated_location(op)?;

        let named: u64 = groups.iter().map(|group| u64::from(group.2)).sum();
        if !groups.is_empty() && named != op.num_results() as u64 {
            return Err(op.error(format_args!("has {} results, but {named} are named", op.num_results())));
        }
        let mut first = 0;
        for (name, offset, count) in groups {
            self.define(name, offset, Named::Results { op, first, count })?;
            first += count;
        }
        Ok(op)
    }

    pub fn apply_stated_location(&mut self, op: Op) -> Result<()> {
        if let Some(stated) = self.stated_location()? {
            op.set_loc(stated.read_at(op.loc()));
        }
        Ok(())
    }

    /// `%a, %b:2 =`, as the name, offset and size of each group.
    fn result_names(&mut self) -> Result<Few<(&'a [u8], usize, u32)>> {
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
    pub fn generic_op(&mut self, b: Builder) -> Result<Op> {
        let (start, name) = (self.offset(), self.quoted_name()?);
        let kind = crate::op::kind_of(Name::new(&name));
        if !name.split_once('.').is_some_and(|(dialect, op)| !dialect.is_empty() && !op.is_empty())
            || name.contains('\0')
        {
            return Err(self
                .error_at(start, format_args!("'{name}' is not the name of an op"))
                .help("write it like \"tf.Add\""));
        }
        let mut op = if kind == Kind::Unknown { b.op(Name::new(&name)) } else { b.op(kind) };
        let operands = self.parenthesized_operands()?;
        let (tail_start, line) = (self.offset(), self.rest_of_line());
        let tail = if let Some(known) = self.known_tails.get(line) {
            self.at += line.len();
            Rc::clone(known)
        } else {
            let (tail, self_contained);
            (op, tail, self_contained) = self.new_tail(op, kind)?;
            if self_contained && self.at == tail_start + line.len() {
                self.known_tails.insert(line, Rc::clone(&tail));
            }
            tail
        };
        let operands = self.typed(&operands, &tail.inputs)?;
        Ok(op.operands(operands).attrs(tail.attrs.iter().copied()).results(tail.results.iter().copied()).build())
    }

    /// The text up to the end of the line or the location that ends it; empty if that is far.
    fn rest_of_line(&self) -> &'a [u8] {
        let window = &self.rest()[..self.rest().len().min(LONGEST_REMEMBERED)];
        let line = window[..memchr::memchr(b'\n', window).unwrap_or(0)].trim_ascii_end();
        let location = line.ends_with(b")").then(|| line.windows(5).rposition(|five| five == b" loc(")).flatten();
        &line[..location.unwrap_or(line.len())]
    }

    /// Also says whether the tail is all there was, with no successors or regions.
    fn new_tail(&mut self, mut op: NewOp, kind: Kind) -> Result<(NewOp, Rc<Tail>, bool)> {
        let (mut attrs, mut self_contained) = (Vec::new(), true);
        if self.sees(b'[') {
            (op, self_contained) = (op.successors(self.delimited("[", "]", Reader::successor)?), false);
        }
        if self.eat("<") {
            attrs.extend(self.dictionary()?.entries());
            self.expect(">")?;
        }
        if self.sees(b'(') {
            let isolated = kind.has(crate::Traits::ISOLATED);
            let regions =
                self.delimited(
                    "(",
                    ")",
                    |reader| if isolated { reader.isolated_region(&[]) } else { reader.region(&[]) },
                )?;
            (op, self_contained) = (regions.into_iter().fold(op, NewOp::region), false);
        }
        attrs.extend(self.optional_attrs()?);
        self.expect(":")?;
        let (inputs, results) = self.function_type()?;
        Ok((op, Rc::new(Tail { attrs, inputs, results }), self_contained))
    }

    fn custom_op(&mut self, b: Builder) -> Result<Op> {
        let (start, name) = (self.offset(), self.word());
        let kind = match name {
            "" => return Err(self.expected("an op")),
            "tf_executor.island" => Kind::Island,
            "module" => Kind::Module,
            "unrealized_conversion_cast" => Kind::UnrealizedCast,
            "return" | "call" | "call_indirect" | "constant" => Kind::from_name(&format!("func.{name}")),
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
            Kind::Graph => self.graph(b)?,
            Kind::Island => return self.island(b),
            Kind::ExecSwitch | Kind::ExecMerge | Kind::ExecLoopCond | Kind::ExecExit => self.node(b.op(kind), kind)?,
            Kind::ExecSwitchN => self.switch_n(b)?,
            Kind::ExecEnter => self.enter(b)?,
            Kind::ExecControlTrigger => self.control_trigger(b)?,
            Kind::NextIterationSource | Kind::NextIterationSink => self.next_iteration(b.op(kind), kind)?,
            Kind::Replicate => self.replicate(b)?,
            _ if super::is_arithmetic(name) => self.arithmetic(b.op(Name::new(name)))?,
            _ => {
                let error = self.error_at(start, format_args!("'{name}' is not an op with a custom form"));
                return Err(
                    error.help("the input must be TF-dialect MLIR, where ops are written \"tf.Name\"(operands) : type")
                );
            }
        };
        Ok(op.build())
    }
}
