//! Arithmetic on constants, with XLA's answers in the corner cases.
//!
//! Floats are computed in double precision and rounded once, which is exact for the four basic operations.

use super::{Evaluated, Obstacle};
use crate::shape::{for_each_index, offset};
use crate::{Binary, Direction, Dot, Element, Literal, Op, Order, Scalar, TensorType, Unary};
use num_complex::Complex64;
use std::cmp::Ordering;

pub(super) fn elementwise(op: &Op, operands: &[Literal], shape: &TensorType, count: usize) -> Evaluated<Literal> {
    let element = operands[0].element();
    let at = |i: usize| {
        let x = operands[0].get(i);
        match *op {
            Op::Unary(op) => unary(op, element, x),
            Op::Binary(op) => binary(op, element, x, operands[1].get(i)),
            Op::Compare(direction, order) => Some(compare(direction, order, x, operands[1].get(i)).into()),
            Op::Select => Some(operands[if x.int() != 0 { 1 } else { 2 }].get(i)),
            _ => Some(x),
        }
    };
    let values: Vec<Scalar> = (0..count).map(at).collect::<Option<_>>().ok_or(Obstacle::NotInterpreted)?;
    Ok(Literal::from_scalars(shape.clone(), values))
}

fn unary(op: Unary, element: Element, x: Scalar) -> Option<Scalar> {
    use Unary::*;
    let bits = element.encode(x);
    Some(match x {
        Scalar::Int(x) => Scalar::Int(match op {
            Abs => x.abs(),
            Neg => -x,
            Sign => x.signum(),
            Not if element == Element::Pred => 1 - x,
            Not => !x,
            PopulationCount => bits.count_ones().into(),
            CountLeadingZeros => (bits.leading_zeros() + element.bits() - 128).into(),
            _ => return None,
        }),
        Scalar::Float(x) => Scalar::Float(match op {
            Abs => x.abs(),
            Ceil => x.ceil(),
            Cos => x.cos(),
            Exp => x.exp(),
            Expm1 => x.exp_m1(),
            Floor => x.floor(),
            IsFinite => return Some(x.is_finite().into()),
            Log => x.ln(),
            Log1p => x.ln_1p(),
            Logistic => 1.0 / (1.0 + (-x).exp()),
            Neg => -x,
            RoundAway => x.round(),
            RoundEven => x.round_ties_even(),
            Rsqrt => 1.0 / x.sqrt(),
            Sign if x == 0.0 => x,
            Sign => x.signum(),
            Sin => x.sin(),
            Sqrt => x.sqrt(),
            Tan => x.tan(),
            Tanh => x.tanh(),
            _ => return None,
        }),
        Scalar::Complex(z) => match op {
            Abs => z.norm().into(),
            Real => z.re.into(),
            Imag => z.im.into(),
            Neg => Scalar::Complex(-z),
            _ => return None,
        },
    })
}

pub(super) fn binary(op: Binary, element: Element, x: Scalar, y: Scalar) -> Option<Scalar> {
    use Binary::*;
    Some(match (x, y) {
        (Scalar::Int(x), Scalar::Int(y)) => {
            let width = element.bits();
            let shift = element.unsigned().encode(Scalar::Int(y)).min(width.into()) as u32;
            let unsigned = element.unsigned().encode(Scalar::Int(x)) as i128;
            Scalar::Int(match op {
                Add => x.wrapping_add(y),
                Sub => x - y,
                Mul => x.wrapping_mul(y),
                Div => x.checked_div(y).unwrap_or(-1),
                Rem => x.checked_rem(y).unwrap_or(x),
                Max => x.max(y),
                Min => x.min(y),
                And => x & y,
                Or => x | y,
                Xor => x ^ y,
                Pow if y < 0 => {
                    if x.abs() == 1 {
                        x.pow((y & 1) as u32)
                    } else {
                        0
                    }
                }
                Pow => x.wrapping_pow(y.try_into().ok()?),
                ShiftLeft => x << shift,
                ShiftRightLogical => unsigned >> shift,
                ShiftRightArithmetic => unsigned << (128 - width) >> (128 - width) >> shift,
                Atan2 | Complex => return None,
            })
        }
        (Scalar::Float(x), Scalar::Float(y)) => Scalar::Float(match op {
            Add => x + y,
            Sub => x - y,
            Mul => x * y,
            Div => x / y,
            Rem => x % y,
            Max | Min if x.is_nan() || y.is_nan() => f64::NAN,
            Max => std::cmp::max_by(x, y, f64::total_cmp),
            Min => std::cmp::min_by(x, y, f64::total_cmp),
            Pow => x.powf(y),
            Atan2 => x.atan2(y),
            Complex => return Some(Scalar::Complex(Complex64::new(x, y))),
            _ => return None,
        }),
        _ => Scalar::Complex(match op {
            Add => x.complex() + y.complex(),
            Sub => x.complex() - y.complex(),
            Mul => x.complex() * y.complex(),
            _ => return None,
        }),
    })
}

fn compare(direction: Direction, order: Order, x: Scalar, y: Scalar) -> bool {
    let ordering = match (x, y) {
        (Scalar::Int(x), Scalar::Int(y)) => Some(x.cmp(&y)),
        (Scalar::Float(x), Scalar::Float(y)) if order == Order::Total => Some(x.total_cmp(&y)),
        (Scalar::Float(x), Scalar::Float(y)) => x.partial_cmp(&y),
        _ => (x == y).then_some(Ordering::Equal),
    };
    ordering.map_or(
        direction == Direction::Ne,
        match direction {
            Direction::Eq => Ordering::is_eq,
            Direction::Ne => Ordering::is_ne,
            Direction::Lt => Ordering::is_lt,
            Direction::Le => Ordering::is_le,
            Direction::Gt => Ordering::is_gt,
            Direction::Ge => Ordering::is_ge,
        },
    )
}

pub(super) fn dot(dot: &Dot, operands: &[Literal], shape: &TensorType) -> Literal {
    let free = [0, 1].map(|side| dot.free_axes(side, operands[side].dims().len()));
    let contracted: Vec<i64> = dot.contracting[0].iter().map(|&axis| operands[0].dims()[axis]).collect();
    let axes = [0, 1].map(|side| [&dot.batch[side][..], &free[side], &dot.contracting[side]].concat());
    let mut index = [0, 1].map(|side| vec![0; axes[side].len()]);
    let mut values = vec![];
    for_each_index(&shape.dims, |result| {
        let (batch, rest) = result.split_at(dot.batch[0].len());
        let own: [&[i64]; 2] = rest.split_at(free[0].len()).into();
        let mut total = shape.element.decode(&[0; 16][..shape.element.bytes()]);
        for_each_index(&contracted, |inner| {
            let [x, y] = [0, 1].map(|side| {
                let coordinates = batch.iter().chain(own[side]).chain(inner);
                for (&axis, &i) in axes[side].iter().zip(coordinates) {
                    index[side][axis] = i;
                }
                operands[side].get(offset(operands[side].dims(), index[side].iter().copied()))
            });
            let product = binary(Binary::Mul, shape.element, x, y).unwrap_or(x);
            total = binary(Binary::Add, shape.element, total, product).unwrap_or(total);
        });
        values.push(total);
    });
    Literal::from_scalars(shape.clone(), values)
}
