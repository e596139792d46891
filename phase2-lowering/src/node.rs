//! What a rule sees of its op: operands, constants, attributes and state.

use crate::fault::{BOUND_THE_SIZE, Fault, Result, refuse, require};
use crate::types::element_of;
use crate::walk::{CellId, Item, List, Walk};
use hlo::{Builder, Dim, Element, Literal, NotConstant, Obstacle, Origin, Precision, Region, Shape, Value};
use ir::{Attr, Func, Located, Op, Type};
use itertools::Itertools;
use std::ops::Range;
use tf_dialect::attrs::TfAttr;
use tf_dialect::source::Source;
use tf_dialect::{Kind, TfOp, TfType, semantics};

/// The most elements of a constant operand, and of anything it is computed from.
const MAX_CONSTANT_ELEMENTS: usize = 1 << 20;
/// The same, where knowing the value is merely better.
const MAX_OPTIONAL_ELEMENTS: usize = 1 << 17;
/// The most nodes that an error shows on the way to what is not constant.
const MAX_CHAIN_NOTES: usize = 8;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub walk: &'a Walk<'a>,
    pub b: &'a Builder,
    pub op: Op<'a>,
    pub origin: Origin,
}

/// Operands.
impl<'a> Node<'a> {
    pub fn kind(self) -> Kind {
        self.op.kind()
    }

    pub fn arity(self) -> usize {
        self.op.num_operands()
    }

    pub fn item(self, index: usize) -> Result<Item<'a>> {
        let Some(operand) = self.op.get_operand(index) else { refuse!("has too few operands") };
        Ok(self.walk.item(operand))
    }

    pub fn items(self) -> Vec<Item<'a>> {
        self.op.operands().map(|operand| self.walk.item(operand)).collect()
    }

    pub fn input(self, index: usize) -> Result<Value<'a>> {
        match self.item(index)? {
            Item::Tensor(value) => Ok(value),
            other => refuse!("needs a tensor as {}, but gets {}", self.operand_name(index), other.describe()),
        }
    }

    /// The first `N` operands.
    pub fn inputs<const N: usize>(self) -> Result<[Value<'a>; N]> {
        self.inputs_from(0)
    }

    pub fn inputs_from<const N: usize>(self, first: usize) -> Result<[Value<'a>; N]> {
        let mut inputs = [self.input(first)?; N];
        for (i, input) in inputs.iter_mut().enumerate().skip(1) {
            *input = self.input(first + i)?;
        }
        Ok(inputs)
    }

    pub fn input_list(self, indices: Range<usize>) -> Result<Vec<Value<'a>>> {
        indices.map(|index| self.input(index)).collect()
    }

    pub fn all_inputs(self) -> Result<Vec<Value<'a>>> {
        self.input_list(0..self.arity())
    }

    /// An operand whose rank must be within `ranks`.
    pub fn ranked(self, index: usize, ranks: impl std::ops::RangeBounds<usize>) -> Result<Value<'a>> {
        let value = self.input(index)?;
        require!(
            ranks.contains(&value.rank()),
            "cannot take a tensor of rank {} as {}",
            value.rank(),
            self.operand_name(index)
        );
        Ok(value)
    }

    /// An operand of rank `N`, with its sizes.
    pub fn with_dims<const N: usize>(self, index: usize) -> Result<(Value<'a>, [Dim; N])> {
        let value = self.ranked(index, N..=N)?;
        Ok((value, std::array::from_fn(|axis| value.dim(axis))))
    }

    /// An operand of one element, as a scalar.
    pub fn scalar(self, index: usize) -> Result<Value<'a>> {
        let value = self.input(index)?;
        require!(
            self.b.equal(value.size(), 1),
            "needs a scalar as {}, but gets a {}",
            self.operand_name(index),
            value.shape()
        );
        Ok(value.only_element())
    }

    fn operand_name(self, index: usize) -> String {
        let declared =
            self.op.operand_segments().and_then(|segments| segments.iter().position(|range| range.contains(&index)));
        declared.map_or(format!("operand {index}"), |position| format!("'{}'", self.kind().def().inputs[position].name))
    }
}

