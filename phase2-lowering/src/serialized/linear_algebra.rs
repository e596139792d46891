//! Factorizations and solvers: StableHLO's two ops, and the routines that JAX calls in XLA, LAPACK and cuSOLVER.
//!
//! A failure shows as NaN in the factors, which is also what JAX makes of a status other than zero.

use hlo::{Element, TriangularSolve, Value};

use super::corrupt;
use super::replay::Step;
use crate::fault::{Result, require};
use crate::math::factorization::{self, adjoint, batch_dims, matrix_axes};
use crate::math::jacobi;
use hlo::vhlo::Attribute;

type Routine = for<'a> fn(&Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>>;

/// What a custom call's target computes.
pub fn routine(target: &str) -> Option<Routine> {
    Some(match library_routine(target).unwrap_or(target) {
        "Qr" | "geqrf" => |step| Ok(factorization::householder(matrices(step, 0)?).into()),
        "ProductOfElementaryHouseholderReflectors" | "orgqr" | "ungqr" => product_of_reflections,
        "LuDecomposition" => xla_lu,
        "getrf" => library_lu,
        "cu_lu_pivots_to_permutation" => permutation,
        "potrf" => library_cholesky,
        "trsm" => library_solve,
        "Eigh" => xla_eigh,
        "syevd" | "heevd" => library_eigh,
        "gesdd" => library_svd,
        _ => return None,
    })
}

/// `getrf`, for `lapack_sgetrf_ffi` or `cusolver_getrf_ffi`. LAPACK's first letter is the element type.
fn library_routine(target: &str) -> Option<&str> {
    match target.strip_suffix("_ffi")?.split_once('_')? {
        ("lapack", typed) => typed.get(1..),
        ("cusolver", name) => Some(name),
        _ => None,
    }
}

fn matrices<'a>(step: &Step<'_, '_, 'a>, index: usize) -> Result<Value<'a>> {
    let a = step.operand(index)?;
    require!(a.rank() >= 2 && a.element().real().is_float(), "holds StableHLO that factorizes a {}", a.shape());
    Ok(a)
}

fn square_matrices<'a>(step: &Step<'_, '_, 'a>) -> Result<Value<'a>> {
    let a = matrices(step, 0)?;
    factorization::as_square(a)
        .ok_or_else(|| format!("holds StableHLO that needs a square, not a {}", a.shape()).into())
}

/// One of LAPACK's options, which are letters.
fn letter(step: &Step, name: &str) -> Result<u8> {
    step.setting(name, |attribute| attribute.int()?.try_into().ok())
}

/// Whether the lower triangle is the one to read.
fn reads_lower(step: &Step) -> Result<bool> {
    step.setting("lower", Attribute::flag).or_else(|_| Ok(letter(step, "uplo")? == b'L'))
}

/// The status of a routine that has succeeded for each matrix.
fn success(a: Value) -> Value {
    a.builder().zeros(Element::S32, batch_dims(a))
}

pub fn cholesky(a: Value, lower: bool) -> Value {
    if lower { a.cholesky() } else { adjoint(adjoint(a).cholesky()) }
}

fn library_cholesky<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let a = square_matrices(step)?;
    Ok(vec![cholesky(a, reads_lower(step)?), success(a)])
}

#[derive(Clone, Copy)]
enum Transposition {
    None,
    Plain,
    Conjugate,
}

/// Solves `op(a) x = b`, or else `x op(a) = b`.
fn solve<'a>(
    step: &Step<'_, '_, 'a>,
    is_left: bool,
    transposition: Transposition,
    mut options: TriangularSolve,
) -> Result<Value<'a>> {
    let (mut a, b) = (square_matrices(step)?, matrices(step, 1)?);
    if let Transposition::Conjugate = transposition {
        a = a.conj();
    }
    // Transposing both sides of an equation on the right gives one on the left.
    if matches!(transposition, Transposition::None) != is_left {
        (a, options.lower) = (a.matrix_transpose(), !options.lower);
    }
    Ok(match is_left {
        true => a.triangular_solve(b, options),
        false => a.triangular_solve(b.matrix_transpose(), options).matrix_transpose(),
    })
}

pub fn triangular_solve<'a>(step: &Step<'_, '_, 'a>) -> Result<Value<'a>> {
    let flag = |name| step.attr(name, Attribute::flag);
    let choices = [None, Some(Transposition::None), Some(Transposition::Plain), Some(Transposition::Conjugate)];
    let options = TriangularSolve { lower: flag("lower")?, unit_diagonal: flag("unit_diagonal")?, adjoint: false };
    solve(step, flag("left_side")?, step.attr("transpose_a", |which| which.choice(&choices)?)?, options)
}

fn library_solve<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let transposition = match letter(step, "trans_x")? {
        b'N' => Transposition::None,
        b'T' => Transposition::Plain,
        b'C' => Transposition::Conjugate,
        _ => return Err(corrupt()),
    };
    let unit_diagonal = letter(step, "diag")? == b'U';
    let options = TriangularSolve { lower: reads_lower(step)?, unit_diagonal, adjoint: false };
    let x = solve(step, letter(step, "side")? == b'L', transposition, options)?;
    // Older exports pass a factor, where newer ones pass nothing or a vector with the result's shape.
    Ok(vec![match step.operands.get(2) {
        Some(&factor) if factor.rank() == 0 => x * factor,
        _ => x,
    }])
}

fn product_of_reflections<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let packed = matrices(step, 0)?;
    Ok(vec![factorization::product_of_reflections(packed, step.operand(1)?, packed.dim(matrix_axes(packed).1))])
}

fn xla_lu<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let a = matrices(step, 0)?;
    let [factors, pivots] = factorization::lu(a);
    Ok(vec![factors, pivots, factorization::permutation(pivots, a.dim(matrix_axes(a).0))])
}

/// The libraries count rows from 1.
fn library_lu<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let [factors, pivots] = factorization::lu(matrices(step, 0)?);
    Ok(vec![factors, pivots + 1, success(factors)])
}

fn permutation<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let size = *step.static_result(0)?.dims.last().ok_or_else(corrupt)?;
    Ok(vec![factorization::permutation(step.operand(0)?, size)])
}

/// The vectors, and the values in ascending order.
fn eigh(a: Value, lower: bool) -> Vec<Value> {
    let [values, vectors] = jacobi::eigh(if lower { a } else { adjoint(a) });
    vec![vectors, values.real()]
}

/// Its configuration is a list of numbers, the first of which says whether to read the lower triangle.
fn xla_eigh<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    Ok(eigh(square_matrices(step)?, step.attr("backend_config", Attribute::text)?.starts_with('1')))
}

fn library_eigh<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let a = square_matrices(step)?;
    Ok([eigh(a, reads_lower(step)?), vec![success(a)]].concat())
}

fn library_svd<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let a = matrices(step, 0)?;
    let is_square = |result| step.result_type(result).is_ok_and(|shape| matches!(shape.dims[..], [.., m, n] if m == n));
    let is_full = match letter(step, "mode")? {
        // The vectors are not read, but still have a type.
        b'N' => is_square(2) && is_square(3),
        mode => mode == b'A',
    };
    let [values, u, v] = jacobi::svd(a, is_full);
    Ok(vec![a, values.real(), u, adjoint(v), success(a)])
}
