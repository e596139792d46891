//! Arithmetic, comparisons, selection and casts.

use super::prelude::*;
use crate::math::{broadcast_all, is_infinite};
use crate::walk::{List, Pushed};
use hlo::Direction;

family! { "elementwise":
    Abs | ComplexAbs => Unary(|x| x.abs()),
    Angle => Unary(|x| x.imag().atan2(x.real())),
    Ceil => Unary(|x| x.ceil()),
    Conj => Unary(|x| x.conj()),
    Cos => Unary(|x| x.cos()),
    Exp => Unary(|x| x.exp()),
    Expm1 => Unary(|x| x.expm1()),
    Floor => Unary(|x| x.floor()),
    Imag => Unary(|x| x.imag()),
    Inv | Reciprocal => Unary(|x| 1 / x),
    Invert | LogicalNot => Unary(|x| !x),
    IsFinite => Unary(|x| x.is_finite()),
    IsInf => Unary(is_infinite),
    IsNan => Unary(|x| x.is_nan()),
    Log => Unary(|x| x.log()),
    Log1p => Unary(|x| x.log1p()),
    Neg => Unary(|x| -x),
    PopulationCount => Unary(|x| x.count_ones().convert(U8)),
    Real => Unary(|x| x.real()),
    Rint | Round => Unary(|x| if x.element().is_integer() { x } else { x.real_and_imag(Value::round_even) }),
    Rsqrt => Unary(|x| x.rsqrt()),
    Sign => Unary(|x| x.sign()),
    Sin => Unary(|x| x.sin()),
    Sqrt => Unary(|x| x.sqrt()),
    Square => Unary(|x| x.square()),
    Tan => Unary(|x| x.tan()),

    Add | AddV2 => Binary(|x, y| x + y),
    Atan2 => Binary(|y, x| y.atan2(x)),
    BitwiseAnd | LogicalAnd => Binary(|x, y| x & y),
    BitwiseOr | LogicalOr => Binary(|x, y| x | y),
    BitwiseXor => Binary(|x, y| x ^ y),
    Complex => Binary(|re, im| re.complex(im)),
    Div | RealDiv => Binary(|x, y| x / y),
    DivNoNan => Binary(|x, y| (x / y).unless(y.eq(0), 0)),
    FloorDiv => Binary(floor_div),
    FloorMod => Binary(floor_mod),
    Greater => Binary(|x, y| x.gt(y)),
    GreaterEqual => Binary(|x, y| x.ge(y)),
    LeftShift => Binary(|x, y| x << y),
    Less => Binary(|x, y| x.lt(y)),
    LessEqual => Binary(|x, y| x.le(y)),
    Maximum => Binary(|x, y| x.max(y)),
    Minimum => Binary(|x, y| x.min(y)),
    Mod | TruncateMod => Binary(|x, y| x % y),
    Mul => Binary(|x, y| x * y),
    MulNoNan => Binary(|x, y| (x * y).unless(y.eq(0), 0)),
    NextAfter => Binary(next_after),
    Pow => Binary(|x, y| x.pow(y)),
    RightShift => Binary(|x, y| if x.element().is_signed() { x.shift_right_arithmetic(y) } else { x >> y }),
    SquaredDifference => Binary(|x, y| { let difference = x - y; difference.conj() * difference }),
    Sub => Binary(|x, y| x - y),
    TruncateDiv => Binary(truncate_div),
    Xdivy => Binary(|x, y| (x / y).unless(x.eq(0), 0)),
    Xlog1py => Binary(|x, y| (x * y.log1p()).unless(x.eq(0), 0)),
    Xlogy => Binary(|x, y| (x * y.log()).unless(x.eq(0), 0)),

    // No gradient in gives none out, even at a pole. Code that guards such a function with `where` relies on that.
    InvGrad | ReciprocalGrad => Binary(|y, dy| (-dy * y.conj().square()).unless(dy.eq(0), 0)),
    RsqrtGrad => Binary(|y, dy| (y.conj().square() * -0.5 * (y.conj() * dy)).unless(dy.eq(0), 0)),
    SqrtGrad => Binary(|y, dy| (dy * 0.5 / y.conj()).unless(dy.eq(0), 0)),

    AddN | AccumulateNV2 => Items(add_n),
    ApproximateEqual => One(|op| Ok((op.input(0)? - op.input(1)?).abs().lt(op.float_attr("tolerance")?))),
    Bitcast => One(bitcast),
    Cast => One(cast),
    ClipByValue => One(|op| op.inputs().map(|[x, low, high]| x.min(high).max(low))),
    Cross => One(cross),
    Equal => One(|op| equality(op, Direction::Eq)),
    NotEqual => One(|op| equality(op, Direction::Ne)),
    Select => One(select),
    SelectV2 => One(|op| op.inputs().map(|[condition, x, y]| condition.select(x, y))),
    _UnaryOpsComposition => One(|op| op.strs_attr("op_names")?.into_iter().try_fold(op.input(0)?, unary_named)),
}

