//! The custom forms of MLIR's own ops that appear in TensorFlow programs.

use ir::{Attr, AttrView, Block, Builder, Few, Located, Name, NewOp, Result, Type, Value};

use super::Reader;
use super::scope::Parameter;
use crate::{Kind, names};

impl<'a, 's> Reader<'a, 's> {
    /// `module @name attributes {...} {...}`
    pub fn module(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let mut op = b.op(Kind::Module);
        if self.sees(b'@') {
            op = op.attr("sym_name", self.symbol()?);
        }
        op = op.attrs(self.keyword_attrs()?.iter().copied());
        if self.depth == 0 && self.read_ahead.is_empty() {
            self.read_functions_ahead();
        }
        let blocks = self.isolated_region(&[], false)?;
        Ok(if blocks.is_empty() { op.region([Block::new(b.cx(), [])]) } else { op.region(blocks) })
    }

    /// `func.func private @name(%a: A {...}) -> (R {...}) attributes {...} {...}`
    pub fn func(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let cx = b.cx();
        let mut op = b.op(Kind::Func);
        if let Some(visibility) = ["private", "public", "nested"].into_iter().find(|word| self.eat_word(word)) {
            op = op.attr("sym_visibility", visibility);
        }
        let name = self.symbol()?;
        op = op.attr("sym_name", &name);
        let mut parameters = Vec::new();
        let inputs = self.delimited("(", ")", |reader| reader.func_argument(&mut parameters))?;
        let results = match self.eat("->") {
            true if self.sees(b'(') => {
                self.delimited("(", ")", |reader| Ok((reader.ty()?, reader.optional_dictionary()?)))?
            }
            true => vec![(self.ty()?, None)],
            false => Vec::new(),
        };
        for (name, list) in [("arg_attrs", &inputs), ("res_attrs", &results)] {
            let mut stated = list.iter().filter_map(|&(_, attrs)| attrs);
            if stated.any(|attrs| !attrs.entries().is_empty()) {
                let all = list.iter().map(|(_, attrs)| attrs.unwrap_or_else(|| Attr::empty_dict(cx)));
                op = op.attr(name, Attr::array(cx, all));
            }
        }
        let types = |list: &[(Type<'s>, Option<Attr<'s>>)]| list.iter().map(|&(ty, _)| ty).collect::<Vec<_>>();
        op = op.attr("function_type", Type::function(cx, &types(&inputs), &types(&results)));
        let attrs = self.keyword_attrs()?;
        op = op.attrs(attrs.iter().copied());
        if !self.sees(b'{') {
            return Ok(op.region([]));
        }
        self.function_depth = self.depth + 1;
        let may_prune = crate::entry::may_prune(&name, attrs.iter().any(|&(key, _)| key == names::ENTRY_FUNCTION));
        let blocks = self.isolated_region(&parameters, may_prune)?;
        if blocks.is_empty() {
            Err(b.loc().error("this function's body is empty").help("end it with a return"))
        } else {
            Ok(op.region(blocks))
        }
    }

    fn func_argument(&mut self, parameters: &mut Vec<Parameter<'a, 's>>) -> Result<(Type<'s>, Option<Attr<'s>>)> {
        let ty = if self.sees(b'%') { parameters.push_mut(self.parameter()?).ty } else { self.ty()? };
        let attrs = self.optional_dictionary()?;
        self.stated_location()?;
        Ok((ty, attrs))
    }

