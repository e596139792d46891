//! Sends a host value to the first replica only; the others get it over the TPUs' own, faster network.
//! ```text
//! tf_device.replicate {                 tf_device.replicate([%w, %zeros, %zeros, %zeros] as %own) {
//!   tf_device.cluster { use(%w) }   =>    tf_device.cluster { use(XlaAllReduce(%own)) }
//! }                                     }
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;

pub const PASS: Pass =
    Pass::per_function("tf-xla-broadcast", "Broadcasts host values to many replicas on the device", run);

fn run(func: Func) -> Result<()> {
    for cluster in func.ops_of(Kind::Cluster) {
        let replicate = cluster.enclosing(Kind::Replicate).and_then(TfOp::view::<Replicate>);
        // The host ops beside a cluster may use the same values, and need them whole in every replica.
        if let Some(replicate) = replicate
            && cluster.enclosing(Kind::ParallelExecute).is_none()
        {
            broadcast(cluster, replicate)?;
        }
    }
    Ok(())
}

fn broadcast(cluster: Op, replicate: Replicate) -> Result<()> {
    let cx = cluster.cx();
    let suits = |value: &Value| {
        matches!(value.dtype(), DType::F32 | DType::BF16) && value.ty().static_shape().is_some() && !value.is_ref()
    };
    let values: Vec<Value> = cluster
        .captured_values()
        .into_iter()
        .filter(|value| suits(value) && !value.is_defined_in(replicate.op()))
        .collect();
    if values.is_empty() {
        return Ok(());
    }
    let hosts = crate::hosts::replica_hosts(cluster)?;
    let host_alias = crate::hosts::host_device(cluster, 0)?;
    let (n, first_new) = (replicate.n(), replicate.num_replicated_args());
    let mut operands: Vec<Value> = replicate.operands().collect();
    let packed = operands.split_off(first_new * n);
    let group = Tensor::from_ints(cx, DType::I32, &[1, n as i64], &Vec::from_iter(0..n as i64));
    let (mut sums, start) = (Mapping::default(), Builder::at_start(cluster.body()));
    for (index, &value) in values.iter().enumerate() {
        let (ty, mut zeros) = (value.ty(), Map::default());
        let dummy = || {
            Builder::before(replicate.op())
                .op(Kind::TPUDummyInput)
                .attr("shape", tf_dialect::attrs::shape(cx, ty.shape()))
                .attr(names::BROADCAST_MARK, true)
                .result(ty)
                .value()
        };
        operands.push(value);
        operands.extend(hosts[1..].iter().map(|host| *zeros.entry(host).or_insert_with(dummy)));
        let (own, b) = (replicate.body().insert_arg(first_new + index, ty), Builder::before(cluster));
        let on_host = b.launch_around(
            &host_alias,
            b.op(Kind::Identity).operand(own).result(ty).attr(names::BROADCAST_MARK, true).build(),
        );
        on_host.set_attr(names::BROADCAST_MARK, true);
        let sum = start.op(Kind::XlaAllReduce).operands([on_host.result(0), start.constant(&group)]).result(ty);
        sums.insert(value, sum.attr("mode", "CrossReplica").attr("reduce_op", "Add").value());
    }
    cluster.remap_operands(&sums);
    replicate.set_inputs(&operands, &packed);
    // The packed arguments have moved up. TensorFlow leaves their indices as they were, so its metadata marks only
    // those that are mirrored both before and after; an index that now names another argument must go.
    if let Some(mut mirrored) = replicate.attr(names::MIRRORED_VARIABLE_INDICES).and_then(Attr::as_ints) {
        let (first_new, added) = (first_new as i64, values.len() as i64);
        let moved: Set<i64> =
            mirrored.iter().map(|&index| if index < first_new { index } else { index + added }).collect();
        mirrored.retain(|index| moved.contains(index));
        replicate.set_attr(names::MIRRORED_VARIABLE_INDICES, Attr::array(cx, mirrored));
    }
    Ok(())
}