/// Applies the op of a name, as the fused ops list them.
pub fn unary_named<'a>(x: Value<'a>, name: &str) -> Result<Value<'a>> {
    match super::rule(Kind::from_graph_name(name)) {
        Some(super::Rule::Unary(rule)) => Ok(rule(x)),
        _ => refuse!("cannot fuse the op '{name}'"; "give the graph as it was before Grappler fused its ops"),
    }
}

/// Where the truncated remainder has the wrong sign for a floored division.
fn rounded_up<'a>(remainder: Value<'a>, divisor: Value<'a>) -> Value<'a> {
    remainder.ne(0) & (remainder.lt(0) ^ divisor.lt(0))
}

pub fn floor_div<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    match x.element() {
        element if element.is_unsigned() => x / y,
        element if element.is_signed() => x / y - rounded_up(x % y, y).convert(element),
        _ => [x, y].precisely(|[x, y]| (x / y).floor()),
    }
}

pub fn floor_mod<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let remainder = x % y;
    if x.element().is_unsigned() { remainder } else { remainder.unless(rounded_up(remainder, y), remainder + y) }
}

fn truncate_div<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let quotient = x / y;
    if x.element().is_float() { quotient.lt(0).select(quotient.ceil(), quotient.floor()) } else { quotient }
}

/// Floats of one sign are ordered as their bits are.
fn next_after<'a>(from: Value<'a>, to: Value<'a>) -> Value<'a> {
    let [from, to] = broadcast_all([from, to]);
    let (element, bits) = (from.element(), from.element().unsigned());
    let (own, target, sign) = (from.bitcast(bits), to.bitcast(bits), hlo::Scalar::Int(1 << (bits.bits() - 1)));
    let (size, target_size) = (own << 1, target << 1);
    let shrinks = size.gt(target_size) | (own & sign).ne(target & sign);
    let stepped = shrinks.select(own - 1, own + 1).unless(size.eq(0), target & sign | 1);
    let is_there = own.eq(target) | (size | target_size).eq(0);
    stepped.unless(is_there, target).bitcast(element).unless(from.is_nan() | to.is_nan(), f64::NAN)
}

/// Adds tensors, or lists element by element.
fn add_n(op: Node) -> Result<Vec<Item>> {
    if let Some(leader) = op.op.operands().position(|term| matches!(op.walk.item(term), Item::Alternatives(_))) {
        for term in op.op.operands() {
            op.walk.bind(term, op.walk.item(term).without_repeated_choices(op.walk));
        }
        return op.for_each_alternative(leader, &[0], add_n);
    }
    let Item::List(first) = op.item(0)? else {
        let mut terms = op.all_inputs()?;
        let dims = op.input(0)?.dims();
        for term in &mut terms {
            *term = term.conformed(dims);
        }
        require!(terms.iter().map(|term| term.dims()).all_equal(), "has operands of different shapes");
        return Ok(terms.into_iter().reduce(|sum, term| sum + term).map(Item::Tensor).into_iter().collect());
    };
    let mut lists: Vec<List> = (0..op.arity()).map(|index| op.list(index)).try_collect()?;
    // An optional that is never filled is stored with a shape of no elements, which need not be that of the others.
    let has_numbers = |list: &List| list.buffer.is_some_and(|buffer| buffer.size() != 0);
    if lists.iter().any(has_numbers) {
        lists.retain(|list| list.optional_levels == 0 || has_numbers(list));
    }
    let mut lengths = lists.iter().filter(|list| list.buffer.is_some()).filter_map(|list| list.length.as_static());
    require!(lengths.all_equal(), "adds lists of different lengths");
    let slots = lists.iter().map(|list| list.slots).fold(Dim::ZERO, Dim::max);
    let lists = lists.into_iter().map(|list| list.with_room(slots)).collect_vec();
    let stored = lists.iter().filter_map(|list| list.buffer).collect_vec();
    let stored = stored.iter().map(|buffer| buffer.conformed(stored[0].dims())).collect_vec();
    let shapes = || stored.iter().map(|buffer| buffer.shape());
    require!(
        shapes().map(|shape| &shape.dims).all_equal(),
        "adds lists of different sizes: {}",
        shapes().join(" and ")
    );
    let buffer = stored.into_iter().reduce(|sum, term| sum + term);
    let has_leftovers = lists.iter().any(|list| list.has_leftovers);
    let like = lists.into_iter().find(|list| list.buffer.is_some()).unwrap_or(first);
    Ok(vec![Item::List(List { buffer, has_leftovers, pushed: Pushed::Anything, ..like })])
}

