//! Merges each run of islands that are alive under the same conditions into one island.
//!
//! A node behind a Switch is dead when its branch is not taken, and an island is dead if any input is. So two islands
//! merge only if they depend, directly or through islands, on the same results of nodes that are not islands.

use tf_dialect::prelude::*;

use crate::executor::merge_islands::merge;

pub const PASS: Pass = Pass::per_function("tf-executor-island-coarsening", "Merges neighbouring islands", run);

fn run(func: Func) -> Result<()> {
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
