//! Lets the iterations of a host loop overlap, by ordering them resource by resource.
//!
//! The runtime starts an iteration only once the control outputs of the previous one are done, which makes them a
//! barrier. This replaces them with one token for each group of resources, carried through the loop as data.
//! ```text
//! func @body(%v) {                       func @body(%v, %token) {
//!                                          %start = tf.Identity(%token)
//!   %c = tf.Assign(%v)             =>      %c = island(%start) tf.Assign(%v)
//!   fetch %v, %c                           fetch %v, island(%c) tf.Identity(%token)
//! }                                      }
//! ```

use std::collections::LinkedList;

use ir::Options;
use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::views::{Graph, Island, control_operands, data_operands};
use tf_transforms::calls::CallGraph;
use tf_transforms::side_effects::{ModuleEffects, Resource, SideEffects};

use super::islands::{add_controls, graph_of, wrap};

const PER_DEVICE: &str = "composite-tpuexecute-side-effects";

/// With the option, a TPU program's use of a packed variable is ordered only against programs on the same device.
pub const PASS: Pass = Pass::module_with_options(
    "tf-executor-convert-control-to-data-outputs",
    "Replaces a loop body's control outputs with one data token for each group of resources",
    &[PER_DEVICE],
    run,
);

/// A resource, or one device's part of it.
type Part<'s> = (Resource<'s>, Option<&'s str>);

fn run(module: Module, options: Options) -> Result<()> {
    let per_device = options.flag(PER_DEVICE, false)?;
    let (effects, symbols) = (ModuleEffects::new(module), SymbolTable::new(module));
    let calls = CallGraph::new(&symbols);
    let mut grown = Vec::new();
    for body in module.funcs() {
        let loops = calls.users(body);
        let Some(conditions) = conditions_of(&symbols, &calls, body) else { continue };
        let graph = graph_of(body)?;
        let is_packed = |handle| per_device && is_packed(&effects, &calls, handle, &mut Set::default());
        if control_operands(graph.fetch()).next().is_some()
            && let Some(chains) = chains_of(graph, &effects.analyze(body), is_packed)
        {
            grown.push((body, graph, chains, conditions, loops));
        }
    }
    if grown.is_empty() {
        Loc::unknown().warn("loop chains changed nothing: no host loop has effects that are all known");
    }
    // An inner loop's island gets its controls as part of the outer body before it is rebuilt.
    for (body, graph, chains, ..) in &grown {
        thread_tokens(*body, *graph, chains);
    }
    for (_, _, chains, conditions, loops) in grown {
        for condition in conditions {
            await_tokens(condition, &effects.analyze(condition), chains.len())?;
        }
        for &op in loops {
            pass_tokens(op, chains.len());
        }
    }
    Ok(())
}

/// The conditions that go with `body`, if it and they serve only as such in While ops that have an island each.
fn conditions_of<'s>(symbols: &SymbolTable<'s>, calls: &CallGraph<'s>, body: Func<'s>) -> Option<IndexSet<Func<'s>>> {
    let is_its_loop = |&op: &Op| {
        let is_wrapped = op.parent().and_then(Island::of).is_some_and(|island| island.wrapped() == Some(op));
        op.is(Kind::While) && is_wrapped && symbols.callee(op, "body") == Some(body)
    };
    let conditions: IndexSet<Func> =
        calls.users(body).iter().map(|&op| symbols.callee(op, "cond")).collect::<Option<_>>()?;
    let is_private = conditions.iter().chain([&body]).all(|&func| calls.users(func).iter().all(is_its_loop));
    (is_private && !conditions.is_empty() && !conditions.contains(&body)).then_some(conditions)
}

