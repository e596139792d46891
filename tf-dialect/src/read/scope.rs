//! The names of values and blocks, and the regions that bound them.

use ir::{Block, Builder, Few, IndexMap, Op, Result, Type, Value};

use super::Reader;

#[derive(Clone, Copy)]
pub enum Named<'s> {
    Arg(Value<'s>),
    Results {
        op: Op<'s>,
        first: u32,
        count: u32,
    },
    /// A range of the scope's `fetched`.
    Fetched {
        first: u32,
        count: u32,
    },
}

/// The names in one function.
#[derive(Default)]
pub struct Scope<'a, 's> {
    /// In the order of their definition, to forget those of a region at its end.
    values: IndexMap<&'a [u8], Named<'s>>,
    /// The blocks of the innermost region; one that is not defined yet has the offset of its first use.
    blocks: IndexMap<&'a [u8], (Block<'s>, Option<usize>)>,
    /// The results of the function's flat graph, once that is read.
    pub fetched: Option<Vec<Value<'s>>>,
    /// Whether the nodes that nothing needs may be dropped from a flat graph.
    pub may_prune: bool,
}

impl<'a> Scope<'a, '_> {
    pub fn names(&self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.values.keys().copied()
    }
}

/// A use of a value, with its offset.
pub type Operand<'s> = (Value<'s>, usize);

/// `%name: type`
pub struct Parameter<'a, 's> {
    pub name: &'a [u8],
    pub offset: usize,
    pub ty: Type<'s>,
}

impl<'a, 's> Reader<'a, 's> {
    #[inline]
    pub fn define(&mut self, name: &'a [u8], offset: usize, named: Named<'s>) -> Result<()> {
        match self.scope.values.insert(name, named) {
            None => Ok(()),
            Some(_) => Err(self
                .error_at(offset, format_args!("%{} is defined twice", name.escape_ascii()))
                .help("rename one of them")),
        }
    }

