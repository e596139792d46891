//! Gathers the ops of a block that have the same `_replication_info` into a `tf_device.cluster`.
//! ```text
//! TPUReplicateMetadata {"c", num_replicas = 2}       tf_device.replicate([%a, %b] as %x) {n = 2} {
//! %x = TPUReplicatedInput(%a, %b)                =>    tf_device.cluster { %y = Neg(%x) } {"c"}
//! %y = Neg(%x) {"c"}                                 }
//! TPUReplicatedOutput(%y)
//! ```
//! The cluster takes the place of its last op. An op in between that depends on the cluster, for a value or through a
//! side effect, moves after it. Those dependencies are kept up to date as clusters form, so two clusters that share a
//! variable stay in program order.

use tf_dialect::prelude::*;
use tf_transforms::effects::may_have_effects;
use tf_transforms::side_effects::ModuleEffects;

use super::position::ops_to_move_after;
use super::{clean_attributes, replicate};
use crate::order::{Dependencies, move_all_after};

pub const PASS: Pass =
    Pass::module("tf-tpu-cluster-formation", "Gathers the ops of each TPU computation into a replicated cluster", run);

fn run(module: Module) -> Result<()> {
    let effects = ModuleEffects::new(module);
    module
        .change_each_func(|func| {
            let mut blocks = IndexSet::default();
            let mut boundaries = Vec::new();
            func.walk(|op| match op.kind() {
                // Constants are merged and moved without regard to their attributes, so their marks mean nothing.
                Kind::Const => op.set_dictionary(clean_attributes::without_marks(op.dictionary())),
                Kind::TPUReplicateMetadata => {
                    blocks.insert(op.block());
                }
                Kind::TPUReplicatedInput | Kind::TPUReplicatedOutput => boundaries.push(op),
                _ => {}
            });
            let order = blocks.iter().any(|&block| has_effect_amid_cluster(block)).then(|| effects.analyze(func));
            for block in blocks {
                form_clusters(block, &mut Dependencies::new(block, order.as_ref()))?;
            }
            boundaries.into_iter().rev().filter(|op| !op.is_erased()).try_for_each(remove_boundary)
        })
        .map(drop)
}

/// Whether the order of effects may bear on what moves. It does not if each cluster's ops have among them no op of
/// another, and no op with effects that could depend on them.
fn has_effect_amid_cluster(block: Block) -> bool {
    let (mut begun, mut uninterrupted, mut has_had_effects) = (Set::default(), None, false);
    for op in block.ops().filter(|op| !op.is(Kind::TPUReplicateMetadata)) {
        let cluster =
            op.attr(names::REPLICATION_INFO).filter(|_| op.str_attr(names::COMPILE_DEVICE_TYPE) == Some("TPU"));
        let has_effects = || op.num_regions() > 0 || may_have_effects(op);
        let may_depend = || has_had_effects || op.num_operands() > 0 || op.num_regions() > 0;
        match cluster {
            Some(_) if cluster == uninterrupted => has_had_effects = has_had_effects || has_effects(),
            Some(cluster) if begun.insert(cluster) => (uninterrupted, has_had_effects) = (Some(cluster), has_effects()),
            Some(_) => return true,
            None if has_effects() && may_depend() => uninterrupted = None,
            None => {}
        }
    }
    false
}

fn form_clusters<'s>(block: Block<'s>, dependencies: &mut Dependencies<'_, 's>) -> Result<()> {
    let metadata = take_metadata(block)?;
    for (name, members) in members_by_cluster(block)? {
        let Some(&metadata) = metadata.get(&name) else {
            members[0].warn(format_args!("belongs to the cluster {name}, which has no TPUReplicateMetadata"));
            continue;
        };
        let dependents = ops_to_move_after(&members, dependencies)?;
        let cluster = tf_transforms::edit::wrap(Builder::after(members[members.len() - 1]), Kind::Cluster, &members);
        move_all_after(cluster, dependents);
        cluster.set_loc(metadata.loc());
        let terminator = cluster.body().terminator();
        clean_attributes::strip_placement(cluster.find_all(|op| op != cluster && op != terminator), |attrs| attrs);
        let stated = metadata.attrs().filter(|(name, _)| !matches!(name.as_str(), "name" | "num_replicas"));
        for (name, value) in stated {
            cluster.set_attr(name, value);
        }
        dependencies.merge(&members, replicate::replicate(cluster, metadata)?);
    }
    Ok(())
}

