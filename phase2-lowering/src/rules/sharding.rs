//! Sharding annotations, manual partitioning, and splitting tensors into tiles.

use super::prelude::*;
use crate::types::sharding_of;
use crate::walk::stated_sharding;
use hlo::{Annotation, CustomCall};
use ir::Attr;
use proto::xla::op_sharding::Type;
use xla_sharding::Sharding;

family! { "sharding":
    XlaSharding => One(annotate),
    XlaSpmdFullToShardShape => One(full_to_shard),
    XlaSpmdShardToFullShape => One(shard_to_full),
    XlaSplitND => Many(|op| split(op, op.input(0)?)),
    ReadVariableXlaSplitND => Many(|op| split(op, op.variable(0)?)),
    XlaConcatND => One(|op| concat(op, 0)),
    AssignVariableXlaConcatND => Effect(|op| op.assign(0, concat(op, 1)?)),
}

pub fn sharded(sharding: &Sharding) -> Annotation {
    Annotation { sharding: Some(sharding_of(sharding)), ..Annotation::default() }
}

fn sharding_attr(op: Node, name: &'static str, rank: usize) -> Result<Sharding> {
    let sharding = Sharding::decode(op.attr(name, Attr::as_bytes)?)?;
    require_rank(&sharding, rank)?;
    Ok(sharding)
}

pub fn require_rank(sharding: &Sharding, rank: usize) -> Result<()> {
    let tiled_rank = sharding.as_tiling().map_or(rank, |tiling| tiling.splits().len());
    require!(
        tiled_rank == rank,
        "has a sharding for rank {tiled_rank}, {sharding}, but a tensor of rank {rank}";
        "give the sharding one count of tiles for each axis"
    );
    Ok(())
}

/// The value again, with a sharding of its own.
pub fn constrained<'a>(x: Value<'a>, sharding: &Sharding) -> Value<'a> {
    let call = CustomCall { target: "Sharding".into(), ..CustomCall::default() };
    x.builder().custom_call(call, &[x], &[x.shape().clone()])[0].annotate(sharded(sharding))
}

/// One of the custom calls that XLA's partitioner interprets.
fn directive<'a>(
    op: Node<'a>,
    target: &str,
    x: Value<'a>,
    dims: &[impl Size],
    sharding: &Sharding,
) -> Result<Value<'a>> {
    let backend_config = match op.ints_attr("unspecified_dims")? {
        axes if axes.is_empty() => vec![],
        axes => format!("unspecified_dims=[{}]", axes.iter().join(",")).into_bytes(),
    };
    let call = CustomCall { target: target.into(), backend_config, ..CustomCall::default() };
    Ok(op.b.custom_call(call, &[x], &[Shape::new(x.element(), dims)])[0].annotate(sharded(sharding)))
}

fn annotate(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let sharding = match stated_sharding(op)? {
        Some(sharding) => sharding,
        None => Sharding::decode(op.attr("sharding", Attr::as_bytes)?)?,
    };
    require_rank(&sharding, x.rank())?;
    directive(op, "Sharding", x, x.dims(), &sharding)
}

