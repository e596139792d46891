//! Lets XLA keep a training loop's mirrored variables in the layout that its program prefers.
//! ```text
//! while {                                while {
//!   replicate {                            replicate {
//!                                            tf.TPUReshardVariables(%v, %key, %state)
//!     execute(%v, %key)            =>        execute(%v, %key)
//!   }                                      }
//! }                                      }
//!                                        replicate { tf.TPUReshardVariables(%v, "", %state) }
//! ```
//! `%state` remembers the current layout, so only the first iteration converts. A variable qualifies only if nothing
//! else in the loop can see it, and it is converted back after the loop.

use itertools::Itertools;
use proto::tensorflow::tpu::tpu_compile_metadata_proto::arg::EnableXlaSharding;
use tf_dialect::prelude::*;
use tf_dialect::types;
use tf_dialect::views::{Replicate, launch_of, launched};
use tpu_metadata::aliases;

use crate::launch::{key_of, metadata_of, set_metadata};

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-variable-runtime-reformatting",
    "Keeps variables in the TPU program's layout throughout a host loop",
    run,
);

/// A mirrored variable that only the TPU program uses.
struct Candidate<'s> {
    /// Its index among the execute's operands.
    operand: usize,
    /// From outside the loop: one for each replica, or one if it is packed.
    handles: Few<Value<'s>>,
}

fn run(func: Func) -> Result<()> {
    // An inner loop goes first, and then leaves two replicates in the outer one.
    for (number, host_loop) in func.ops_of(Kind::WhileRegion).into_iter().enumerate().rev() {
        let replicates = host_loop.region(1).entry().ops().flat_map(TfOp::all::<Replicate>);
        if let Ok(replicate) = replicates.exactly_one() {
            reformat(host_loop, replicate, &format!("{}_{number}", func.symbol()))?;
        }
    }
    Ok(())
}

fn reformat<'s>(host_loop: Op<'s>, replicate: Replicate<'s>, loop_name: &str) -> Result<()> {
    let cx = host_loop.cx();
    // The runtime cannot reshard for several cores.
    let [execute] = replicate.ops_of(Kind::TPUExecuteAndUpdateVariables)[..] else { return Ok(()) };
    let (Some(launch), Some((compile_launch, compile))) = (launch_of(execute), compilation_of(key_of(execute))) else {
        return Ok(());
    };
    let candidates = candidates(host_loop, replicate, execute);
    let first_cores = replicate
        .attr("devices")
        .and_then(|devices| Some((devices, devices.get(ir::Name::new(devices.cx(), &aliases::core(0)))?.as_array()?)));
    let Some((devices, first_cores)) = first_cores else {
        return Ok(());
    };
    if candidates.is_empty() || compile.num_results() != 2 {
        return Ok(());
    }
    let fingerprint = allow_resharding(compile, execute, &candidates)?;

    let state_type = types::resource(DType::String.tensor(cx, &[2]));
    let state_on = |(replica, &device): (usize, &Attr<'s>)| {
        let handle = Builder::before(host_loop).op(Kind::VarHandleOp).result(state_type).attr(names::DEVICE, device);
        let name = format!("VariablesFormatState_{fingerprint:x}_{loop_name}_{replica}");
        handle.attr("container", "").attr("shared_name", name).value()
    };
    let states: Few<Value> = first_cores.iter().enumerate().map(state_on).collect();
    let state = add_replicated_input(replicate, &states);
    let variables = candidates.iter().map(|candidate| execute.operand(candidate.operand)).collect_vec();
    let builder = Builder::before(launch.op());
    reshard(builder, launch.device(), &variables, compile_launch.result(1), state);

    let builder = Builder::after(host_loop);
    let no_program = Attr::dense_strings(DType::String.tensor(cx, &[3]), &[""]).expect("one string stands for all");
    let no_program = builder.constant_of(no_program);
    let body = Block::new(cx, []);
    let (mut replicated, mut packed) = (Vec::new(), Vec::new());
    let mut inputs = candidates.iter().map(|candidate| &candidate.handles).chain([&states]).enumerate().collect_vec();
    inputs.sort_by_key(|(_, handles)| handles.len() == 1);
    let mut args = states.iter().copied().cycle().take(inputs.len()).collect_vec();
    for (index, handles) in inputs {
        args[index] = body.add_arg(handles[0].ty());
        if handles.len() == 1 { &mut packed } else { &mut replicated }.extend(handles);
    }
    let inside = Builder::at_end(body).at(host_loop.loc());
    reshard(inside, launch.device(), &args[..candidates.len()], no_program, args[candidates.len()]);
    inside.effect(Kind::DeviceReturn, []);
    builder.replicate(replicate.n(), &replicated, &packed, body).attr("devices", devices).build();
    Ok(())
}