fn equality(op: Node, direction: Direction) -> Result<Value> {
    let [x, y] = op.inputs()?;
    if !op.flag("incompatible_shape_error") && super::shapes::broadcast(x.dims(), y.dims()).is_err() {
        return Ok(op.b.scalar(Pred, direction == Direction::Ne));
    }
    Ok(x.compare(direction, y))
}

/// Unlike `SelectV2`, aligns the condition with the first axes.
fn select(op: Node) -> Result<Value> {
    let [condition, x, y] = op.inputs()?;
    let (y, condition) = (y.conformed(x.dims()), condition.conformed(&x.dims()[..condition.rank().min(x.rank())]));
    let fits = x.dims() == y.dims() && x.dims().starts_with(condition.dims());
    require!(fits, "cannot choose between a {} and a {} by a {}", x.shape(), y.shape(), condition.shape());
    Ok(condition.broadcast_in(x.dims(), &condition.axes()).select(x, y))
}

fn cast(op: Node) -> Result<Value> {
    let (x, to) = (op.input(0)?, op.result_element(0)?);
    let from = x.element().real();
    if !(op.flag("Truncate") && from.is_float() && to.real().is_float() && to.mantissa_bits() < from.mantissa_bits()) {
        return Ok(x.convert(to));
    }
    let mask = -1i64 << (from.mantissa_bits() - to.mantissa_bits());
    Ok(x.real_and_imag(|part| (part.bitcast(from.unsigned()) & mask).bitcast(from).unless(part.is_nan(), part))
        .convert(to))
}

fn bitcast(op: Node) -> Result<Value> {
    let (x, to) = (op.input(0)?, op.result_element(0)?);
    let from = x.element();
    if from == to || !(from.is_complex() || to.is_complex() || from == Pred || to == Pred) {
        return Ok(x.bitcast(to));
    }
    // XLA reinterprets neither complex numbers nor booleans, so those go through bytes.
    let mut dims = x.dims().to_vec();
    if from.bytes() > to.bytes() {
        dims.push(Dim::from((from.bytes() / to.bytes()) as i64));
    } else if from.bytes() < to.bytes() {
        let parts = (to.bytes() / from.bytes()) as i64;
        require!(
            dims.pop().is_some_and(|last| op.b.equal(last, parts)),
            "needs a last dimension of size {parts} to make {to} from a {}",
            x.shape()
        );
    }
    let bytes = match from {
        Pred => x.convert(U8),
        C64 | C128 => op.b.stack(&[x.real(), x.imag()], x.rank()).bitcast(U8),
        _ => x.bitcast(U8),
    };
    let as_type = |dims: &[Dim], element: Element| match element.bytes() {
        1 => bytes.reshape(dims).bitcast(element),
        width => bytes.reshape(&[dims, &dims![width as i64]].concat()).bitcast(element),
    };
    Ok(match to {
        Pred => as_type(&dims, U8).ne(0),
        C64 | C128 => {
            let parts = as_type(&[&dims[..], &dims![2]].concat(), to.real());
            parts.at(dims.len(), 0).complex(parts.at(dims.len(), 1))
        }
        _ => as_type(&dims, to),
    })
}

fn cross(op: Node) -> Result<Value> {
    let [x, y] = op.inputs()?;
    let y = y.conformed(x.dims());
    require!(
        x.dims() == y.dims() && x.dims().last().is_some_and(|&last| op.b.equal(last, 3)),
        "needs two tensors of one shape that ends in 3"
    );
    let last = x.rank() - 1;
    let component = |i: i64, j: i64| x.at(last, i) * y.at(last, j) - x.at(last, j) * y.at(last, i);
    Ok(op.b.stack(&[component(1, 2), component(2, 0), component(0, 1)], last))
}
