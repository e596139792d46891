//! Shapes and constant values for shape inference, folding and initializers, from the same rules that lower them.
//!
//! Each size and each integer that phase 1 does not know becomes an unknown of its own, which may be 0 or 1, and if it is
//! no size also negative. So what a rule finds to be a number is that number in every run that TensorFlow accepts.

use crate::Options;
use crate::node::Node;
use crate::rules::{self, Rule};
use crate::types::{element_of, literal_of};
use crate::walk::{Item, Walk};
use hlo::{Builder, Dim, Element, Obstacle, Shape, Value};
use ir::{DYNAMIC, Func, Located, Op, SymbolTable, Type, bail, ensure};
use itertools::Itertools;
use tf_dialect::{DType, Kind, Tensor, TfOp, TfType, Traits};

/// No tensor of more elements is computed, unless it is a splat.
const MAX_FOLDED_ELEMENTS: usize = 1 << 19;
/// A tensor of more integers, none of them known, is taken for data and not for sizes.
const MAX_UNKNOWN_SIZES: i64 = 16;

/// What is known of an operand or a result.
pub enum Description<'s> {
    /// Only its type, in which sizes or the rank may be unknown.
    Type(Type<'s>),
    /// All of its elements.
    Constant(Tensor<'s>),
    /// Its static type, of 32-bit or 64-bit integers, and some of its elements.
    Partial(Type<'s>, Vec<Option<i64>>),
}

/// How much [`evaluate`] is to find out about an op's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Only their types.
    Shapes,
    /// Also the elements of each result that is small, as far as they are known.
    Values,
}

/// What [`evaluate`] finds.
pub struct Evaluation<'s> {
    /// `None` if the op has no rule on plain tensors, if it is invalid, or if its rule needs more than is given.
    pub results: Option<Vec<Description<'s>>>,
    /// The elements computed.
    pub work: usize,
}

/// Whether [`evaluate`] can find the shapes of an op of this kind.
pub fn has_shape_rule(kind: Kind) -> bool {
    shape_rule(kind).is_some()
}

fn shape_rule(kind: Kind) -> Option<Rule> {
    match kind {
        // These also take lists, but are given tensors here.
        Kind::AddN | Kind::AccumulateNV2 | Kind::ZerosLike => rules::rule(kind),
        // This has the shape of a reduction of numbers.
        Kind::ReduceJoin => rules::rule(Kind::Max),
        _ => rules::rule(kind).filter(|rule| rule.takes_only_tensors()),
    }
}

/// Applies the rule of `op` to what is known of its operands. A value that would take more work than both `budget` and
/// [`hlo::FREE_WORK`] is left out.
pub fn evaluate<'s>(op: Op<'s>, operands: &[Description<'s>], want: Want, budget: usize) -> Evaluation<'s> {
    let Some(rule) = shape_rule(op.kind()).filter(|_| operands.len() == op.num_operands()) else {
        return Evaluation { results: None, work: 0 };
    };
    let (b, options) = (Builder::new().with_budget(budget), Options::default());
    let walk = Walk::new(&b, None, &options);
    for (index, (operand, description)) in op.operands().zip(operands).enumerate() {
        // One value may be two operands, of which only one decides a shape, and so has its elements given.
        if matches!(walk.item(operand), Item::Nothing) || !matches!(description, Description::Type(_)) {
            walk.bind(operand, stand_in(&walk, op, index, description, want).unwrap_or(Item::Nothing));
        }
    }
    let results = match want {
        Want::Shapes => shapes(&walk, op, rule),
        Want::Values => {
            walk.visit(op);
            op.results().map(|result| elements(result, walk.item(result).tensor()?)).collect()
        }
    };
    Evaluation { results, work: b.work_done() }
}

/// `None` for an operand of unknown rank, which fails only a rule that reads it.
fn stand_in<'a>(walk: &Walk<'a>, op: Op, index: usize, description: &Description, want: Want) -> Option<Item<'a>> {
    let b = walk.b;
    let elements_matter = || want == Want::Values || must_be_constant(op, index);
    Some(match *description {
        Description::Constant(ref tensor) => Item::Tensor(b.constant(&literal_of(tensor).ok()?)),
        Description::Partial(ty, ref entries) => Item::Tensor(integers(b, ty, entries)?),
        Description::Type(ty) if ty.is_resource() && !op.kind().has(Traits::PURE) => {
            Item::Handle(walk.new_cell(Item::Tensor(any_tensor(b, ty.subtype()?)?)))
        }
        Description::Type(ty) => Item::Tensor(match ty.num_elements() {
            Some(count @ 1..=MAX_UNKNOWN_SIZES) if holds_sizes(ty) && elements_matter() => {
                integers(b, ty, &vec![None; count as usize])?
            }
            _ => any_tensor(b, ty)?,
        }),
    })
}

fn must_be_constant(op: Op, operand: usize) -> bool {
    let mut inputs = op.kind().def().inputs.iter().zip(op.operand_segments().unwrap_or_default());
    inputs.any(|(input, indices)| input.is_constant && indices.contains(&operand))
}

fn holds_sizes(ty: Type) -> bool {
    matches!(ty.dtype(), DType::I32 | DType::I64)
}

fn any_tensor<'b>(b: &'b Builder, ty: Type) -> Option<Value<'b>> {
    let dims = ty.shape()?.iter().map(|&size| if size == DYNAMIC { b.unknown(0) } else { size.into() }).collect_vec();
    // Strings and handles are moved about just as numbers are.
    let element = element_of(ty.dtype()).unwrap_or(Element::F32);
    Some(b.parameter(&Shape::new(element, &dims)))
}

