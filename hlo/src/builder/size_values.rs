//! Reads a small integer tensor as sizes, so that a chain such as Shape, StridedSlice, Pack, Reshape keeps its meaning.

use super::Value;
use crate::dim::table::{self, Expression};
use crate::evaluate::movement;
use crate::shape::{for_each_index, offset};
use crate::{Binary, Dim, Direction, Element, Id, Literal, Op, Scalar, TensorType, Unary, other_axes};
use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Two sizes for each axis of the highest rank.
const MOST_ELEMENTS: i64 = 512;
/// The most elements of what a constant among the sizes is computed from.
const MOST_COMPUTED_ELEMENTS: usize = 1 << 14;
/// How many instructions back a value is followed. Each is looked at once.
const DEEPEST: usize = 200;
/// A longer polynomial is arithmetic on data, and no size.
const MOST_FACTORS: usize = 48;

/// What to make of a tensor whose elements cannot be traced back to sizes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Unknown {
    GiveUp,
    /// Each element becomes a size that depends on data.
    TakeAsData,
}

#[derive(Default)]
pub(super) struct Memo {
    elements: FxHashMap<(Id, Unknown), Option<Rc<[Dim]>>>,
    limits: FxHashMap<Id, Limits>,
}

/// What all elements of a tensor are known to lie within.
#[derive(Clone, Copy, Default)]
struct Limits {
    is_never_negative: bool,
    most: Option<Dim>,
}

