//! Gives each op of an island its own island, with control edges that keep all that the island promised: its ops
//! start after its inputs, ops with effects keep their order, and whatever used the island waits for all of them.
//! ```text
//! %r, %c = island(%in) {             %c0 = island(%in) wraps tf.Write(%v)
//!   tf.Write(%v)               =>    %r, %c = island(%c0) wraps tf.Read(%v)
//!   yield tf.Read(%v)
//! }
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::Island;
use tf_transforms::side_effects::{ModuleEffects, SideEffects};

use super::islands::{add_controls, dissolve, fill_if_empty, graph_of, join, wrap};

pub const PASS: Pass =
    Pass::module("tf-executor-break-up-islands", "Gives each op its own island, keeping the order of effects", run);

fn run(module: Module) -> Result<()> {
    let effects = ModuleEffects::new(module);
    module
        .change_each_func(|func| {
            let graph = graph_of(func)?;
            let islands = || graph.body().ops().filter_map(Island::of);
            let whole: Vec<Island> = islands().filter(|&island| !fill_if_empty(island)).collect();
            if !whole.is_empty() {
                break_up_all(&effects.analyze(func), &whole);
            }
            let fetched: Set<Value> = graph.fetch().operands().collect();
            let controls = islands().filter(|&island| is_stateful_control_flow(island)).map(Island::control);
            add_controls(graph.fetch(), controls.filter(|control| !fetched.contains(control)));
            Ok(())
        })
        .map(drop)
}

fn break_up_all<'s>(order: &SideEffects<'s>, islands: &[Island<'s>]) {
    // Last first, so that each island's users are single ops by the time they learn to wait for it.
    let mut waits = IndexMap::<Op, Few<Value>>::default();
    for &island in islands.iter().rev() {
        break_up(order, island, &mut waits);
    }
    for (node, controls) in waits {
        let mut sources: Set<Op> = node.operands().filter_map(Value::def).collect();
        add_controls(
            node,
            controls.into_iter().rev().filter(|control| control.def().is_some_and(|def| sources.insert(def))),
        );
    }
}

fn break_up<'s>(order: &SideEffects<'s>, island: Island<'s>, waits: &mut IndexMap<Op<'s>, Few<Value<'s>>>) {
    let builder = Builder::before(island.op());
    let as_one = |controls: Vec<Value<'s>>| {
        if controls.len() > 1 { Some(join(builder, controls)) } else { controls.first().copied() }
    };
    // A value that the island only passes on made it wait for that value's node.
    let passed_on = island.yielded().operands().filter_map(Value::def).filter(|def| def.parent() != Some(island.op()));
    let start = as_one(island.operands().chain(passed_on.filter_map(|node| node.results().next_back())).collect());

    let mut controls = Map::<Op, Value>::default();
    let mut parts = Set::<Op>::default();
    // The new islands that no other one follows.
    let mut last = Vec::new();
    let mut followed = Set::<Value>::default();
    for op in island.body().ops_without_terminator() {
        let mut earlier: Few<Value> = order.predecessors(op).iter().map(|other| controls[other]).collect();
        let inputs: Few<Island> =
            op.operands().filter_map(Value::def).filter(|def| parts.contains(def)).filter_map(Island::of).collect();
        followed.extend(&earlier);
        followed.extend(inputs.iter().filter(|&&input| !is_stateful_control_flow(input)).map(|input| input.control()));
        if earlier.is_empty() && inputs.is_empty() {
            earlier.extend(start);
        }
        let part = wrap(builder, earlier, op);
        controls.insert(op, part.control());
        parts.insert(part.op());
        last.push(part.control());
    }
    last.retain(|control| !followed.contains(control));
    let end = as_one(last).expect("nothing follows the last op");

    island.control().replace_all_uses(end);
    for user in island.outputs().flat_map(Value::users) {
        let node = user.ancestor_in(island.block()).expect("a graph's values stay in it");
        waits.entry(node).or_default().push(end);
    }
    dissolve(island);
}

/// The runtime may inline its branches, and then runs their effects only if a control edge asks for them.
fn is_stateful_control_flow(island: Island) -> bool {
    island
        .wrapped()
        .is_some_and(|op| matches!(op.kind(), Kind::If | Kind::Case | Kind::While) && !op.flag("is_stateless"))
}
