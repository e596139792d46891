//! Diagonals and bands of matrices.

use super::prelude::*;
use crate::math::factorization::{batch_dims, diagonal, diagonal_offsets, matrices_like, matrix_axes};

family! { "linear algebra":
    Diag => One(diag),
    DiagPart => One(diag_part),
    MatrixBandPart => One(band_part),
    MatrixDiag | MatrixDiagV2 | MatrixDiagV3 => One(matrix_diag),
    MatrixDiagPart | MatrixDiagPartV2 | MatrixDiagPartV3 => One(matrix_diag_part),
    MatrixSetDiag | MatrixSetDiagV2 | MatrixSetDiagV3 => One(|op| Band::of(op, 2)?.write(op.ranked(0, 2..)?, op.input(1)?)),
}

fn diag(op: Node) -> Result<Value> {
    let x = op.ranked(0, 1..)?;
    let rows = x.flatten().broadcast_to(&[x.size(), x.size()]);
    Ok(diagonal_offsets(rows).eq(0).select(rows, 0).reshape(&x.dims().repeat(2)))
}

fn diag_part(op: Node) -> Result<Value> {
    let x = op.ranked(0, 2..)?;
    let (front, back) = x.dims().split_at(x.rank() / 2);
    require!(op.b.all_equal(front, back), "needs a shape whose two halves are equal, but gets a {}", x.shape());
    Ok(diagonal(x.reshape(&[front.iter().product::<Dim>(); 2])).reshape(front))
}

/// A negative number of diagonals means all of them.
fn band_part(op: Node) -> Result<Value> {
    let (x, below, above) = (op.ranked(0, 2..)?, op.scalar(1)?, op.scalar(2)?);
    let offset = diagonal_offsets(op.b.zeros(S32, &x.dims()[x.rank() - 2..])).convert(below.element());
    Ok(((below.lt(0) | (-offset).le(below)) & (above.lt(0) | offset.le(above))).select(x, 0))
}

/// A range of diagonals, stored as rows from the highest down, each padded to the length of the longest.
struct Band {
    low: i64,
    high: i64,
    /// Whether the padding comes first, for the diagonals above and below the main one.
    right_aligned: (bool, bool),
}

impl Band {
    /// The first version of each op has no operand `k`, and means the main diagonal.
    fn of(op: Node, k: usize) -> Result<Self> {
        let (low, high) = match if k < op.arity() { op.ints(k)? } else { vec![0] }[..] {
            [only] => (only, only),
            [low, high] if low <= high => (low, high),
            ref other => refuse!("needs one diagonal or an ascending pair, but gets {other:?}"),
        };
        let right_aligned = match if op.has_attr("align") { op.str_attr("align")? } else { "LEFT_LEFT" } {
            "LEFT_LEFT" => (false, false),
            "LEFT_RIGHT" => (false, true),
            "RIGHT_LEFT" => (true, false),
            "RIGHT_RIGHT" => (true, true),
            other => refuse!("has the unknown alignment '{other}'"),
        };
        Ok(Self { low, high, right_aligned })
    }

    fn count(&self) -> i64 {
        self.high - self.low + 1
    }

    /// The rows and columns of the matrices, and the length of the longest diagonal.
    fn sizes(&self, x: Value) -> Result<[Dim; 3]> {
        let (m, n) = (x.dim(matrix_axes(x).0), x.dim(matrix_axes(x).1));
        let is_inside = |k: i64| k == 0 || x.builder().at_most(1 - m, k) && x.builder().at_most(k, n - 1);
        require!(
            is_inside(self.low) && is_inside(self.high),
            "has diagonals {} to {}, outside a {m}x{n} matrix",
            self.low,
            self.high
        );
        Ok([m, n, (m + self.high.min(0)).min(n - self.low.max(0))])
    }

    fn stored_dims(&self, x: Value, longest: Dim) -> Vec<Dim> {
        [batch_dims(x), &dims![self.count(), longest][usize::from(self.count() == 1)..]].concat()
    }

    /// The padding in front of the diagonals at these offsets.
    fn indent<'a>(&self, offset: Value<'a>, [m, n, longest]: [Dim; 3]) -> Value<'a> {
        let slack = longest - (offset.min(0) + m).min(n - offset.max(0));
        let (above, below) = self.right_aligned;
        slack.unless(offset.ge(0) & i64::from(!above) | offset.le(0) & i64::from(!below), 0)
    }

    fn read<'a>(&self, x: Value<'a>, fill: Value<'a>) -> Result<Value<'a>> {
        let sizes @ [m, n, longest] = self.sizes(x)?;
        let [row, place] = [0, 1].map(|axis| x.builder().iota(S32, &dims![self.count(), longest], axis));
        let offset = self.high - row;
        let along = place - self.indent(offset, sizes);
        let (i, j) = (along - offset.min(0), along + offset.max(0));
        let entries = x.reshape(&[batch_dims(x), &[m * n]].concat()).take(i * n + j, x.rank() - 2, 0);
        Ok((along.ge(0) & i.lt(m) & j.lt(n)).select(entries, fill).reshape(&self.stored_dims(x, longest)))
    }

    fn write<'a>(&self, x: Value<'a>, stored: Value<'a>) -> Result<Value<'a>> {
        let sizes @ [m, n, longest] = self.sizes(x)?;
        let expected = self.stored_dims(x, longest);
        let stored = stored.conformed(&expected);
        require!(stored.dims() == expected, "needs diagonals of shape {expected:?}, but gets a {}", stored.shape());
        let [i, j] = [0, 1].map(|axis| x.builder().iota(S32, &[m, n], axis));
        let offset = j - i;
        let position = (self.high - offset) * longest + i.min(j) + self.indent(offset, sizes);
        let entries =
            stored.reshape(&[batch_dims(x), &[self.count() * longest]].concat()).take(position, x.rank() - 2, 0);
        Ok((offset.ge(self.low) & offset.le(self.high)).select(entries, x))
    }
}

fn matrix_diag_part(op: Node) -> Result<Value> {
    let x = op.ranked(0, 2..)?;
    Band::of(op, 1)?.read(x, if op.arity() > 2 { op.scalar(2)? } else { x.scalar_like(0) })
}

/// The number of rows or columns, unless it is -1.
fn side(op: Node, index: usize) -> Result<Option<Dim>> {
    let size = op.size(index)?;
    op.assumes_more_of(&[size])?;
    if size.depends_on_data() && !size.known_ge(0) {
        op.constant(index)?;
    }
    Ok(if size == -1 { None } else { Some(op.bounded(size, index)?) })
}

fn matrix_diag(op: Node) -> Result<Value> {
    let band = Band::of(op, 1)?;
    let stored = op.ranked(0, if band.low == band.high { 1.. } else { 2.. })?;
    let longest = stored.dim(stored.rank() - 1);
    let (least_rows, least_columns) = (longest - band.high.min(0), longest + band.low.max(0));
    let (rows, columns, fill) =
        if op.arity() > 1 { (side(op, 2)?, side(op, 3)?, op.scalar(4)?) } else { (None, None, stored.scalar_like(0)) };
    let (rows, columns) = match (rows, columns) {
        (None, None) => (least_rows.max(least_columns), least_rows.max(least_columns)),
        (None, Some(columns)) => (least_rows, columns),
        (Some(rows), None) => (rows, least_columns),
        (Some(rows), Some(columns)) => (rows, columns),
    };
    let as_rows = if band.low == band.high { stored.expand(&[stored.rank() - 1]) } else { stored };
    band.write(fill.broadcast_to(&matrices_like(as_rows, rows, columns).dims), stored)
}
