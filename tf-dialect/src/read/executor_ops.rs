//! The custom forms of `tf_executor` and `tf_device`.

use ir::{Attr, Block, Builder, Few, Located, NewOp, Op, Result, Type, Value};

use super::Reader;
use super::scope::{Operand, Parameter};
use crate::types::{control, token};
use crate::{DType, Kind, TfBuilder, TfOp, TfType, Traits, limits, names};

impl<'a, 's> Reader<'a, 's> {
    /// Each type, `count` times over.
    fn repeated(&mut self, b: Builder<'s>, types: &[Type<'s>], count: usize) -> Result<Vec<Type<'s>>> {
        self.implied_results = self.implied_results.saturating_add(types.len().saturating_mul(count));
        ir::ensure!(self.implied_results <= limits::IMPLIED_RESULTS, b.loc(),
            "the ops up to here have more than {} results whose types are not listed", limits::IMPLIED_RESULTS;
            "check the counts of replicas and of branches");
        Ok(types.iter().flat_map(|&ty| std::iter::repeat_n(ty, count)).collect())
    }

    /// `tf_executor.graph {...}`, whose results are what it fetches.
    pub fn graph(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let body = self.single_block(b, &[], Kind::Fetch)?;
        let results = body.terminator().operand_types().take_while(|ty| !ty.is_control());
        self.with_attrs(b.op(Kind::Graph).results(results).region([body]))
    }

    /// `tf_executor.island(%control) {...}` or `tf_executor.island(%control) wraps "tf.Op"(...)`
    pub fn island(&mut self, b: Builder<'s>) -> Result<Op<'s>> {
        let cx = b.cx();
        let operands = if self.sees(b'(') { self.parenthesized_operands()? } else { Few::new() };
        let controls = self.with_controls(&operands, &[])?;
        if self.eat_word("wraps") {
            let op = self.nested(|reader| reader.generic_op(Builder::detached(cx, b.loc())))?;
            self.apply_stated_location(op)?;
            let island = b.island_around(controls, op);
            for &(name, value) in self.optional_attrs()? {
                island.set_attr(name, value);
            }
            return Ok(*island);
        }
        let body = self.single_block(b, &[], Kind::IslandYield)?;
        let op = b.op(Kind::Island).operands(controls).results(body.terminator().operand_types()).result(control(cx));
        Ok(self.with_attrs(op.region([body]))?.build())
    }

    /// `%a, %b : T {...}`, or with a whole function type in place of `T`.
    pub fn node(&mut self, op: NewOp<'s>, kind: Kind) -> Result<NewOp<'s>> {
        let operands = self.operands()?;
        self.node_types(op, kind, &operands)
    }

    fn node_types(&mut self, op: NewOp<'s>, kind: Kind, operands: &[Operand<'s>]) -> Result<NewOp<'s>> {
        let cx = self.cx();
        self.expect(":")?;
        let (inputs, results) = if self.sees(b'(') {
            self.function_type()?
        } else {
            let ty = self.ty()?;
            match kind {
                Kind::ExecSwitch => (vec![ty, DType::Bool.scalar(cx)], vec![ty, ty, control(cx)]),
                Kind::ExecMerge => (vec![ty, ty], vec![ty, DType::I32.scalar(cx), control(cx)]),
                // TensorFlow prints only the result's type, though the operand's may be more precise.
                Kind::ExecExit => (vec![operands.first().map_or(ty, |(value, _)| value.ty())], vec![ty, control(cx)]),
                _ => (vec![ty], vec![ty, control(cx)]),
            }
        };
        let op = op.operands(self.with_controls(operands, &inputs)?).results(results);
        self.with_attrs(op)
    }

    /// `%data, %index of 3 (%control) : T`
    pub fn switch_n(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let mut operands = self.operands()?;
        self.expect_word("of")?;
        let count: usize = self.count()?;
        if self.sees(b'(') {
            operands.extend(self.parenthesized_operands()?);
        }
        self.expect(":")?;
        let ty = self.ty()?;
        // The one type is the results'. Those of the operands are not printed, so they are left to the verifier.
        let types = Vec::from_iter(operands.iter().take(2).map(|(value, _)| value.ty()));
        let op = b.op(Kind::ExecSwitchN).operands(self.with_controls(&operands, &types)?);
        let results = self.repeated(b, &[ty], count)?;
        self.with_attrs(op.results(results).result(control(b.cx())).attr("num_outs", count as i64))
    }

    /// `%data frame "name" parallel_iterations 10 constant : T`
    pub fn enter(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let operands = self.operands()?;
        self.expect_word("frame")?;
        let op = b.op(Kind::ExecEnter).attr("frame_name", Attr::string(b.cx(), self.string()?));
        let iterations: i64 = if self.eat_word("parallel_iterations") { self.count()? } else { 10 };
        let op = op.attr("parallel_iterations", iterations).attr("is_constant", self.eat_word("constant"));
        self.node_types(op, Kind::ExecEnter, &operands)
    }

    pub fn control_trigger(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let operands = self.operands()?;
        let op = b.op(Kind::ExecControlTrigger).operands(self.with_controls(&operands, &[])?).result(control(b.cx()));
        self.with_attrs(op)
    }

    /// `Source : T` and `Sink[%token] %value : T`
    pub fn next_iteration(&mut self, op: NewOp<'s>, kind: Kind) -> Result<NewOp<'s>> {
        let cx = self.cx();
        let is_sink = kind == Kind::NextIterationSink;
        let mut operands = if is_sink { self.delimited("[", "]", Reader::operand)? } else { Vec::new() };
        operands.extend(self.operands()?);
        let op = self.with_attrs(op)?;
        self.expect(":")?;
        let ty = self.ty()?;
        let (inputs, results): (&[Type], &[Type]) =
            if is_sink { (&[token(cx), ty], &[]) } else { (&[], &[ty, token(cx), control(cx)]) };
        let op = op.operands(self.with_controls(&operands, inputs)?).results(results.iter().copied());
        self.with_attrs(op)
    }

    /// `tf_device.replicate([%a, %b] as %x: T, %p as %y: T) {n = 2 : i32} {...}`
    pub fn replicate(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let mut inputs = if self.sees(b'(') { self.delimited("(", ")", Reader::replicate_input)? } else { Vec::new() };
        inputs.sort_by_key(|input| input.packed);
        let attrs = self.dictionary()?;
        let Some(n) = attrs.get("n").and_then(Attr::as_int).filter(|n| (2..=limits::REPLICAS as i64).contains(n))
        else {
            return Err(b
                .loc()
                .error(format_args!("tf_device.replicate needs an attribute 'n' from 2 to {}", limits::REPLICAS)));
        };
        let (mut op, mut sizes) = (b.op(Kind::Replicate).attrs(attrs.entries().iter().copied()), [0; 2]);
        for ReplicateInput { operands, packed, parameter } in &inputs {
            if !packed && operands.len() as i64 != n {
                return Err(b
                    .loc()
                    .error(format_args!("a replicated input has {} values for {n} replicas", operands.len())));
            }
            op = op.operands(self.typed(operands, &vec![parameter.ty; operands.len()])?);
            sizes[usize::from(*packed)] += operands.len() as i32;
        }
        let parameters: Vec<Parameter> = inputs.into_iter().map(|input| input.parameter).collect();
        let body = self.single_block(b, &parameters, Kind::DeviceReturn)?;
        let results = self.repeated(b, &body.terminator().operand_types().collect::<Vec<_>>(), n as usize)?;
        Ok(op.results(results).attr(names::OPERAND_SEGMENT_SIZES, Attr::i32_array(b.cx(), &sizes)).region([body]))
    }

    fn replicate_input(&mut self) -> Result<ReplicateInput<'a, 's>> {
        let packed = !self.sees(b'[');
        let operands = if packed { vec![self.operand()?] } else { self.delimited("[", "]", Reader::operand)? };
        self.expect_word("as")?;
        Ok(ReplicateInput { operands, packed, parameter: self.parameter()? })
    }

    /// The values of operands that have the given types and are followed by any number of controls.
    fn with_controls(&mut self, operands: &[Operand<'s>], leading: &[Type<'s>]) -> Result<Few<Value<'s>>> {
        let mut types = Few::from_slice(leading);
        types.resize(operands.len().max(leading.len()), control(self.cx()));
        self.typed(operands, &types)
    }

    /// A region of one block, which may leave out a terminator that has no operands.
    fn single_block(
        &mut self,
        b: Builder<'s>,
        parameters: &[Parameter<'a, 's>],
        terminator: Kind,
    ) -> Result<Block<'s>> {
        let body = match *self.region(parameters)? {
            [] => Block::new(b.cx(), []),
            [body] => body,
            _ => return Err(b.loc().error("this op's region must be a single block")),
        };
        match body.last() {
            Some(last) if last.is(terminator) => {}
            Some(last) if last.kind().has(Traits::TERMINATOR) => {
                let error = b.loc().error(format_args!("this op's region must end in {}", terminator.name()));
                return Err(error.note(last.loc(), format_args!("it ends in {}", last.name())));
            }
            _ => {
                Builder::at_end(body).at(b.loc()).effect(terminator, []);
            }
        }
        Ok(body)
    }
}

struct ReplicateInput<'a, 's> {
    operands: Vec<Operand<'s>>,
    packed: bool,
    parameter: Parameter<'a, 's>,
}
