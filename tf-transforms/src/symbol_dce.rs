//! Erases the private functions, and other private symbols, that nothing public leads to.

use ir::{AttrView, Map, Module, Op, Pass, Result, Set, SymbolTable};

use crate::calls::for_each_reference;

/// Dead code elimination for whole functions, as a step of a pipeline.
pub const PASS: Pass = Pass::module("symbol-dce", "Erases private functions that nothing refers to", run);

/// Keeps what public symbols reach, in nested modules too, and erases the rest.
pub fn run(module: Module) -> Result<()> {
    let mut modules = vec![module];
    let mut done = 0;
    while let Some(outer) = modules.get(done) {
        modules.extend(outer.modules());
        done += 1;
    }
    let members = || modules.iter().flat_map(|module| module.body().ops());
    // A `nested` symbol is seen by the enclosing modules too, whose references only the outermost knows.
    let is_outermost = module.parent().is_none();
    let is_private = |op: &Op| {
        op.str_attr("sym_visibility")
            .is_some_and(|visibility| visibility == "private" || (visibility == "nested" && is_outermost))
    };
    let mut unreached: Set<Op> = members().filter(is_private).collect();
    let tables: Map<Op, SymbolTable> = modules.iter().map(|&module| (module.op(), SymbolTable::new(module))).collect();
    let mut pending: Vec<Op> = members().filter(|op| !is_private(op)).collect();
    while !unreached.is_empty()
        && let Some(member) = pending.pop()
    {
        if tables.contains_key(&member) {
            continue;
        }
        let scope = member.parent().expect("a member of a module");
        member.walk(|op| {
            for_each_reference(op, |reference| {
                let AttrView::Symbol { root, nested } = reference.view() else { return };
                let mut at = scope;
                for name in [root].into_iter().chain(nested.iter().filter_map(|part| part.as_symbol())) {
                    let Some(symbol) = tables.get(&at).and_then(|table| table.symbol(name)) else { return };
                    pending.extend(unreached.take(&symbol));
                    at = symbol;
                }
            });
        });
    }
    unreached.into_iter().for_each(Op::erase);
    Ok(())
}
