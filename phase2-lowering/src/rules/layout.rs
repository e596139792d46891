//! Transposing, reversing, padding, tiling, and moving data between space, depth and batch.

use super::convolution::data_format;
use super::elementwise::floor_mod;
use super::prelude::*;
use hlo::{Indexing, Padding};
use semantics::window::DataFormat;

family! { "layout":
    Transpose => One(transpose),
    ConjugateTranspose => One(|op| Ok(transpose(op)?.conj())),
    Reverse => One(reverse),
    ReverseV2 => One(reverse_v2),
    ReverseSequence => One(reverse_sequence),
    Roll => One(roll),
    Tile => One(tile),
    Pad => One(|op| pad(op, op.input(0)?.scalar_like(0))),
    PadV2 => One(|op| pad(op, op.scalar(2)?)),
    MirrorPad => One(|op| mirror_pad(op, op.input(0)?, 1)),
    MirrorPadGrad => One(mirror_pad_grad),
    SpaceToBatch => One(|op| space_to_batch(op, &[op.int_attr("block_size")?; 2], 1)),
    SpaceToBatchND => One(|op| space_to_batch(op, &op.ints(1)?, 2)),
    BatchToSpace => One(|op| batch_to_space(op, &[op.int_attr("block_size")?; 2], 1)),
    BatchToSpaceND => One(|op| batch_to_space(op, &op.ints(1)?, 2)),
    SpaceToDepth => One(|op| in_channels_last(op, space_to_depth)),
    DepthToSpace => One(|op| in_channels_last(op, depth_to_space)),
}

fn transpose(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    Ok(x.transpose(&op.ints(1)?.into_iter().map(|axis| semantics::axis(axis, x.rank())).try_collect::<_, Vec<_>, _>()?))
}

fn reverse(op: Node) -> Result<Value> {
    let (x, flags) = (op.input(0)?, op.ints(1)?);
    require!(flags.len() == x.rank(), "needs one flag for each axis of a {}", x.shape());
    Ok(x.reverse(&flags.into_iter().positions(|flag| flag != 0).collect_vec()))
}

fn reverse_v2(op: Node) -> Result<Value> {
    let (x, listed) = (op.input(0)?, op.ints(1)?);
    let axes = semantics::axis_set(&listed, x.rank())?;
    require!(axes.len() == listed.len(), "names an axis twice in {listed:?}");
    Ok(x.reverse(&axes))
}

fn reverse_sequence(op: Node) -> Result<Value> {
    let (x, lengths) = (op.ranked(0, 2..)?, op.ranked(1, 1..=1)?);
    let (batch, time) = (op.axis_attr("batch_dim", x.rank())?, op.axis_attr("seq_dim", x.rank())?);
    require!(
        batch != time && op.b.equal(lengths.size(), x.dim(batch)),
        "needs two different axes, and one length for each sequence"
    );
    let step = op.b.iota(lengths.element(), &[x.dim(batch), x.dim(time)], 1);
    let lengths = lengths.conformed(&[x.dim(batch)]).expand(&[1]);
    let source = step.unless(step.lt(lengths), lengths - 1 - step);
    let indexing = Indexing {
        window_axes: other_axes(x.rank(), &[batch, time]),
        collapsed_axes: vec![time],
        indexed_axes: vec![time],
        operand_batch_axes: vec![batch],
        indices_batch_axes: vec![usize::from(batch > time)],
        index_axis: 2,
        sorted: false,
    };
    let mut sizes = x.dims_with(time, 1);
    sizes[batch] = Dim::ONE;
    Ok(x.gather(if batch > time { source.matrix_transpose() } else { source }, indexing, &sizes))
}

fn roll(op: Node) -> Result<Value> {
    let (mut x, shifts, axes) = (op.ranked(0, 1..)?, op.ranked(1, ..=1)?.flatten(), op.ints(2)?);
    require!(op.b.equal(shifts.size(), axes.len() as i64), "needs one shift for each axis");
    for (i, axis) in (0..).zip(axes) {
        let axis = semantics::axis(axis, x.rank())?;
        let size = x.dim(axis);
        let start = size - floor_mod(shifts.component(i), op.b.size(shifts.element(), size.max(1)));
        x = match op.try_constant(start).map(|start| start.get(0).int() as i64) {
            Some(start) => {
                op.b.concatenate(&[x.slice_axis(axis, Span::new(start, size)), x.slice_axis(axis, 0..start)], axis)
            }
            None => op.b.concatenate(&[x, x], axis).dynamic_slice_axis(axis, start, size),
        };
    }
    Ok(x)
}

