//! Which ops refer to which functions.

use std::collections::VecDeque;

use crate::limits::COPIED_OPS;
use crate::prelude::*;
use ir::AttrView;
use ir::parallel::skim_funcs;

/// The name of the attribute that holds the callee, if `op` calls one function once with its operands.
pub fn callee_attr(op: Op) -> Option<&'static str> {
    match op.kind() {
        Kind::Call => Some("callee"),
        Kind::ClusterFunc => Some("func"),
        kind => kind.has(Traits::CALL).then_some("f"),
    }
}

/// The function, with a body, that a call runs.
pub fn callee<'s>(symbols: &SymbolTable<'s>, op: Op<'s>) -> Option<Func<'s>> {
    symbols.callee(op, callee_attr(op)?)
}

/// The operands that become the arguments of a call's callee, or of each function of an If, Case or While.
pub fn passed_operands(op: Op<'_>) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
    let (before, after) = match op.kind() {
        Kind::If | Kind::Case => (1, 0),
        Kind::TPUPartitionedCall => (0, 1),
        _ => (0, 0),
    };
    op.operands().take(op.num_operands().saturating_sub(after)).skip(before)
}

/// The functions of a call, an If (then, else), a Case or a While (cond, body).
/// `None` for any other op, and if one of them has no body.
pub fn functions_run_by<'s>(symbols: &SymbolTable<'s>, op: Op<'s>) -> Option<Few<Func<'s>>> {
    let with_body = |reference| symbols.resolve(reference).filter(|func| !func.is_declaration());
    references_run_by(op)?.into_iter().map(with_body).collect()
}

/// The `@names` of the functions that [`functions_run_by`] gives, for a task that cannot see those.
pub fn references_run_by(op: Op) -> Option<Few<Attr>> {
    let named = |names: &[&'static str]| names.iter().map(|&name| op.attr(name)).collect();
    match op.kind() {
        Kind::If => named(&["then_branch", "else_branch"]),
        Kind::While => named(&["cond", "body"]),
        Kind::Case => Some(op.attr("branches")?.as_array()?.into()),
        _ => named(&[callee_attr(op)?]),
    }
}

/// Visits each `@symbol` in the attributes of `op`.
pub fn for_each_reference<'s>(op: Op<'s>, mut visit: impl FnMut(Attr<'s>)) {
    for (_, attr) in op.attrs() {
        map_references(attr, &mut |symbol| {
            visit(symbol);
            symbol
        });
    }
}

/// Replaces each `@symbol` in the attributes of `op`.
pub fn replace_references<'s>(op: Op<'s>, mut replace: impl FnMut(Attr<'s>) -> Attr<'s>) {
    for (name, attr) in op.attrs() {
        let replaced = map_references(attr, &mut replace);
        if replaced != attr {
            op.set_attr(name, replaced);
        }
    }
}

fn map_references<'s>(attr: Attr<'s>, replace: &mut dyn FnMut(Attr<'s>) -> Attr<'s>) -> Attr<'s> {
    let cx = attr.cx();
    match attr.view() {
        AttrView::Symbol { .. } => replace(attr),
        AttrView::Array(items) => {
            let mapped: Few<Attr> = items.iter().map(|&item| map_references(item, replace)).collect();
            if mapped[..] == *items { attr } else { Attr::array(cx, mapped) }
        }
        AttrView::Dict(entries) => {
            let mapped: Few<_> = entries.iter().map(|&(name, item)| (name, map_references(item, replace))).collect();
            if mapped[..] == *entries { attr } else { Attr::dict(cx, mapped) }
        }
        AttrView::Opaque { .. } => match attr.as_func() {
            Some((name, attrs)) if !name.is_empty() => {
                let new_name = replace(Attr::symbol(cx, name)).as_symbol().unwrap_or(name);
                let new_attrs = map_references(attrs, replace);
                if new_name == name && new_attrs == attrs { attr } else { crate::attrs::func(new_name, new_attrs) }
            }
            _ => attr,
        },
        _ => attr,
    }
}

/// Whether `op` may run a function that it names. Cheaper than a look at its attributes.
#[inline]
pub fn may_name_functions(op: Op) -> bool {
    kind_may_name_functions(op.kind())
}

