//! Making ops.
//!
//! ```text
//! let sum = Builder::before(op).op(Kind::AddV2).operands([x, y]).result(x.ty()).attr("device", "").value();
//! ```

use mlir_sys::*;
use smallvec::SmallVec;

use crate::handle::string_ref;
use crate::{Attr, Block, Few, Loc, Mapping, Name, Op, Type, Value};

/// What names an op to be made.
pub trait OpName {
    fn op_name(&self) -> &'static str;

    /// The attributes that the op has unless it is given others.
    fn default_attrs(&self) -> &'static [(Name, Attr)] {
        &[]
    }
}

impl OpName for &'static str {
    fn op_name(&self) -> &'static str {
        self
    }
}

impl OpName for Name {
    fn op_name(&self) -> &'static str {
        self.as_str()
    }
}

/// A position for new ops, and the location they get. Ops made one after another appear in that order.
#[derive(Clone, Copy)]
pub struct Builder {
    block: Option<Block>,
    before: Option<Op>,
    loc: Loc,
}

impl Builder {
    /// Just before `op`, with its location.
    #[track_caller]
    pub fn before(op: Op) -> Builder {
        Builder { block: Some(op.block()), before: Some(op), loc: op.loc() }
    }

    /// Before the op that now follows `op`, with the location of `op`.
    #[track_caller]
    pub fn after(op: Op) -> Builder {
        Builder { block: Some(op.block()), before: op.next(), loc: op.loc() }
    }

    /// Just after the definition of `value`.
    pub fn after_value(value: Value) -> Builder {
        value.arg_of().map_or_else(|| Builder::after(value.def().expect("a result")), Builder::at_start)
    }

    /// Before the op that is now first, with the location of the block's parent.
    pub fn at_start(block: Block) -> Builder {
        Builder { before: block.first(), ..Builder::at_end(block) }
    }

    /// After all ops, even a terminator, with the location of the block's parent.
    pub fn at_end(block: Block) -> Builder {
        Builder { block: Some(block), before: None, loc: block.parent_op().map_or_else(Loc::unknown, Op::loc) }
    }

    /// Makes ops that are in no block.
    pub fn detached(loc: Loc) -> Builder {
        Builder { block: None, before: None, loc }
    }

    /// The same position with another location.
    pub fn at(self, loc: Loc) -> Builder {
        Builder { loc, ..self }
    }

    pub fn loc(self) -> Loc {
        self.loc
    }

    /// Starts an op.
    #[inline]
    pub fn op(self, name: impl OpName) -> NewOp {
        NewOp {
            builder: self,
            name: name.op_name(),
            operands: Few::new(),
            results: Few::new(),
            attrs: SmallVec::from_slice(name.default_attrs()),
            regions: SmallVec::new(),
            successors: Vec::new(),
        }
    }

    /// Starts an op with the name, location and attributes of another.
    pub fn op_like(self, op: Op) -> NewOp {
        self.at(op.loc()).op(op.name()).attrs(op.attrs())
    }

    /// Moves an existing op here.
    #[inline]
    #[track_caller]
    pub fn insert(self, op: Op) -> Op {
        if self.before == Some(op) {
            return op;
        }
        op.unlink();
        // SAFETY: the op is in no block, and `before` is in the block that is passed with it.
        unsafe {
            match (self.block, self.before) {
                (_, Some(before)) => mlirBlockInsertOwnedOperationBefore(before.block().raw(), before.raw(), op.raw()),
                (Some(block), None) => mlirBlockAppendOwnedOperation(block.raw(), op.raw()),
                (None, None) => {}
            }
        }
        op
    }

    /// A deep copy with the same operands. Copying any op but a whole function counts as changing its function.
    pub fn copy(self, op: Op) -> Op {
        self.insert(op.detached_copy())
    }

    /// A deep copy that uses the mapped values. The mapping gains the copy's results.
    pub fn copy_mapped(self, op: Op, mapping: &mut Mapping) -> Op {
        let copy = self.copy(op);
        copy.remap_operands(mapping);
        mapping.extend(op.results().zip(copy.results()));
        copy
    }
}

/// An op being described; [`NewOp::build`] makes it.
#[must_use = "call `build` or `value`"]
pub struct NewOp {
    builder: Builder,
    name: &'static str,
    operands: Few<Value>,
    results: Few<Type>,
    attrs: SmallVec<[(Name, Attr); 8]>,
    regions: SmallVec<[SmallVec<[Block; 1]>; 1]>,
    successors: Vec<Block>,
}

impl NewOp {
    #[inline]
    pub fn operand(self, value: Value) -> NewOp {
        self.operands([value])
    }

    #[inline]
    pub fn operands(mut self, values: impl IntoIterator<Item = Value>) -> NewOp {
        self.operands.extend(values);
        self
    }

    #[inline]
    pub fn result(self, ty: Type) -> NewOp {
        self.results([ty])
    }

    #[inline]
    pub fn results(mut self, types: impl IntoIterator<Item = Type>) -> NewOp {
        self.results.extend(types);
        self
    }

    /// Sets an attribute, replacing an earlier one of that name.
    #[inline]
    pub fn attr(self, name: &str, value: impl Into<Attr>) -> NewOp {
        self.attrs([(Name::new(name), value.into())])
    }

    #[inline]
    pub fn attrs(mut self, attrs: impl IntoIterator<Item = (Name, Attr)>) -> NewOp {
        self.attrs.extend(attrs);
        self
    }

    /// Leaves out an attribute that was set so far.
    pub fn without_attr(mut self, name: &str) -> NewOp {
        self.attrs.retain(|entry| entry.0 != name);
        self
    }

    /// Adds a region, moving the blocks into it: `[Block::new([])]`, or another region's `blocks()`.
    #[inline]
    pub fn region(mut self, blocks: impl IntoIterator<Item = Block>) -> NewOp {
        self.regions.push(blocks.into_iter().collect());
        self
    }

    /// Adds a region for each of those of `op`, which are left empty.
    pub fn regions_of(self, op: Op) -> NewOp {
        op.regions().fold(self, |new, region| new.region(region.blocks()))
    }

    pub fn successors(mut self, blocks: impl IntoIterator<Item = Block>) -> NewOp {
        self.successors.extend(blocks);
        self
    }

    /// Makes the op and returns its first result.
    #[track_caller]
    pub fn value(self) -> Value {
        self.build().result(0)
    }

    #[track_caller]
    pub fn build(self) -> Op {
        // SAFETY: each handle has the layout of its C struct, MLIR copies each list, and it owns the new regions.
        let op = Op::from_raw(unsafe {
            let mut state = mlirOperationStateGet(string_ref(self.name), self.builder.loc.raw());
            if !self.operands.is_empty() {
                mlirOperationStateAddOperands(&mut state, self.operands.len() as isize, self.operands.as_ptr().cast());
            }
            if !self.results.is_empty() {
                mlirOperationStateAddResults(&mut state, self.results.len() as isize, self.results.as_ptr().cast());
            }
            if !self.successors.is_empty() {
                mlirOperationStateAddSuccessors(
                    &mut state,
                    self.successors.len() as isize,
                    self.successors.as_ptr().cast(),
                );
            }
            for _ in &self.regions {
                mlirOperationStateAddOwnedRegions(&mut state, 1, &mlirRegionCreate());
            }
            mlirOperationCreate(&mut state)
        });
        for (index, blocks) in self.regions.iter().enumerate() {
            blocks.iter().for_each(|&block| op.region(index).push(block));
        }
        if !self.attrs.is_empty() {
            op.set_dictionary(Attr::dict_of(&self.attrs));
        }
        self.builder.insert(op)
    }
}
