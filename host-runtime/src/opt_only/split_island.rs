//! The first stage of TensorFlow's export, which [`super::control_edges`] ends.

use tf_dialect::prelude::*;

use crate::export::islands::{fill_if_empty, graph_of, only_island, split};

pub const PASS: Pass = Pass::per_function(
    "tf-executor-split-into-island-per-op",
    "Gives each op of a graph's only island its own, without control edges",
    run,
);

fn run(func: Func) -> Result<()> {
    let graph = graph_of(func)?;
    let island = only_island(graph)?;
    graph.fetch().set_operands(tf_dialect::views::data_operands(graph.fetch()));
    fill_if_empty(island);
    split(island);
    Ok(())
}