#[inline]
fn kind_may_name_functions(kind: Kind) -> bool {
    kind == Kind::Unknown || kind.has(Traits::NAMES_FUNCTIONS)
}

/// The functions that `op` names, declarations too, each once.
pub fn referenced_functions<'s>(symbols: &SymbolTable<'s>, op: Op<'s>) -> Few<Func<'s>> {
    if !may_name_functions(op) {
        return Few::new();
    }
    let mut funcs = IndexSet::default();
    for_each_reference(op, |symbol| funcs.extend(symbols.resolve(symbol)));
    funcs.into_iter().collect()
}

/// The references among the functions of one module, as they were when this was made.
pub struct CallGraph<'s> {
    /// For each function with a body, its referring ops in program order, and what each refers to.
    calls: IndexMap<Func<'s>, Vec<(Op<'s>, Func<'s>)>>,
    users: Map<Func<'s>, Few<Op<'s>>>,
}

impl<'s> CallGraph<'s> {
    /// Finds the references in all functions of the table's module, in one walk.
    pub fn new(symbols: &SymbolTable<'s>) -> CallGraph<'s> {
        let mut graph = CallGraph { calls: IndexMap::default(), users: Map::default() };
        let funcs = symbols.module().funcs();
        let find = |func: Func<'s>| {
            Ok(Vec::from_iter(calls_in(symbols, func.op()).into_iter().map(|(op, to)| (op.sent(), to.sent()))))
        };
        for (func, calls) in funcs.iter().copied().zip(skim_funcs(&funcs, find).expect("finding calls cannot fail")) {
            let calls: Vec<(Op, Func)> = calls.into_iter().map(|(op, callee)| (op.get(), callee.get())).collect();
            for &(op, callee) in &calls {
                graph.users.entry(callee).or_default().push(op);
            }
            graph.calls.insert(func, calls);
        }
        graph
    }

    /// Like [`CallGraph::new`], for a caller that has no symbol table.
    pub fn of(module: Module) -> CallGraph {
        CallGraph::new(&SymbolTable::new(module))
    }

    /// The ops that refer to `func`, in program order.
    pub fn users(&self, func: Func<'s>) -> &[Op<'s>] {
        self.users.get(&func).map_or(&[], |users| users)
    }

    /// The ops in `func` that refer to a function, each with that function.
    pub fn calls(&self, func: Func<'s>) -> &[(Op<'s>, Func<'s>)] {
        self.calls.get(&func).map_or(&[], |calls| calls)
    }

    /// All functions with a body, each after those that it refers to, as far as recursion allows.
    pub fn callees_first(&self) -> Vec<Func<'s>> {
        self.search(self.calls.keys().copied()).0
    }

    /// `roots` and the functions with a body that they lead to, each after those that it refers to.
    pub fn reachable_from(&self, roots: impl IntoIterator<Item = Func<'s>>) -> Vec<Func<'s>> {
        self.search(roots).0
    }

    /// The ops that close a cycle of references, each with the function that it leads back to.
    pub fn recursive_calls(&self) -> Vec<(Op<'s>, Func<'s>)> {
        self.search(self.calls.keys().copied()).1
    }

    /// Calls that nest and repeat expand exponentially. This fails, by counting alone, if a copy of a function for each
    /// reference to it would make too many ops. The functions are those of [`CallGraph::reachable_from`], or all.
    pub fn check_expansion(&self, callees_first: &[Func<'s>]) -> Result<()> {
        let (mut paths, mut copied_ops) = (Map::<Attr, u64>::default(), 0u64);
        for &func in callees_first.iter().rev() {
            let copies = paths.get(&func.reference()).copied().unwrap_or(1);
            if copies > 1 {
                func.walk(|_| copied_ops = copied_ops.saturating_add(copies - 1));
            }
            ensure!(copied_ops <= COPIED_OPS, func.op(),
                "@{} is reached by {copies} paths of calls, which expand to over {COPIED_OPS} ops", func.symbol();
                "use a loop in place of repeated calls");
            // An op may name one function twice, as both its branches.
            for calls in self.calls(func).chunk_by(|(a, _), (b, _)| a == b) {
                let (op, _) = calls[0];
                for_each_reference(op, |symbol| {
                    let count = paths.entry(symbol).or_default();
                    *count = count.saturating_add(copies);
                });
            }
        }
        Ok(())
    }

    /// A depth-first search, with its own stack because calls may nest to any depth.
    fn search(&self, roots: impl IntoIterator<Item = Func<'s>>) -> (Vec<Func<'s>>, Vec<(Op<'s>, Func<'s>)>) {
        let (mut order, mut back_edges) = (Vec::new(), Vec::new());
        let mut finished: Map<Func, bool> = Map::default();
        for root in roots {
            if finished.contains_key(&root) || !self.calls.contains_key(&root) {
                continue;
            }
            finished.insert(root, false);
            let mut stack = vec![(root, self.calls(root).iter())];
            while let Some((func, calls)) = stack.last_mut() {
                let Some(&(op, callee)) = calls.next() else {
                    finished.insert(*func, true);
                    order.push(*func);
                    stack.pop();
                    continue;
                };
                match finished.get(&callee) {
                    Some(false) => back_edges.push((op, callee)),
                    None if self.calls.contains_key(&callee) => {
                        finished.insert(callee, false);
                        stack.push((callee, self.calls(callee).iter()));
                    }
                    _ => {}
                }
            }
        }
        (order, back_edges)
    }
}

/// The ops that refer to a function, among `root` and those in it, each with that function.
pub fn calls_in<'s>(symbols: &SymbolTable<'s>, root: Op<'s>) -> Vec<(Op<'s>, Func<'s>)> {
    let calls_of = |op| referenced_functions(symbols, op).into_iter().map(move |callee| (op, callee));
    root.ops_whose_kind(kind_may_name_functions).into_iter().flat_map(calls_of).collect()
}

