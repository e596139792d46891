//! Isotonic regression: the closest fit to each row that never rises.

use super::prelude::*;
use crate::math::indexed::added_at;

family! { "sorting and searching":
    IsotonicRegression => Many(isotonic_regression),
}

/// Each element starts as a pool of its own. Each round merges all pools whose mean is above the one before them.
fn isotonic_regression<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    let (b, x, element) = (op.b, op.ranked(0, 1..)?, op.result_element(0)?);
    let last = x.rank() - 1;
    let rows = x.convert(element).widened().reshape(&[x.dims()[..last].iter().product(), x.dim(last)]);
    let pools_of = |starts: Value<'a>| starts.convert(S32).scan(1, false, 0.0, |x, y| x + y) - 1;
    let rises = |means: Value<'a>| means.gt(means.pad_axis(means.scalar_like(f64::INFINITY), 1, 1, -1));
    let merge = |[means, starts]: [Value<'a>; 2]| {
        let starts = starts & !rises(means);
        let pools = pools_of(starts);
        let [sums, counts] =
            [rows, rows.full_like(1)].map(|terms| added_at(rows.full_like(0), [pools.indices(0), pools], terms));
        [(sums / counts).take(pools, 1, 1), starts]
    };
    let start = [rows, b.full(Pred, rows.dims(), true)];
    let [means, starts] = b.while_loop(start, |[means, _]| rises(means).reduce_max(&[0, 1]), merge);
    Ok(vec![means.convert(element).reshape(x.dims()), pools_of(starts).reshape(x.dims())])
}
