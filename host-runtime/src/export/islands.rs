//! Putting ops into graphs and islands.

use tf_dialect::prelude::*;
use tf_dialect::types;
use tf_dialect::views::{Graph, Island};

/// ```text
/// %y = tf.A(%x)   =>   %y = tf_executor.graph { fetch tf_executor.island { yield tf.A(%x) } }
/// ```
pub const WRAP_FUNCTION: Pass = Pass::per_function(
    "tf-functional-to-executor-conversion",
    "Wraps a function's body in a graph of one island",
    wrap_function,
);

fn wrap_function(func: Func) -> Result<()> {
    if func.blocks().count() > 1 || Graph::of_body(func.body()).is_some() {
        return Ok(());
    }
    let graph = enclose_in_graph(func);
    let (fetch, body) = (graph.fetch(), Block::new(func.cx(), []));
    for op in graph.body().ops_without_terminator() {
        op.move_to_end(body);
    }
    let island = island_of(Builder::before(fetch), [], body, &fetch.operands().collect::<Few<_>>());
    fetch.set_operands(island.results().take(island.outputs().len().max(1)));
    Ok(())
}

/// The graph that is all of a function's body.
pub fn graph_of(func: Func) -> Result<Graph> {
    let graph = if func.blocks().count() == 1 { Graph::of_body(func.body()) } else { None };
    graph.ok_or_else(|| {
        let error = func.error(format_args!("@{} must hold one tf_executor.graph and nothing else", func.symbol()));
        error.help("run -tf-functional-to-executor-conversion first")
    })
}

pub fn only_island(graph: Graph) -> Result<Island> {
    let first = graph.body().first().filter(|first| first.next() == Some(graph.fetch())).and_then(Island::of);
    first.ok_or_else(|| graph.error("must hold exactly one island").help("run -tf-executor-island-coarsening first"))
}

/// Moves the ops of a function into a new graph that fetches its results. They are not in islands yet.
pub fn enclose_in_graph(func: Func) -> Graph {
    let (terminator, body) = (func.terminator(), Block::new(func.cx(), []));
    for op in func.body().ops_without_terminator() {
        op.move_to_end(body);
    }
    Builder::at_end(body).at(func.loc()).effect(Kind::Fetch, terminator.operands());
    let graph = Builder::before(terminator).at(func.loc()).op(Kind::Graph).results(terminator.operand_types());
    let graph = graph.region([body]).build();
    terminator.set_operands(graph.results());
    graph.view().expect("a graph")
}

/// An island around `body`, which this ends with a yield of `results`.
pub fn island_of<'s>(
    builder: Builder<'s>,
    controls: impl IntoIterator<Item = Value<'s>>,
    body: Block<'s>,
    results: &[Value<'s>],
) -> Island<'s> {
    Builder::at_end(body).at(builder.loc()).effect(Kind::IslandYield, results.iter().copied());
    let types = results.iter().map(|value| value.ty()).chain([types::control(builder.cx())]);
    builder.op(Kind::Island).operands(controls).results(types).region([body]).build().view().expect("an island")
}

/// Moves `op` into an island of its own, which takes over its uses.
pub fn wrap<'s>(builder: Builder<'s>, controls: impl IntoIterator<Item = Value<'s>>, op: Op<'s>) -> Island<'s> {
    let cx = builder.cx();
    let (body, types) = (Block::new(cx, []), op.result_types().chain([types::control(cx)]));
    let island = builder.at(op.loc()).op(Kind::Island).operands(controls).results(types).region([body]).build();
    for (inner, outer) in op.results().zip(island.results()) {
        inner.replace_all_uses(outer);
    }
    let inside = Builder::at_end(body);
    inside.insert(op);
    inside.effect(Kind::IslandYield, op.results());
    island.view().expect("an island")
}

/// A control that follows all of `controls`, from a `tf.NoOp`.
pub fn join<'s>(builder: Builder<'s>, controls: impl IntoIterator<Item = Value<'s>>) -> Value<'s> {
    wrap(builder, controls, builder.effect(Kind::NoOp, [])).control()
}

/// Gives an island that only yields an op that does the same. Returns whether it holds exactly one op.
pub fn fill_if_empty(island: Island) -> bool {
    let yielded = island.yielded();
    if island.body().first() == Some(yielded) {
        let kind = [Kind::NoOp, Kind::Identity, Kind::IdentityN][yielded.num_operands().min(2)];
        let op =
            Builder::before(yielded).op(kind).operands(yielded.operands()).results(yielded.operand_types()).build();
        yielded.set_operands(op.results());
    }
    island.wrapped().is_some()
}

/// Replaces an island with one for each of its ops. Their order is left to their data edges.
pub fn split(island: Island) {
    if island.wrapped().is_some() || island.body().first() == Some(island.yielded()) {
        return;
    }
    let builder = Builder::before(island.op());
    let controls: Vec<Value> =
        island.body().ops_without_terminator().map(|op| wrap(builder, island.operands(), op).control()).collect();
    if !island.control().is_unused() {
        island.control().replace_all_uses(join(builder, controls));
    }
    dissolve(island);
}

/// Erases an island whose ops have moved out and whose control is unused.
pub fn dissolve(island: Island) {
    for (output, value) in island.outputs().zip(island.yielded().operands()) {
        output.replace_all_uses(value);
    }
    island.erase();
}

/// Adds control operands to a node or a fetch.
pub fn add_controls<'s>(node: Op<'s>, controls: impl IntoIterator<Item = Value<'s>>) {
    node.set_operands(node.operands().chain(controls));
}
