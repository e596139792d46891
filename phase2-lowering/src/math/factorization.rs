//! Gaussian elimination and QR, on batches of real or complex matrices. Each is one loop over the columns, with masks
//! in place of shrinking slices.

use super::first_extreme;
use hlo::{Binary, Builder, Dim, Element, Shape, Size, Span, TriangularSolve, Value, dims};

/// The axes of the rows and of the columns.
pub fn matrix_axes(x: Value) -> (usize, usize) {
    (x.rank().saturating_sub(2), x.rank().saturating_sub(1))
}

pub fn batch_dims(x: Value<'_>) -> &[Dim] {
    &x.dims()[..matrix_axes(x).0]
}

/// For each element, how far above the main diagonal it is.
pub fn diagonal_offsets(x: Value) -> Value {
    let (rows, columns) = matrix_axes(x);
    x.indices(columns) - x.indices(rows)
}

pub fn adjoint(x: Value) -> Value {
    x.matrix_transpose().conj()
}

pub fn identity<'a>(b: &'a Builder, shape: &Shape) -> Value<'a> {
    diagonal_offsets(b.zeros(shape.element, &shape.dims)).eq(0).convert(shape.element)
}

/// Matrices of another size, in the same batch and type.
pub fn matrices_like(x: Value, rows: impl Size, columns: impl Size) -> Shape {
    Shape::new(x.element(), &[batch_dims(x), &dims![rows, columns]].concat())
}

/// The matrices, which the program assumes to be square; `None` if they cannot be.
pub fn as_square(a: Value) -> Option<Value> {
    let &[.., rows, _] = a.dims() else { return None };
    let square = matrices_like(a, rows, rows);
    let a = a.conformed(&square.dims);
    if *a.shape() == square { Some(a) } else { None }
}

pub fn diagonal(x: Value) -> Value {
    let (rows, columns) = matrix_axes(x);
    let longer = if x.dim(rows).known_ge(x.dim(columns) + 1) { rows } else { columns };
    let sums = diagonal_offsets(x).eq(0).select(x, 0).sum(&[longer]);
    sums.slice_axis(rows, Span::new(0, x.dim(rows).min(x.dim(columns))))
}

pub fn squared_magnitude(x: Value) -> Value {
    if x.element().is_complex() { x.real().square() + x.imag().square() } else { x.square() }
}

/// `x / |x|`, and 1 for 0.
pub fn phase(x: Value) -> Value {
    x.sign().unless(x.eq(0), 1)
}

/// Gaussian elimination with partial pivoting. Gives U with the multipliers of L below its diagonal, and for each step
/// the row that was swapped in.
pub fn lu(a: Value) -> [Value; 2] {
    let (b, (rows, columns)) = (a.builder(), matrix_axes(a));
    let steps = a.dim(rows).min(a.dim(columns));
    b.for_loop(steps, [a, b.zeros(Element::S32, &[batch_dims(a), &[steps]].concat())], |j, [a, pivots]| {
        let column = a.dynamic_slice_axis(columns, j, 1);
        let pivot = first_extreme(column.indices(rows).ge(j).select(column.abs(), -1.0), rows, Binary::Max).max(j);
        let swapped = with_rows_swapped(a, j, pivot);
        let (column, pivot_row) = (swapped.dynamic_slice_axis(columns, j, 1), swapped.dynamic_slice_axis(rows, j, 1));
        let leading = pivot_row.dynamic_slice_axis(columns, j, 1);
        let multipliers = (column / leading).unless(leading.eq(0), 0);
        let reduced = (swapped - multipliers * pivot_row).unless(a.indices(columns).eq(j), multipliers);
        let changes = a.indices(rows).gt(j) & a.indices(columns).ge(j);
        [changes.select(reduced, swapped), pivots.dynamic_update_axis(rows, j, pivot)]
    })
}

/// Swaps row `j` of each matrix with the row that `others` names for it, in a last axis of size one.
fn with_rows_swapped<'a>(a: Value<'a>, j: Value<'a>, others: Value<'a>) -> Value<'a> {
    let (rows, columns) = matrix_axes(a);
    let (other_row, own_row) = (a.take(others, rows, rows), a.dynamic_slice_axis(rows, j, 1));
    a.unless(a.indices(rows).eq(others.expand(&[columns])), own_row).dynamic_update_axis(rows, j, other_row)
}

/// The order that the swaps of [`lu`] leave `size` rows in.
pub fn permutation(pivots: Value, size: Dim) -> Value {
    let (b, last) = (pivots.builder(), pivots.rank().saturating_sub(1));
    let start = b.iota(Element::S32, &pivots.dims_with(last, size), last).expand(&[last + 1]);
    let [order] = b.for_loop(pivots.dim(last), [start], |j, [order]| {
        [with_rows_swapped(order, j, pivots.dynamic_slice_axis(last, j, 1))]
    });
    order.squeeze(&[last + 1])
}

pub fn solve<'a>(a: Value<'a>, rhs: Value<'a>) -> Value<'a> {
    let (columns, n) = (matrix_axes(a).1, a.dim(matrix_axes(a).1));
    let [reduced, _] = lu(a.builder().concatenate(&[a, rhs], columns));
    let upper = TriangularSolve { lower: false, unit_diagonal: false, adjoint: false };
    reduced
        .slice_axis(columns, Span::new(0, n))
        .triangular_solve(reduced.slice_axis(columns, n..reduced.dim(columns)), upper)
}

