//! An outlined TPU cluster, checked, and the `TPUCompileMetadataProto` that describes it.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use proto::Message;
use proto::tensorflow::tpu::tpu_compile_metadata_proto::{Arg, Retval, arg};
use proto::tensorflow::tpu::{TpuCompileMetadataProto, TpuCompileOptions};
use proto::tensorflow::{TensorShapeProto, tensor_shape_proto::Dim};
use proto::xla::{OpSharding, debug_options::StepMarkerLocation};
use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use xla_sharding::Sharding;

use crate::{Devices, Placement, placement_of};

/// A `tf_device.cluster_func` for TPUs, with all that its attributes say.
pub struct TpuCluster<'s> {
    /// The `tf_device.cluster_func` itself.
    pub call: Op<'s>,
    /// The device function.
    pub func: Func<'s>,
    /// The devices that compile it and run it.
    pub placement: Placement<'s>,
    /// The sharding of each operand.
    pub inputs: Vec<Arc<Sharding>>,
    /// The sharding of each result.
    pub outputs: Vec<Arc<Sharding>>,
    /// Complete but for the fingerprint of the module's text.
    pub metadata: TpuCompileMetadataProto,
}

impl<'s> TpuCluster<'s> {
    /// Decodes the attributes of `call`, and fails if they do not fit its function or the devices.
    pub fn read(devices: &Devices<'s>, symbols: &SymbolTable<'s>, call: Op<'s>) -> Result<TpuCluster<'s>> {
        let Some(func) = symbols.callee(call, "func") else { bail!(call, "calls a function that has no body") };
        let placement = placement_of(devices, call)?;
        let (inputs, input_protos) = shardings(call, names::INPUT_SHARDINGS, call.num_operands())?;
        let (outputs, output_protos) = shardings(call, names::OUTPUT_SHARDINGS, call.num_results())?;
        let metadata = TpuCompileMetadataProto {
            args: arguments(call, func, input_protos)?,
            retvals: output_protos.into_iter().map(|sharding| Retval { sharding: Some(sharding) }).collect(),
            num_replicas: placement.replicas.len() as i32,
            num_cores_per_replica: placement.num_cores() as i32,
            device_assignment: placement.assignment.clone(),
            step_marker_location: step_marker(call)?.into(),
            use_spmd_for_xla_partitioning: call.required(names::USE_SPMD, Attr::as_bool)?,
            use_shardy_partitioner: call.flag("use_shardy_partitioner"),
            compile_options: compile_options(call)?,
            ..TpuCompileMetadataProto::default()
        };
        Ok(TpuCluster { call, func, placement, inputs, outputs, metadata })
    }
}

/// Each sharding of a list, checked, and as the proto that was given.
fn shardings<'s>(call: Op<'s>, name: &'static str, count: usize) -> Result<(Vec<Arc<Sharding>>, Vec<OpSharding>)> {
    let listed = call.required(name, Attr::as_array)?;
    ensure!(listed.len() == count, call, "has {} entries in '{name}', but needs {count}", listed.len());
    let decode = |index: usize, entry: Attr| {
        let Some(bytes) = entry.as_bytes() else { bail!(call, "has no string at index {index} of '{name}'") };
        xla_sharding::decode_proto(bytes)
            .and_then(|proto| Ok((Arc::new(Sharding::from_proto(&proto)?), proto)))
            .or_else(|cause| bail!(call, "has a bad sharding at index {index} of '{name}': {cause}"))
    };
    // Thousands of values share a few shardings.
    let mut known = Map::<Attr, (Arc<Sharding>, OpSharding)>::default();
    let look_up = |(index, &entry): (usize, &Attr<'s>)| match known.entry(entry) {
        Entry::Occupied(decoded) => Ok(decoded.get().clone()),
        Entry::Vacant(slot) => Ok(slot.insert(decode(index, entry)?).clone()),
    };
    listed.iter().enumerate().map(look_up).collect()
}

fn arguments(call: Op, func: Func, shardings: Vec<OpSharding>) -> Result<Vec<Arg>> {
    let bounded = call.attr(names::DYNAMIC_ARGS).and_then(Attr::as_ints).unwrap_or_default();
    let attrs = func.arg_attrs();
    let describe = |(index, (ty, sharding)): (usize, (Type, OpSharding))| {
        ensure!(ty.dtype() != DType::Invalid, call.loc(), "{} is a {ty}, a type that TensorFlow lacks", Source::of(call.operand(index));
            "use one of TensorFlow's element types");
        let dim = ty.shape().unwrap_or_default().iter().map(|&size| Dim { size, name: String::new() }).collect();
        let same = attrs.get(index).and_then(|attrs| attrs.get(names::SAME_ACROSS_REPLICAS)?.as_bool());
        Ok(Arg {
            dtype: ty.dtype() as i32,
            shape: Some(TensorShapeProto { dim, unknown_rank: ty.shape().is_none() }),
            kind: if ty.is_resource() { arg::Kind::Variable } else { arg::Kind::Parameter }.into(),
            sharding: Some(sharding),
            is_same_data_across_replicas: same.unwrap_or(false),
            // Only the first dimension can be bounded.
            is_bounded_dynamic_dim: vec![bounded.contains(&(index as i64))],
            ..Arg::default()
        })
    };
    call.operand_types().zip(shardings).enumerate().map(describe).collect()
}

fn step_marker(call: Op) -> Result<StepMarkerLocation> {
    match call.required("step_marker_location", Attr::as_str)? {
        "" => Ok(StepMarkerLocation::StepMarkAtEntry),
        name => StepMarkerLocation::from_str_name(name).ok_or_else(|| {
            call.error(format_args!("has the unknown step_marker_location '{name}'"))
                .help("use STEP_MARK_AT_ENTRY, STEP_MARK_AT_TOP_LEVEL_WHILE_LOOP, STEP_MARK_AT_SECOND_LEVEL_WHILE_LOOP or STEP_MARK_NONE")
        }),
    }
}

fn compile_options(call: Op) -> Result<Option<TpuCompileOptions>> {
    let options = call.attr("tpu_compile_options_proto").and_then(Attr::as_bytes).map(TpuCompileOptions::decode);
    options.transpose().or_else(|_| bail!(call, "has a 'tpu_compile_options_proto' that is no TPUCompileOptions"))
}
