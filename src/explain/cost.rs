//! What one step of a cluster costs. Every figure is for one replica, with each open size at 1.

use hlo::{Costs, TensorType, Work};
use phase2_lowering::Measured;
use serde::Serialize;
use tf_dialect::prelude::*;
use xla_sharding::Sharding;

use super::layers::{self, Layer};
use super::{ClusterReport, OpReference, ValueReport, sum, values};

/// What one run of a cluster costs in one replica, if each open size is 1.
#[derive(Serialize)]
pub struct Cost {
    /// Of all cores of the replica together, counted as XLA's cost analysis counts them.
    pub flops: u64,
    /// The part that is in matrix products and convolutions.
    pub product_flops: u64,
    /// `flops` in terms of the open sizes, if there are any and the expression is short.
    pub flops_formula: Option<String>,
    /// The costliest first.
    pub layers: Vec<Layer>,
    /// Of the core that holds most.
    pub memory_per_core: Memory,
    /// The program's own, without those that XLA adds when it partitions.
    pub collectives: Vec<Collectives>,
    /// What the device takes from its host.
    pub from_host: Traffic,
    /// What it gives its host.
    pub to_host: Traffic,
    /// The loops on the device, the costliest first.
    pub loops: Vec<DeviceLoop>,
    /// TensorFlow compiles the cluster anew for each value of these.
    pub open_sizes: Vec<OpenSize>,
    /// The values inside the step that have a sharding.
    pub shardings: Vec<ValueReport>,
}

/// The bytes on one core, without XLA's temporaries and padding.
#[derive(Serialize)]
pub struct Memory {
    /// One that is updated counts once.
    pub variables: u64,
    /// The other arguments.
    pub inputs: u64,
    /// The other results.
    pub results: u64,
    /// The program's own, such as the weights of a frozen graph.
    pub constants: u64,
    /// All of these.
    pub total: u64,
}

/// The collectives of one kind among groups of one size.
#[derive(Serialize)]
pub struct Collectives {
    /// As HLO calls it, such as `all-reduce`.
    pub kind: &'static str,
    /// How many replicas take part in each; 2 if it is between pairs.
    pub group_size: usize,
    /// How many run in a step.
    pub count: u64,
    /// Of their operands; for an all-gather, of its results.
    pub bytes: u64,
}

/// The bytes that cross in one direction between host and device.
#[derive(Serialize)]
pub struct Traffic {
    /// Arguments or results that are no variables.
    pub values: u64,
    /// Variables that live on the host.
    pub variables: u64,
    /// The infeed or the outfeed.
    pub queue: u64,
    /// Transfers of outside compilation.
    pub host_ops: u64,
    /// All of these.
    pub total: u64,
}

/// A loop inside a cluster, which may be one that an op is lowered to.
#[derive(Serialize)]
pub struct DeviceLoop {
    /// The op that it was made for.
    #[serde(flatten)]
    pub op: OpReference,
    /// The most that it can run. If nothing bounds that, it counts as one iteration.
    pub iterations: Option<u64>,
    /// Its share of the step's FLOPs.
    pub flops: u64,
}

/// A size that is not known until the cluster runs.
#[derive(Serialize)]
pub struct OpenSize {
    /// As in [`Cost::flops_formula`].
    pub name: String,
    /// Each argument that has it, by its index, with the axis.
    pub axes: Vec<(usize, usize)>,
    /// The flag that gives it a number, if there is one.
    pub flag: Option<String>,
}

/// An argument or a result, with its type as it was lowered.
type Port<'a> = (&'a ValueReport, &'a TensorType);

