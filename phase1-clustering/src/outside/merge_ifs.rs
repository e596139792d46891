//! Merges the `IfRegion`s of a cluster that test the same value, so that the host is told that value only once.
//! ```text
//! if (%p) { A } else { B }; C; if (%p) { D } else { E }   =>   if (%p) { A; D } else { B; E }; C
//! ```
//! The merged op stands where the last stood. What depends on an earlier one moves after it, so a later one that
//! needs such an op cannot join.

use tf_dialect::prelude::*;
use tf_transforms::side_effects::ModuleEffects;

use crate::order::{Dependencies, move_all_after, ops_between};

pub const PASS: Pass =
    Pass::module("tf-merge-control-flow", "Merges the IfRegions of a cluster that have the same predicate", run);

fn run(module: Module) -> Result<()> {
    let mut effects = None;
    for func in module.funcs() {
        // Merging two ops brings the ops in their branches together, and so can allow more.
        let mut changed = true;
        while changed {
            let groups = groups(func);
            if groups.is_empty() {
                break;
            }
            let effects = effects.get_or_insert_with(|| ModuleEffects::new(module)).analyze(func);
            let mut blocks = Map::default();
            changed = false;
            for ifs in groups {
                let block = ifs[0].block();
                changed |=
                    merge_group(&ifs, blocks.entry(block).or_insert_with(|| Dependencies::new(block, Some(&effects))));
            }
        }
    }
    Ok(())
}

/// The ops that share a block and a predicate with another; inner blocks come first.
fn groups(func: Func) -> Vec<Vec<Op>> {
    let mut found = IndexMap::<(Block, Value), Vec<Op>>::default();
    for op in func.ops_of(Kind::Cluster).into_iter().flat_map(|cluster| cluster.ops_of(Kind::IfRegion)) {
        if !super::is_marked(op) {
            found.entry((op.block(), op.operand(0))).or_default().push(op);
        }
    }
    let mut groups: Vec<Vec<Op>> = found.into_values().filter(|ifs| ifs.len() > 1).collect();
    groups.sort_by_cached_key(|ifs| std::cmp::Reverse(ifs[0].ancestors().count()));
    groups
}

fn merge_group<'s>(mut ifs: &[Op<'s>], dependencies: &mut Dependencies<'_, 's>) -> bool {
    let mut changed = false;
    while let [first, .., last] = *ifs {
        let (mut count, mut dependents) = (0, Set::default());
        let mut members = Set::default();
        for op in ops_between(first, last) {
            let needs = dependencies.of(op);
            let follows_dependent = needs.iter().any(|earlier| dependents.contains(earlier));
            if op == ifs[count] && follows_dependent {
                break;
            } else if op == ifs[count] {
                members.insert(op);
                count += 1;
            } else if follows_dependent || needs.iter().any(|earlier| members.contains(earlier)) {
                dependents.insert(op);
            }
        }
        let members;
        (members, ifs) = ifs.split_at(count);
        if count > 1 {
            let after = dependencies.dependents_between(members);
            let merged = merge(members);
            move_all_after(merged, after);
            dependencies.merge(members, merged);
            changed = true;
        }
    }
    changed
}

fn merge<'s>(ifs: &[Op<'s>]) -> Op<'s> {
    let last = ifs[ifs.len() - 1];
    let branches = [Block::new(last.cx(), []), Block::new(last.cx(), [])];
    let (mut results, mut yielded) = (Vec::new(), [Vec::new(), Vec::new()]);
    for &op in ifs {
        for (block, branch) in op.blocks().zip(branches) {
            for inner in block.ops_without_terminator() {
                inner.move_to_end(branch);
            }
        }
    }
    let terminators: Set<Op> = ifs.iter().flat_map(|op| op.blocks()).map(Block::terminator).collect();
    for (op, result) in ifs.iter().flat_map(|&op| op.results().map(move |result| (op, result))) {
        let inner: Few<Value> = op.blocks().map(|block| block.terminator().operand(result.index())).collect();
        for each in result.uses() {
            let side = |side: &usize| {
                each.op.ancestor_in(branches[*side]).is_some()
                    || (terminators.contains(&each.op)
                        && each.op.parent().is_some_and(|parent| parent.region(*side).entry() == each.op.block()))
            };
            if let Some(side) = (0..2).find(side) {
                each.set(inner[side]);
            }
        }
        if !result.is_unused() {
            results.push(result);
            for (values, value) in yielded.iter_mut().zip(inner) {
                values.push(value);
            }
        }
    }
    for (branch, values) in branches.into_iter().zip(yielded) {
        Builder::at_end(branch).at(last.loc()).effect(Kind::Yield, values);
    }
    let new = Builder::before(last)
        .op_like(ifs[0])
        .attr("is_stateless", ifs.iter().all(|op| op.flag("is_stateless")))
        .operand(last.operand(0));
    let merged =
        new.results(results.iter().map(|result| result.ty())).region([branches[0]]).region([branches[1]]).build();
    for (old, new) in results.into_iter().zip(merged.results()) {
        old.replace_all_uses(new);
    }
    ifs.iter().copied().for_each(Op::erase);
    merged
}
