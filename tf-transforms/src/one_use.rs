//! Gives each op that refers to a function its own copy, so that later passes may fit a function to its one user.

use ir::{Attr, Few, Func, Located, Map, Module, Op, Pass, Result, SymbolTable};

use crate::calls::{CallGraph, calls_in, replace_references};

pub const PASS: Pass = Pass::module("tf-guarantee-all-funcs-one-use", "Copies functions until each has one user", run);

/// Calls that nest and repeat expand exponentially; past this many new ops, expansion is refused.
pub(crate) const MOST_COPIED_OPS: u64 = 5_000_000;

pub fn run(module: Module) -> Result<()> {
    let mut symbols = SymbolTable::new(module);
    let graph = CallGraph::new(&symbols);
    if let Some(&(call, func)) = graph.recursive_calls().first() {
        let error = module.loc().error(format_args!("@{} calls itself, directly or through others", func.symbol()));
        return Err(error.note(call.loc(), "the recursion closes here").help("write it as a loop"));
    }
    let mut callers_first = graph.callees_first();
    callers_first.reverse();
    check_expansion(&graph, &callers_first)?;
    let mut users_in_copies: Map<Func, Vec<Op>> = Map::default();
    for func in callers_first {
        let in_copies = users_in_copies.remove(&func).unwrap_or_default();
        for &user in graph.users(func).iter().chain(&in_copies).skip(1) {
            let copy = symbols.insert(func.duplicate());
            copy.set_public(false);
            let (old, new): (Attr, Attr) = (func.reference(), copy.reference());
            replace_references(user, |reference| if reference == old { new } else { reference });
            if !graph.calls(func).is_empty() {
                for (call, callee) in calls_in(&symbols, copy) {
                    users_in_copies.entry(callee).or_default().push(call);
                }
            }
        }
    }
    Ok(())
}

/// Fails if giving each user its own copy would make too many ops.
pub(crate) fn check_expansion(graph: &CallGraph, callers_first: &[Func]) -> Result<()> {
    let mut uses: Map<Func, u64> = Map::default();
    let mut copied_ops = 0u64;
    for &func in callers_first {
        let copies = uses.get(&func).copied().unwrap_or(1);
        if copies > 1 {
            let mut size = 0;
            func.walk(|_| size += 1);
            copied_ops = copied_ops.saturating_add((copies - 1).saturating_mul(size));
        }
        if copied_ops > MOST_COPIED_OPS {
            let message =
                format_args!("is reached by {copies} paths of calls, which expand to over {MOST_COPIED_OPS} ops");
            return Err(func.error(message).help("use a loop in place of repeated calls"));
        }
        let callees: Few<Func> = graph.calls(func).iter().map(|call| call.1).collect();
        for callee in callees {
            uses.entry(callee).and_modify(|count| *count = count.saturating_add(copies)).or_insert(copies);
        }
    }
    Ok(())
}