/// The order in which [`follow_calls`] lists functions.
#[derive(Clone, Copy)]
pub enum Order {
    /// Breadth first, and the callees of each function by their first mention.
    NearestFirst,
    /// Depth first from the last mention, as in the module of a `_TPUCompileMlir`.
    LastMentionFirst,
}

/// `roots` and the functions that they lead to. `follows` is asked once about each referring op that is reached, with
/// its callee. Unlike a [`CallGraph`], this walks only what it reaches.
pub fn follow_calls<'s>(
    symbols: &SymbolTable<'s>,
    roots: impl IntoIterator<Item = Func<'s>>,
    order: Order,
    mut follows: impl FnMut(Op<'s>, Func<'s>) -> bool,
) -> IndexSet<Func<'s>> {
    let mut reached = IndexSet::default();
    let mut pending = VecDeque::from_iter(roots);
    loop {
        let next = match order {
            Order::NearestFirst => pending.pop_front(),
            Order::LastMentionFirst => pending.pop_back(),
        };
        let Some(func) = next else { return reached };
        if !reached.insert(func) {
            continue;
        }
        for (op, callee) in calls_in(symbols, func.op()) {
            if follows(op, callee) {
                pending.push_back(callee);
            }
        }
    }
}

/// `roots` and all functions that they lead to, declarations too, nearest first.
pub fn with_callees<'s>(symbols: &SymbolTable<'s>, roots: impl IntoIterator<Item = Func<'s>>) -> IndexSet<Func<'s>> {
    follow_calls(symbols, roots, Order::NearestFirst, |_, _| true)
}

/// The functions with a body that `root`, or an op nested in it, leads to, nearest first.
pub fn functions_reached_from<'s>(symbols: &SymbolTable<'s>, root: Op<'s>) -> Vec<Func<'s>> {
    let callees = calls_in(symbols, root).into_iter().map(|(_, callee)| callee);
    with_callees(symbols, callees).into_iter().filter(|func| !func.is_declaration()).collect()
}

/// Moves functions that refer only to one another into the module of `symbols`, where they may get other names.
pub fn move_functions<'s>(funcs: &[Func<'s>], symbols: &mut SymbolTable<'s>) {
    let mut renamed = Map::default();
    for &func in funcs {
        let old = func.reference();
        renamed.insert(old, symbols.insert(func).reference());
    }
    for op in funcs.iter().flat_map(|func| func.find_all(may_name_functions)) {
        replace_references(op, |symbol| renamed.get(&symbol).copied().unwrap_or(symbol));
    }
}
