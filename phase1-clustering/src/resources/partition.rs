//! Reads and writes each core's part of a partitioned variable, in place of the whole.
//! ```text
//! %v = PartitionedInput(%v0, %v1)        %x = PartitionedInput(Read(%v0), Read(%v1))
//! %y = cluster_func(Read(%v))        =>  %y0, %y1 = PartitionedOutput(cluster_func(%x))
//! Assign(%v, %y)                         Assign(%v0, %y0); Assign(%v1, %y1)
//! ```

use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_transforms::edit::{assign, attrs_named, only_assignment};

use crate::prepare::check_input_count;

pub const PASS: Pass =
    Pass::per_function("tf-tpu-resource-partition", "Reads and writes partitioned variables core by core", run);

const LAYOUT: [&str; 2] = [names::XLA_SHARDING, "partition_dims"];

fn run(func: Func) -> Result<()> {
    let clusters = Vec::from_iter(func.ops_of(Kind::ClusterFunc).into_iter().filter(|op| op.flag(names::USE_SPMD)));
    for &cluster in &clusters {
        let outer = cluster.parent().filter(|parent| parent.is(Kind::ParallelExecute)).unwrap_or(cluster);
        let mut variables = Vec::new();
        for write in outer.results().filter_map(only_assignment) {
            if let Some(variable) = partitioned_variable(write) {
                partition_write(cluster, write, variable)?;
                variables.push(variable);
            }
        }
        for read in
            cluster.operands().filter_map(|operand| operand.def_of(Kind::ReadVariableOp)).collect::<IndexSet<Op>>()
        {
            if let Some(variable) = partitioned_variable(read) {
                partition_read(func, cluster, read, variable)?;
                variables.push(variable);
            }
        }
        variables.into_iter().filter(|variable| variable.is_unused()).for_each(Op::erase);
    }
    if !clusters.is_empty() {
        func.ops_of(Kind::ReadVariableOp).into_iter().for_each(read_first_copy);
    }
    Ok(())
}

/// Lets a read that only the host uses take the first core's copy.
fn read_first_copy(read: Op) {
    let for_host = || read.users().iter().all(|user| !user.is(Kind::ClusterFunc));
    if let Some(variable) = partitioned_variable(read).filter(|&variable| !is_cut(variable) && for_host()) {
        read.set_operand(0, variable.operand(0));
        if variable.is_unused() {
            variable.erase();
        }
    }
}

/// Whether the cores hold different parts of a `TPUPartitionedInputV2`, not copies.
pub fn is_cut(variable: Op) -> bool {
    variable.attr("partition_dims").and_then(Attr::as_ints).unwrap_or_default().iter().any(|&count| count > 1)
}

/// The partitioned input that a read or a write is of, if the types of its parts are known.
fn partitioned_variable(access: Op) -> Option<Op> {
    let known = |variable: &Op| variable.num_operands() > 0 && variable.operands().all(|part| part.subtype().is_some());
    access.operand(0).def_of(Kind::TPUPartitionedInputV2).filter(known)
}

fn part_type(handle: Value) -> Type {
    handle.subtype().expect("checked by partitioned_variable")
}

fn partition_write(cluster: Op, write: Op, variable: Op) -> Result<()> {
    let mut handles: Vec<Value> = variable.operands().collect();
    match cluster.int_attr(names::NUM_CORES_PER_REPLICA).filter(|cores| (1..=xla_sharding::MAX_DEVICES).contains(cores))
    {
        Some(cores) => {
            check_input_count(variable, cores, "cores")?;
            handles.resize(cores as usize, handles[0]);
        }
        None => ensure!(
            !variable.flag("is_packed"),
            variable,
            "is packed, but its cluster does not state num_cores_per_replica"
        ),
    }
    let b = Builder::before(write);
    let parts = b.op(Kind::TPUPartitionedOutputV2).operand(write.operand(1)).attrs(attrs_named(variable, &LAYOUT));
    let parts = parts.results(handles.iter().copied().map(part_type)).build();
    for (handle, part) in handles.into_iter().zip(parts.results()) {
        assign(b, handle, part).build();
    }
    write.erase();
    Ok(())
}

fn partition_read(func: Func, cluster: Op, read: Op, variable: Op) -> Result<()> {
    let (b, value) = (Builder::before(read), read.result(0));
    let parts: Vec<Value> =
        variable.operands().map(|handle| b.simple(Kind::ReadVariableOp, [handle], part_type(handle))).collect();
    // The host takes the first core's copy, which must then be the whole value.
    if let Some(host_op) = value.users().into_iter().find(|&user| user != cluster) {
        let help = "read the variable inside the cluster, and pass the host op the result";
        ensure!(!is_cut(variable), variable,
            "cuts {} over the cores, so {} on the host cannot read it", Source::of(value), host_op.name();
            "{help}");
        let handle = variable.operand(0);
        let device = tf_transforms::edit::device_of_argument(func, handle);
        let is_composite = device.and_then(Attr::as_str).is_some_and(|device| device.contains("COMPOSITE"));
        ensure!(!is_composite, variable,
            "has {} on a composite device, so {} on the host cannot read it", Source::of(value), host_op.name();
            "{help}");
        value.replace_uses_if(parts[0], |each| each.op != cluster);
    }
    let whole =
        b.at(variable.loc()).op(Kind::TPUPartitionedInputV2).operands(parts).attrs(attrs_named(variable, &LAYOUT));
    read.replace_with([whole.attrs(attrs_named(variable, &["is_packed"])).result(value.ty()).value()]);
    Ok(())
}
