//! Making ops.
//!
//! ```text
//! let sum = Builder::before(op).op(Kind::AddV2).operands([x, y]).result(x.ty()).attr("device", "").value();
//! ```

use melior::ir::BlockLike;
use smallvec::SmallVec;

use crate::scope::Scope;
use crate::{Attr, AttrKey, AttrView, Block, Context, Few, IntoAttr, Loc, Mapping, Name, Op, Type, Value, shim};

/// What names an op to be made.
pub trait OpName<'s> {
    /// The name with its dialect.
    fn op_name(&self, cx: Context<'s>) -> Name<'s>;

    /// A dictionary of the attributes that the op has unless it is given others.
    fn default_attrs(&self, cx: Context<'s>) -> Attr<'s> {
        Attr::empty_dict(cx)
    }
}

impl<'s> OpName<'s> for &str {
    fn op_name(&self, cx: Context<'s>) -> Name<'s> {
        Name::new(cx, self)
    }
}

impl<'s> OpName<'s> for Name<'s> {
    fn op_name(&self, _: Context<'s>) -> Name<'s> {
        *self
    }
}

/// A position for new ops, and the location they get. Ops made one after another appear in that order.
#[derive(Clone, Copy)]
pub struct Builder<'s> {
    block: Option<Block<'s>>,
    before: Option<Op<'s>>,
    loc: Loc<'s>,
}

impl<'s> Builder<'s> {
    /// Just before `op`, with its location.
    #[track_caller]
    pub fn before(op: Op<'s>) -> Builder<'s> {
        Builder { block: Some(op.block()), before: Some(op), loc: op.loc() }
    }

    /// Before the op that now follows `op`, with the location of `op`.
    #[track_caller]
    pub fn after(op: Op<'s>) -> Builder<'s> {
        Builder { block: Some(op.block()), before: op.next(), loc: op.loc() }
    }

    /// Just after the definition of `value`.
    pub fn after_value(value: Value<'s>) -> Builder<'s> {
        value.arg_of().map_or_else(|| Builder::after(value.def().expect("a result")), Builder::at_start)
    }

    /// Before the op that is now first, with the location of the block's parent.
    pub fn at_start(block: Block<'s>) -> Builder<'s> {
        Builder { before: block.first(), ..Builder::at_end(block) }
    }

    /// After all ops, even a terminator, with the location of the block's parent.
    pub fn at_end(block: Block<'s>) -> Builder<'s> {
        Builder { block: Some(block), before: None, loc: block.parent_op().map_or_else(Loc::unknown, Op::loc) }
    }

    /// Makes ops that are in no block.
    #[track_caller]
    pub fn detached(cx: Context<'s>, loc: Loc<'s>) -> Builder<'s> {
        Scope::of(cx).will_change();
        Builder { block: None, before: None, loc }
    }

    /// The same position with another location.
    pub fn at(self, loc: Loc<'s>) -> Builder<'s> {
        Builder { loc, ..self }
    }

    /// The session that the ops belong to.
    #[inline]
    pub fn cx(self) -> Context<'s> {
        // SAFETY: like an op, a builder is used only in the scope that it came from.
        unsafe { Scope::current() }.cx
    }

    /// The location that new ops get.
    pub fn loc(self) -> Loc<'s> {
        self.loc
    }

    /// Starts an op.
    #[inline]
    pub fn op(self, name: impl OpName<'s>) -> NewOp<'s> {
        NewOp {
            builder: self,
            name: name.op_name(self.cx()),
            operands: Few::new(),
            results: Few::new(),
            dictionary: name.default_attrs(self.cx()),
            attrs: Few::new(),
            regions: Vec::new(),
            successors: Vec::new(),
        }
    }

    /// Starts an op with the name, location and attributes of another.
    pub fn op_like(self, op: Op<'s>) -> NewOp<'s> {
        self.at(op.loc()).op(op.name()).dictionary(op.dictionary())
    }

    /// Moves an existing op here.
    #[inline]
    #[track_caller]
    pub fn insert(self, op: Op<'s>) -> Op<'s> {
        if self.before == Some(op) {
            return op;
        }
        let block = self.before.map(Op::block).or(self.block);
        assert!(op.num_regions() == 0 || !block.is_some_and(|block| block.is_in(op)), "an op cannot move into itself");
        op.unlink();
        // SAFETY: no block owns the op, and it is given to one at once.
        let taken = || unsafe { melior::ir::Operation::from_raw(op.raw()) };
        match (block, self.before) {
            (Some(block), Some(before)) => _ = block.melior().insert_operation_before(before.melior(), taken()),
            (Some(block), None) => _ = block.melior().append_operation(taken()),
            (None, _) => op.let_loose(),
        }
        op
    }

    /// A deep copy with the same operands. Copying any op but a whole function counts as changing its function.
    pub fn copy(self, op: Op<'s>) -> Op<'s> {
        self.insert(op.detached_copy())
    }

    /// A deep copy that uses the mapped values. The mapping gains the copy's results.
    pub fn copy_mapped(self, op: Op<'s>, mapping: &mut Mapping<'s>) -> Op<'s> {
        let copy = self.copy(op);
        copy.remap_operands(mapping);
        mapping.extend(op.results().zip(copy.results()));
        copy
    }
}

/// An op being described; [`NewOp::build`] makes it.
#[must_use = "call `build` or `value`"]
pub struct NewOp<'s> {
    builder: Builder<'s>,
    name: Name<'s>,
    operands: Few<Value<'s>>,
    results: Few<Type<'s>>,
    dictionary: Attr<'s>,
    /// What is set on top of the dictionary.
    attrs: Few<(Name<'s>, Attr<'s>)>,
    regions: Vec<SmallVec<[Block<'s>; 1]>>,
    successors: Vec<Block<'s>>,
}

impl<'s> NewOp<'s> {
    /// Adds an operand.
    #[inline]
    pub fn operand(self, value: Value<'s>) -> NewOp<'s> {
        self.operands([value])
    }

    /// Adds operands.
    #[inline]
    pub fn operands(mut self, values: impl IntoIterator<Item = Value<'s>>) -> NewOp<'s> {
        // For the usual one or two, this costs less than `extend`.
        values.into_iter().for_each(|value| self.operands.push(value));
        self
    }

    /// Adds a result.
    #[inline]
    pub fn result(self, ty: Type<'s>) -> NewOp<'s> {
        self.results([ty])
    }

    /// Adds results.
    #[inline]
    pub fn results(mut self, types: impl IntoIterator<Item = Type<'s>>) -> NewOp<'s> {
        types.into_iter().for_each(|ty| self.results.push(ty));
        self
    }

    /// Sets an attribute, replacing an earlier one of that name.
    #[inline]
    pub fn attr(self, name: impl AttrKey<'s>, value: impl IntoAttr<'s>) -> NewOp<'s> {
        let cx = self.builder.cx();
        name.check(cx);
        self.attrs([(name.into_name(cx), value.into_attr(cx))])
    }

    /// [`NewOp::attr`] for several, such as those of another op.
    #[inline]
    pub fn attrs(mut self, attrs: impl IntoIterator<Item = (Name<'s>, Attr<'s>)>) -> NewOp<'s> {
        self.attrs.extend(attrs);
        self
    }

    /// Replaces all attributes, the default ones too.
    #[inline]
    pub fn dictionary(mut self, dictionary: Attr<'s>) -> NewOp<'s> {
        assert!(matches!(dictionary.view(), AttrView::Dict(_)), "not a dictionary");
        self.dictionary = dictionary;
        self.attrs.clear();
        self
    }

    /// Leaves out an attribute that was set so far.
    pub fn without_attr(mut self, name: impl AttrKey<'s>) -> NewOp<'s> {
        self.dictionary = self.dictionary.without(name);
        self.attrs.retain(|entry| entry.0 != name.text());
        self
    }

    /// Adds a region, moving the blocks into it: `[Block::new(cx, [])]`, or another region's `blocks()`.
    #[inline]
    pub fn region(mut self, blocks: impl IntoIterator<Item = Block<'s>>) -> NewOp<'s> {
        self.regions.push(blocks.into_iter().collect());
        self
    }

    /// Adds a region for each of those of `op`, which are left empty.
    pub fn regions_of(self, op: Op<'s>) -> NewOp<'s> {
        op.regions().fold(self, |new, region| new.region(region.blocks()))
    }

    /// Adds blocks that the op may branch to.
    pub fn successors(mut self, blocks: impl IntoIterator<Item = Block<'s>>) -> NewOp<'s> {
        self.successors.extend(blocks);
        self
    }

    /// Makes the op and returns its first result.
    #[track_caller]
    pub fn value(self) -> Value<'s> {
        self.build().result(0)
    }

    /// Makes the op at the builder's position.
    #[track_caller]
    pub fn build(self) -> Op<'s> {
        let cx = Scope::of(self.builder.cx()).will_link().cx;
        let results: Few<_> = self.results.iter().map(|ty| ty.stored_in(cx).raw()).collect();
        let dictionary = match self.attrs.is_empty() {
            true => self.dictionary,
            false => Attr::dict(cx, self.dictionary.entries().iter().chain(&self.attrs).copied()),
        };
        // SAFETY: live handles of this session, which are the C API's own pointers; MLIR copies each list.
        let op = Op::from_raw(unsafe {
            shim::bridgeOperationCreate(
                self.name.stored_in(cx).of_op(),
                dictionary.stored_in(cx).raw(),
                self.operands.as_ptr().cast(),
                self.operands.len(),
                results.as_ptr(),
                results.len(),
                self.successors.as_ptr().cast(),
                self.successors.len(),
                self.regions.len() as u32,
            )
        });
        op.set_loc(self.builder.loc);
        self.name.0.made_ops.add(op);
        for (index, blocks) in self.regions.iter().enumerate() {
            blocks.iter().for_each(|&block| op.region(index).push(block));
        }
        self.builder.insert(op)
    }
}
