//! A cluster's arguments and results: what they are on the host, and how they lie on the cores.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::source::original;
use tf_dialect::views::ParallelExecute;
use xla_sharding::inference::{Choice, ClusterShardings, Origin};

use super::{OpReference, ValueReport};

pub fn describe(cluster: Op, func: Func, shardings: Option<&ClusterShardings>) -> (Vec<ValueReport>, Vec<ValueReport>) {
    let names = Func::around(cluster).map(|host| (host, tf_dialect::entry::input_names(host)));
    let name_of = |value: Value| match &names {
        Some((host, names)) if value.arg_of() == Some(host.body()) => names.get(value.index()).map(ToString::to_string),
        _ => value.def().and_then(|def| def.str_attr("shared_name").or(def.loc().node_name())).map(String::from),
    };
    let arguments = cluster.operands().zip(func.input_types()).enumerate().map(|(index, (operand, &ty))| {
        let source = original(operand);
        report(name_of(source), source.is_resource(), ty, shardings.and_then(|all| all.inputs.get(index)))
    });
    let parallel = cluster.parent().and_then(TfOp::view::<ParallelExecute>);
    let outer: Mapping =
        parallel.into_iter().flat_map(|parallel| parallel.returned().zip(parallel.results())).collect();
    let results = cluster.results().zip(func.terminator().operands()).map(|(result, returned)| {
        let variable = assigned_to(outer.get(&result).copied().unwrap_or(result));
        let source = variable.map(original);
        let name = source.map_or_else(|| returned.def()?.loc().node_name().map(String::from), name_of);
        report(name, variable.is_some(), returned.ty(), shardings.and_then(|all| all.outputs.get(result.index())))
    });
    (arguments.collect(), results.collect())
}

fn assigned_to(value: Value) -> Option<Value> {
    value.users().into_iter().find_map(|user| match user.kind() {
        Kind::AssignVariableOp => Some(user.operand(0)),
        Kind::TPUPartitionedOutputV2 => assigned_to(user.results().next()?),
        _ => None,
    })
}

fn report(name: Option<String>, is_variable: bool, ty: Type, choice: Option<&Choice>) -> ValueReport {
    let ty = if ty.is_resource() { ty.subtype().unwrap_or(ty) } else { ty };
    let (sharding, shape) = (choice.and_then(|choice| choice.sharding().ok()), ty.static_shape());
    let layout = shape
        .zip(sharding.clone())
        .filter(|(shape, sharding)| sharding.as_tiling().is_none_or(|tiling| tiling.splits().len() == shape.len()));
    let bytes = shape.and_then(|shape| bytes_of(ty.dtype(), shape));
    let bytes_per_core =
        layout.as_ref().map_or(bytes, |(shape, sharding)| bytes_of(ty.dtype(), &sharding.tile_shape(shape)));
    let tiles =
        layout.as_ref().and_then(|(_, sharding)| sharding.as_tiling()).map_or(1, |tiling| tiling.num_tiles() as u64);
    let reason = match choice.map(|choice| choice.origin) {
        None => String::new(),
        Some(Origin::Annotation(_)) => "annotated by".to_owned(),
        Some(Origin::Placement(_)) => "the core of".to_owned(),
        Some(Origin::Partitioned(_)) => "partitioned by".to_owned(),
        Some(Origin::AliasOfArgument(index)) => format!("as argument {index}"),
        Some(Origin::AliasOfResult(index)) => format!("as result {index}"),
        Some(Origin::Default) => "the default".to_owned(),
    };
    ValueReport {
        name,
        is_variable,
        ty: type_text(ty),
        sharding: sharding.as_ref().map(ToString::to_string),
        sharding_reason: reason,
        sharding_op: choice.and_then(|choice| choice.origin.op()).map(OpReference::of),
        bytes,
        bytes_per_core,
        padding_bytes: bytes
            .zip(bytes_per_core)
            .map_or(0, |(whole, tile)| tile.saturating_mul(tiles).saturating_sub(whole)),
        layout: layout.map(|(shape, sharding)| (shape.to_vec(), sharding)),
    }
}

pub fn bytes_of(dtype: DType, shape: &[i64]) -> Option<u64> {
    shape.iter().try_fold(dtype.bytes()? as u64, |bytes, &size| bytes.checked_mul(size as u64))
}

/// `f32[8,128]`, as `--input` takes it.
pub fn type_text(ty: Type) -> String {
    let size = |&size: &i64| if size == DYNAMIC { "?".to_owned() } else { size.to_string() };
    format!(
        "{}[{}]",
        ty.dtype().text(),
        ty.shape().map_or_else(|| "*".to_owned(), |shape| shape.iter().map(size).join(","))
    )
}
