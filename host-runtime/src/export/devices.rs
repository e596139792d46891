//! The last word on where a graph's nodes run.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::views::{Graph, Island};
use tpu_metadata::{DeviceName, Devices};

use super::device_regions::enqueues_on_one_tpu;

pub const ORDINALS: Pass = Pass::per_function(
    "tf-replica-id-to-device-ordinal",
    "Points each replica's embedding enqueue ops at its TPU",
    set_ordinals,
);

/// An op that only passes values on, and has no device, would otherwise pull them from their TPU to the host.
/// ```text
/// %x = tf.A {device = "TPU:0"}   =>   %x = tf.A {device = "TPU:0"}
/// tf.Identity(%x)                     tf.Identity(%x) {device = "TPU:0"}
/// ```
pub const PROPAGATE: Pass =
    Pass::per_function("tf-tpu-device-propagation", "Keeps forwarded values on the TPU that made them", propagate);

pub const COLOCATE_SPLITS: Pass =
    Pass::per_function("tf-tpu-colocate-splits", "Colocates each Split with the op that feeds it", colocate_splits);

/// For the ops that no replicate gave a device: replicas are then taken to fill one host after another.
fn set_ordinals(func: Func) -> Result<()> {
    let enqueues = func.find_all(|op| enqueues_on_one_tpu(op.kind()) && op.int_attr("device_ordinal") == Some(-1));
    if enqueues.is_empty() {
        return Ok(());
    }
    let hosts = Devices::around(func.op())?.tpus().map(DeviceName::host);
    let per_host = hosts.dedup_with_count().next().map_or(0, |(count, _)| count as i64);
    for op in enqueues {
        if let Some(ordinal) = op.int_attr(names::REPLICA_ID).unwrap_or(0).checked_rem(per_host) {
            op.set_attr("device_ordinal", ordinal);
        }
    }
    Ok(())
}

fn propagate<'s>(func: Func<'s>) -> Result<()> {
    let is_whole_body = |graph: &Graph| func.blocks().count() == 1 && func.terminator().operands().eq(graph.results());
    let Some(graph) = Graph::of_body(func.body()).filter(is_whole_body) else { return Ok(()) };
    let with_op = |node: Op<'s>| Some((node, node.view().map_or(Some(node), Island::wrapped)?));
    let Some(nodes) = graph.body().ops_without_terminator().map(with_op).collect::<Option<Vec<_>>>() else {
        return Ok(());
    };

    let mut tpus = Tpus::default();
    for (arg, attrs) in func.args().zip(func.arg_attrs()) {
        if let Some(device) = attrs.get(names::ARG_DEVICE) {
            tpus.note(device, [arg]);
        }
    }
    // A loop's back edge carries a device to nodes that were already visited.
    while nodes.iter().filter(|&&(node, op)| tpus.visit(node, op)).count() > 0 {}

    let mut attrs = func.result_attrs();
    for (attrs, fetched) in attrs.iter_mut().zip(graph.fetch().operands()) {
        let is_unset = attrs.get(names::ARG_DEVICE).and_then(Attr::as_str).is_none_or(str::is_empty);
        if let Some(&device) = tpus.of.get(&fetched)
            && is_unset
        {
            *attrs = attrs.with(names::ARG_DEVICE, device);
        }
    }
    func.set_result_attrs(attrs);
    Ok(())
}

/// The values that are known to be on a TPU.
#[derive(Default)]
struct Tpus<'s> {
    of: Map<Value<'s>, Attr<'s>>,
    is_tpu: Map<Attr<'s>, bool>,
}

impl<'s> Tpus<'s> {
    fn note(&mut self, device: Attr<'s>, values: impl IntoIterator<Item = Value<'s>>) {
        let is_tpu = || device.as_str().and_then(DeviceName::parse).is_some_and(|name| name.is("TPU"));
        if *self.is_tpu.entry(device).or_insert_with(is_tpu) {
            self.of.extend(values.into_iter().map(|value| (value, device)));
        }
    }

    /// `op` is the node itself, or the op of an island. Returns whether a back edge got a device.
    fn visit(&mut self, node: Op<'s>, op: Op<'s>) -> bool {
        use Kind::*;
        let other_end = match op.kind() {
            NextIterationSink => op.operand(0).def(),
            NextIterationSource => op.result(1).users().first().copied(),
            ExecControlTrigger | ExecLoopCond | ExecSwitchN => return false,
            _ => None,
        };
        if other_end.is_some_and(|other| other.device() != op.device()) {
            return false;
        }
        if let Some(device) = op.attr(names::DEVICE).filter(|device| device.as_str() != Some("")) {
            self.note(device, node.results());
            return false;
        }
        let forwards = matches!(
            op.kind(),
            Identity | IdentityN | Shape | ExecEnter | ExecExit | ExecMerge | ExecSwitch | NextIterationSink
        );
        if !forwards {
            return false;
        }
        let Some(device) = self.common_device(op) else { return false };
        for (node, op) in std::iter::once((node, op)).chain(other_end.map(|source| (source, source))) {
            op.set_attr(names::DEVICE, device);
            self.note(device, node.results());
        }
        other_end.is_some()
    }

    fn common_device(&self, op: Op<'s>) -> Option<Attr<'s>> {
        let is_predicate = |value: Value| op.is(Kind::ExecSwitch) && value.def_of(Kind::ExecLoopCond).is_some();
        let data = op.operands().filter(|&value| value.ty().is_tensor() && !is_predicate(value));
        data.map(|value| self.of.get(&value).copied()).all_equal_value().ok()?
    }
}

fn colocate_splits(func: Func) -> Result<()> {
    for split in func.find_all(|op| op.is(Kind::Split) && op.device().is_none() && !op.has_attr(names::COLOCATION)) {
        let source = split.operand(1).def().and_then(Island::of).and_then(Island::wrapped);
        if let Some(group) = source.and_then(|source| source.attr(names::COLOCATION)) {
            split.set_attr(names::COLOCATION, group);
        }
    }
    Ok(())
}
