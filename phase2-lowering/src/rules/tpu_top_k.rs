//! The ops for the greatest elements of each row that TensorFlow has only for the TPU.

use super::prelude::*;
use super::sorting::sort_by_first;
use hlo::Direction;

family! { "sorting and searching":
    KthOrderStatistic => One(kth_greatest),
    MakeUnique => One(|op| Ok(made_unique(op.ranked(0, 2..=2)?))),
    TopKUnique => Many(|op| Ok(greatest_distinct(op.ranked(0, 2..=2)?, count(op)?).into())),
    TopKWithUnique => Many(top_k_made_unique),
}

fn count(op: Node) -> Result<i64> {
    let k = op.int_attr("k")?;
    require!((0..=i32::MAX.into()).contains(&k), "cannot take {k} elements");
    Ok(k)
}

/// Counts from 1. A row with no such element gives NaN.
fn kth_greatest(op: Node) -> Result<Value> {
    let ((x, [rows, _]), k) = (op.with_dims(0)?, count(op)?);
    let sorted = sort_by_first(&[x], 1, Direction::Gt)[0].resize(x.scalar_like(f64::NAN), &dims![rows, k]);
    Ok(if k == 0 { op.b.full(x.element(), &[rows], f64::NAN) } else { sorted.at(1, k - 1) })
}

/// The low bits of an element that it takes to hold any column.
fn column_bits(x: Value) -> i64 {
    (x.builder().number(x.dim(1)) as u64).next_power_of_two() as i64 - 1
}

/// Puts each element's column in its low bits. A zero first becomes the least normal number of its sign.
fn made_unique(x: Value) -> Value {
    let bits = x.bitcast(U32);
    let nonzero = bits.unless((bits << 1).eq(0), bits | (1 << F32.mantissa_bits()));
    (nonzero & !column_bits(x) | x.indices(1).convert(U32)).bitcast(F32)
}

/// The `k` greatest distinct numbers and the last column of each, padded with minus infinity and -1.
fn greatest_distinct(x: Value, k: i64) -> [Value; 2] {
    let (b, dims) = (x.builder(), dims![x.dim(0), k]);
    let start = [b.zeros(x.element(), &dims), b.zeros(S32, &dims), !x.is_nan()];
    let [values, columns, _] = b.for_loop(k, start, |slot, [values, columns, is_left]| {
        let best = is_left.select(x, f64::NEG_INFINITY).reduce_max(&[1]).expand(&[1]);
        let column = x.eq(best).select(x.indices(1), -1).reduce_max(&[1]).max(-1).expand(&[1]);
        [values.dynamic_update_axis(1, slot, best), columns.dynamic_update_axis(1, slot, column), x.lt(best)]
    });
    [values, columns]
}

fn top_k_made_unique(op: Node) -> Result<Vec<Value>> {
    let x = op.ranked(0, 2..=2)?;
    let [values, _] = greatest_distinct(made_unique(x), count(op)?);
    Ok(vec![values, values.bitcast(S32) & column_bits(x)])
}
