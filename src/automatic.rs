//! Finds the clusters of a graph with no marks for compilation.

use ir::Driver;
use phase1_clustering::split::{self, Reason, Runner, Split};
use phase2_lowering::{Options, blames_the_graph};
use tf_dialect::calls::with_callees;
use tf_dialect::prelude::*;
use tf_graph::Variable;

use crate::metrics::is_product;
use crate::{LoweringOptions, Pipeline, TfProgram};

/// If nothing is marked for compilation, moves into marked functions all of the entry function, or what needs no host.
/// The result is empty unless it had to be split.
pub(crate) fn mark_if_unmarked<'s>(
    driver: &Driver,
    program: TfProgram<'s>,
    pipeline: Pipeline,
    lowering: &LoweringOptions,
) -> Result<Split<'s>> {
    let module = program.module;
    let is_marked = |op: Op| {
        (op.flag(names::MUST_COMPILE) || op.has_attr(names::COMPILE_DEVICE_TYPE)) && !op.is(Kind::Func)
            || matches!(op.kind(), Kind::Cluster | Kind::ClusterFunc)
    };
    if pipeline != Pipeline::NonReplicated || module.find(is_marked).is_some() {
        return Ok(Split::default());
    }
    if let Some(op) = module.find(|op| matches!(op.kind(), Kind::_TPUCompileMlir | Kind::TPUCompile)) {
        bail!(op, "is part of a host program, so this graph has been through a bridge already";
            "give a dump from before the bridge, or the folder of dumps");
    }
    program.require_outputs()?;
    let entry = program.entry()?;
    let funcs = with_callees(&SymbolTable::new(module), [entry]);
    let has_any = |wanted: fn(Op) -> bool| funcs.iter().any(|func| func.find(wanted).is_some());
    let (has_checks, has_host_ops) = (has_any(split::is_check), has_any(split::is_only_for_hosts));
    if !has_host_ops {
        program.require_ranks()?;
    }

    let (call, whole) = mark_whole(module, entry);
    let trial = driver.time("try-whole", || try_to_lower(module, entry, whole, lowering));
    let needs_host = match &trial {
        Ok(_) => has_checks,
        // Phase 1 may yet clear that up, and otherwise the error comes again.
        Err(error) => has_host_ops || !error.diagnostics().iter().all(blames_the_graph),
    };
    if !needs_host {
        return Ok(Split::default());
    }

    call.remove_attr(names::MUST_COMPILE);
    whole.remove_attr(names::NO_INLINE);
    whole.set_public(false);
    split::prepare(driver, module)?;
    let parts = driver.time("split", || split::run(entry, entry.symbol(), Runner::XlaLaunch, lowering));
    Error::all(parts.host_ops.iter().filter_map(|(_, reason)| reason.as_fault_of_the_graph()).cloned())?;
    if parts.clusters.is_empty() {
        trial?;
    }
    for cluster in &parts.clusters {
        cluster.call.set_attr(names::MUST_COMPILE, true);
    }
    warn_of_heavy_ops(&parts);
    Ok(parts)
}

/// Lowers `whole` under the names of the entry function's inputs, which sizes and errors go by.
fn try_to_lower<'s>(module: Module<'s>, entry: Func<'s>, whole: Func<'s>, lowering: &LoweringOptions) -> Result<()> {
    tf_dialect::entry::set_names(whole, &tf_dialect::entry::input_names(entry), &[]);
    let options = Options { chosen: lowering.clone(), ..Options::default() };
    let outcome = phase2_lowering::lower(&SymbolTable::new(module), whole, &options);
    whole.remove_attr(names::ENTRY_FUNCTION);
    outcome.map(drop)
}

/// Moves the entry function's body into a new function, and returns the marked call of that with it.
fn mark_whole<'s>(module: Module<'s>, entry: Func<'s>) -> (Op<'s>, Func<'s>) {
    let whole =
        SymbolTable::new(module).insert(Func::new(&format!("{}_cluster", entry.symbol()), entry.body(), entry.loc()));
    // Inlining would put the cluster's parameters in the order of their first uses.
    whole.set_attr(names::NO_INLINE, true);
    let body = Block::new(entry.cx(), entry.input_types().iter().copied());
    entry.region(0).push(body);
    entry.remove_attr(names::MUST_COMPILE);
    let b = Builder::at_end(body);
    // A variable that is found by name outlasts a run, so it stays on the host.
    let mut operands: Vec<Value> = body.args().collect();
    for variable in Variable::all_in(whole).into_iter().filter(|variable| variable.ops[0].is(Kind::VarHandleOp)) {
        let handle = b.copy(variable.ops[0]).result(0);
        let parameter = whole.body().add_arg(handle.ty());
        for op in &variable.ops {
            op.replace_with([parameter]);
        }
        operands.push(handle);
    }
    whole.sync_type();
    let call = b.stateful_call(whole).attr(names::MUST_COMPILE, true);
    let call = call.operands(operands).results(entry.output_types().iter().copied()).build();
    b.effect(Kind::Return, call.results());
    (call, whole)
}

/// Warns of the first matrix product or convolution that stays on the host, since those are what users compile for.
pub(crate) fn warn_of_heavy_ops(parts: &Split) {
    let mut heavy = parts.host_ops.iter().filter(|&&(op, _)| is_product(op));
    let Some((op, reason)) = heavy.next() else { return };
    let others = match heavy.count() {
        0 => String::new(),
        count => format!(", as do {count} more products and convolutions"),
    };
    let help = if let Reason::Refused(error) = reason { error.diagnostics()[0].help.as_deref() } else { None };
    let warning = op.error(format_args!("stays on the host{others}: {reason}"));
    op.cx().warn(warning.help(help.unwrap_or("`bridge explain` lists what stays on the host")));
}
