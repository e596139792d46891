//! Replaces a graph of islands with their ops, in order. The order keeps what the control edges said.
//! ```text
//! %r = tf_executor.graph {
//!   %a, %c = tf_executor.island wraps tf.A()            %a = tf.A()
//!   %b, %d = tf_executor.island(%c) wraps tf.B()   =>   %r = tf.B()
//!   tf_executor.fetch %b
//! }
//! ```

use tf_dialect::prelude::*;

/// After it, the order of the ops in a block takes the place of control edges.
pub const PASS: Pass =
    Pass::per_function("tf-executor-to-functional-conversion", "Replaces graphs of islands with their ops", run);

/// Fails on a graph that holds anything but islands, such as V1 control flow.
pub fn run(func: Func) -> Result<()> {
    for graph in func.ops_of(Kind::Graph) {
        if let Some(node) = graph.body().ops_without_terminator().find(|node| node.kind() != Kind::Island) {
            bail!(node, "cannot be lifted out of its graph, which must hold only islands";
                "convert V1 control flow to If and While first, or use the V1 pipeline");
        }
        dissolve(graph);
    }
    Ok(())
}

/// Replaces a graph that holds only islands with their ops.
pub(crate) fn dissolve(graph: Op) {
    let builder = Builder::before(graph);
    for island in graph.body().ops_without_terminator() {
        let body = island.body();
        let mut next = body.first();
        while let Some(op) = next {
            next = op.next();
            match next {
                Some(_) => {
                    builder.insert(op);
                }
                None => {
                    for (result, value) in island.results().zip(op.operands()) {
                        result.replace_all_uses(value);
                    }
                }
            }
        }
    }
    graph.replace_with(graph.body().terminator().operands());
}