/// Whether a handle is an argument on a composite device, here or in every caller.
fn is_packed<'s>(
    effects: &ModuleEffects<'s>,
    calls: &CallGraph<'s>,
    handle: Value<'s>,
    seen: &mut Set<Value<'s>>,
) -> bool {
    let handle = effects.passthroughs().origin(handle);
    let Some(func) = handle.arg_of().and_then(Block::parent_op).and_then(Func::cast) else { return false };
    let mut passed =
        calls.users(func).iter().map(|&call| tf_transforms::calls::passed_operands(call).nth(handle.index()));
    !seen.insert(handle)
        || func.arg_attr(handle.index(), names::ARG_COMPOSITE_DEVICE).is_some()
        || passed.len() > 0 && passed.all(|outer| outer.is_some_and(|outer| is_packed(effects, calls, outer, seen)))
}

/// The islands of each group of resources that some op uses together. An inner loop that may use any resource
/// leaves one group; with any other such op there is nothing to gain, and the result is `None`.
fn chains_of<'s>(
    graph: Graph<'s>,
    order: &SideEffects<'s>,
    is_packed: impl Fn(Value<'s>) -> bool,
) -> Option<Vec<IndexSet<Op<'s>>>> {
    let all_with_effects = || graph.body().ops_without_terminator().filter(|&node| order.has_effects(node)).collect();
    let mut groups = Groups::default();
    for island in graph.body().ops_without_terminator() {
        let op = island.view::<Island>()?.wrapped()?;
        let device = if op.is(Kind::TPUExecuteAndUpdateVariables) { op.device() } else { None };
        let unpacked =
            op.operands().filter(|&operand| device.is_some() && operand.is_resource() && !is_packed(operand));
        let whole: Set<_> = unpacked.flat_map(|handle| order.aliases().ids(handle).unwrap_or_default()).collect();
        let mut parts = Few::new();
        for &(resource, _) in
            order.resources(island).iter().sorted_by_key(|(resource, _)| matches!(resource, Resource::Handle(_)))
        {
            match resource {
                Resource::Unknown if op.is(Kind::While) => return Some(vec![all_with_effects()]),
                Resource::Unknown => return None,
                // Each iteration has its own.
                Resource::Handle(id) if order.aliases().is_fresh(id) => {}
                Resource::Handle(id) => parts.push((resource, if whole.contains(&id) { None } else { device })),
                Resource::State(..) => parts.push((resource, if whole.is_empty() { device } else { None })),
            }
        }
        groups.add(island, &parts);
    }
    Some(groups.into_chains())
}

/// A union-find over the parts of resources, in order of first use.
#[derive(Default)]
struct Groups<'s> {
    users: IndexMap<Part<'s>, Vec<Op<'s>>>,
    leaders: Vec<usize>,
    /// Empty but for a leader.
    members: Vec<LinkedList<usize>>,
}

impl<'s> Groups<'s> {
    fn add(&mut self, island: Op<'s>, parts: &[Part<'s>]) {
        let mut first = None;
        for &part in parts {
            let entry = self.users.entry(part);
            let index = entry.index();
            entry.or_default().push(island);
            if index == self.leaders.len() {
                self.leaders.push(index);
                self.members.push([index].into());
            }
            let leader = self.leader(index);
            let first = *first.get_or_insert(leader);
            if leader != first {
                self.leaders[leader] = first;
                let mut moved = std::mem::take(&mut self.members[leader]);
                self.members[first].append(&mut moved);
            }
        }
    }

    fn leader(&mut self, mut index: usize) -> usize {
        while self.leaders[index] != index {
            self.leaders[index] = self.leaders[self.leaders[index]];
            index = self.leaders[index];
        }
        index
    }

    fn into_chains(self) -> Vec<IndexSet<Op<'s>>> {
        let islands =
            |members: &LinkedList<usize>| members.iter().flat_map(|&index| self.users[index].iter().copied()).collect();
        self.members.iter().filter(|members| !members.is_empty()).map(islands).collect()
    }
}

