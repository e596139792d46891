//! The LU factorization of square matrices, a panel of columns at a time, so that most of the work is matrix products.

use super::factorization::{batch_dims, lu, matrices_like, matrix_axes, permutation};
use hlo::{Dim, Element, Span, TriangularSolve, Value};

/// The columns of a panel.
const WIDTH: i64 = 32;

/// U with the multipliers of L below its diagonal, and the row of `a` that each row of their product is.
pub fn factorize(a: Value) -> [Value; 2] {
    let (b, (rows, columns)) = (a.builder(), matrix_axes(a));
    let size = a.dim(rows);
    if size.known_le(2 * WIDTH) {
        let [factors, pivots] = lu(a);
        return [factors, permutation(pivots, size)];
    }
    // Rows and columns of zeros fill the last panel. They never become pivots of the others.
    let stored = a.padded_with(a.scalar_like(0));
    let panels = stored.dim(rows).div_ceil(WIDTH);
    let whole = stored.resize(a.scalar_like(0), &matrices_like(stored, panels * WIDTH, panels * WIDTH).dims);
    let order = b.iota(Element::S32, &whole.dims()[..columns], rows);
    let [factors, order] = b.for_loop(panels, [whole, order], |panel, [a, order]| {
        let [reduced, moves] = eliminate_panel(a, panel * WIDTH);
        [reduced, order.take(moves, rows, rows)]
    });
    [factors.with_sizes(a.dims()), order.with_sizes(&[batch_dims(a), &[size]].concat())]
}

/// Eliminates below the diagonal in the columns from `start`. Also gives the row that each row comes from.
fn eliminate_panel<'a>(a: Value<'a>, start: Value<'a>) -> [Value<'a>; 2] {
    let (rows, columns) = matrix_axes(a);
    let (size, end) = (a.dim(rows), start + WIDTH);
    // Moving the panel up drops the rows that are finished, and keeps its size the same in each round.
    let raised =
        |x: Value<'a>| x.pad_axis(x.scalar_like(0), rows, Dim::ZERO, size).dynamic_slice_axis(rows, start, size);
    let lowered =
        |x: Value<'a>| x.pad_axis(x.scalar_like(0), rows, size, 0).dynamic_slice_axis(rows, size - start, size);
    let old_panel = a.dynamic_slice_axis(columns, start, WIDTH);
    let [factors, pivots] = lu(raised(old_panel));
    let moves = lowered(permutation(pivots, size) + start);
    let moves = moves.unless(moves.indices(rows).lt(start), moves.indices(rows));
    let panel = old_panel.indices(rows).lt(start).select(old_panel, lowered(factors));
    let a = a.take(moves, rows, rows).dynamic_update_axis(columns, start, panel);

    let strip = a.dynamic_slice_axis(rows, start, WIDTH);
    let unit_lower = TriangularSolve { lower: true, unit_diagonal: true, adjoint: false };
    let upper = factors.slice_axis(rows, Span::new(0, WIDTH)).triangular_solve(strip, unit_lower);
    let a = a.dynamic_update_axis(rows, start, strip.indices(columns).lt(end).select(strip, upper));
    let is_trailing = a.indices(rows).ge(end) & a.indices(columns).ge(end);
    [a.unless(is_trailing, a - panel.matmul(upper)), moves]
}
