//! Solvers, determinants and decompositions.

use super::prelude::*;
use crate::math::factorization::{self, adjoint, batch_dims, diagonal, diagonal_offsets, matrix_axes};
use crate::math::{blocked_lu, jacobi};
use hlo::TriangularSolve;

family! { "linear algebra":
    Cholesky => One(|op| Ok(square(op)?.precisely(|a| diagonal_offsets(a).le(0).select(a.cholesky(), 0)))),
    MatrixDeterminant => One(|op| Ok(square(op)?.precisely(determinant))),
    LogMatrixDeterminant => Many(|op| narrowed(op, log_determinant(square(op)?.widened()))),
    Lu => Many(lu),
    MatrixInverse => One(|op| solve(op, factorization::identity(op.b, square(op)?.shape()))),
    MatrixSolve => One(|op| solve(op, op.input(1)?)),
    MatrixSolveLs => One(least_squares),
    MatrixTriangularSolve => One(|op| triangular_solve(op, square(op)?)),
    BandedTriangularSolve => One(|op| triangular_solve(op, from_bands(op)?)),
    Qr => Many(|op| narrowed(op, factorization::qr(op.ranked(0, 2..)?.widened(), op.flag("full_matrices")))),
    SelfAdjointEigV2 => Many(|op| with_optional_vectors(op, jacobi::eigh(square(op)?.widened()), op.flag("compute_v"))),
    XlaSelfAdjointEig => Many(xla_eigh),
    Svd => Many(|op| with_optional_vectors(op, jacobi::svd(op.ranked(0, 2..)?.widened(), op.flag("full_matrices")), op.flag("compute_uv"))),
    XlaSvd => Many(|op| narrowed(op, jacobi::svd(op.ranked(0, 2..)?.widened(), true))),
    TridiagonalMatMul => One(tridiagonal_mat_mul),
    TridiagonalSolve => One(tridiagonal_solve),
}

fn square(op: Node) -> Result<Value> {
    let a = op.input(0)?;
    factorization::as_square(a).ok_or_else(|| format!("needs square matrices, but gets a {}", a.shape()).into())
}

/// The results in the type of the first operand.
fn narrowed<'a, const N: usize>(op: Node<'a>, results: [Value<'a>; N]) -> Result<Vec<Value<'a>>> {
    let element = op.input(0)?.element();
    Ok(results.map(|result| result.convert(element)).into())
}

/// Vectors that are not wanted are empty.
fn with_optional_vectors<'a, const N: usize>(
    op: Node<'a>,
    mut results: [Value<'a>; N],
    wanted: bool,
) -> Result<Vec<Value<'a>>> {
    if !wanted {
        results[1..].fill(op.b.zeros(F32, &[0]));
    }
    narrowed(op, results)
}

fn lu(op: Node) -> Result<Vec<Value>> {
    let [factors, order] = blocked_lu::factorize(square(op)?.widened());
    Ok(vec![factors.convert(op.result_element(0)?), order.convert(op.result_element(1)?)])
}

/// A matrix whose diagonal has the determinant of `a`, but for the sign that comes with it.
fn triangulated(a: Value) -> [Value; 2] {
    let [factors, pivots] = factorization::lu(a);
    let last = pivots.rank().saturating_sub(1);
    let signs = pivots.eq(pivots.indices(last)).select(a.scalar_like(1), -1);
    [factors, signs.reduce(Binary::Mul, &[last])]
}

fn determinant(a: Value) -> Value {
    let [upper, sign] = triangulated(a);
    sign * diagonal(upper).reduce(Binary::Mul, &[sign.rank()])
}

fn log_determinant(a: Value) -> [Value; 2] {
    let [upper, sign] = triangulated(a);
    let (pivots, last) = (diagonal(upper), [sign.rank()]);
    [sign * pivots.sign().reduce(Binary::Mul, &last), pivots.abs().log().sum(&last)]
}

fn solve<'a>(op: Node<'a>, rhs: Value<'a>) -> Result<Value<'a>> {
    let a = if op.flag("adjoint") { adjoint(square(op)?) } else { square(op)? };
    Ok([a, rhs].precisely(|[a, rhs]| factorization::solve(a, rhs)))
}