/// Replaces the body's control outputs with a token for each chain.
fn thread_tokens<'s>(body: Func<'s>, graph: Graph<'s>, chains: &[IndexSet<Op<'s>>]) {
    let (fetch, awaited) = (graph.fetch(), drop_control_outputs(graph, chains));
    let (start, end) = (Builder::at_start(graph.body()), Builder::before(fetch));
    let mut outputs = fetch.operands().collect_vec();
    for chain in chains {
        let token = body.body().add_arg(DType::I32.scalar(body.cx()));
        let source = forward(start, Vec::new(), token);
        for &island in chain {
            add_controls(island, [source.control()]);
        }
        let last =
            chain.iter().filter(|island| awaited.contains(island)).filter_map(|island| island.results().next_back());
        outputs.push(forward(end, last.collect(), token).result(0));
    }
    let new = Builder::before(graph.op()).op_like(graph.op()).results(outputs.iter().map(|value| value.ty()));
    let new = new.regions_of(graph.op()).build();
    fetch.set_operands(outputs);
    let tokens = new.results().skip(graph.num_results());
    graph.replace_with(new.results());
    body.terminator().set_operands(body.terminator().operands().chain(tokens));
    body.sync_type();
}

/// Gives a condition `count` tokens. Its ops with effects wait for them, or they could run ahead of the body's writes.
fn await_tokens<'s>(condition: Func<'s>, order: &SideEffects<'s>, count: usize) -> Result<()> {
    let has_effects = !order.sinks().is_empty();
    let tokens = (0..count).map(|_| condition.body().add_arg(DType::I32.scalar(condition.cx()))).collect_vec();
    condition.sync_type();
    if has_effects {
        let nodes = graph_of(condition)?.body();
        let waiting = nodes.ops_without_terminator().filter(|&node| order.has_effects(node)).collect_vec();
        for token in tokens {
            let arrived = forward(Builder::at_start(nodes), Vec::new(), token).control();
            for &node in &waiting {
                add_controls(node, [arrived]);
            }
        }
    }
    Ok(())
}

/// An island that gives `token` once `controls` are done.
fn forward<'s>(builder: Builder<'s>, controls: Vec<Value<'s>>, token: Value<'s>) -> Island<'s> {
    wrap(builder, controls, builder.op(Kind::Identity).operand(token).result(token.ty()).build())
}

/// Also erases the NoOps that only gathered them. Returns the islands that they waited for, less those that a later
/// island of the same chain waits for.
fn drop_control_outputs<'s>(graph: Graph<'s>, chains: &[IndexSet<Op<'s>>]) -> Set<Op<'s>> {
    let chain_of: Map<Op, usize> =
        chains.iter().enumerate().flat_map(|(index, chain)| chain.iter().map(move |&op| (op, index))).collect();
    let fetch = graph.fetch();
    let mut awaited: Set<Op> = control_operands(fetch).filter_map(Value::def).collect();
    let mut reached = awaited.clone();
    fetch.set_operands(data_operands(fetch));
    for island in graph.body().ops_without_terminator().rev() {
        if !reached.contains(&island) {
            continue;
        }
        for earlier in island.operands().filter_map(Value::def) {
            reached.insert(earlier);
            if chain_of.get(&earlier) != chain_of.get(&island) {
                awaited.insert(earlier);
            }
        }
        if island.is_unused() && island.body().first().is_some_and(|op| op.is(Kind::NoOp)) {
            island.erase();
        }
    }
    awaited
}

/// Starts a While with `count` more values.
fn pass_tokens(old: Op, count: usize) {
    let Some(island) = old.parent().and_then(Island::of) else { return };
    if count == 0 {
        return;
    }
    let builder = Builder::before(island.op());
    let one = builder.scalar(DType::I32, 1);
    let token = wrap(builder, [], one.def().expect("a constant")).result(0);
    let tokens = std::iter::repeat_n(token, count);
    let new = builder.op_like(old).operands(old.operands().chain(tokens.clone()));
    let new = new
        .results(old.result_types().chain(tokens.map(Value::ty)))
        .without_attr("T")
        .without_attr("output_shapes")
        .build();
    let new = wrap(builder, island.operands(), new);
    island.replace_with(new.outputs().take(old.num_results()).chain([new.control()]));
}
