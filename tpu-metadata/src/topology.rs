//! The mesh of a TPU system: which core of which host is at which coordinates.

use ir::Map;
use proto::Message;
use proto::tensorflow::tpu::TopologyProto;

/// x, y and z of a chip, and a core on it.
pub(crate) type Coordinates = [i64; 4];

pub(crate) struct Topology {
    mesh: Coordinates,
    /// The host, and the index among its TPUs.
    cores: Map<Coordinates, (usize, usize)>,
}

impl Topology {
    /// Reads a serialized `TopologyProto`, which must describe a system of the given size.
    pub(crate) fn decode(bytes: &[u8], hosts: usize, tpus_per_host: usize) -> Result<Topology, String> {
        let proto = TopologyProto::decode(bytes).map_err(|_| "'topology' is not a serialized TopologyProto")?;
        let mesh = match proto.mesh_shape[..] {
            [x, y, z, cores] if proto.mesh_shape.iter().all(|size| (1..1 << 15).contains(size)) => [x, y, z, cores],
            _ => return Err(format!("the topology's mesh {:?} is not four positive sizes", proto.mesh_shape)),
        };
        let described = (proto.num_tasks as usize, proto.num_tpu_devices_per_task as usize);
        if described != (hosts, tpus_per_host) {
            return Err(format!(
                "the topology has {} host(s) with {} TPU(s) each, but the module's 'tf.devices' has {hosts} with {tpus_per_host}",
                proto.num_tasks, proto.num_tpu_devices_per_task
            ));
        }
        let (listed, needed) = (proto.device_coordinates.len(), 4 * hosts * tpus_per_host);
        if listed != needed {
            return Err(format!("the topology lists {listed} coordinates, but its TPUs need {needed}"));
        }
        let mut topology = Topology { mesh: mesh.map(i64::from), cores: Map::default() };
        for (index, place) in proto.device_coordinates.as_chunks::<4>().0.iter().enumerate() {
            let place = place.map(i64::from);
            topology.check_bounds(place, "the topology")?;
            if topology.cores.insert(place, (index / tpus_per_host, index % tpus_per_host)).is_some() {
                return Err(format!("the topology has two TPUs at {place:?}"));
            }
        }
        Ok(topology)
    }

    /// The host and the index among its TPUs of the core that a device assignment names.
    pub(crate) fn core_at(&self, place: Coordinates) -> Result<(usize, usize), String> {
        self.check_bounds(place, "'device_assignment'")?;
        let found = self.cores.get(&place).copied();
        found.ok_or_else(|| format!("'device_assignment' names {place:?}, where the topology has no TPU"))
    }

    /// The number by which XLA knows a core.
    pub(crate) fn xla_id(&self, [x, y, z, core]: Coordinates) -> i64 {
        let [width, height, _, cores] = self.mesh;
        (x + width * (y + height * z)) * cores + core
    }

    fn check_bounds(&self, place: Coordinates, source: &str) -> Result<(), String> {
        let inside = place.iter().zip(self.mesh).all(|(at, size)| (0..size).contains(at));
        if inside { Ok(()) } else { Err(format!("{source} names {place:?}, outside the mesh {:?}", self.mesh)) }
    }
}