/// The solution of least norm. The fast method solves the regularized normal equations; the other has no regularizer.
fn least_squares(op: Node) -> Result<Value> {
    let [a, rhs] = [op.ranked(0, 2..)?, op.ranked(1, 2..)?];
    let (rows, columns) = matrix_axes(a);
    let (height, width) = (a.dim(rows).as_static()?, a.dim(columns).as_static()?);
    if !op.flag("fast") {
        return Ok([a, rhs].precisely(|[a, rhs]| {
            let [values, u, v] = jacobi::svd(a, false);
            let least =
                values.reduce_max(&[rows]).expand(&[rows]) * (a.element().real().epsilon() * height.min(width) as f64);
            let inverses = values.gt(least).select(1.0 / values, 0).convert(a.element()).expand(&[columns]);
            v.matmul(inverses * adjoint(u).matmul(rhs))
        }));
    }
    let regularizer = op.scalar(2)?;
    Ok([a, rhs].precisely(|[a, rhs]| {
        let gram = if height >= width { adjoint(a).matmul(a) } else { a.matmul(adjoint(a)) };
        let gram = gram.unless(diagonal_offsets(gram).eq(0), gram + regularizer.convert(a.element()));
        if height >= width {
            factorization::solve(gram, adjoint(a).matmul(rhs))
        } else {
            adjoint(a).matmul(factorization::solve(gram, rhs))
        }
    }))
}

/// Triangular matrices from their diagonals, the highest first, with each element stored at the position of its row.
fn from_bands(op: Node) -> Result<Value> {
    let bands = op.ranked(0, 2..)?;
    let (rows, columns) = matrix_axes(bands);
    let (count, size) = (bands.dim(rows), bands.dim(columns));
    let [row, column] = [0, 1].map(|axis| op.b.iota(S32, &[size, size], axis));
    let band = if op.flag("lower") { row - column } else { row - column + (count - 1) };
    let flat = bands.reshape(&[batch_dims(bands), &[count * size]].concat());
    Ok((band.ge(0) & band.lt(count)).select(flat.take(band * size + row, rows, 0), 0))
}

fn triangular_solve<'a>(op: Node<'a>, a: Value<'a>) -> Result<Value<'a>> {
    let operands = [a, op.ranked(1, 2..)?];
    let batch = super::shapes::broadcast(batch_dims(operands[0]), batch_dims(operands[1]))?;
    let options = TriangularSolve { lower: op.flag("lower"), unit_diagonal: false, adjoint: op.flag("adjoint") };
    let [a, rhs] = operands.map(|x| x.broadcast_to(&[&batch, &x.dims()[x.rank() - 2..]].concat()));
    Ok(a.triangular_solve(rhs, options))
}

fn xla_eigh(op: Node) -> Result<Vec<Value>> {
    let a = square(op)?.widened();
    narrowed(op, jacobi::eigh(if op.flag("lower") { a } else { adjoint(a) }))
}

fn tridiagonal_mat_mul(op: Node) -> Result<Value> {
    let [above, main, below] = op.inputs()?.map(Value::matrix_transpose);
    let x = op.ranked(3, 2..)?;
    let (rows, zero) = (matrix_axes(x).0, x.scalar_like(0));
    let n = x.dim(rows);
    if n == 0 {
        return Ok(x);
    }
    let last = n - 1;
    let from_next =
        (above.slice_axis(rows, Span::new(0, last)) * x.slice_axis(rows, Span::new(1, n))).pad_axis(zero, rows, 0, 1);
    let from_previous =
        (below.slice_axis(rows, Span::new(1, n)) * x.slice_axis(rows, Span::new(0, last))).pad_axis(zero, rows, 1, 0);
    Ok(main * x + from_next + from_previous)
}

fn tridiagonal_solve(op: Node) -> Result<Value> {
    require!(!op.flag("perturb_singular"), "has `perturb_singular`, which is not supported"; "set it to false");
    let (bands, rhs) = (op.ranked(0, 2..)?.matrix_transpose(), op.ranked(1, 2..)?);
    let columns = matrix_axes(bands).1;
    require!(op.b.equal(bands.dim(columns), 3), "needs three diagonals, but gets {}", bands.dim(columns));
    let bands = [2, 1, 0].map(|i| bands.slice_axis(columns, i..i + 1));
    Ok(factorization::solve_tridiagonal(bands, rhs, op.flag("partial_pivoting")))
}