/// The sharding inside a manual region, and how many ways it splits each axis. The region covers the axis `dim`, or
/// all of them if that is negative.
fn manual_part(op: Node, outer: &Sharding, rank: usize) -> Result<(Sharding, Vec<i64>)> {
    let splits = outer.as_tiling().map_or(vec![1; rank], |tiling| tiling.splits().to_vec());
    let (Ok(axis), Some(tiling)) = (usize::try_from(op.int_attr("dim")?), outer.as_tiling()) else {
        return Ok((Sharding::Manual, splits));
    };
    require!(axis < rank, "has the axis {axis}, which is out of range for rank {rank}");

    // The axis's devices move to a new, manual axis after the tensor's own.
    let mut proto = outer.to_proto();
    let grid = proto.tile_assignment_dimensions.clone();
    let devices = op.b.vector(S64, &tiling.devices()).reshape(&grid).move_axis(axis, rank - 1);
    let Some(devices) = op.try_constant(devices) else { refuse!("has too many devices") };
    (proto.tile_assignment_devices, proto.iota_reshape_dims, proto.iota_transpose_perm) =
        (devices.ints(), vec![], vec![]);
    proto.tile_assignment_dimensions[axis] = 1;
    proto.tile_assignment_dimensions.insert(rank, grid[axis]);
    if std::mem::take(&mut proto.replicate_on_last_tile_dim) {
        proto.last_tile_dims.push(Type::Replicated.into());
    }
    proto.last_tile_dims.insert(0, Type::Manual.into());
    Ok((Sharding::from_proto(&proto)?, (0..rank).map(|i| if i == axis { splits[i] } else { 1 }).collect()))
}

fn full_to_shard(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let outer = sharding_attr(op, "manual_sharding", x.rank())?;
    let (inner, splits) = manual_part(op, &outer, x.rank())?;
    let shard = x.dims().iter().zip(splits).map(|(dim, ways)| dim.div_ceil(ways)).collect_vec();
    directive(op, "SPMDFullToShardShape", directive(op, "Sharding", x, x.dims(), &outer)?, &shard, &inner)
}

fn shard_to_full(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let outer = sharding_attr(op, "manual_sharding", x.rank())?;
    let (inner, _) = manual_part(op, &outer, x.rank())?;
    directive(
        op,
        "SPMDShardToFullShape",
        directive(op, "Sharding", x, x.dims(), &inner)?,
        op.dims_attr("full_shape")?,
        &outer,
    )
}

/// The number of tiles along each axis, and the padding at its end.
fn grid(op: Node, name: &'static str, rank: usize, tiles: usize) -> Result<(Vec<i64>, Vec<i64>)> {
    let counts = op.ints_attr(name)?;
    let stated = op.ints_attr("paddings")?;
    let paddings = if stated.is_empty() { vec![0; rank] } else { stated };
    let total = counts.iter().try_fold(1i64, |total, &count| if count > 0 { total.checked_mul(count) } else { None });
    let fits = counts.len() == rank
        && total == Some(tiles as i64)
        && paddings.len() == rank
        && paddings.iter().all(|&size| size >= 0);
    require!(fits, "cannot have {tiles} tiles of rank {rank} in a grid of {counts:?} with the paddings {paddings:?}");
    Ok((counts, paddings))
}

fn split<'a>(op: Node<'a>, x: Value<'a>) -> Result<Vec<Value<'a>>> {
    let (counts, paddings) = grid(op, "num_splits", x.rank(), op.op.num_results())?;
    let padded = x.dims().iter().zip(paddings).map(|(dim, padding)| *dim + padding).collect_vec();
    let mut tiles = vec![x.resize(x.scalar_like(0), &padded)];
    for (axis, (&dim, count)) in padded.iter().zip(counts).enumerate() {
        require!(op.b.equal(dim % count, 0), "cannot split a padded size of {dim} into {count} equal parts");
        let size = dim / count;
        tiles = tiles
            .into_iter()
            .flat_map(|tile| (0..count).map(move |i| tile.slice_axis(axis, i * size..(i + 1) * size)))
            .collect();
    }
    Ok(tiles)
}

fn concat(op: Node, first: usize) -> Result<Value> {
    let (rank, mut tiles) = (op.input(first)?.rank(), op.input_list(first..op.arity())?);
    let (counts, paddings) = grid(op, "num_concats", rank, tiles.len())?;
    for (axis, &count) in counts.iter().enumerate().rev() {
        tiles = tiles.chunks(count as usize).map(|row| op.b.concatenate(row, axis)).collect();
    }
    Ok(tiles[0].crop(&tiles[0].dims().iter().zip(paddings).map(|(&dim, padding)| dim - padding).collect_vec()))
}
