//! Vectors whose equal elements lie together, as the row numbers of sparse and ragged tensors do.

use super::gather_scatter::scatter_rows;
use super::prelude::*;

/// Each element plus all before it.
pub fn running_total(x: Value) -> Value {
    x.scan(0, false, 0.0, |x, y| x + y)
}

/// The element before each; the first stands for itself.
pub fn previous(x: Value) -> Value {
    x.take((x.indices(0) - 1).max(0), 0, 0)
}

/// Where one of the vectors differs from its element before, and at the start. There must be a vector.
pub fn starts_run<'a>(keys: &[Value<'a>]) -> Value<'a> {
    keys.iter().fold(keys[0].indices(0).eq(0), |starts, &key| starts | key.ne(previous(key)))
}

/// Where the next element starts a run, and at the end.
pub fn ends_run(starts_run: Value) -> Value {
    let next = starts_run.indices(0) + 1;
    next.ge(starts_run.dim(0)) | starts_run.take(next, 0, 0)
}

/// How far each element is from the start of its run.
pub fn place_in_run(starts_run: Value) -> Value {
    let positions = starts_run.indices(0);
    positions - starts_run.select(positions, 0).scan(0, false, 0.0, |x, y| x.max(y))
}

/// How often each number below `count` occurs.
pub fn occurrences(ids: Value, count: Dim) -> Result<Value> {
    let b = ids.builder();
    scatter_rows(b.zeros(S32, &[count]), ids, b.scalar(S32, 1), Some(Binary::Add))
}

/// The greatest of some counts, or 0 if there are none.
pub fn greatest(counts: Value) -> Value {
    counts.reduce_max(&[0]).max(0)
}

/// Sorts vectors together, stably: by the first, then by the second, and so on for `key_count` of them.
pub fn sort_by_keys<'a>(vectors: &[Value<'a>], key_count: usize) -> Vec<Value<'a>> {
    let b = vectors[0].builder();
    let elements = vectors.iter().flat_map(|vector| [vector.element(); 2]).collect_vec();
    let less = b.computation(&elements, |p| {
        let pairs = p[..2 * key_count].chunks(2).rev();
        vec![pairs.fold(b.scalar(Pred, false), |later, key| key[0].lt(key[1]) | key[0].eq(key[1]) & later)]
    });
    b.sort(vectors, 0, less)
}

/// The positions that put integers in order, stably. They usually are in order, which saves the sort.
pub fn ascending_order(ids: Value) -> Value {
    let (b, keys) = (ids.builder(), ids.padded_with(ids.scalar_like(ids.element().highest())));
    let positions = keys.indices(0);
    let [as_they_are, sorted] = [b.region(), b.region()];
    as_they_are.set_results(&[positions]);
    sorted.set_results(&[sorted.build(|| sort_by_keys(&[keys, positions], 1)[1])]);
    let has_descent = keys.lt(previous(keys)).reduce_max(&[0]);
    b.case(has_descent.convert(S32), &[as_they_are, sorted])[0].with_sizes(ids.dims())
}

/// The positions at which a vector holds. If it is constant, their count is a number.
pub fn selected<'a>(op: Node<'a>, mask: Value<'a>) -> Result<Value<'a>> {
    let count = op.computed_size(mask.convert(S32).sum(&[0]), Some(mask.dim(0)))?;
    // A scatter is many times as fast as a sort on a CPU. A TPU does its updates one by one.
    if op.walk.options.is_for_tpu() {
        return Ok(mask.true_positions().with_sizes(&[count]));
    }
    let places = mask.select(running_total(mask.convert(S32)) - 1, -1);
    let positions = scatter_rows(op.b.zeros(S32, &[count]), places, mask.indices(0), None)?;
    // This changes nothing, but bounds a size that is computed from the positions.
    Ok(positions.clamp(0, (mask.dim(0) - 1).max(0)))
}