    /// `%name` or `%name#1`
    #[inline]
    pub fn operand(&mut self) -> Result<Operand<'s>> {
        let (start, name) = (self.offset(), self.name_after("%", "a value")?);
        let index: u32 = if self.eat("#") { self.count()? } else { 0 };
        match self.scope.values.get(name).copied() {
            Some(Named::Arg(value)) if index == 0 => Ok((value, start)),
            Some(Named::Results { op, first, count }) if index < count => {
                Ok((op.result((first + index) as usize), start))
            }
            Some(Named::Fetched { first, count }) if index < count => {
                Ok((self.scope.fetched.as_deref().unwrap_or_default()[(first + index) as usize], start))
            }
            Some(_) => Err(self.error_at(start, format_args!("%{} has no result #{index}", name.escape_ascii()))),
            None => {
                let error = self.error_at(start, format_args!("%{} is not defined", name.escape_ascii()));
                Err(error.help("a value must be defined before its use, in the same region or one around it"))
            }
        }
    }

    /// Any number of operands, with commas between them.
    #[inline]
    pub fn operands(&mut self) -> Result<Few<Operand<'s>>> {
        let mut operands = Few::new();
        while if operands.is_empty() { self.sees(b'%') } else { self.eat(",") } {
            operands.push(self.operand()?);
        }
        Ok(operands)
    }

    /// `(%a, %b)`
    #[inline]
    pub fn parenthesized_operands(&mut self) -> Result<Few<Operand<'s>>> {
        self.expect("(")?;
        let operands = self.operands()?;
        self.expect(")")?;
        Ok(operands)
    }

    /// The values, once they are seen to have the types that the text states for them.
    pub fn typed(&mut self, operands: &[Operand<'s>], types: &[Type<'s>]) -> Result<Few<Value<'s>>> {
        self.check_types(operands, types)?;
        Ok(operands.iter().map(|&(value, _)| value).collect())
    }

    pub fn check_types(&mut self, operands: &[Operand<'s>], types: &[Type<'s>]) -> Result<()> {
        if operands.len() != types.len() {
            let at = operands.first().map_or(self.at, |&(_, offset)| offset);
            return Err(
                self.error_at(at, format_args!("there are {} operands, but {} types", operands.len(), types.len()))
            );
        }
        if let Some((&(value, offset), stated)) = operands.iter().zip(types).find(|((value, _), ty)| value.ty() != **ty)
        {
            let error =
                self.error_at(offset, format_args!("this value is a {}, but is used as a {stated}", value.ty()));
            return Err(if value.def().is_some() { error.note(value.loc(), "it is defined here") } else { error });
        }
        Ok(())
    }

    /// `%a, %b : A, B`, or nothing.
    pub fn operands_with_types(&mut self) -> Result<Few<Value<'s>>> {
        let operands = self.operands()?;
        let types = if operands.is_empty() {
            Vec::new()
        } else {
            self.expect(":")?;
            self.separated(Reader::ty)?
        };
        self.typed(&operands, &types)
    }

    pub fn parameter(&mut self) -> Result<Parameter<'a, 's>> {
        let (offset, name) = (self.offset(), self.name_after("%", "the name of an argument")?);
        self.expect(":")?;
        Ok(Parameter { name, offset, ty: self.ty()? })
    }

    /// `^name`
    pub fn successor(&mut self) -> Result<Block<'s>> {
        let (offset, name) = (self.offset(), self.name_after("^", "the name of a block")?);
        Ok(self.scope.blocks.entry(name).or_insert_with(|| (Block::new(self.cx, []), Some(offset))).0)
    }

    /// A region that cannot see the values around it.
    pub fn isolated_region(&mut self, parameters: &[Parameter<'a, 's>], may_prune: bool) -> Result<Few<Block<'s>>> {
        let outer = std::mem::replace(&mut self.scope, Scope { may_prune, ..Scope::default() });
        let blocks = self.region(parameters);
        self.scope = outer;
        blocks
    }

    /// `{ ... }`. The `parameters` that the op declared are those of the first block.
    pub fn region(&mut self, parameters: &[Parameter<'a, 's>]) -> Result<Few<Block<'s>>> {
        self.expect("{")?;
        let (outer_names, outer_blocks) = (self.scope.values.len(), std::mem::take(&mut self.scope.blocks));
        let blocks = self.nested(|reader| reader.blocks(parameters))?;
        self.scope.values.truncate(outer_names);
        let labels = std::mem::replace(&mut self.scope.blocks, outer_blocks);
        match labels.iter().find_map(|(name, (_, pending))| Some((name, (*pending)?))) {
            Some((name, offset)) => {
                Err(self.error_at(offset, format_args!("the block ^{} is not defined", name.escape_ascii())))
            }
            None => Ok(blocks),
        }
    }

    fn blocks(&mut self, parameters: &[Parameter<'a, 's>]) -> Result<Few<Block<'s>>> {
        let mut blocks = Few::new();
        if !parameters.is_empty() || !matches!(self.peek(), Some(b'}' | b'^')) {
            blocks.push(self.with_parameters(Block::new(self.cx(), []), parameters)?);
        }
        let mut end = blocks.last().copied().map(Builder::at_end);
        while !self.eat("}") {
            match end {
                Some(end) if !self.sees(b'^') => self.statement(end)?,
                _ => {
                    blocks.push(self.block_header()?);
                    end = blocks.last().copied().map(Builder::at_end);
                }
            }
        }
        Ok(blocks)
    }

    /// `^name(%a: A):`
    fn block_header(&mut self) -> Result<Block<'s>> {
        let (start, block) = (self.offset(), self.successor()?);
        let name = &self.source.text[start + 1..self.at];
        if self.scope.blocks[name].1.take().is_none() {
            return Err(self.error_at(start, format_args!("the block ^{} is defined twice", name.escape_ascii())));
        }
        let parameter = |reader: &mut Self| Ok((reader.parameter()?, reader.stated_location()?).0);
        let parameters = if self.sees(b'(') { self.delimited("(", ")", parameter)? } else { Vec::new() };
        self.expect(":")?;
        self.with_parameters(block, &parameters)
    }

    fn with_parameters(&mut self, block: Block<'s>, parameters: &[Parameter<'a, 's>]) -> Result<Block<'s>> {
        for parameter in parameters {
            self.define(parameter.name, parameter.offset, Named::Arg(block.add_arg(parameter.ty)))?;
        }
        Ok(block)
    }
}