fn reshard(builder: Builder, device: &str, variables: &[Value], key: Value, state: Value) {
    builder.launch_around(
        device,
        builder.effect(Kind::TPUReshardVariables, variables.iter().copied().chain([key, state])),
    );
}

/// In the order of the execute's operands.
fn candidates<'s>(host_loop: Op<'s>, replicate: Replicate<'s>, execute: Op<'s>) -> Vec<Candidate<'s>> {
    let mirrored = replicate.attr(names::MIRRORED_VARIABLE_INDICES).and_then(Attr::as_ints).unwrap_or_default();
    let mirrored: Set<usize> = mirrored.into_iter().map(|index| index as usize).collect();
    let candidate = |(operand, handle): (usize, Value)| {
        // XLA does not reshard 64-bit types.
        if !handle.is_resource() || handle.subtype()?.element_bytes()? >= 8 {
            return None;
        }
        let arg = private_source(replicate.op(), handle)?;
        if arg.arg_of() != Some(replicate.body()) || !mirrored.contains(&arg.index()) {
            return None;
        }
        let from_outside = |outer| private_source(host_loop, outer).filter(|source| !source.is_defined_in(host_loop));
        Some(Candidate {
            operand,
            handles: replicate.operands_of(arg.index()).map(from_outside).collect::<Option<_>>()?,
        })
    };
    execute.operands().enumerate().filter_map(candidate).collect()
}

/// What `handle` is an Identity of within `scope`, if no value on the way has a second use there.
fn private_source<'s>(scope: Op<'s>, mut handle: Value<'s>) -> Option<Value<'s>> {
    loop {
        if handle.users().into_iter().filter(|&user| scope.contains(user)).count() != 1 {
            return None;
        }
        match handle.def_of(Kind::Identity).filter(|&identity| scope.contains(identity)) {
            Some(identity) => handle = identity.operand(0),
            None => return Some(handle),
        }
    }
}

/// Tells the compiler which arguments it may lay out freely. Returns the program's fingerprint.
fn allow_resharding(compile: Op, execute: Op, candidates: &[Candidate]) -> Result<u64> {
    let mut metadata = metadata_of(compile)?;
    let reads = execute.required("device_var_reads_indices", Attr::as_ints)?;
    let updates: Map<i64, i64> =
        reads.into_iter().zip(execute.required("device_var_updates_indices", Attr::as_ints)?).collect();
    for &Candidate { operand, .. } in candidates {
        let Some(arg) = metadata.args.get_mut(operand) else {
            bail!(compile, "has no metadata for argument {operand}")
        };
        arg.set_enable_xla_sharding(EnableXlaSharding::Allowed);
        arg.retval_index_for_sharding = updates.get(&(operand as i64)).map_or(-1, |&result| result as i32);
    }
    set_metadata(compile, &metadata);
    Ok(metadata.mlir_fingerprint)
}

/// Adds an input after the other replicated ones, and returns its argument.
fn add_replicated_input<'s>(replicate: Replicate<'s>, values: &[Value<'s>]) -> Value<'s> {
    let position = replicate.num_replicated_args();
    let mut replicated = replicate.operands().collect_vec();
    let packed = replicated.split_off(position * replicate.n());
    replicated.extend(values);
    replicate.set_inputs(&replicated, &packed);
    // Only this pass reads the indices, which the new argument would shift.
    replicate.remove_attr(names::MIRRORED_VARIABLE_INDICES);
    replicate.body().insert_arg(position, values[0].ty())
}

/// The launch of the `_TPUCompileMlir` that makes a program key, and that op.
fn compilation_of(key: Value) -> Option<(Op, Op)> {
    let launch = tf_transforms::edit::skip_identities(key).def()?;
    Some((launch, launched(launch, Kind::_TPUCompileMlir)?))
}