impl Cost {
    /// `cluster` has its arguments and results already.
    pub(super) fn of(cluster: &ClusterReport, measured: &Measured) -> Cost {
        let costs = &measured.costs;
        let charged = |is_wanted: fn(&Work) -> bool| {
            sum(costs.charges.iter().filter(|charge| is_wanted(&charge.work)).map(|charge| charge.amount))
        };
        let arguments: Vec<Port> = cluster.arguments.iter().zip(&costs.parameters).collect();
        let results: Vec<Port> = cluster.results.iter().zip(&costs.results).collect();
        let (infeed, outfeed) =
            (charged(|work| matches!(work, Work::Infeed)), charged(|work| matches!(work, Work::Outfeed)));
        Cost {
            flops: charged(Work::is_flops),
            product_flops: charged(|work| matches!(work, Work::Product(_))),
            flops_formula: costs.flops_formula.clone(),
            layers: layers::of(cluster, measured),
            memory_per_core: Memory::of(&arguments, &results, costs.constant_bytes),
            collectives: collectives(costs, cluster.replicas),
            from_host: Traffic::of(&arguments, infeed, charged(|work| matches!(work, Work::FromHostOp))),
            to_host: Traffic::of(&results, outfeed, charged(|work| matches!(work, Work::ToHostOp))),
            loops: loops(measured),
            open_sizes: open_sizes(costs),
            shardings: costs.sharded.iter().filter_map(|value| values::inner(measured, value)).collect(),
        }
    }
}

impl Memory {
    fn of(arguments: &[Port], results: &[Port], constants: u64) -> Memory {
        let only_core = |value: &ValueReport| match value.layout {
            Some((_, Sharding::Maximal(core))) => Some(core),
            _ => None,
        };
        let bytes = |&(value, ty): &Port| value.bytes_per_core.unwrap_or_else(|| values::bytes_of_type(ty));
        let results: Vec<Port> = results.iter().copied().filter(|(value, _)| !value.replaces_argument).collect();
        let mut held_alone = IndexMap::<i64, u64>::default();
        for port in arguments.iter().chain(&results) {
            if let Some(core) = only_core(port.0) {
                let held = held_alone.entry(core).or_default();
                *held = held.saturating_add(bytes(port));
            }
        }
        let fullest = held_alone.into_iter().max_by_key(|&(_, held)| held).map(|(core, _)| core);
        let held = |ports: &[Port], is_variable: bool| {
            let is_there = |value: &ValueReport| only_core(value).is_none() || only_core(value) == fullest;
            sum(ports.iter().filter(|(value, _)| value.is_variable == is_variable && is_there(value)).map(bytes))
        };
        let variables = sum([held(arguments, true), held(&results, true)]);
        let (inputs, results) = (held(arguments, false), held(&results, false));
        Memory { variables, inputs, results, constants, total: sum([variables, inputs, results, constants]) }
    }
}

impl Traffic {
    fn of(ports: &[Port], queue: u64, host_ops: u64) -> Traffic {
        let crossing = |is_variable: bool| {
            let ports = ports.iter().filter(|(value, _)| value.crosses && value.is_variable == is_variable);
            sum(ports.map(|(_, ty)| values::bytes_of_type(ty)))
        };
        let (values, variables) = (crossing(false), crossing(true));
        Traffic { values, variables, queue, host_ops, total: sum([values, variables, queue, host_ops]) }
    }
}

fn collectives(costs: &Costs, replicas: usize) -> Vec<Collectives> {
    let mut groups = IndexMap::default();
    for charge in &costs.charges {
        let Work::Collective { name: kind, group_size } = charge.work else { continue };
        let group_size = group_size.unwrap_or(replicas);
        let group = groups.entry((kind, group_size)).or_insert(Collectives { kind, group_size, count: 0, bytes: 0 });
        group.count = group.count.saturating_add(charge.times);
        group.bytes = group.bytes.saturating_add(charge.amount);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.bytes));
    groups
}

fn loops(measured: &Measured) -> Vec<DeviceLoop> {
    let describe = |each: &hlo::Loop| {
        let op = OpReference::of_origin(measured, each.origin)?;
        Some(DeviceLoop { op, iterations: each.iterations, flops: each.flops })
    };
    let mut loops: Vec<_> = measured.costs.loops.iter().filter_map(describe).collect();
    loops.sort_by_key(|each| std::cmp::Reverse(each.flops));
    loops
}

fn open_sizes(costs: &Costs) -> Vec<OpenSize> {
    let mut sizes = IndexMap::default();
    for (symbol, argument, axis) in &costs.symbols {
        let new = || OpenSize { name: symbol.name.clone(), axes: Vec::new(), flag: symbol.remedy.clone() };
        sizes.entry(symbol.index).or_insert_with(new).axes.push((*argument, *axis));
    }
    sizes.into_values().collect()
}
