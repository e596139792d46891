//! Eigenvalues and singular values of batches of real or complex matrices, by Jacobi rotations.
//!
//! Column `i` of the left half is paired with column `i` of the right half, and all pairs rotate at once. Between
//! rounds the columns move on like the players of a round-robin tournament, so a sweep meets every pair and ends with
//! every column back in its place. An odd size is padded with zeros, which no rotation mixes with the rest.

use super::factorization::{
    adjoint, diagonal, diagonal_offsets, identity, matrices_like, matrix_axes, phase, qr, squared_magnitude,
};
use hlo::{Direction, Element, Order, Value};

/// Convergence is quadratic, so this is only reached by input that is not finite.
const MAX_SWEEPS: i64 = 40;

/// One rotation for each pair of columns.
struct Rotation<'a> {
    cosine: Value<'a>,
    sine: Value<'a>,
}

impl<'a> Rotation<'a> {
    /// Diagonalises the Hermitian matrices `[[left, coupling], [_, right]]`.
    fn decoupling(left: Value<'a>, right: Value<'a>, coupling: Value<'a>) -> Self {
        let ratio = (right - left) / (coupling.abs() * 2.0);
        let tangent = (phase(ratio) / (ratio.abs() + (1.0 + ratio.square()).sqrt())).unless(coupling.eq(0), 0);
        let cosine = (1.0 + tangent.square()).rsqrt();
        let as_row = |x: Value<'a>| x.convert(coupling.element()).expand(&[x.rank().saturating_sub(1)]);
        Self { cosine: as_row(cosine), sine: as_row(cosine * tangent) * as_row(phase(coupling)) }
    }

    /// Rotates the pairs, and seats the columns for the next round.
    fn apply(&self, x: Value<'a>) -> Value<'a> {
        let (columns, [left, right]) = (matrix_axes(x).1, halves(x));
        let (left, right) = (left * self.cosine - right * self.sine.conj(), left * self.sine + right * self.cosine);
        let half = x.builder().number(left.dim(columns));
        if half == 1 {
            return x.builder().concatenate(&[left, right], columns);
        }
        let seats = [(left, 0..1), (right, 0..1), (left, 1..half - 1), (right, 1..half), (left, half - 1..half)];
        x.builder().concatenate(&seats.map(|(side, range)| side.slice_axis(columns, range)), columns)
    }
}

fn halves(x: Value) -> [Value; 2] {
    let last = x.rank().saturating_sub(1);
    let size = x.builder().number(x.dim(last));
    [0..size / 2, size / 2..size].map(|range| x.slice_axis(last, range))
}

/// Sweeps until `is_unfinished` no longer holds anywhere. Gives the matrix and the product of the rotations.
fn sweep<'a>(
    a: Value<'a>,
    is_unfinished: impl Fn(Value<'a>) -> Value<'a>,
    round: impl Fn(Value<'a>) -> (Value<'a>, Rotation<'a>),
) -> [Value<'a>; 2] {
    let (b, n) = (a.builder(), a.dim(matrix_axes(a).1));
    let [a, basis, _] = b.while_loop(
        [a, identity(b, &matrices_like(a, n, n)), b.scalar(Element::S32, 0)],
        |[a, _, sweeps]| is_unfinished(a).flatten().reduce_max(&[0]) & sweeps.lt(MAX_SWEEPS),
        |[a, basis, sweeps]| {
            let [a, basis] = b.for_loop(n - 1, [a, basis], |_, [a, basis]| {
                let (a, rotation) = round(a);
                [a, rotation.apply(basis)]
            });
            [a, basis, sweeps + 1]
        },
    );
    [a, basis]
}

/// Gives the values in order, and the matrices with their columns in that order.
fn sorted<'a, const N: usize>(
    values: Value<'a>,
    direction: Direction,
    matrices: [Value<'a>; N],
) -> (Value<'a>, [Value<'a>; N]) {
    let (b, last) = (values.builder(), values.rank().saturating_sub(1));
    let elements = [values.element(), values.element(), Element::S32, Element::S32];
    let before = b.computation(&elements, |p| vec![p[0].compare_in(Order::Total, direction, p[1])]);
    let sorted = b.sort(&[values, values.indices(last)], last, before);
    (sorted[0], matrices.map(|matrix| matrix.take(sorted[1], last + 1, last)))
}

/// The matrices scaled to a largest entry of 1, so that squares stay in range, and the factors that undo that.
fn normalized(a: Value) -> (Value, Value) {
    let (rows, columns) = matrix_axes(a);
    let scale = a.abs().reduce_max(&[rows, columns]).max(a.element().tiny());
    (a.real_and_imag(|part| part / scale.expand(&[rows, columns])), scale.expand(&[rows]))
}

/// The eigenvalues, ascending, and the eigenvectors of the Hermitian matrices with this lower triangle.
pub fn eigh<'a>(a: Value<'a>) -> [Value<'a>; 2] {
    let ((rows, columns), offsets) = (matrix_axes(a), diagonal_offsets(a));
    let n = a.builder().number(a.dim(rows));
    let (hermitian, scale) =
        normalized(offsets.lt(0).select(a, adjoint(a)).unless(offsets.eq(0), a.real().convert(a.element())));
    let is_unfinished = |a: Value<'a>| diagonal_offsets(a).ne(0) & a.abs().gt(a.element().epsilon() / 4.0);
    let padded = hermitian.resize(a.scalar_like(0), &matrices_like(a, n + n % 2, n + n % 2).dims);
    let [reduced, basis] = sweep(padded, is_unfinished, |a| {
        let [left, right] = halves(diagonal(a).real());
        let rotation = Rotation::decoupling(left, right, diagonal(halves(a)[1]));
        (rotation.apply(adjoint(rotation.apply(a))), rotation)
    });
    let values = diagonal(reduced).real().slice_axis(rows, 0..n) * scale;
    let (values, [vectors]) = sorted(values, Direction::Lt, [basis.slice_axis(rows, 0..n).slice_axis(columns, 0..n)]);
    [values, vectors]
}

