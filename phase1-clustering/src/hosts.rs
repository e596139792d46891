//! The hosts of a cluster's cores.

use tf_dialect::prelude::*;
use tpu_metadata::{DeviceName, Devices};

/// The device for the host ops of a logical core: an alias if the cluster is replicated.
pub fn host_device(cluster: Op, core: usize) -> Result<String> {
    let mut hosts = tpu_metadata::host_devices(&Devices::around(cluster)?, cluster)?;
    ensure!(core < hosts.len(), cluster, "has no host for its core {core}");
    Ok(hosts.swap_remove(core))
}

/// The host of the first core of each replica.
pub fn replica_hosts(cluster: Op<'_>) -> Result<Vec<DeviceName<'_>>> {
    let placement = tpu_metadata::placement_of(&Devices::around(cluster)?, cluster)?;
    Ok(placement.replicas.iter().map(|cores| cores[0].host).collect())
}

/// The number, on its host, of the device that runs a logical core of a cluster that is not replicated.
pub fn device_ordinal(cluster: Op, core: usize) -> Result<i64> {
    let devices = Devices::around(cluster)?;
    let assigned =
        cluster.attr("device_assignment").and_then(Attr::as_array).is_some_and(|coordinates| !coordinates.is_empty());
    let device = match assigned && devices.has_tpu() {
        true => tpu_metadata::placement_of(&devices, cluster)?.replicas[0].get(core).map(|core| core.tpu),
        false => cluster.device().and_then(DeviceName::parse),
    };
    Ok(device.and_then(|device| device.id).map_or(core as i64, i64::from))
}
