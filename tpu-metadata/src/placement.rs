//! The device of each logical core of each replica.

use itertools::Itertools;
use proto::xla::{DeviceAssignmentProto, device_assignment_proto::ComputationDevice};

use crate::devices::Host;
use crate::topology::Topology;
use crate::{DeviceName, Devices};

/// A TPU core, and the CPU of its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Core<'s> {
    /// The device that runs the program.
    pub tpu: DeviceName<'s>,
    /// The CPU of the same task, which runs the core's host ops.
    pub host: DeviceName<'s>,
}

/// Where a cluster is compiled and run.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement<'s> {
    /// The CPU that compiles it.
    pub compiler: DeviceName<'s>,
    /// For each replica, its logical cores. Never empty.
    pub replicas: Vec<Vec<Core<'s>>>,
    /// The same in XLA's terms; `None` under the default assignment.
    pub assignment: Option<DeviceAssignmentProto>,
}

impl<'s> Placement<'s> {
    /// `topology` is a serialized `TopologyProto`, and `coordinates` are four for each core of each replica. With
    /// neither, replicas take one core each, in order. The error is a clause that says what does not fit.
    pub fn new(
        devices: &Devices<'s>,
        num_replicas: usize,
        num_cores: usize,
        topology: &[u8],
        coordinates: &[i64],
    ) -> Result<Placement<'s>, String> {
        if num_replicas == 0 || num_cores == 0 {
            return Err("it needs at least one replica and one core".into());
        }
        let hosts = devices.tpu_hosts()?;
        let compiler = hosts[0].cpu;
        if topology.is_empty() {
            if !coordinates.is_empty() || num_cores != 1 {
                return Err("a 'device_assignment' or several cores per replica need a 'topology'".into());
            }
            return Ok(Placement { compiler, replicas: in_order(&hosts, num_replicas)?, assignment: None });
        }

        let topology = Topology::decode(topology, hosts.len(), hosts[0].tpus.len())?;
        if coordinates.len() != num_replicas.saturating_mul(num_cores).saturating_mul(4) {
            return Err(format!(
                "'device_assignment' has {} numbers, but needs 4 for each of {num_cores} core(s) in {num_replicas} replica(s)",
                coordinates.len()
            ));
        }
        let places = coordinates.as_chunks::<4>().0;
        if let Some(place) = places.iter().duplicates().next() {
            return Err(format!("'device_assignment' names {place:?} twice"));
        }
        let core = |&place| {
            topology.core_at(place).map(|(host, tpu)| Core { tpu: hosts[host].tpus[tpu], host: hosts[host].cpu })
        };
        let replicas = places.chunks(num_cores).map(|replica| replica.iter().map(core).collect()).try_collect()?;
        let ids_of = |core: usize| ComputationDevice {
            replica_device_ids: places.chunks(num_cores).map(|replica| topology.xla_id(replica[core])).collect(),
        };
        let assignment = DeviceAssignmentProto {
            replica_count: num_replicas as i32,
            computation_count: num_cores as i32,
            computation_devices: (0..num_cores).map(ids_of).collect(),
        };
        Ok(Placement { compiler, replicas, assignment: Some(assignment) })
    }

    /// For each replica, the name of the TPU of each logical core.
    pub fn device_names(&self) -> Vec<Vec<String>> {
        self.replicas.iter().map(|cores| cores.iter().map(|core| core.tpu.to_string()).collect()).collect()
    }

    /// The logical cores of one replica, not of all.
    pub fn num_cores(&self) -> usize {
        self.replicas[0].len()
    }
}

/// The default assignment: one replica on the first core, or one on every core.
fn in_order<'s>(hosts: &[Host<'s>], num_replicas: usize) -> Result<Vec<Vec<Core<'s>>>, String> {
    let cores = hosts.iter().flat_map(|host| host.tpus.iter().map(|&tpu| vec![Core { tpu, host: host.cpu }]));
    let available = hosts.len() * hosts[0].tpus.len();
    if available == 0 || (num_replicas != 1 && num_replicas != available) {
        return Err(format!(
            "it has {num_replicas} replica(s) for {available} TPU(s), and without a 'topology' it must use one or all"
        ));
    }
    Ok(cores.take(num_replicas).collect())
}