/// Operands that must be constant.
impl<'a> Node<'a> {
    /// An operand's value, if it is constant and small.
    pub fn try_constant(self, value: Value<'a>) -> Option<Literal> {
        value
            .evaluate(MAX_OPTIONAL_ELEMENTS)
            .ok()
            .filter(|literal| literal.size() <= MAX_OPTIONAL_ELEMENTS && literal.element().has_scalars())
    }

    /// A constant in place of a value that has one, so that a device need not have the types it is computed in.
    pub fn precomputed(self, value: Value<'a>) -> Value<'a> {
        self.try_constant(value).map_or(value, |literal| self.b.constant(&literal))
    }

    pub fn constant(self, index: usize) -> Result<Literal> {
        self.evaluated(index)?.map_err(|reason| self.not_constant(index, &reason))
    }

    fn evaluated(self, index: usize) -> Result<std::result::Result<Literal, NotConstant>> {
        let value = self.input(index)?;
        if value.static_dims()?.contains(&0) {
            // With no elements, even an input of the program has only one value.
            return Ok(self.b.zeros(value.element(), value.dims()).evaluate(MAX_CONSTANT_ELEMENTS));
        }
        let is_readable = value.size().known_le(MAX_CONSTANT_ELEMENTS as i64) && value.element().has_scalars();
        require!(is_readable, "cannot use a {} as the constant {}", value.shape(), self.operand_name(index));
        Ok(value.evaluate(MAX_CONSTANT_ELEMENTS))
    }

    /// The value of an operand that decides a size; `None` leaves that size to run time.
    pub fn constant_unless_data(self, index: usize) -> Result<Option<Literal>> {
        match self.evaluated(index) {
            Ok(Ok(literal)) => Ok(Some(literal)),
            _ => {
                self.input(index)?;
                self.walk.defer_size();
                Ok(None)
            }
        }
    }

    /// The integers of an operand, as numbers, expressions over symbols, or values known at run time.
    pub fn sizes(self, index: usize) -> Result<Vec<Dim>> {
        let reason = match self.evaluated(index)? {
            Ok(literal) => return Ok(literal.scalars().map(|size| Dim::from(size.int() as i64)).collect()),
            Err(reason) => reason,
        };
        let may_be_open = matches!(reason.obstacle, Obstacle::RunTimeData | Obstacle::OpenSize(_));
        if may_be_open && let Some(sizes) = self.input(index)?.as_sizes() {
            if sizes.iter().any(|size| size.depends_on_data()) {
                self.walk.defer_size();
            }
            return Ok(sizes);
        }
        Err(self.not_constant(index, &reason))
    }

    /// [`sizes`](Self::sizes), for a scalar.
    pub fn size(self, index: usize) -> Result<Dim> {
        self.scalar(index)?;
        Ok(self.sizes(index)?[0])
    }

    /// A size that is computed from an operand, once it has a bound.
    pub fn bounded(self, size: Dim, index: usize) -> Result<Dim> {
        self.walk.bounded(size).ok_or_else(|| {
            let Ok(Err(reason)) = self.input(index).map(|value| value.evaluate(MAX_CONSTANT_ELEMENTS)) else {
                return Fault::Cause(
                    "has a size that depends on run-time data, and that no shape bounds".into(),
                    Some(BOUND_THE_SIZE),
                );
            };
            if let Obstacle::OpenSize(size) = reason.obstacle
                && !self.input(index).is_ok_and(Value::is_padded)
            {
                return Fault::NeedsNumber(size);
            }
            let name = self.operand_name(index);
            let error = self.op.error(format_args!(
                "needs {name} at compile time, or a bound for it, but it depends on run-time data"
            ));
            self.with_chain(error.help(BOUND_THE_SIZE), &reason)
        })
    }

    /// The size in an integer scalar that the rule has computed. It is a number if the scalar is constant, and
    /// otherwise at most `most`, or else has whatever bound the scalar's instructions show.
    pub fn computed_size(self, scalar: Value<'a>, most: Option<Dim>) -> Result<Dim> {
        if let Ok(literal) = scalar.evaluate(MAX_CONSTANT_ELEMENTS) {
            return Ok(literal.ints()[0].into());
        }
        if !self.walk.is_whole_program() {
            // Only shapes are wanted. The last of no segments is -1.
            return Ok(self.b.unknown(-1));
        }
        self.walk.defer_size();
        Ok(match most {
            Some(most) => scalar.clamp(0, most).as_size_up_to(most),
            None => scalar.as_untraced_size(),
        })
    }

    /// Says that the rule assumes more of these sizes than TensorFlow does, unless they are numbers. A program asserts
    /// what it assumes. Shape inference cannot, so for it the rule ends here.
    pub fn assumes_more_of(self, sizes: &[Dim]) -> Result<()> {
        if !self.walk.is_whole_program() {
            Dim::all_static(sizes)?;
        }
        Ok(())
    }

    pub fn ints(self, index: usize) -> Result<Vec<i64>> {
        Ok(self.constant(index)?.ints())
    }

    pub fn int(self, index: usize) -> Result<i64> {
        self.scalar(index)?;
        Ok(self.constant(index)?.get(0).int() as i64)
    }

    /// The elements of an integer vector, with `None` for those known only at run time.
    pub fn partial_ints(self, index: usize) -> Result<Vec<Option<i64>>> {
        let vector = self.ranked(index, 1..=1)?;
        let length = vector.size().as_static()?;
        require!(length as usize <= tf_dialect::limits::RANK, "has too long a vector as {}", self.operand_name(index));
        Ok(match self.try_constant(vector) {
            Some(literal) => literal.ints().into_iter().map(Some).collect(),
            None => (0..length).map(|i| Some(self.try_constant(vector.component(i))?.get(0).int() as i64)).collect(),
        })
    }

    /// An operand that lists the sizes of a tensor.
    pub fn dims(self, index: usize) -> Result<Vec<Dim>> {
        let dims: Vec<Dim> = self.sizes(index)?.into_iter().map(|size| self.bounded(size, index)).try_collect()?;
        let is_valid = dims.len() <= tf_dialect::limits::RANK && Shape::new(Element::Pred, &dims).is_valid();
        require!(is_valid, "has {dims:?} as {}, which is not a valid shape", self.operand_name(index));
        Ok(dims)
    }

    /// An operand that is a size.
    pub fn count(self, index: usize) -> Result<Dim> {
        let count = self.bounded(self.size(index)?, index)?;
        require!(self.b.at_most(0, count), "has the negative size {count} as {}", self.operand_name(index));
        Ok(count)
    }

    /// An operand that names an axis, perhaps from the end.
    pub fn axis(self, index: usize, rank: usize) -> Result<usize> {
        Ok(semantics::axis(self.int(index)?, rank)?)
    }

    /// An operand that has a low and a high size for each of `count` axes.
    pub fn pairs(self, index: usize, count: usize) -> Result<Vec<(Dim, Dim)>> {
        let value = self.input(index)?;
        let fits = self.b.all_equal(value.dims(), &[count as i64, 2]) || count == 0 && value.size() == 0;
        require!(fits, "needs the shape [{count}, 2] for {}, but gets {:?}", self.operand_name(index), value.dims());
        Ok(self.sizes(index)?.into_iter().tuples().collect())
    }

    fn not_constant(self, index: usize, reason: &NotConstant) -> Fault {
        let (why, help) = match reason.obstacle {
            Obstacle::OpenSize(size) => return Fault::NeedsNumber(size),
            Obstacle::RunTimeData => (
                "depends on run-time data",
                "compute it from constants and shapes alone, or make the input it comes from a constant",
            ),
            Obstacle::TooLarge => {
                ("takes too much work to compute", "compute it ahead of time, and pass it as a constant")
            }
            Obstacle::NotInterpreted => {
                ("comes from an op that only XLA can run", "compute it ahead of time, and pass it as a constant")
            }
        };
        let error = self.op.error(format_args!("needs {} at compile time, but it {why}", self.operand_name(index)));
        self.with_chain(error.help(help), reason)
    }

    /// Adds the ops through which a value comes from what is not constant.
    fn with_chain(self, mut error: ir::Error, reason: &NotConstant) -> Fault {
        let source = reason.chain.last().and_then(|&(_, origin)| self.walk.op_of(origin));
        let chain = reason.chain.iter().filter_map(|&(_, origin)| self.walk.op_of(origin)).dedup().collect_vec();
        let is_shown = |&(i, _): &(usize, &Op)| i + 1 < MAX_CHAIN_NOTES || i + 1 == chain.len();
        for (_, &op) in chain.iter().enumerate().filter(is_shown) {
            let node = op.loc().node_name().map_or(String::new(), |name| format!(" (node '{name}')"));
            error = error.note(
                op.loc(),
                format_args!(
                    "{} {}{node}",
                    if Some(op) == source { "its source is" } else { "it comes through" },
                    op.name()
                ),
            );
        }
        match reason.chain.last().and_then(|&(id, _)| self.walk.entry_argument(id)) {
            Some(argument) => {
                let source =
                    self.walk.options.sources.get(argument.index()).cloned().unwrap_or_else(|| Source::of(argument));
                error.note(source.place.clone(), format_args!("its source is {source}")).into()
            }
            None => error.into(),
        }
    }
}

/// Attributes, with their defaults, and declared types.
impl<'a> Node<'a> {
    pub fn cx(self) -> ir::Context<'a> {
        self.op.cx()
    }

