//! Ops that keep some elements, so that the sizes of their results depend on data. Where the data is constant, the
//! sizes are numbers.

use super::gather_scatter::scatter_rows;
use super::prelude::*;
use super::runs::{place_in_run, running_total, selected, starts_run};
use super::sorting::sort_by_first;
use hlo::{Direction, Literal, Scalar};

family! { "sorting and searching":
    ListDiff => Many(list_diff),
    Unique | UniqueV2 | UniqueWithCounts | UniqueWithCountsV2 => Many(unique),
    Where => One(true_coordinates),
    DynamicPartition => Many(dynamic_partition),
    DynamicStitch | ParallelDynamicStitch => One(dynamic_stitch),
}

/// Equal for equal numbers, so for both zeros of a float. NaN has none.
fn key(scalar: Scalar) -> Option<(i128, [u64; 2])> {
    let z = scalar.complex();
    (!z.is_nan()).then(|| (scalar.int(), [z.re, z.im].map(|part| (part + 0.0).to_bits())))
}

fn list_diff(op: Node) -> Result<Vec<Value>> {
    let (x, index) = (op.ranked(0, 1..=1)?, op.result_element(1)?);
    let positions = match (op.constant_unless_data(0)?, op.constant_unless_data(1)?) {
        (Some(x), Some(removed)) => {
            let removed: ir::Set<_> = removed.scalars().filter_map(key).collect();
            let kept = x.scalars().positions(|x| key(x).is_none_or(|key| !removed.contains(&key)));
            op.b.vector(index, &kept.map(|i| i as i64).collect_vec())
        }
        _ => selected(op, !x.expand(&[1]).eq(op.ranked(1, 1..=1)?).reduce_max(&[1]))?.convert(index),
    };
    Ok(vec![x.take(positions, 0, 0), positions])
}

fn unique(op: Node) -> Result<Vec<Value>> {
    let (b, index) = (op.b, op.result_element(1)?);
    let listed = if op.arity() > 1 { op.ints(1)? } else { vec![] };
    let (x, axis) = match listed[..] {
        [] => (op.ranked(0, 1..=1)?, 0),
        [axis] => (op.input(0)?, semantics::axis(axis, op.input(0)?.rank())?),
        _ => refuse!("needs at most one axis, but gets {listed:?}"),
    };
    let (firsts, groups) = match op.constant_unless_data(0)? {
        Some(values) if x.rank() == 1 => {
            let (firsts, groups) = constant_groups(&values);
            (b.vector(S32, &firsts), b.vector(index, &groups))
        }
        _ => {
            let first = first_occurrences(op, x, axis)?;
            let is_first = first.eq(first.indices(0));
            let ranks = running_total(is_first.convert(S32)) - 1;
            // The minimum changes nothing, but bounds a size that is computed from the groups.
            (selected(op, is_first)?, ranks.take(first, 0, 0).min(x.dim(axis) - 1).convert(index))
        }
    };
    let mut results = vec![x.take(firsts, axis, 0), groups];
    if matches!(op.kind(), Kind::UniqueWithCounts | Kind::UniqueWithCountsV2) {
        results.push(scatter_rows(b.zeros(index, firsts.dims()), groups, b.scalar(index, 1), Some(Binary::Add))?);
    }
    Ok(results)
}

/// The position of each distinct value's first occurrence, and for each element which of those values it is.
fn constant_groups(values: &Literal) -> (Vec<i64>, Vec<i64>) {
    let (mut by_key, mut firsts, mut groups) = (ir::Map::default(), vec![], vec![]);
    for (position, value) in (0i64..).zip(values.scalars()) {
        let group = key(value).map_or(firsts.len(), |key| *by_key.entry(key).or_insert(firsts.len()));
        if group == firsts.len() {
            firsts.push(position);
        }
        groups.push(group as i64);
    }
    (firsts, groups)
}

