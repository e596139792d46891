//! The passes that remove `tf_device` regions from a graph one kind at a time.
//!
//! With `legacy-graph-export`, the new islands stay whole, for [`super::break_up_islands`], and those that nothing
//! uses are fetched. Without it, they are split, and their ops note their branch for `opt_only::control_edges`.

use ir::Options;
use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::views::{Graph, Island, Replicate};

use super::device_regions::{copy_replica, nested_ids};
use super::islands::{add_controls, island_of, split};

const LEGACY: &str = "legacy-graph-export";

/// ```text
/// island { replicate([%a, %b] as %x) { tf.A(%x) } }   =>   island { tf.A(%a) }  island { tf.A(%b) }
/// ```
pub const REPLICATES: Pass =
    Pass::per_function_with_options("tf-replicate-to-island", "Gives each replica an island", &[LEGACY], replicates);

/// ```text
/// island { parallel_execute { tf.A }, { tf.B } }   =>   island { tf.A }  island { tf.B }
/// ```
pub const PARALLEL_EXECUTES: Pass = Pass::per_function_with_options(
    "tf-parallel-execute-to-islands",
    "Gives each region of a parallel_execute an island",
    &[LEGACY],
    parallel_executes,
);

/// ```text
/// launch on "CPU:0" { tf.A }   =>   tf.A {device = "CPU:0"}
/// ```
pub const LAUNCHES: Pass = Pass::per_function_with_options(
    "tf-launch-to-device-attribute",
    "Replaces launches with a device on each op",
    &[LEGACY],
    launches,
);

fn replicates(func: Func, options: Options) -> Result<()> {
    let legacy = options.flag(LEGACY, true)?;
    for (group, (island, op)) in islands_around(func, Kind::Replicate).into_iter().enumerate() {
        let replicate: Replicate = op.view().expect("a replicate");
        let copies: Vec<_> = (0..replicate.n()).map(|replica| copy_replica(replicate, replica)).try_collect()?;
        let branches = fork(island, copies);
        for (index, output) in island.outputs().enumerate() {
            output.replace_all_uses(branches[index % branches.len()].result(index / branches.len()));
        }
        join(island, &branches);
        if legacy {
            fetch_unused(island, &branches);
        } else {
            let outer = op.str_attr(names::PARALLEL_IDS);
            number_branches(&branches, outer, 'r', group);
        }
        island.erase();
    }
    Ok(())
}

fn parallel_executes<'s>(func: Func<'s>, options: Options) -> Result<()> {
    let legacy = options.flag(LEGACY, true)?;
    for (group, (island, op)) in islands_around(func, Kind::ParallelExecute).into_iter().enumerate() {
        let take = |block: Block<'s>| {
            let returned = block.terminator().operands().collect();
            block.terminator().erase();
            (block, returned)
        };
        let branches = fork(island, op.blocks().map(take).collect());
        let outputs = branches.iter().flat_map(|branch| branch.outputs());
        for (old, new) in island.outputs().zip(outputs) {
            old.replace_all_uses(new);
        }
        join(island, &branches);
        if legacy {
            fetch_unused(island, &branches);
        } else {
            let outer = op.str_attr(names::PARALLEL_IDS);
            number_branches(&branches, outer, 'p', group);
        }
        island.erase();
    }
    Ok(())
}

fn launches(func: Func, options: Options) -> Result<()> {
    tf_transforms::launches::run(func)?;
    if !options.flag(LEGACY, true)? {
        func.all::<Island>().into_iter().for_each(split);
    }
    Ok(())
}

/// The islands that wrap an op of one kind, each with that op.
fn islands_around<'s>(func: Func<'s>, kind: Kind) -> Vec<(Island<'s>, Op<'s>)> {
    let with_op = |island: Island<'s>| Some((island, island.wrapped().filter(|op| op.is(kind))?));
    func.all::<Island>().into_iter().filter_map(with_op).collect()
}

/// An island for each body and its results, with the control inputs of `island`.
fn fork<'s>(island: Island<'s>, bodies: Vec<(Block<'s>, Vec<Value<'s>>)>) -> Vec<Island<'s>> {
    let builder = Builder::before(island.op());
    bodies.into_iter().map(|(body, results)| island_of(builder, island.operands(), body, &results)).collect()
}

/// Makes what waits for `island` wait for all of the `branches` that replace it.
fn join(island: Island, branches: &[Island]) {
    if !island.control().is_unused() {
        let controls = branches.iter().map(|branch| branch.control());
        let all_done = island_of(Builder::before(island.op()), controls, Block::new(island.cx(), []), &[]);
        island.control().replace_all_uses(all_done.control());
    }
}

/// Marks each op with the branch that it is in, as [`nested_ids`] writes that, and gives it an island of its own.
fn number_branches(branches: &[Island], outer: Option<&str>, prefix: char, group: usize) {
    for (index, &branch) in branches.iter().enumerate() {
        let ids = Attr::of(branch.cx(), nested_ids(outer, prefix, group, index));
        for op in branch.body().ops() {
            op.set_attr(names::PARALLEL_IDS, ids);
        }
        split(branch);
    }
}

/// Keeps the branches that nothing uses alive, by making the graph around `island` wait for them.
fn fetch_unused(island: Island, branches: &[Island]) {
    if let Some(graph) = island.parent().and_then(Graph::of) {
        add_controls(graph.fetch(), branches.iter().filter(|branch| branch.is_unused()).map(|branch| branch.control()));
    }
}
