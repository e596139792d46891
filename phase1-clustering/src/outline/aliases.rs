//! Tells XLA which result may overwrite which argument: the new and the old value of one variable.

use tf_dialect::prelude::*;
use tf_dialect::views::ParallelExecute;
use tf_transforms::edit::only_assignment;

pub const PASS: Pass = Pass::module(
    "tf-device-mark-input-output-aliases",
    "Lets a variable's new value reuse the buffer of its old one",
    run,
);

fn run<'s>(module: Module<'s>) -> Result<()> {
    for (cluster, func) in super::outlined_clusters(module) {
        let writes =
            seen_outside(cluster).filter_map(|(index, value)| Some((only_assignment(value)?.operand(0), index)));
        let read = |(index, value): (usize, Value<'s>)| {
            let read = value.def_of(Kind::ReadVariableOp)?;
            if value.only_use().is_some() { Some((read.operand(0), index)) } else { None }
        };
        let (results, arguments) = (unique(writes), unique(cluster.operands().enumerate().filter_map(read)));
        let pairs = arguments.into_iter().filter_map(|(handle, argument)| {
            Some((argument?, Attr::of(module.cx(), (*results.get(&handle)?)? as i64)))
        });
        super::annotate_args(func, names::ALIASING_OUTPUT, pairs);
    }
    Ok(())
}

/// The index of each result of the cluster, with the value that the host program has for it.
fn seen_outside(cluster: Op) -> impl Iterator<Item = (usize, Value)> {
    let values: Vec<(Value, Value)> = match cluster.parent().and_then(TfOp::view::<ParallelExecute>) {
        Some(parallel) => {
            parallel.returned().zip(parallel.results()).filter(|(inner, _)| inner.def() == Some(cluster)).collect()
        }
        None => cluster.results().zip(cluster.results()).collect(),
    };
    values.into_iter().map(|(inner, outer)| (inner.index(), outer))
}

/// The index of each variable; `None` for one that has several.
fn unique<'s>(indices: impl Iterator<Item = (Value<'s>, usize)>) -> Map<Value<'s>, Option<usize>> {
    let mut found = Map::default();
    for (handle, index) in indices {
        found.entry(handle).and_modify(|known| *known = None).or_insert(Some(index));
    }
    found
}