fn tile(op: Node) -> Result<Value> {
    let (x, multiples) = (op.input(0)?, op.dims(1)?);
    require!(multiples.len() == x.rank(), "needs one multiple for each axis of a {}", x.shape());
    let dims = x.dims().iter().zip(&multiples).map(|(dim, &multiple)| *dim * multiple).collect_vec();
    if x.dims().iter().zip(&multiples).all(|(&dim, &multiple)| dim == 1 || multiple == 1) {
        return Ok(x.broadcast_to(&dims));
    }
    let copies = multiples.iter().interleave(x.dims()).copied().collect_vec();
    Ok(x.broadcast_in(&copies, &(0..x.rank()).map(|axis| 2 * axis + 1).collect_vec()).reshape(&dims))
}

fn margins(op: Node, index: usize, count: usize) -> Result<Vec<(Dim, Dim)>> {
    let mut pairs = op.pairs(index, count)?;
    for (low, high) in &mut pairs {
        (*low, *high) = (op.bounded(*low, index)?, op.bounded(*high, index)?);
    }
    require!(
        pairs.iter().all(|&(low, high)| op.b.at_most(0, low) && op.b.at_most(0, high)),
        "has the negative sizes {pairs:?}"
    );
    Ok(pairs)
}

fn pad<'a>(op: Node<'a>, fill: Value<'a>) -> Result<Value<'a>> {
    let x = op.input(0)?;
    Ok(x.pad(fill, &margins(op, 1, x.rank())?.into_iter().map(|(low, high)| Padding::edges(low, high)).collect_vec()))
}

/// How many elements at an edge the mirror image leaves out.
fn mirror_skip(op: Node) -> Result<i64> {
    match op.str_attr("mode")? {
        "REFLECT" => Ok(1),
        "SYMMETRIC" => Ok(0),
        other => refuse!("has the mode '{other}', which is neither REFLECT nor SYMMETRIC"),
    }
}

/// Pads by the margins in the operand `paddings`.
pub fn mirror_pad<'a>(op: Node<'a>, mut x: Value<'a>, paddings: usize) -> Result<Value<'a>> {
    let skip = mirror_skip(op)?;
    for (axis, (low, high)) in
        margins(op, paddings, x.rank())?.into_iter().enumerate().filter(|(_, pair)| *pair != (Dim::ZERO, Dim::ZERO))
    {
        let size = x.dim(axis);
        require!(
            op.b.at_most(low.max(high), size - skip),
            "cannot mirror {} elements of a dimension of size {size}",
            low.max(high)
        );
        let [before, after] = [skip.dim()..skip + low, size - skip - high..size - skip]
            .map(|range| x.slice_axis(axis, range).reverse(&[axis]));
        x = op.b.concatenate(&[before, x, after], axis);
    }
    Ok(x)
}

fn mirror_pad_grad(op: Node) -> Result<Value> {
    let (mut x, skip) = (op.input(0)?, mirror_skip(op)?);
    let zero = x.scalar_like(0);
    for (axis, (low, high)) in
        margins(op, 1, x.rank())?.into_iter().enumerate().filter(|(_, pair)| *pair != (Dim::ZERO, Dim::ZERO))
    {
        let size = x.dim(axis) - low - high;
        require!(op.b.at_most(low.max(high), size - skip), "has paddings that are too large for a {}", x.shape());
        let [before, after] =
            [Dim::ZERO..low, low + size..x.dim(axis)].map(|range| x.slice_axis(axis, range).reverse(&[axis]));
        x = x.slice_axis(axis, low..low + size)
            + before.pad_axis(zero, axis, skip, size - skip - low)
            + after.pad_axis(zero, axis, size - skip - high, skip);
    }
    Ok(x)
}

fn block_volume(x: Value, block: &[i64]) -> Result<i64> {
    require!(
        block.len() < x.rank() && block.iter().all(|&size| size > 0),
        "cannot use the block {block:?} on a {}",
        x.shape()
    );
    Ok(block.iter().fold(1, |volume: i64, &size| volume.saturating_mul(size)))
}