/// `(I - tau v v*) x`, for a column `v`.
fn reflect<'a>(x: Value<'a>, v: Value<'a>, tau: Value<'a>) -> Value<'a> {
    x - tau * v * adjoint(v).matmul(x)
}

/// `[Q, R]` by Householder reflections, with LAPACK's signs. Unless `full`, Q has no more columns than `a`.
pub fn qr(a: Value, full: bool) -> [Value; 2] {
    let (rows, columns) = matrix_axes(a);
    let width = if full { a.dim(rows) } else { a.dim(rows).min(a.dim(columns)) };
    let [packed, taus] = householder(a);
    let r = diagonal_offsets(packed).ge(0).select(packed, 0);
    [product_of_reflections(packed, taus, width), r.slice_axis(rows, Span::new(0, width))]
}

/// R with the vector of each reflection below its diagonal, and the factor of each reflection.
pub fn householder(a: Value) -> [Value; 2] {
    let (b, element, (rows, columns)) = (a.builder(), a.element(), matrix_axes(a));
    let steps = a.dim(rows).min(a.dim(columns));
    let [packed, taus] = b.for_loop(steps, [a, b.zeros(element, &matrices_like(a, 1, steps).dims)], |j, [a, taus]| {
        let x = a.dynamic_slice_axis(columns, j, 1);
        let (row, head) = (x.indices(rows), x.dynamic_slice_axis(rows, j, 1));
        // Scaling keeps the squares from overflowing or vanishing.
        let scale = row.ge(j).select(x.abs(), 0).reduce_max(&[rows]).expand(&[rows]).max(element.tiny());
        let tail = row.gt(j).select((x.abs() / scale).square(), 0).sum(&[rows]).expand(&[rows]);
        let norm = ((head.abs() / scale).square() + tail).sqrt() * scale;
        let beta = head.real().lt(0).select(norm, -norm).convert(element);
        let is_reduced = tail.eq(0) & head.imag().eq(0);
        let tau = ((beta - head) / beta).unless(is_reduced, 0);
        let v = (row.gt(j) & !is_reduced).select(x / (head - beta), row.eq(j).convert(element));
        let reflected = a.indices(columns).ge(j).select(reflect(a, v, tau.conj()), a);
        let is_below_head = a.indices(columns).eq(j) & a.indices(rows).gt(j);
        [is_below_head.select(v, reflected), taus.dynamic_update_axis(columns, j, tau)]
    });
    [packed, taus.squeeze(&[rows])]
}

/// The first `width` columns of the product of the reflections that [`householder`] gives.
pub fn product_of_reflections<'a>(packed: Value<'a>, taus: Value<'a>, width: Dim) -> Value<'a> {
    let (b, (rows, columns)) = (packed.builder(), matrix_axes(packed));
    let offsets = diagonal_offsets(packed);
    let (vectors, taus) = (offsets.lt(0).select(packed, offsets.eq(0).convert(packed.element())), taus.expand(&[rows]));
    let steps = taus.dim(columns);
    let [q] = b.for_loop(steps, [identity(b, &matrices_like(packed, packed.dim(rows), width))], |i, [q]| {
        let [v, tau] = [vectors, taus].map(|stored| stored.dynamic_slice_axis(columns, steps - 1 - i, 1));
        [reflect(q, v, tau)]
    });
    q
}

/// Solves a tridiagonal system, given as columns whose row `i` holds that row's three entries.
pub fn solve_tridiagonal<'a>([below, main, above]: [Value<'a>; 3], rhs: Value<'a>, pivoting: bool) -> Value<'a> {
    let (b, (rows, columns)) = (rhs.builder(), matrix_axes(rhs));
    let (n, zero) = (rhs.dim(rows), rhs.scalar_like(0));
    if rhs.size() == 0 {
        return rhs;
    }
    // A row is three consecutive entries and then its right-hand side. A last row of zeros ends the elimination.
    let above = above.unless(above.indices(rows).eq(n - 1), 0);
    let system = b.concatenate(&[below, main, above, rhs], columns).pad_axis(zero, rows, 0, 1);
    let (entry, right) = (
        |row: Value<'a>, i: i64| row.slice_axis(columns, i..i + 1),
        |row: Value<'a>| row.slice_axis(columns, Span::new(3, row.dim(columns))),
    );
    let advanced = |row: Value<'a>| {
        b.concatenate(&[row.slice_axis(columns, 1..3).pad_axis(zero, columns, 0, 1), right(row)], columns)
    };
    let [upper, _] =
        b.for_loop(n, [system.full_like(0), advanced(system.slice_axis(rows, 0..1))], |i, [upper, current]| {
            let next = system.dynamic_slice_axis(rows, i + 1, 1);
            let swaps = if pivoting {
                entry(next, 0).abs().gt(entry(current, 0).abs())
            } else {
                b.scalar(Element::Pred, false)
            };
            let (pivot, other) = (swaps.select(next, current), swaps.select(current, next));
            [upper.dynamic_update_axis(rows, i, pivot), advanced(other - entry(other, 0) / entry(pivot, 0) * pivot)]
        });
    let [solution] = b.for_loop(n, [rhs.full_like(0).pad_axis(zero, rows, 0, 2)], |step, [x]| {
        let i = n - 1 - step;
        let (row, known) =
            (upper.dynamic_slice_axis(rows, i, 1), |offset: i64| x.dynamic_slice_axis(rows, i + offset, 1));
        [x.dynamic_update_axis(
            rows,
            i,
            (right(row) - entry(row, 1) * known(1) - entry(row, 2) * known(2)) / entry(row, 0),
        )]
    });
    solution.slice_axis(rows, Span::new(0, n))
}
