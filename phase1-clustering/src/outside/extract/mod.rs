//! Runs the marked ops in the middle of a cluster on the host, beside the cluster.
//! ```text
//! tf_device.cluster {             tf_device.parallel_execute {
//!   %b = B(%a) {outside}      =>    tf_device.launch { SendFromHost(B(RecvAtHost)) }
//!   C(%b)                         }, {
//! }                                 tf_device.cluster { C(_XlaHostComputeMlir(%a)) }
//!                                 }
//! ```
//! Control flow around a marked op gets a twin on the host, which the device steers by sending its predicate.

mod cases;
mod channels;
mod control_flow;
mod groups;
mod per_core;

use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_transforms::edit::retain_yielded;

use super::{clusters_with_marks, is_marked, open_shapes, unmark};
use channels::Channels;

pub const PASS: Pass = Pass::module(
    "tf-extract-outside-compilation",
    "Runs the remaining host ops beside their cluster, with transfers",
    run,
);

fn run(module: Module) -> Result<()> {
    // Keys must differ throughout the module.
    let mut next_key = 0;
    for func in module.funcs() {
        let marked = super::marked_in(func.op());
        let mut clusters: Vec<Op> = func.ops_of(Kind::Cluster).into_iter().filter(|&op| !is_marked(op)).collect();
        if let Some(&inner) = marked.iter().find(|op| op.ancestors().any(is_marked)) {
            bail!(inner, "is marked for outside compilation inside an op that is marked too"; "mark only the outer op");
        }
        if !marked.is_empty() {
            for cluster in clusters_with_marks(func) {
                // No round trip is needed to tell XLA the shapes of values that the device never uses.
                let infers_shapes = !open_shapes::stay_on_host(cluster);
                extract(cluster, infers_shapes, &mut next_key)?;
            }
            // Outside a cluster, a mark asks for what is so already.
            for op in marked {
                op.remove_attr(names::OUTSIDE_COMPILATION);
            }
            clusters = func.ops_of(Kind::Cluster);
        }
        clusters.into_iter().try_for_each(check_results)?;
    }
    Ok(())
}

/// What a cluster still returns comes from the device.
fn check_results(cluster: Op) -> Result<()> {
    let is_unheld = |value: &Value| matches!(value.dtype(), DType::String | DType::Resource);
    let Some(value) = cluster.body().terminator().operands().find(is_unheld) else { return Ok(()) };
    let (source, dtype) = (Source::of(value), value.dtype().name());
    let error =
        cluster.loc().error(format_args!("the device must hand {source} to the host, but XLA cannot hold a {dtype}"));
    Err(error
        .note(source.place.clone(), "it is made here")
        .help("make it outside the TPU computation, or under outside compilation"))
}

fn extract(cluster: Op, infers_shapes: bool, next_key: &mut usize) -> Result<()> {
    let marked = cluster.find_all(|op| op != cluster && is_marked(op));
    let per_core = marked.iter().any(|op| op.has_attr(names::PER_CORE));
    if let Some(odd) = marked.iter().find(|op| per_core && !op.has_attr(names::PER_CORE)) {
        bail!(odd, "uses plain outside compilation in a cluster that also maps it over the cores";
            "use one kind in each cluster");
    }
    let host = Block::new(cluster.cx(), []);
    let end = Builder::at_end(host).at(cluster.loc()).effect(Kind::DeviceReturn, []);
    let mut channels = Channels::new(cluster, Builder::before(end), per_core, infers_shapes, next_key)?;
    control_flow::make_twins(&mut channels, cluster)?;
    groups::move_to_host(&mut channels, cluster.body(), end)?;
    channels.finish();
    host.ops().for_each(unmark);
    check_nothing_else_crosses(cluster, host)?;

    // What the host makes and the cluster only returns comes straight from the host.
    let returned: Vec<Value> = cluster.body().terminator().operands().collect();
    let from_host = |index: usize| returned.get(index).is_some_and(|value| value.block() == Some(host));
    let mut host_results: Vec<Value> = cluster.results().filter(|result| from_host(result.index())).collect();
    let position: Map<Op, usize> = host.ops().zip(0..).collect();
    host_results.sort_by_key(|result| returned[result.index()].def().map(|def| position[&def]));
    end.set_operands(host_results.iter().map(|result| returned[result.index()]));

    let b = Builder::before(cluster);
    let launch = b
        .op(Kind::Launch)
        .attr(names::DEVICE, crate::hosts::host_device(cluster, 0)?)
        .results(end.operand_types())
        .region([host])
        .build();
    for (old, new) in host_results.iter().zip(launch.results()) {
        old.replace_all_uses(new);
    }
    let mut parts = vec![launch];
    if per_core {
        parts.extend(per_core::launches_for_other_cores(cluster, launch)?);
    }
    parts.push(retain_yielded(cluster, |index| !from_host(index)));
    run_in_parallel(&parts);
    Ok(())
}

/// Transfers carry only numbers, so any other value must stay on the side that made it.
fn check_nothing_else_crosses(cluster: Op, host: Block) -> Result<()> {
    let crossing = |user: Op, value: Value, to: &str| {
        let error = user.error(format_args!(
            "runs on the {to} and uses {}, but a {} cannot be sent there",
            Source::of(value),
            value.dtype().name()
        ));
        error.note(value.loc(), "the value is made here").help("put both ops under outside compilation, or neither")
    };
    for op in host.ops() {
        op.try_walk(|user| {
            user.operands()
                .find(|value| value.is_defined_in(cluster))
                .map_or(Ok(()), |value| Err(crossing(user, value, "host")))
        })?;
    }
    let on_host = |value: &Value| value.def().is_some_and(|def| def.ancestor_in(host).is_some());
    cluster.body().ops_without_terminator().try_for_each(|op| {
        op.try_walk(|user| user.operands().find(on_host).map_or(Ok(()), |value| Err(crossing(user, value, "device"))))
    })
}

/// Puts neighboring ops each in a region of a `tf_device.parallel_execute`.
fn run_in_parallel(parts: &[Op]) {
    let blocks: Vec<Block> = parts.iter().map(|_| Block::new(parts[0].cx(), [])).collect();
    let results = || parts.iter().flat_map(|part| part.results());
    let new = Builder::after(parts[parts.len() - 1]).op(Kind::ParallelExecute).results(results().map(Value::ty));
    let parallel = blocks.iter().fold(new, |new, &block| new.region([block])).build();
    for (inner, outer) in results().zip(parallel.results()) {
        inner.replace_all_uses(outer);
    }
    for (part, block) in parts.iter().zip(blocks) {
        part.move_to_end(block);
        Builder::after(*part).effect(Kind::DeviceReturn, part.results());
    }
}
