//! Checks that a module can be written as a GraphDef: each function is one graph, and each island one op.

use tf_dialect::prelude::*;
use tf_dialect::views::Island;

use super::islands::graph_of;

pub const PASS: Pass = Pass::module("tf-verify-for-export", "Checks that each function is a graph of single ops", run);

pub fn run(module: Module) -> Result<()> {
    let funcs: Vec<Func> = module.body().ops().filter_map(Func::cast).collect();
    ir::parallel::read_ops(&funcs, check)?;
    module.modules().into_iter().try_for_each(run)
}

fn check(func: Func) -> Result<()> {
    ensure!(func.blocks().count() == 1, func, "@{} needs a body of one block to be exported", func.symbol());
    let first = func.body().first().expect("a block has a terminator");
    ensure!(first.is(Kind::Graph), first, "is outside a tf_executor.graph, so it cannot be exported";
        "run -tf-dialect-to-executor-v2 first");
    for island in graph_of(func)?.body().ops().filter_map(Island::of) {
        ensure!(island.wrapped().is_some(), island, "must hold exactly one op, and yield its results";
            "run -tf-executor-break-up-islands first");
    }
    Ok(())
}