impl Value<'_> {
    /// The elements of a small integer tensor, if they are computed from constants and the sizes of tensors alone.
    pub fn known_sizes(self) -> Option<Vec<Dim>> {
        Some(self.elements(Unknown::GiveUp, 0)?.to_vec())
    }

    /// The elements of a small integer tensor, whatever they are computed from.
    pub fn as_sizes(self) -> Option<Vec<Dim>> {
        Some(self.elements(Unknown::TakeAsData, 0)?.to_vec())
    }

    /// An integer scalar as one size that depends on data, however few elements it is computed from.
    pub fn as_untraced_size(self) -> Dim {
        self.b.is_open.set(true);
        self.data_size(0)
    }

    fn data_size(self, position: i64) -> Dim {
        let Limits { is_never_negative, most } = self.limits(0);
        let least = if is_never_negative { 0 } else { i64::MIN };
        Expression::Data { value: self.id, position, least, most }.intern()
    }

    /// The integers that this tensor was converted from, or else itself.
    pub fn unconverted(self) -> Self {
        match self.instruction() {
            (Op::Convert, operands) if self.is_static() && operands[0].element().is_integer() => operands[0],
            _ => self,
        }
    }

    /// Notes what the instructions do not show of all elements, as for a loop's counter.
    pub fn assume_within(self, least: Dim, most: Dim) {
        let limits = Limits { is_never_negative: least.known_ge(0), most: Some(most) };
        self.b.sizes.borrow_mut().elements.limits.insert(self.id, limits);
    }

    /// A constant in place of a value that is computed from sizes which are not numbers, but does not depend on them.
    pub fn folded(self) -> Self {
        let is_open = || self.evaluate(MOST_COMPUTED_ELEMENTS).is_err();
        let Some(sizes) = self.elements(Unknown::GiveUp, 0) else {
            return self;
        };
        if !is_open() {
            return self;
        }
        // Sizes do not wrap around as integers do.
        let small = |dim: &Dim| dim.number().filter(|&number| i32::try_from(number).is_ok());
        match sizes.iter().map(small).collect::<Option<Vec<i64>>>() {
            Some(numbers) => self.b.vector(self.element(), &numbers).reshape(self.dims()),
            None => self,
        }
    }

    fn elements(self, unknown: Unknown, depth: usize) -> Option<Rc<[Dim]>> {
        // The product of open sizes is dear, and of no use here.
        if !self.is_static() {
            return None;
        }
        let count = self.size().number().filter(|&count| count <= MOST_ELEMENTS)?;
        if !(self.element().is_integer() && self.element().has_scalars()) && self.element() != Element::Pred {
            return None;
        }
        if let Some(known) = self.b.sizes.borrow().elements.elements.get(&(self.id, unknown)) {
            return known.clone();
        }
        let meaning = self.b.sizes.borrow().meanings.get(&self.id).copied();
        let mut found = match (meaning, self.evaluate(MOST_COMPUTED_ELEMENTS)) {
            (Some(dim), _) => Some(vec![dim]),
            (None, Ok(literal)) => Some(literal.ints().into_iter().map(Dim::from).collect()),
            (None, Err(_)) if depth < DEEPEST => self.traced(unknown, depth + 1),
            (None, Err(_)) => None,
        };
        found = found.filter(|dims| meaning.is_some() || dims.iter().all(|&dim| is_manageable(dim)));
        if found.is_none() && unknown == Unknown::TakeAsData {
            found = Some((0..count).map(|position| self.data_size(position)).collect());
        }
        let found: Option<Rc<[Dim]>> = found.map(Rc::from);
        self.b.sizes.borrow_mut().elements.elements.insert((self.id, unknown), found.clone());
        found
    }

    pub(super) fn instruction(self) -> (Op, Vec<Self>) {
        let source = self.b.graph.borrow();
        let (op, operands) = (source[self.id].op.clone(), source[self.id].operands.clone());
        drop(source);
        (op, operands.into_iter().map(|id| self.b.value(id)).collect())
    }

    /// Applies the value's instruction to the elements of its operands.
    fn traced(self, unknown: Unknown, depth: usize) -> Option<Vec<Dim>> {
        let (op, operands) = self.instruction();
        if !matches!(self.element(), Element::S32 | Element::S64 | Element::Pred) {
            return None;
        }
        let merge = match op {
            // This adds assertions, so it waits until the elements are wanted as sizes.
            Op::Convert if operands[0].element().is_float() && self.element() != Element::Pred => {
                return if unknown == Unknown::TakeAsData { operands[0].truncated_sizes() } else { None };
            }
            Op::Reduce(_, region) => Some(self.b.combiner_of(region)?),
            Op::Convert | Op::Reshape | Op::Unary(_) | Op::Binary(_) | Op::Compare(..) | Op::Select => None,
            Op::Broadcast(_) | Op::Transpose(_) | Op::Reverse(_) | Op::Slice(_) | Op::Pad(_) | Op::Concatenate(_) => {
                None
            }
            Op::DynamicSlice | Op::DynamicUpdateSlice | Op::Gather(_) => None,
            _ => return None,
        };
        let inputs: Vec<Rc<[Dim]>> =
            operands.iter().map(|operand| operand.elements(unknown, depth)).collect::<Option<_>>()?;
        let x = inputs[0].iter().copied();
        match op {
            Op::Convert | Op::Reshape => Some(x.collect()),
            Op::Unary(op) => x.map(|x| unary(op, x, self.element())).collect(),
            Op::Binary(op) => izip!(x, &*inputs[1]).map(|(x, &y)| binary(op, x, y, self.element())).collect(),
            Op::Compare(direction, _) => Some(izip!(x, &*inputs[1]).map(|(x, &y)| compare(direction, x, y)).collect()),
            Op::Select => izip!(x, &*inputs[1], &*inputs[2]).map(|(holds, &x, &y)| select(holds, x, y)).collect(),
            Op::Reduce(axes, _) => {
                let (whole, kept) = (operands[0].tensor_type(), other_axes(operands[0].rank(), &axes));
                let mut totals = vec![Some(inputs[1][0]); self.tensor_type().size() as usize];
                for_each_index(&whole.dims, |index| {
                    let total = &mut totals[offset(&self.tensor_type().dims, kept.iter().map(|&axis| index[axis]))];
                    let next = inputs[0][offset(&whole.dims, index.iter().copied())];
                    *total = total.zip(merge).and_then(|(total, merge)| binary(merge, total, next, self.element()));
                    *total = total.filter(|&total| is_manageable(total));
                });
                totals.into_iter().collect()
            }
            _ => {
                let first_position = match op {
                    Op::DynamicSlice | Op::Gather(_) => 1,
                    Op::DynamicUpdateSlice => 2,
                    _ => inputs.len(),
                };
                if !inputs[first_position..].iter().all(|positions| positions.iter().all(|dim| dim.is_static())) {
                    return None;
                }
                // The instruction only moves elements, so it can move the words that stand for sizes.
                let words = |like: Self| TensorType::new(Element::S64, &like.tensor_type().dims);
                let literal = |(&like, dims): (&Self, &Rc<[Dim]>)| {
                    Literal::from_scalars(words(like), dims.iter().map(|dim| Scalar::from(dim.to_bits())))
                };
                let moved = movement::run(&op, &izip!(&operands, &inputs).map(literal).collect_vec(), &words(self))?;
                Some(moved.ints().into_iter().map(Dim::from_bits).collect())
            }
        }
    }

    /// Bounds counts, positions and what is clamped, such as the number of true elements or the greatest segment.
    fn limits(self, depth: usize) -> Limits {
        if self.element() == Element::Pred {
            return Limits { is_never_negative: true, most: Some(Dim::ONE) };
        }
        if let Some(&known) = self.b.sizes.borrow().elements.limits.get(&self.id) {
            return known;
        }
        let meaning = self.b.sizes.borrow().meanings.get(&self.id).copied();
        let limits = match meaning {
            Some(dim) => Limits { is_never_negative: dim.known_ge(0), most: dim.bound() },
            None if depth > DEEPEST || !matches!(self.element(), Element::S32 | Element::S64) => Limits::default(),
            None => self.traced_limits(depth + 1).unwrap_or_default(),
        };
        self.b.sizes.borrow_mut().elements.limits.insert(self.id, limits);
        limits
    }

    fn traced_limits(self, depth: usize) -> Option<Limits> {
        use crate::Dynamic;
        let (op, operands) = self.instruction();
        let of = |index: usize| operands[index].limits(depth);
        let either = |a: Limits, b: Limits| Limits {
            is_never_negative: a.is_never_negative && b.is_never_negative,
            most: a.most.zip(b.most).map(|(a, b)| a.max(b)),
        };
        let positions = |axis: usize| Limits { is_never_negative: true, most: Some(self.dim(axis) - 1) };
        Some(match op {
            Op::Constant(_) => {
                let literal = self.evaluate(MOST_COMPUTED_ELEMENTS).ok()?;
                let stored = if literal.is_splat() { 1 } else { literal.size() };
                let (least, most) = (0..stored).map(|i| literal.get(i).int() as i64).minmax().into_option()?;
                Limits { is_never_negative: least >= 0, most: Some(most.into()) }
            }
            Op::Iota(axis) => positions(axis),
            Op::Dynamic(op) => match *op {
                Dynamic::Iota(axis) => positions(axis),
                Dynamic::Broadcast(_) | Dynamic::Reshape | Dynamic::Slice | Dynamic::Gather(_) => of(0),
                Dynamic::Pad => either(of(0), of(1)),
                Dynamic::SizeOf(_) | Dynamic::Assertion(_) => return None,
            },
            Op::Convert | Op::Reshape | Op::Broadcast(_) | Op::Transpose(_) | Op::Reverse(_) | Op::Slice(_) => of(0),
            Op::DynamicSlice | Op::Gather(_) | Op::Sort(..) => of(0),
            Op::Pad(_) | Op::Concatenate(_) => (0..operands.len()).map(of).reduce(either)?,
            Op::Select => either(of(1), of(2)),
            Op::Binary(op @ (Binary::Add | Binary::Mul)) if of(0).is_never_negative && of(1).is_never_negative => {
                Limits { is_never_negative: true, most: binary(op, of(0).most?, of(1).most?, self.element()) }
            }
            Op::Binary(Binary::Max) => {
                Limits { is_never_negative: of(0).is_never_negative || of(1).is_never_negative, ..either(of(0), of(1)) }
            }
            Op::Binary(Binary::Min) => {
                Limits { most: [of(0).most, of(1).most].into_iter().flatten().reduce(Dim::min), ..either(of(0), of(1)) }
            }
            Op::Reduce(axes, region) => match self.b.combiner_of(region)? {
                Binary::Max => either(of(0), of(1)),
                Binary::Add if of(0).is_never_negative && of(1).is_never_negative => {
                    let count: Dim = operands[0].dims_at(&axes).iter().product();
                    Limits { is_never_negative: true, most: Some(of(0).most? * count + of(1).most?) }
                }
                _ => return None,
            },
            _ => return None,
        })
    }
}