fn integers<'b>(b: &'b Builder, ty: Type, entries: &[Option<i64>]) -> Option<Value<'b>> {
    let sizes = entries.iter().map(|entry| entry.map_or_else(|| b.unknown(i64::MIN), Dim::from)).collect_vec();
    Some(b.sizes(element_of(ty.dtype()).ok()?, &sizes).reshape(ty.static_shape()?))
}

/// Applies the rule alone: a shape holds even where the op's elements are not for XLA, or would fail a check.
fn shapes<'a, 's: 'a>(walk: &'a Walk<'a>, op: Op<'s>, rule: Rule) -> Option<Vec<Description<'s>>> {
    let node = Node { walk, b: walk.b, op, origin: Default::default() };
    let each = |value: Value<'a>| vec![value; op.num_results()];
    let values = match rule {
        Rule::Unary(rule) => each(rule(node.input(0).ok()?)),
        Rule::Binary(rule) => each(rule(node.input(0).ok()?, node.input(1).ok()?)),
        Rule::One(rule) => each(rule(node).ok()?),
        Rule::Many(rule) => rule(node).ok()?,
        Rule::Items(rule) => rule(node).ok()?.into_iter().map(Item::tensor).collect::<Option<_>>()?,
        Rule::Effect(_) | Rule::Structure(_) => return None,
    };
    if walk.b.take_error().is_err() || values.len() != op.num_results() {
        return None;
    }
    let forced = walk.b.forced_symbols();
    let size = |dim: &Dim| {
        let symbol = dim.as_symbol();
        let mut equal = forced.iter().filter(|(own, _)| symbol.as_ref() == Some(own)).map(|&(_, other)| other);
        let number = dim.number().or_else(|| equal.find_map(Dim::number));
        number.filter(|&number| number >= 0).unwrap_or(DYNAMIC)
    };
    let describe = |(result, value): (ir::Value<'s>, Value)| {
        if is_unspecified(op, result.index()) {
            return Description::Type(result.ty());
        }
        Description::Type(result.ty().with_shape(&value.dims().iter().map(size).collect_vec()))
    };
    Some(op.results().zip(values).map(describe).collect())
}

/// Whether a result means nothing, so that TensorFlow's kernels differ on its shape.
fn is_unspecified(op: Op, result: usize) -> bool {
    let is_off = |name: &'static str| op.attr_or_default(name).and_then(ir::Attr::as_bool) == Some(false);
    match op.kind() {
        Kind::FusedBatchNormV3 | Kind::_FusedBatchNormEx => result == 5,
        Kind::Svd => result > 0 && is_off("compute_uv"),
        Kind::SelfAdjointEigV2 => result > 0 && is_off("compute_v"),
        _ => false,
    }
}

fn elements<'s>(result: ir::Value<'s>, value: Value) -> Option<Description<'s>> {
    let (cx, dtype, dims) = (result.cx(), result.dtype(), value.static_dims().ok()?);
    let ty = dtype.tensor(cx, dims);
    if let Ok(literal) = value.evaluate(MAX_FOLDED_ELEMENTS) {
        let tensor = Tensor::new(cx, dtype, dims, literal.data().clone());
        return Some(tensor.map_or(Description::Type(ty), Description::Constant));
    }
    // Sizes do not wrap around as integers do.
    let entry = |size: &Dim| size.number().filter(|&number| i32::try_from(number).is_ok());
    let sizes = if holds_sizes(ty) && value.builder().has_open_sizes() { value.as_sizes() } else { None };
    let entries = sizes.iter().flatten().map(entry).collect_vec();
    Some(if entries.iter().any(Option::is_some) { Description::Partial(ty, entries) } else { Description::Type(ty) })
}

/// The results of a function without parameters, with all of their elements spelled out.
pub fn constant_results<'s>(symbols: &SymbolTable<'s>, func: Func<'s>) -> ir::Result<Vec<Tensor<'s>>> {
    let cx = func.cx();
    const MAX_COMPUTED_ELEMENTS: usize = 1 << 24;
    const MAX_REPEATED_BYTES: usize = 1 << 31;
    let (b, options) = (Builder::new(), Options::default());
    let walk = Walk::new(&b, Some(symbols), &options);
    let items = walk.call(func, &[]).map_err(|fault| fault.at(func.op()))?;
    walk.report_failures(&items)?;
    let constant = |(item, result): (Item, ir::Value)| {
        let Item::Tensor(value) = item else { bail!(result, "it is not a tensor") };
        let literal = value.evaluate(MAX_COMPUTED_ELEMENTS).map_err(|blocked| {
            let cause = match blocked.obstacle {
                Obstacle::RunTimeData | Obstacle::OpenSize(_) => "gives a new value each time",
                Obstacle::TooLarge => "takes too much work",
                Obstacle::NotInterpreted => "is only ever run by XLA",
            };
            blocked.chain.last().and_then(|&(_, origin)| walk.op_of(origin)).unwrap_or(func.op()).error(cause)
        })?;
        let ty = result.dtype().tensor(cx, literal.dims());
        let size =
            (ty.num_elements().unwrap_or_default() as usize).saturating_mul(ty.element_bytes().unwrap_or_default());
        let mut data = literal.data().clone();
        if data.len() < size {
            ensure!(size <= MAX_REPEATED_BYTES, result, "it has over {MAX_REPEATED_BYTES} bytes");
            data = data.repeat(size / data.len()).into();
        }
        Tensor::new(cx, result.dtype(), literal.dims(), data).ok_or_else(|| result.error("it is not numeric"))
    };
    items.into_iter().zip(func.terminator().operands()).map(constant).collect()
}
