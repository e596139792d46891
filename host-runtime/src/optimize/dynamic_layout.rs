//! Lets the compiler choose the layout of the inputs that come from a host iterator, and copies them to the TPU in it.
//! ```text
//! %key = compile                        %key = compile
//! %x = tf.IteratorGetNext         =>    %layout = tf.TPUGetLayoutOp(%key)
//! execute(%x, %key)                     execute(tf.TPUCopyWithLayout(tf.IteratorGetNext, %layout), %key)
//! ```

use std::cell::LazyCell;

use proto::tensorflow::tpu::TpuCompileMetadataProto;
use proto::xla::op_sharding;
use tf_dialect::prelude::*;
use tf_dialect::views::{Launch, Replicate, launch_of};
use tf_transforms::aliases::{Aliases, Passthroughs};
use tpu_metadata::DeviceName;

use crate::launch::{key_of, metadata_of, set_metadata};

/// Runs only if [`Optimizations`](crate::Optimizations) asks for it.
pub const PASS: Pass =
    Pass::module("tf-tpu-dynamic-layout-pass", "Copies iterator inputs to the TPU in the compiler's layout", run);

fn run(module: Module) -> Result<()> {
    let passthroughs = Passthroughs::of(module);
    let mut has_copied = false;
    for func in module.funcs() {
        let aliases = LazyCell::new(|| Aliases::new(&passthroughs, func));
        for compile in func.ops_of(Kind::_TPUCompileMlir) {
            let Some((launch, executes)) = launch_of(compile).and_then(|launch| Some((launch, executes_of(launch)?)))
            else {
                continue;
            };
            let mut metadata = metadata_of(compile)?;
            let mut changed = false;
            for (core, execute) in executes.into_iter().enumerate() {
                for (operand, arg) in
                    arguments_of(&metadata, core).into_iter().take(execute.num_operands() - 1).enumerate()
                {
                    if copy_with_layout(launch, execute, operand, |value| is_host_input(func, &aliases, value))
                        .is_some()
                    {
                        metadata.args[arg].unrestricted_layout = true;
                        changed = true;
                    }
                }
            }
            if changed {
                set_metadata(compile, &metadata);
                has_copied = true;
            }
        }
    }
    if !has_copied {
        Loc::unknown()
            .warn("dynamic layout changed nothing: no TPU program takes a value straight from an iterator on a CPU");
    }
    Ok(())
}

/// The launched TPUExecute of each core, if nothing else uses the programs.
fn executes_of<'s>(compile: Launch<'s>) -> Option<Vec<Op<'s>>> {
    let only_user = |key: Value<'s>| {
        let user = key.only_use()?.op;
        if user.is(Kind::TPUExecute) && launch_of(user).is_some() { Some(user) } else { None }
    };
    compile.results().skip(1).map(only_user).collect()
}

/// The indices of the arguments that one core takes.
fn arguments_of(metadata: &TpuCompileMetadataProto, core: usize) -> Vec<usize> {
    let is_elsewhere = |index: &usize| {
        let maximal =
            metadata.args[*index].sharding.as_ref().filter(|sharding| sharding.r#type() == op_sharding::Type::Maximal);
        maximal.is_some_and(|sharding| sharding.tile_assignment_devices != [core as i64])
    };
    (0..metadata.args.len()).filter(|index| !is_elsewhere(index)).collect()
}

/// Whether `value` comes from an iterator that is surely on a CPU.
fn is_host_input<'s>(func: Func<'s>, aliases: &Aliases<'s>, value: Value<'s>) -> bool {
    let is_on_cpu = |handle: Value| {
        let device = match handle.def() {
            Some(op) if op.num_operands() > 0 || op.num_results() > 1 => return true,
            Some(op) => op.attr(names::DEVICE),
            None => tf_transforms::edit::device_of_argument(func, handle),
        };
        device.and_then(|device| DeviceName::parse(device.as_str()?)).is_some_and(|name| name.is("CPU"))
    };
    let iterator = value.def_of(Kind::IteratorGetNext).map(|next| next.operand(0));
    iterator.is_some_and(|iterator| {
        !aliases.is_unknown(iterator) && aliases.aliases_of(iterator).into_iter().all(is_on_cpu)
    })
}

/// Copies one operand of `execute`, if it is a host input in every replica.
fn copy_with_layout<'s>(
    compile: Launch<'s>,
    execute: Op<'s>,
    operand: usize,
    is_host_input: impl Fn(Value<'s>) -> bool,
) -> Option<()> {
    let (launch, value) = (launch_of(execute)?, execute.operand(operand));
    let replicate = execute.enclosing(Kind::Replicate).and_then(Replicate::of);
    // Each use that gets a copy, with the device to copy to; and the op that the copies go before.
    let (targets, position): (Few<(Use, Attr)>, Op) =
        match replicate.filter(|replicate| value.is_defined_in(replicate.op())) {
            None => {
                let target = (Use { op: execute, index: operand }, launch.attr(names::DEVICE)?);
                ([target].into_iter().collect(), launch.op())
            }
            Some(replicate) if value.arg_of() == Some(replicate.body()) && !replicate.contains(compile.op()) => {
                value.only_use()?;
                let target = |(replica, index)| {
                    Some((Use { op: replicate.op(), index }, replicate.replica_device(launch.device(), replica)?))
                };
                (replicate.operand_range(value.index()).enumerate().map(target).collect::<Option<_>>()?, replicate.op())
            }
            Some(_) => return None,
        };
    if !targets.iter().all(|(target, _)| is_host_input(target.get())) {
        return None;
    }

    let layout = Builder::after(compile.op()).op(Kind::TPUGetLayoutOp).operand(key_of(execute));
    let layout = layout
        .result(DType::I64.tensor(compile.cx(), &[DYNAMIC]))
        .attr("index", operand as i64)
        .attr("is_output", false)
        .value();
    for (target, device) in targets {
        let copy = Builder::before(position).op(Kind::TPUCopyWithLayout).operands([target.get(), layout]);
        target.set(copy.result(target.get().ty()).attr(names::DEVICE, device).value());
    }
    Some(())
}
