//! Leaves to TensorFlow's ordinary kernels a function that its runtime cannot compile.
//! ```text
//! tf.XlaLaunch(%x) {function = @f}   =>   tf.StatefulPartitionedCall(%x) {f = @f}     if @f has a ResizeBicubic
//! ```

use tf_dialect::prelude::*;
use tf_dialect::table::{Backend, KernelGap, kernel_gap};
use tf_transforms::calls::{Order, follow_calls};

/// Replaces the launch if it must, with a warning.
pub fn call_if_uncompilable(symbols: &SymbolTable, launch: Op) -> Result<()> {
    let Some(entry) = symbols.callee(launch, "function") else { return Ok(()) };
    let backend = if launch.str_attr(names::COMPILE_DEVICE_TYPE) == Some("GPU") { Backend::Gpu } else { Backend::Cpu };
    // What a JAX module calls back runs on the host.
    let funcs = follow_calls(symbols, [entry], Order::NearestFirst, |op, _| !op.is(Kind::XlaCallModule));
    // An op that is not TensorFlow's own may bring its kernels along.
    let gap_of = |op: Op| if op.kind().is_of(Dialect::Tf) { kernel_gap(op, backend) } else { None };
    let Some(obstacle) = funcs.iter().find_map(|func| func.find(|op| gap_of(op).is_some())) else { return Ok(()) };
    let cause = match gap_of(obstacle) {
        Some(KernelGap::Type(dtype)) => format!("has no XLA kernel for {} on a {backend} in TensorFlow", dtype.name()),
        _ => format!("has no XLA kernel for a {backend} in TensorFlow"),
    };
    if let Some(bound) = funcs.iter().find_map(|func| func.find(|op| op.kind().has(Traits::NEEDS_XLA))) {
        let mut error = obstacle.error(format_args!("{cause}, so no host program can run its cluster"));
        if bound != obstacle {
            error = error.note(bound.loc(), format_args!("this {} runs only compiled", bound.name()));
        }
        return Err(
            error.help("move it out of the compiled function, or use `bridge lower`, which needs no host program")
        );
    }
    obstacle.warn(format_args!("{cause}, so the host program runs its cluster without XLA"));

    // TensorFlow would follow any mark that is left, and fail.
    let call = Builder::before(launch).stateful_call(entry);
    let call = call.attrs(tf_transforms::edit::placement_attrs(launch)).without_attr(names::COMPILE_DEVICE_TYPE);
    launch.replace_with(call.operands(launch.operands()).results(launch.result_types()).build().results());
    for func in funcs {
        func.remove_attr(names::FUNCTION_MUST_COMPILE);
        func.walk(|op| {
            for name in [names::MUST_COMPILE, names::COMPILE_DEVICE_TYPE] {
                op.remove_attr(name);
            }
        });
    }
    Ok(())
}