/// `[s, U, V]` with `a = U diag(s) V*` and `s` descending. Unless `full`, U and V have only as many columns as `s`.
pub fn svd<'a>(a: Value<'a>, full: bool) -> [Value<'a>; 3] {
    let (rows, columns) = matrix_axes(a);
    let [m, n] = [rows, columns].map(|axis| a.builder().number(a.dim(axis)));
    if m < n {
        let [values, v, u] = svd(adjoint(a), full);
        return [values, u, v];
    }
    // Rotates the columns until they are orthogonal; their lengths are then the singular values.
    let (a, scale) = normalized(a);
    let epsilon = a.element().epsilon();
    let lengths = |a: Value<'a>| squared_magnitude(a).sum(&[rows]);
    let is_unfinished = |a: Value<'a>| {
        let (gram, lengths) = (adjoint(a).matmul(a), lengths(a).sqrt().max(epsilon));
        diagonal_offsets(gram).ne(0)
            & gram.abs().gt(lengths.expand(&[rows]) * lengths.expand(&[columns]) * (2.0 * epsilon * (m as f64).sqrt()))
    };
    let [orthogonal, v] = sweep(a.pad_axis(a.scalar_like(0), columns, 0, n % 2), is_unfinished, |a| {
        let [left, right] = halves(a);
        let rotation = Rotation::decoupling(lengths(left), lengths(right), (left.conj() * right).sum(&[rows]));
        (rotation.apply(a), rotation)
    });
    let (orthogonal, v) = (orthogonal.slice_axis(columns, 0..n), v.slice_axis(rows, 0..n).slice_axis(columns, 0..n));
    let (values, [orthogonal, v]) = sorted(lengths(orthogonal).sqrt() * scale, Direction::Gt, [orthogonal, v]);
    // QR normalises the columns, and also finds directions for those that are zero or missing.
    let [q, r] = qr(orthogonal, full);
    let phases = phase(diagonal(r)).pad_axis(a.scalar_like(1), rows, 0, q.dim(columns) - n);
    [values, q * phases.expand(&[rows]), v]
}
