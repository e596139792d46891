//! Communication between replicas.

use super::prelude::*;
use hlo::Groups;

family! { "collectives":
    XlaReplicaId => One(|op| Ok(op.b.replica_id().convert(S32))),
    CrossReplicaSum => One(|op| Ok(op.input(0)?.all_reduce(Binary::Add, groups(op, 1)?))),
    XlaAllReduce => One(all_reduce),
    XlaReduceScatter => One(reduce_scatter),
    AllToAll => One(all_to_all),
    CollectivePermute => One(permute),
    CollectiveAssignGroupV2 => Many(assign_group),
    CollectiveReduceV2 => One(collective_reduce),
    CollectiveGatherV2 => One(|op| Ok(op.ranked(0, 1..)?.all_gather(0, keyed_groups(op)?))),
}

/// From an operand with one row of replicas per group.
fn groups(op: Node, index: usize) -> Result<Groups> {
    let (_, [_, size]) = op.with_dims(index)?;
    let members = op.ints(index)?;
    if !members.is_empty() {
        require_all_replicas(op, members.len())?;
    }
    Ok(Groups {
        replicas: members.chunks(size.as_static()?.max(1) as usize).map(<[i64]>::to_vec).collect(),
        channel: None,
    })
}

fn require_all_replicas(op: Node, members: usize) -> Result<()> {
    let replicas = op.walk.options.replicas().unwrap_or(members);
    require!(
        members == replicas,
        "has {members} replicas in its groups, but the program has {replicas}";
        "put each replica in exactly one group"
    );
    Ok(())
}

/// Reduces with the op of a name; a mean is a sum that is then divided.
fn reduced<'a>(name: &str, groups: Groups, reduce: impl FnOnce(Binary, Groups) -> Value<'a>) -> Result<Value<'a>> {
    Ok(match (name, groups.replicas.first().map(|group| group.len() as i64)) {
        ("Add", _) => reduce(Binary::Add, groups),
        ("Mul", _) => reduce(Binary::Mul, groups),
        ("Min", _) => reduce(Binary::Min, groups),
        ("Max", _) => reduce(Binary::Max, groups),
        ("Mean", Some(size)) => reduce(Binary::Add, groups) / size,
        ("Mean", None) => refuse!("needs explicit groups to take a mean"),
        _ => refuse!("has the unknown reduction '{name}'"),
    })
}

fn all_reduce(op: Node) -> Result<Value> {
    let (x, mut groups) = (op.input(0)?, groups(op, 1)?);
    match op.str_attr("mode")? {
        "CrossReplica" => {}
        "CrossReplicaAndPartition" => groups.channel = Some(op.b.new_channel()),
        other => refuse!("has the unknown mode '{other}'"),
    }
    reduced(op.str_attr("reduce_op")?, groups, |merge, groups| x.all_reduce(merge, groups))
}

fn reduce_scatter(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let axis = op.axis(2, x.rank())?;
    reduced(op.str_attr("reduce_op")?, groups(op, 1)?, |merge, groups| x.reduce_scatter(merge, axis, groups))
}

fn all_to_all(op: Node) -> Result<Value> {
    let (x, groups, count) = (op.input(0)?, groups(op, 1)?, op.int_attr("split_count")?);
    require!(
        groups.replicas.iter().all(|group| group.len() as i64 == count),
        "splits into {count} parts, which is not its groups' size"
    );
    Ok(x.all_to_all(op.axis_attr("split_dimension", x.rank())?, op.axis_attr("concat_dimension", x.rank())?, groups))
}

fn permute(op: Node) -> Result<Value> {
    let (_, [count, _]) = op.with_dims(1)?;
    let pairs = op
        .pairs(1, count.as_static()? as usize)?
        .into_iter()
        .map(|(source, target)| [source, target].map(|replica| op.b.number(replica)))
        .collect_vec();
    if let (Some(&last), Some(replicas)) = (pairs.iter().flatten().max(), op.walk.options.replicas()) {
        require!(last < replicas as i64, "names replica {last}, but the program has {replicas}";
            "count replicas from 0");
    }
    Ok(op.input(0)?.collective_permute(&pairs))
}

/// The key serves only TensorFlow's runtime; XLA takes the groups themselves, in [`keyed_groups`].
fn assign_group(op: Node) -> Result<Vec<Value>> {
    let (assignment, [_, size]) = op.with_dims(0)?;
    let own_row = assignment.eq(op.scalar(1)?).select(assignment.indices(0), 0).reduce_max(&[0, 1]);
    let (key, groups) = (op.scalar(2)? + own_row, groups(op, 0)?);
    op.walk.assigned_groups.borrow_mut().insert(key.id(), groups);
    Ok(vec![op.b.size(S32, size), key])
}

/// The groups of the `CollectiveAssignGroupV2` that made the op's key, within each core. Any other key stands for one
/// group of the op's size, which also spans the cores.
fn keyed_groups(op: Node) -> Result<Groups> {
    if let Some(groups) = op.walk.assigned_groups.borrow().get(&op.input(2)?.id()) {
        return Ok(groups.clone());
    }
    // A key that is known only at run time could stand for any groups.
    op.constant(2)?;
    let size = op.int(1)?;
    require!((1..=tf_dialect::limits::REPLICAS as i64).contains(&size), "has a group of {size} replicas");
    require_all_replicas(op, size as usize)?;
    Ok(Groups { replicas: vec![(0..size).collect()], channel: Some(op.b.new_channel()) })
}

fn collective_reduce(op: Node) -> Result<Value> {
    let (x, groups) = (op.input(0)?, keyed_groups(op)?);
    let size = groups.replicas.first().map_or(1, Vec::len) as i64;
    let total = reduced(op.str_attr("merge_op")?, groups, |merge, groups| x.all_reduce(merge, groups))?;
    match op.str_attr("final_op")? {
        "Id" => Ok(total),
        "Div" => Ok(total / size),
        other => refuse!("has the unknown final op '{other}'"),
    }
}
