//! Refuses a session graph in which two TPU clusters claim the same op at their edge.

use tf_dialect::prelude::*;

use super::coarsen::{Cluster, cluster_of, consumers, producers, wrapped};

/// `members` are the islands of `cluster`. Unlike in TensorFlow, a plain copy such as the read of a variable may feed
/// several clusters.
pub fn check_edges(graph: Op, cluster: Cluster, members: &IndexSet<Op>) -> Result<()> {
    use Kind::*;
    type Step<'s> = fn(Op<'s>) -> Few<Op<'s>>;
    let sides: [(Step, Step, [Kind; 3]); 2] = [
        (producers, consumers, [TPUReplicatedInput, TPUPartitionedInput, TPUPartitionedInputV2]),
        (consumers, producers, [TPUReplicatedOutput, TPUPartitionedOutput, TPUPartitionedOutputV2]),
    ];
    for (outwards, inwards, kinds) in sides {
        let (mut pending, mut seen) = (Vec::from_iter(members.iter().copied()), Set::default());
        while let Some(from) = pending.pop() {
            for island in outwards(from).into_iter().filter(|&island| seen.insert(island)) {
                let Some(edge) = wrapped(island).filter(|op| op.is(Identity) || kinds.contains(&op.kind())) else {
                    continue;
                };
                let is_foreign = |op: &Op| cluster_of(*op).is_some_and(|other| other != cluster);
                let foreign = inwards(island).into_iter().filter_map(wrapped).find(is_foreign);
                if let Some(foreign) = foreign
                    && !edge.is(Identity)
                {
                    return Err(conflict(graph, edge, cluster, foreign));
                }
                if cluster_of(edge).is_none() {
                    pending.push(island);
                }
            }
        }
    }
    Ok(())
}

fn conflict(graph: Op, edge: Op, cluster: Cluster, foreign: Op) -> Error {
    let name = |cluster: Cluster| cluster.map_or("one with no name".to_owned(), |name| format!("'{name}'"));
    let (first, second) = (name(cluster), name(cluster_of(foreign).flatten()));
    let node = edge.loc().node_name().map(|node| format!(" (node '{node}')")).unwrap_or_default();
    let error = graph
        .loc()
        .error(format_args!("{}{node} is at the edge of two TPU clusters, {first} and {second}", edge.name()));
    let error = error.note(edge.loc(), "it is here").note(foreign.loc(), format_args!("this is in {second}"));
    error.help("give each TPU computation its own inputs and outputs, or give its ops the same _tpu_replicate")
}