/// Erases each `TPUReplicateMetadata`, and returns it under its cluster's name.
fn take_metadata(block: Block) -> Result<Map<Attr, Op>> {
    let mut found = Map::default();
    for op in block.ops().filter(|op| op.is(Kind::TPUReplicateMetadata)) {
        let Some(name) =
            op.attr(names::REPLICATION_INFO).filter(|name| name.as_str().is_some_and(|name| !name.is_empty()))
        else {
            bail!(op, "does not name its cluster"; "give it the '{}' of the cluster's ops", names::TPU_REPLICATE);
        };
        if let Some(other) = found.insert(name, op) {
            let error = op.error(format_args!("describes the cluster {name} a second time"));
            return Err(error
                .note(other.loc(), "the first is here")
                .help("remove one, or give the clusters different names"));
        }
        op.erase();
    }
    Ok(found)
}

/// The ops of each cluster, in program order.
fn members_by_cluster(block: Block) -> Result<IndexMap<Attr, Vec<Op>>> {
    let (mut clusters, mut device_types) = (IndexMap::<Attr, Vec<Op>>::default(), IndexSet::default());
    for op in block.ops() {
        let (name, device_type) = (op.attr(names::REPLICATION_INFO), op.str_attr(names::COMPILE_DEVICE_TYPE));
        match (name, device_type) {
            (Some(name), _) if name.as_bytes().is_none_or(<[u8]>::is_empty) => {
                bail!(op, "has an empty '{}'", names::REPLICATION_INFO)
            }
            (None, None | Some("")) => continue,
            (_, Some(other)) if !["", "CPU", "GPU", "TPU"].contains(&other) => {
                bail!(op, "is compiled for '{other}'"; "the device types are CPU, GPU and TPU")
            }
            (Some(_), None) | (None, Some("TPU")) => {
                bail!(op, "has only one of '{}' and '{}'", names::REPLICATION_INFO, names::COMPILE_DEVICE_TYPE;
                    "give it both, or neither");
            }
            (Some(name), Some("TPU")) => clusters.entry(name).or_default().push(op),
            _ => {}
        }
        device_types.extend(device_type.filter(|device_type| !device_type.is_empty()));
    }
    if let (Some(parent), 2..) = (block.parent_op(), device_types.len()) {
        bail!(parent, "mixes ops compiled for {} and for {}", device_types[0], device_types[1];
            "put them in separate functions");
    }
    Ok(clusters)
}

/// Removes a replicated input or output that no `tf_device.replicate` took over.
fn remove_boundary(op: Op) -> Result<()> {
    let is_marked = |def: &Op| def.is_tf() && def.has_attr(names::REPLICATION_INFO);
    if let Some(lost) = op.operands().filter_map(Value::def).find(is_marked)
        && op.is(Kind::TPUReplicatedOutput)
    {
        let cluster = lost.str_attr(names::REPLICATION_INFO).unwrap_or_default();
        bail!(lost, "belongs to the cluster '{cluster}', which has no TPUReplicateMetadata";
            "check that the cluster's ops and its TPUReplicateMetadata have the same _tpu_replicate");
    }
    if op.num_operands() == 1 && op.num_results() == 1 {
        op.result(0).replace_all_uses(op.operand(0));
    }
    if let Some(user) = op.users().first() {
        let error = op.error("is used, but belongs to no replicated cluster").note(user.loc(), "the use is here");
        return Err(
            error.help("check that the cluster's ops and its TPUReplicateMetadata have the same _tpu_replicate")
        );
    }
    op.erase();
    Ok(())
}
