//! Merges each run of islands that are alive under the same conditions into one island.
//!
//! A node behind a Switch is dead when its branch is not taken, and an island is dead if any input is. So two islands
//! merge only if they depend, directly or through islands, on the same results of nodes that are not islands.

use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function("tf-executor-island-coarsening", "Merges neighbouring islands", run);

pub fn run(func: Func) -> Result<()> {
    for graph in func.find_all(|op| op.kind() == Kind::Graph).into_iter().rev() {
        let classes = liveness_classes(graph);
        let nodes: Vec<Op> = graph.body().ops().collect();
        let runs = nodes.chunk_by(|a, b| classes.get(a).is_some_and(|class| classes.get(b) == Some(class)));
        runs.filter(|islands| islands.len() > 1).for_each(merge);
    }
    Ok(())
}

/// Numbers the islands, so that two with the same number are alive under the same conditions.
fn liveness_classes(graph: Op) -> Map<Op, usize> {
    // A class is a set of classes, or stands for one result of another node. Class 0 is always alive.
    let mut sets: IndexSet<(Vec<usize>, Option<Value>)> = IndexSet::from_iter([(Vec::new(), None)]);
    let mut classes = Map::default();
    for island in graph.body().ops().filter(|node| node.kind() == Kind::Island) {
        let mut inputs = Vec::new();
        island.walk(|op| {
            for value in op.operands() {
                if let Some(node) = value.def().filter(|def| def.parent() == Some(graph)) {
                    let of_other_node = || sets.insert_full((Vec::new(), Some(value))).0;
                    inputs.push(classes.get(&node).copied().unwrap_or_else(of_other_node));
                }
            }
        });
        inputs.retain(|&class| class != 0);
        inputs.sort_unstable();
        inputs.dedup();
        classes.insert(island, if let [class] = inputs[..] { class } else { sets.insert_full((inputs, None)).0 });
    }
    classes
}

/// Replaces islands that follow each other in a graph with a single one.
pub fn merge<'s>(islands: &[Op<'s>]) {
    let members: Set<Op> = islands.iter().copied().collect();
    let control_of = |island: Op<'s>| island.result(island.num_results() - 1);
    let body = Block::new(islands[0].cx(), []);
    let inside = Builder::at_end(body).at(islands[0].loc());
    let controls = islands.iter().flat_map(|island| island.operands());
    let controls: IndexSet<Value> = controls.filter(|c| c.def().is_none_or(|def| !members.contains(&def))).collect();
    for &island in islands {
        island.set_operands([]);
        island.body().ops_without_terminator().for_each(|op| _ = inside.insert(op));
    }
    let is_inside = |op: Op| op.ancestor_in(body).is_some() || op.parent().is_some_and(|p| members.contains(&p));
    let (mut escaping, mut yielded) = (Vec::new(), Vec::new());
    for &island in islands {
        for (result, value) in island.results().zip(island.body().terminator().operands()) {
            result.replace_uses_if(value, |operand| is_inside(operand.op));
            if !result.is_unused() {
                escaping.push(result);
                yielded.push(value);
            }
        }
    }
    let types = escaping.iter().map(|result| result.ty()).chain([control_of(islands[0]).ty()]);
    inside.op(Kind::IslandYield).operands(yielded).build();
    let merged = Builder::before(islands[0]).op(Kind::Island).operands(controls).results(types).region([body]).build();
    escaping.iter().zip(merged.results()).for_each(|(old, new)| old.replace_all_uses(new));
    for &island in islands {
        control_of(island).replace_all_uses(control_of(merged));
        island.erase();
    }
    for user in control_of(merged).users().into_iter().collect::<IndexSet<Op>>() {
        let mut seen = false;
        let operands = user.operands().filter(|&v| v != control_of(merged) || !std::mem::replace(&mut seen, true));
        user.set_operands(operands);
    }
}
