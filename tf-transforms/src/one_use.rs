//! Gives each op that refers to a function its own copy, so that later passes may fit a function to its one user.

use ir::{Attr, Func, Located, Map, Module, Op, Pass, Result, SymbolTable};

use crate::calls::{CallGraph, calls_in, replace_references};

/// Lets later passes change a function to suit its only caller.
pub const PASS: Pass = Pass::module("tf-guarantee-all-funcs-one-use", "Copies functions until each has one user", run);

/// Fails on recursion, which no number of copies would end.
pub fn run(module: Module) -> Result<()> {
    let mut symbols = SymbolTable::new(module);
    let graph = CallGraph::new(&symbols);
    if let Some(&(call, func)) = graph.recursive_calls().first() {
        let error = module.loc().error(format_args!("@{} calls itself, directly or through others", func.symbol()));
        return Err(error.note(call.loc(), "the recursion closes here").help("write it as a loop"));
    }
    let callees_first = graph.callees_first();
    graph.check_expansion(&callees_first)?;
    let mut users_in_copies: Map<Func, Vec<Op>> = Map::default();
    for func in callees_first.into_iter().rev() {
        let in_copies = users_in_copies.remove(&func).unwrap_or_default();
        for &user in graph.users(func).iter().chain(&in_copies).skip(1) {
            let copy = symbols.insert(func.duplicate());
            copy.set_public(false);
            let (old, new): (Attr, Attr) = (func.reference(), copy.reference());
            replace_references(user, |reference| if reference == old { new } else { reference });
            if !graph.calls(func).is_empty() {
                for (call, callee) in calls_in(&symbols, copy.op()) {
                    users_in_copies.entry(callee).or_default().push(call);
                }
            }
        }
    }
    Ok(())
}