/// From `[batch, cells 1, block 1, cells 2, block 2, ..., rest]` to `[blocks..., batch, cells..., rest]`.
fn blocks_first(spatial: usize, rank: usize) -> Vec<usize> {
    let (blocks, cells) = ((0..spatial).map(|i| 2 * i + 2), (0..spatial).map(|i| 2 * i + 1));
    blocks.chain([0]).chain(cells).chain(2 * spatial + 1..rank + spatial).collect()
}

fn space_to_batch<'a>(op: Node<'a>, block: &[i64], paddings: usize) -> Result<Value<'a>> {
    let mut x = op.input(0)?;
    let volume = block_volume(x, block)?;
    let (mut split, mut result) = (vec![x.dim(0)], vec![x.dim(0) * volume]);
    for (axis, (&size, (low, high))) in (1..).zip(block.iter().zip(margins(op, paddings, block.len())?)) {
        x = x.pad_axis(x.scalar_like(0), axis, low, high);
        require!(
            op.b.equal(x.dim(axis) % size, 0),
            "cannot divide a padded size of {} into blocks of {size}",
            x.dim(axis)
        );
        split.extend(dims![x.dim(axis) / size, size]);
        result.push(x.dim(axis) / size);
    }
    let rest = &op.input(0)?.dims()[block.len() + 1..];
    Ok(x.reshape(&[&split, rest].concat())
        .transpose(&blocks_first(block.len(), x.rank()))
        .reshape(&[&result, rest].concat()))
}

fn batch_to_space<'a>(op: Node<'a>, block: &[i64], crops: usize) -> Result<Value<'a>> {
    let x = op.input(0)?;
    let volume = block_volume(x, block)?;
    require!(op.b.equal(x.dim(0) % volume, 0), "cannot divide a batch of {} by a block of {volume} elements", x.dim(0));
    let mut dims = x.dims_with(0, x.dim(0) / volume);
    let order = blocks_first(block.len(), x.rank())
        .into_iter()
        .enumerate()
        .sorted_by_key(|&(_, axis)| axis)
        .map(|(i, _)| i)
        .collect_vec();
    let interleaved = x.reshape(&[&Size::dims(block), &dims[..]].concat()).transpose(&order);
    for (dim, &size) in dims[1..].iter_mut().zip(block) {
        *dim *= size;
    }
    let crop = |x: Value<'a>, (axis, (low, high)): (usize, (Dim, Dim))| x.slice_axis(axis, low..x.dim(axis) - high);
    Ok((1..).zip(margins(op, crops, block.len())?).fold(interleaved.reshape(&dims), crop))
}

fn in_channels_last<'a>(op: Node<'a>, rearrange: fn(Value<'a>, i64) -> Result<Value<'a>>) -> Result<Value<'a>> {
    let block = op.int_attr("block_size")?;
    require!((1..=i32::MAX.into()).contains(&block), "has the block size {block}");
    if op.str_attr("data_format")? == "NCHW_VECT_C" {
        let (x, [n, outer, h, w, lanes]) = op.with_dims(0)?;
        let y = rearrange(x.move_axis(1, 3).reshape(&[n, h, w, outer * lanes]), block)?;
        return Ok(y.reshape(&[n, y.dim(1), y.dim(2), y.dim(3) / lanes.max(1), lanes]).move_axis(3, 1));
    }
    let channels = if data_format(op)? == DataFormat::ChannelsFirst { 1 } else { 3 };
    Ok(rearrange(op.ranked(0, 4..=4)?.move_axis(channels, 3), block)?.move_axis(3, channels))
}

fn space_to_depth(x: Value, block: i64) -> Result<Value> {
    let [n, h, w, c] = [0, 1, 2, 3].map(|axis| x.dim(axis));
    require!(
        x.builder().all_equal(&[h % block, w % block], &[0, 0]),
        "cannot divide an image of {h}x{w} into blocks of {block}"
    );
    let depth = c * (block * block);
    Ok(x.reshape(&dims![n, h / block, block, w / block, block, c]).move_axis(2, 3).reshape(&[
        n,
        h / block,
        w / block,
        depth,
    ]))
}

fn depth_to_space(x: Value, block: i64) -> Result<Value> {
    let [n, h, w, c] = [0, 1, 2, 3].map(|axis| x.dim(axis));
    require!(x.builder().equal(c % (block * block), 0), "cannot spread a depth of {c} over blocks of {block}x{block}");
    let depth = c / (block * block);
    Ok(x.reshape(&dims![n, h, w, block, block, depth]).move_axis(2, 3).reshape(&[n, h * block, w * block, depth]))
}
