//! Sets along the last axis of a dense or sparse tensor. The members of both operands are sorted together, which puts
//! equal ones side by side.

use super::gather_scatter::scatter_nd;
use super::prelude::*;
use super::runs::{ends_run, greatest, place_in_run, previous, selected, sort_by_keys, starts_run};
use super::sparse::Sparse;

family! { "sparse and ragged tensors":
    DenseToDenseSetOperation => Many(|op| combine(op, Sets::dense(op, 0)?, Sets::dense(op, 1)?)),
    DenseToSparseSetOperation => Many(|op| combine(op, Sets::dense(op, 0)?, Sets::sparse(op, 1)?)),
    SparseToSparseSetOperation => Many(|op| combine(op, Sets::sparse(op, 0)?, Sets::sparse(op, 3)?)),
    SetSize => One(size),
}

struct Sets<'a> {
    /// For each axis but the last the members' positions, and then the members.
    keys: Vec<Value<'a>>,
    /// The sizes of the axes but the last.
    batch: Value<'a>,
}

impl<'a> Sets<'a> {
    fn dense(op: Node<'a>, index: usize) -> Result<Self> {
        let x = op.ranked(index, 2..)?;
        let last = x.rank() - 1;
        let keys = (0..last).map(|axis| op.b.iota(S64, x.dims(), axis)).chain([x]).map(Value::flatten).collect();
        Ok(Self { keys, batch: op.b.sizes(S64, &x.dims()[..last]) })
    }

    fn sparse(op: Node<'a>, first: usize) -> Result<Self> {
        let x = Sparse::at(op, first)?;
        require!(x.rank >= 2, "needs sets of rank 2 or more, but gets rank {}", x.rank);
        let keys = (0..x.rank - 1).map(|axis| x.coordinate(axis)).chain([x.values]).collect();
        Ok(Self { keys, batch: x.shape.crop(&dims![x.rank as i64 - 1]) })
    }
}

fn combine<'a>(op: Node<'a>, first: Sets<'a>, second: Sets<'a>) -> Result<Vec<Value<'a>>> {
    let (b, rank) = (op.b, first.keys.len());
    require!(second.keys.len() == rank, "cannot combine sets of the ranks {rank} and {}", second.keys.len());
    let mut vectors = first.keys.iter().zip(&second.keys).map(|(&x, &y)| b.concatenate(&[x, y], 0)).collect_vec();
    vectors.push(vectors[0].indices(0).ge(first.keys[0].dim(0)));
    let sorted = sort_by_keys(&vectors, rank);
    // The sort is stable, so in a run of equal members those of the first set lead.
    let (keys, is_second) = (&sorted[..rank], sorted[rank]);
    let starts = starts_run(keys);
    let is_kept = match op.str_attr("set_operation")?.to_ascii_lowercase().as_str() {
        "a-b" => ends_run(starts) & !is_second,
        "b-a" => starts & is_second,
        "intersection" => !starts & is_second & !previous(is_second),
        "union" => starts,
        other => refuse!("has the unknown set_operation '{other}'"),
    };
    let kept = selected(op, is_kept)?;
    let mut coordinates = keys[..rank - 1].iter().map(|key| key.take(kept, 0, 0)).collect_vec();
    let places = place_in_run(starts_run(&coordinates));
    coordinates.push(places.convert(S64));
    let largest = op.computed_size(greatest(places + 1), Some(kept.dim(0)))?;
    let shape = b.concatenate(&[first.batch, b.sizes(S64, &[largest])], 0);
    Ok(vec![b.stack(&coordinates, 1), keys[rank - 1].take(kept, 0, 0), shape])
}

fn size(op: Node) -> Result<Value> {
    let (x, keys) = (Sparse::at(op, 0)?, Sets::sparse(op, 0)?.keys);
    let dims: Vec<Dim> = (0..x.rank - 1).map(|axis| x.dim(op, axis)).try_collect()?;
    let sorted = sort_by_keys(&keys, x.rank);
    let sets = op.b.stack(&sorted[..x.rank - 1], 1);
    scatter_nd(op.b.zeros(S32, &dims), sets, starts_run(&sorted).convert(S32), Some(Binary::Add))
}
