//! Undoes the outlining of TPU islands: each call into the nested module gives way to its callee's ops, and the
//! module's other functions join the outer ones.

use tf_dialect::prelude::*;
use tf_transforms::calls::{may_name_functions, replace_references};
use tf_transforms::inline::{Body, inline_call};

use super::OUTLINED;

pub const PASS: Pass = Pass::module("tf-executor-tpu-v1-island-inlining", "Puts outlined TPU islands back", run);

fn run<'s>(module: Module<'s>) -> Result<()> {
    let mut symbols = SymbolTable::new(module);
    let Some(nested) = symbols.symbol(OUTLINED).and_then(Module::cast) else { return Ok(()) };
    let inner = SymbolTable::new(nested);
    let callee = |call: Op<'s>| match call.attr("f")?.view() {
        ir::AttrView::Symbol { root: OUTLINED, nested: &[name] } => Some((call, inner.resolve(name)?)),
        _ => None,
    };
    let calls: Vec<(Op, Func)> =
        module.funcs().iter().flat_map(|func| func.find_all(may_name_functions)).filter_map(callee).collect();
    let inlined: IndexSet<Func> = calls.iter().map(|&(_, callee)| callee).collect();

    // A function that both modules needed was copied, and the copy has changed since.
    let (funcs, mut renamed) = (nested.body().ops().filter_map(Func::cast).collect::<Vec<_>>(), Map::default());
    for &func in funcs.iter().filter(|func| !inlined.contains(*func)) {
        let old = func.reference();
        renamed.insert(old, symbols.insert(func).reference());
    }
    for op in funcs.iter().flat_map(|func| func.find_all(may_name_functions)) {
        replace_references(op, |symbol| renamed.get(&symbol).copied().unwrap_or(symbol));
    }
    for (call, func) in calls {
        let fits =
            !func.is_declaration() && func.blocks().count() == 1 && call.num_results() == func.output_types().len();
        ensure!(fits, call, "cannot be replaced by @{}, which must be one block with as many results", func.symbol());
        inline_call(call, func, Body::Copy);
    }
    nested.erase();
    Ok(())
}
