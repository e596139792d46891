//! The devices of a system, and its TPUs host by host.

use ir::AttrView;
use itertools::Itertools;
use tf_dialect::prelude::*;

use crate::DeviceName;

/// The devices that a program may use.
#[derive(Clone, Debug, Default)]
pub struct Devices<'s> {
    names: Vec<DeviceName<'s>>,
}

/// One task of a TPU system.
pub(crate) struct Host<'s> {
    pub(crate) cpu: DeviceName<'s>,
    /// In order of their ids.
    pub(crate) tpus: Vec<DeviceName<'s>>,
}

impl<'s> Devices<'s> {
    /// A system of just these devices.
    pub fn new(names: Vec<DeviceName<'s>>) -> Self {
        Devices { names }
    }

    /// Those that the module's `tf.devices` lists, as an array or as the keys of a dictionary; none without it.
    pub fn of(module: Module<'s>) -> Result<Self> {
        let Some(listed) = module.attr(names::DEVICES) else { return Ok(Devices::default()) };
        let texts: Option<Vec<&str>> = match listed.view() {
            AttrView::Dict(entries) => Some(entries.iter().map(|(name, _)| name.as_str()).collect()),
            _ => listed.as_array().and_then(|items| items.iter().map(|item| item.as_str()).collect()),
        };
        let Some(texts) = texts else { bail!(module, "'{}' must be a list of device names", names::DEVICES) };
        let parse = |text| match DeviceName::parse(text) {
            Some(name) => Ok(name),
            None => bail!(module, "'{text}' in '{}' is not a device name", names::DEVICES;
                "write it as /job:worker/replica:0/task:0/device:TPU:0"),
        };
        texts.into_iter().map(parse).collect::<Result<_>>().map(Devices::new)
    }

    /// Those of the module around `op`.
    pub fn around(op: Op<'s>) -> Result<Self> {
        Module::around(op).map_or_else(|| Ok(Devices::default()), Devices::of)
    }

    /// All devices, of every kind.
    pub fn names(&self) -> &[DeviceName<'s>] {
        &self.names
    }

    /// The TPU cores, by task and then by id.
    pub fn tpus(&self) -> impl Iterator<Item = DeviceName<'s>> + use<'s> {
        self.names.iter().copied().filter(|name| name.is("TPU")).sorted()
    }

    /// Whether any device is a TPU core; a `TPU_SYSTEM` alone is none.
    pub fn has_tpu(&self) -> bool {
        self.names.iter().any(|name| name.is("TPU"))
    }

    /// The tasks that have a `TPU_SYSTEM` device, in order. There is at least one, and all have as many TPUs.
    pub(crate) fn tpu_hosts(&self) -> Result<Vec<Host<'s>>, String> {
        let systems = self.names.iter().filter(|name| name.is("TPU_SYSTEM") && name.id == Some(0)).sorted();
        let mut tpus = self.tpus().into_group_map_by(|tpu| tpu.host());
        let host = |system: &DeviceName<'s>| Host {
            cpu: system.host(),
            tpus: tpus.remove(&system.host()).unwrap_or_default(),
        };
        let hosts = systems.dedup().map(host).collect_vec();
        let first = hosts.first().ok_or("the module's 'tf.devices' has no TPU_SYSTEM device")?;
        for other in &hosts {
            let (a, b) = (first.cpu, other.cpu);
            if (a.job, a.replica) != (b.job, b.replica) {
                return Err(format!("the TPU hosts {a} and {b} are of different jobs or replicas"));
            }
            if first.tpus.len() != other.tpus.len() {
                return Err(format!("host {a} has {} TPUs, but host {b} has {}", first.tpus.len(), other.tpus.len()));
            }
        }
        Ok(hosts)
    }
}