fn is_manageable(dim: Dim) -> bool {
    table::lookup(dim).is_none_or(|entry| entry.depth <= DEEPEST && entry.expression.operands().len() <= MOST_FACTORS)
}

fn unary(op: Unary, x: Dim, element: Element) -> Option<Dim> {
    Some(match op {
        Unary::Neg => -x,
        Unary::Abs => x.max(-x),
        Unary::Sign => x.clamp(-1, 1),
        Unary::Not if element == Element::Pred => 1 - x,
        _ => return None,
    })
}

fn binary(op: Binary, x: Dim, y: Dim, element: Element) -> Option<Dim> {
    // An instruction's division rounds toward zero.
    let (above, below) = (|| x.max(0), || (-x).max(0));
    let divides = || y != 0 && y.known_ge(0);
    Some(match op {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Min => x.min(y),
        Binary::Max => x.max(y),
        Binary::Div if divides() => above() / y - below() / y,
        Binary::Rem if divides() => above() % y - below() % y,
        Binary::And if element == Element::Pred => x.min(y),
        Binary::Or if element == Element::Pred => x.max(y),
        Binary::Xor if element == Element::Pred => x.max(y) - x.min(y),
        _ => return None,
    })
}

/// 1 where the comparison holds, and 0 elsewhere.
fn compare(direction: Direction, x: Dim, y: Dim) -> Dim {
    let is_less = |x: Dim, y: Dim| (y - x).clamp(0, 1);
    match direction {
        Direction::Lt => is_less(x, y),
        Direction::Gt => is_less(y, x),
        Direction::Le => 1 - is_less(y, x),
        Direction::Ge => 1 - is_less(x, y),
        Direction::Ne => is_less(x, y).max(is_less(y, x)),
        Direction::Eq => 1 - is_less(x, y).max(is_less(y, x)),
    }
}

/// A choice that depends on data is left to [`Value::limits`], which bounds it better.
fn select(holds: Dim, then: Dim, otherwise: Dim) -> Option<Dim> {
    if holds.depends_on_data() && then != otherwise { None } else { Some(otherwise + holds * (then - otherwise)) }
}