    fn optional_dictionary(&mut self) -> Result<Option<Attr<'s>>> {
        if self.sees(b'{') { Ok(Some(self.dictionary()?)) } else { Ok(None) }
    }

    fn keyword_attrs(&mut self) -> Result<&'s [(Name<'s>, Attr<'s>)]> {
        Ok(if self.eat_word("attributes") { self.dictionary()?.entries() } else { &[] })
    }

    /// Adds the attributes of a dictionary, if one is next.
    pub fn with_attrs(&mut self, op: NewOp<'s>) -> Result<NewOp<'s>> {
        Ok(op.attrs(self.optional_attrs()?.iter().copied()))
    }

    /// `return %a, %b : A, B`. The ops of this form differ in where they put their attributes.
    pub fn terminator(&mut self, op: NewOp<'s>) -> Result<NewOp<'s>> {
        let (op, operands) = (self.with_attrs(op)?, self.operands()?);
        let op = self.with_attrs(op)?;
        let types = if operands.is_empty() {
            Vec::new()
        } else {
            self.expect(":")?;
            self.separated(Reader::ty)?
        };
        let op = op.operands(self.typed(&operands, &types)?);
        self.with_attrs(op)
    }

    /// `call @f(%a) {...} : (A) -> R`
    pub fn call(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let op = b.op(Kind::Call).attr("callee", self.symbol_reference()?);
        self.call_arguments(op)
    }

    /// `call_indirect %f(%a) : (A) -> R`
    pub fn call_indirect(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let op = b.op(Kind::CallIndirect).operand(self.operand()?.0);
        self.call_arguments(op)
    }

    fn call_arguments(&mut self, op: NewOp<'s>) -> Result<NewOp<'s>> {
        let (operands, op) = (self.parenthesized_operands()?, self.with_attrs(op)?);
        self.expect(":")?;
        let (inputs, results) = self.function_type()?;
        Ok(op.operands(self.typed(&operands, &inputs)?).results(results))
    }

    /// `constant @f : (A) -> R`
    pub fn func_constant(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let op = self.with_attrs(b.op(Kind::FuncConstant))?.attr("value", self.symbol_reference()?);
        self.expect(":")?;
        Ok(op.result(self.ty()?))
    }

    /// `arith.constant dense<1> : tensor<i32>`
    pub fn arith_constant(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let (op, value) = (self.with_attrs(b.op(Kind::ArithConstant))?, self.attr()?);
        let ty = match value.view() {
            AttrView::Int(_, ty)
            | AttrView::Float(_, ty)
            | AttrView::Dense(ty)
            | AttrView::Opaque { ty: Some(ty), .. } => ty,
            AttrView::Bool(_) => Type::int(b.cx(), 1),
            _ => return Err(b.loc().error("a constant must be a number or a tensor")),
        };
        Ok(op.attr("value", value).result(ty))
    }

    /// `arith.addf %a, %b : T`
    pub fn arithmetic(&mut self, op: NewOp<'s>) -> Result<NewOp<'s>> {
        let (operands, op) = (self.operands()?, self.with_attrs(op)?);
        self.expect(":")?;
        let ty = self.ty()?;
        Ok(op.operands(self.typed(&operands, &[ty, ty])?).result(ty))
    }

    /// `tensor.cast %a : A to B`
    pub fn cast(&mut self, op: NewOp<'s>) -> Result<NewOp<'s>> {
        let op = self.terminator(op)?;
        self.expect_word("to")?;
        let results = self.separated(Reader::ty)?;
        self.with_attrs(op.results(results))
    }

    /// `cf.br ^next(%a : A)`
    pub fn branch(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let (block, operands) = self.destination()?;
        self.with_attrs(b.op(Kind::Branch).successors([block]).operands(operands))
    }

    /// `cf.cond_br %condition, ^then(%a : A), ^else`
    pub fn cond_branch(&mut self, b: Builder<'s>) -> Result<NewOp<'s>> {
        let (mut op, mut sizes) = (b.op(Kind::CondBranch).operand(self.operand()?.0), vec![1]);
        for _ in 0..2 {
            self.expect(",")?;
            let (block, operands) = self.destination()?;
            sizes.push(operands.len() as i32);
            op = op.successors([block]).operands(operands);
        }
        self.with_attrs(op.attr(names::OPERAND_SEGMENT_SIZES, Attr::i32_array(b.cx(), &sizes)))
    }

    fn destination(&mut self) -> Result<(Block<'s>, Few<Value<'s>>)> {
        let block = self.successor()?;
        if !self.eat("(") {
            return Ok((block, Few::new()));
        }
        let operands = self.operands_with_types()?;
        self.expect(")")?;
        Ok((block, operands))
    }
}