/// For each slice along an axis, the position of the first that equals it. One that holds NaN equals only itself.
fn first_occurrences<'a>(op: Node<'a>, x: Value<'a>, axis: usize) -> Result<Value<'a>> {
    let positions = op.b.iota(S32, &[x.dim(axis)], 0);
    if x.rank() > 1 || x.element().is_complex() {
        let slices = x.move_axis(axis, 0);
        let are_equal = slices.expand(&[1]).eq(slices.expand(&[0])).reduce_min(&(2..=x.rank()).collect_vec());
        return Ok(are_equal.select(are_equal.indices(1), positions.expand(&[1])).reduce_min(&[1]).min(positions));
    }
    // A stable sort puts each value's first occurrence at the start of its run.
    let keys = if x.element().is_float() { x.unless(x.eq(0), 0) } else { x };
    let sorted = sort_by_first(&[keys, positions], 0, Direction::Lt);
    let (values, sources) = (sorted[0], sorted[1]);
    let firsts = sources.take(positions - place_in_run(starts_run(&[values])), 0, 0);
    if op.walk.options.is_for_tpu() {
        return Ok(sort_by_first(&[sources, firsts], 0, Direction::Lt)[1]);
    }
    scatter_rows(positions, sources, firsts, None)
}

fn true_coordinates(op: Node) -> Result<Value> {
    let mask = op.input(0)?;
    let flat = match op.constant_unless_data(0)? {
        Some(known) => {
            let positions = known.scalars().positions(|x| x.complex() != 0.0.into());
            op.b.vector(S64, &positions.map(|i| i as i64).collect_vec())
        }
        None => op.walk.selected_by(mask, || selected(op, mask.convert(Pred).flatten()))?.convert(S64),
    };
    let strides = (0..mask.rank()).map(|axis| mask.dims()[axis + 1..].iter().product()).collect_vec();
    Ok(flat.expand(&[1]) / op.b.sizes(S64, &strides) % op.b.sizes(S64, mask.dims()))
}

/// `data` as one row for each element of `labels`, whose shape begins its own.
fn rows_for<'a>(data: Value<'a>, labels: Value<'a>) -> Result<Value<'a>> {
    let (data, row) = super::gather_scatter::labelled(data, labels)?;
    Ok(data.reshape(&[&[labels.size()], row].concat()))
}

fn dynamic_partition(op: Node) -> Result<Vec<Value>> {
    let ([data, partitions], count) = (op.inputs()?, op.op.num_results());
    let rows = rows_for(data, partitions)?;
    let Some(known) = op.constant_unless_data(1)? else {
        let members = |partition: i64| selected(op, partitions.flatten().eq(partition));
        return (0..count as i64).map(|partition| Ok(rows.take(members(partition)?, 0, 0))).collect();
    };
    let mut members = vec![vec![]; count];
    for (position, partition) in (0i64..).zip(known.ints()) {
        let Some(members) = members.get_mut(partition as usize) else {
            refuse!("has partition {partition}, but only {count} results")
        };
        members.push(position);
    }
    Ok(members.iter().map(|members| rows.take(op.b.vector(S32, members), 0, 0)).collect())
}

/// The last row given for a place wins, and a place that is given none takes a row of zeros that is added at the end.
fn dynamic_stitch(op: Node) -> Result<Value> {
    let (b, count) = (op.b, op.arity() / 2);
    let parts: Vec<Value> = (0..count).map(|i| rows_for(op.input(count + i)?, op.input(i)?)).try_collect()?;
    let known: Vec<Option<Literal>> = (0..count).map(|i| op.constant_unless_data(i)).try_collect()?;
    let rows = b.concatenate(&parts, 0);
    if known.iter().any(Option::is_none) {
        let indices = op.input_list(0..count)?;
        let targets = b.concatenate(&indices.iter().map(|indices| indices.flatten()).collect_vec(), 0);
        let last = |indices: &Value| Some(indices.reduce_max(&indices.axes()).as_sizes()?[0]);
        let size = indices.iter().filter_map(last).fold(Dim::ZERO, |size, last| size.max(last + 1));
        let none = b.full(S32, &[op.bounded(size, 0)?], -1);
        let sources = scatter_rows(none, targets, targets.indices(0), Some(Binary::Max))?;
        let sources = sources.unless(sources.lt(0), rows.dim(0));
        return Ok(rows.pad_axis(rows.scalar_like(0), 0, 0, 1).take(sources, 0, 0));
    }
    let targets = known.iter().flatten().flat_map(Literal::ints).collect_vec();
    require!(targets.iter().all(|target| (0..1 << 24).contains(target)), "has an index that is negative or too large");
    let mut sources = vec![targets.len() as i64; targets.iter().max().map_or(0, |&last| last as usize + 1)];
    for (source, &target) in (0..).zip(&targets) {
        sources[target as usize] = source;
    }
    let has_gaps = sources.contains(&(targets.len() as i64));
    Ok(rows.pad_axis(rows.scalar_like(0), 0, 0, i64::from(has_gaps)).take(b.vector(S32, &sources), 0, 0))
}
