//! What the attributes of a `tf_device.cluster` or `tf_device.cluster_func` say about its devices.

use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;

use crate::{Devices, Placement, aliases};

const LOCAL_CPU: &str = "/job:localhost/replica:0/task:0/device:CPU:0";

/// Checks that the attributes that mark `op` for compilation and replication agree.
pub fn check_compile_attrs(op: Op) -> Result<()> {
    let device_type = op.str_attr(names::COMPILE_DEVICE_TYPE);
    let cluster = op.str_attr(names::REPLICATION_INFO);
    ensure!(cluster.is_some() == device_type.is_some(), op,
        "has only one of '{}' and '{}'", names::REPLICATION_INFO, names::COMPILE_DEVICE_TYPE; "give it both, or neither");
    ensure!(cluster != Some(""), op, "has an empty '{}'", names::REPLICATION_INFO; "name its cluster there");
    match device_type {
        None | Some("" | "CPU" | "GPU" | "TPU") => Ok(()),
        Some(other) => bail!(op, "is marked for compilation on '{other}'";
            "set '{}' to CPU, GPU or TPU", names::COMPILE_DEVICE_TYPE),
    }
}

/// The replicas of the `tf_device.replicate` around a cluster, or 1.
pub fn num_replicas(cluster: Op) -> usize {
    cluster.enclosing(Kind::Replicate).and_then(Replicate::of).map_or(1, Replicate::n)
}

/// The logical cores of each replica; 1 if the cluster does not say.
pub fn num_cores(cluster: Op) -> usize {
    cluster.int_attr(names::NUM_CORES_PER_REPLICA).map_or(1, |cores| cores.max(1) as usize)
}

/// Whether each replica is spread over several logical cores.
pub fn has_model_parallelism(cluster: Op) -> bool {
    num_cores(cluster) > 1
}

/// Where a TPU cluster runs, from its `num_cores_per_replica`, `topology` and `device_assignment`.
pub fn placement_of<'s>(devices: &Devices<'s>, cluster: Op<'s>) -> Result<Placement<'s>> {
    let cores = cluster.required(names::NUM_CORES_PER_REPLICA, |cores| usize::try_from(cores.as_int()?).ok())?;
    let topology = cluster.required("topology", Attr::as_bytes)?;
    let coordinates = cluster.required("device_assignment", Attr::as_ints)?;
    Placement::new(devices, num_replicas(cluster), cores, topology, &coordinates).or_else(|cause| {
        let name = cluster.str_attr(names::REPLICATION_INFO).unwrap_or_default();
        bail!(cluster.loc(), "the cluster '{name}' cannot be placed on TPUs: {cause}";
            "make the TPUReplicateMetadata of this cluster agree with the module's devices (or --devices)")
    })
}

/// The device for the ops that a cluster leaves to the host: that of its first logical core.
pub fn host_device(devices: &Devices, cluster: Op) -> Result<String> {
    Ok(host_devices(devices, cluster)?.swap_remove(0))
}

/// The host of each logical core: an alias if the cluster is replicated, and just one CPU in a system without TPUs.
pub fn host_devices(devices: &Devices, cluster: Op) -> Result<Vec<String>> {
    if cluster.enclosing(Kind::Replicate).is_some() {
        return Ok((0..num_cores(cluster)).map(aliases::host).collect());
    }
    if devices.has_tpu() {
        return Ok(placement_of(devices, cluster)?.replicas[0].iter().map(|core| core.host.to_string()).collect());
    }
    let mut cpus = devices.names().iter().filter(|name| name.is("CPU") && name.id == Some(0));
    Ok(vec![match (cpus.next(), cpus.next()) {
        (Some(only), None) => only.to_string(),
        _ => LOCAL_CPU.into(),
    }])
}