    pub fn attr<T>(self, name: &'static str, read: impl FnOnce(Attr<'a>) -> Option<T>) -> Result<T> {
        Ok(self.op.required(name, read)?)
    }

    /// False also if this kind of op has no such attribute.
    pub fn flag(self, name: &'static str) -> bool {
        self.op.attr_or_default(name).and_then(Attr::as_bool).unwrap_or(false)
    }

    pub fn has_attr(self, name: &'static str) -> bool {
        self.op.attr_or_default(name).is_some()
    }

    pub fn int_attr(self, name: &'static str) -> Result<i64> {
        self.attr(name, Attr::as_int)
    }

    /// An attribute that only some of a rule's ops have.
    pub fn int_attr_or(self, name: &'static str, absent: i64) -> Result<i64> {
        if self.has_attr(name) { self.int_attr(name) } else { Ok(absent) }
    }

    pub fn axis_attr(self, name: &'static str, rank: usize) -> Result<usize> {
        Ok(semantics::axis(self.int_attr(name)?, rank)?)
    }

    /// Empty if this kind of op has no such attribute.
    pub fn ints_attr(self, name: &'static str) -> Result<Vec<i64>> {
        if self.has_attr(name) { self.attr(name, Attr::as_ints) } else { Ok(vec![]) }
    }

    pub fn float_attr(self, name: &'static str) -> Result<f64> {
        self.attr(name, Attr::as_float)
    }

    pub fn str_attr(self, name: &'static str) -> Result<&'a str> {
        self.attr(name, Attr::as_str)
    }

    pub fn strs_attr(self, name: &'static str) -> Result<Vec<&'a str>> {
        self.attr(name, |attr| attr.as_array()?.iter().map(|each| each.as_str()).collect())
    }

    pub fn proto_attr<M: proto::Message + Default>(self, name: &'static str) -> Result<M> {
        self.attr(name, |attr| M::decode(attr.as_bytes()?).ok())
    }

    pub fn dims_attr(self, name: &'static str) -> Result<&'a [i64]> {
        let dims = self.attr(name, TfAttr::as_shape)?.filter(|dims| dims.iter().all(|&dim| dim >= 0));
        dims.ok_or_else(|| format!("needs a static shape as '{name}'").into())
    }

    pub fn function(self, reference: Attr<'a>) -> Result<Func<'a>> {
        let Some(name) = reference.as_symbol().or_else(|| Some(reference.as_func()?.0)) else {
            refuse!("names no function")
        };
        self.walk.function(name)
    }

    pub fn function_attr(self, name: &'static str) -> Result<Func<'a>> {
        self.function(self.attr(name, Some)?)
    }

    /// A function of scalars, as the region of a reduction or the like.
    pub fn computation(self, name: &'static str, parameters: &[Element]) -> Result<Region<'a>> {
        if !self.walk.is_whole_program() {
            // Only shapes are wanted, and any reducer gives the same.
            return Ok(self.b.computation(parameters, |parameters| parameters[..parameters.len() / 2].to_vec()));
        }
        let func = self.function_attr(name)?;
        let mut outcome = Ok(vec![]);
        self.b.take_error()?;
        let region = self.b.computation(parameters, |parameters| {
            outcome = self.walk.call(func, &parameters.iter().copied().map(Item::Tensor).collect_vec());
            outcome
                .iter()
                .flatten()
                .filter_map(|item| if let Item::Tensor(value) = item { Some(*value) } else { None })
                .collect()
        });
        self.b.resume_node(self.origin);
        self.walk.require_lowered(&outcome?)?;
        Ok(region)
    }

    /// The precision of a product or a convolution that states none.
    pub fn precision(self) -> [Precision; 2] {
        [self.walk.options.chosen.precision; 2]
    }

    /// The precision that a product or a convolution states, unless the user asks for more.
    pub fn precision_at_least(self, stated: [Precision; 2]) -> [Precision; 2] {
        stated.map(|each| each.max(self.walk.options.chosen.precision))
    }

    pub fn result_type(self, index: usize) -> Result<Type<'a>> {
        require!(index < self.op.num_results(), "has too few results");
        Ok(self.op.result(index).ty())
    }

    pub fn result_element(self, index: usize) -> Result<Element> {
        element_of(self.result_type(index)?.dtype())
    }

    /// The declared type of a result that nothing else determines.
    pub fn result_shape(self, index: usize) -> Result<Shape> {
        let Some(dims) = self.result_type(index)?.static_shape() else {
            refuse!("needs a static shape for result {index}";
                "state it, with tf.ensure_shape or the op's shape attribute")
        };
        Ok(Shape::new(self.result_element(index)?, dims))
    }
}

/// Lists and variables.
impl<'a> Node<'a> {
    pub fn list(self, index: usize) -> Result<List<'a>> {
        match self.item(index)? {
            Item::List(list) => Ok(list),
            other => refuse!("needs a tensor list as {}, but gets {}", self.operand_name(index), other.describe()),
        }
    }

    pub fn handle(self, index: usize) -> Result<CellId> {
        match self.item(index)? {
            Item::Handle(cell) => Ok(cell),
            other => refuse!("needs a resource as {}, but gets {}", self.operand_name(index), other.describe()),
        }
    }

    /// The current value of the variable that an operand refers to.
    pub fn variable(self, index: usize) -> Result<Value<'a>> {
        match self.walk.read(self.handle(index)?) {
            Item::Tensor(value) => Ok(value),
            Item::Nothing => {
                let error = self.op.error("reads a variable that has no value");
                Err(error.help("assign it first, or pass its handle as a parameter of the entry function").into())
            }
            other => refuse!("needs a variable, but gets {}", other.describe()),
        }
    }

    pub fn assign(self, index: usize, value: Value<'a>) -> Result<()> {
        self.walk.write(self.handle(index)?, Item::Tensor(value));
        Ok(())
    }

    /// Assigns a value that must have the variable's shape.
    pub fn update(self, index: usize, value: Value<'a>) -> Result<()> {
        let old = self.variable(index)?;
        let value = value.conformed(old.dims());
        require!(
            old.shape() == value.shape(),
            "would turn a variable of type {} into a {}",
            old.shape(),
            value.shape()
        );
        self.assign(index, value)
    }
}
