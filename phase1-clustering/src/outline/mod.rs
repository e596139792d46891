//! Making each cluster a function, and telling XLA about that function's arguments.

pub mod aliases;
pub mod bound_dynamic_inputs;
pub mod broadcast;
pub mod functions;
pub mod interface;
pub mod same_across_replicas;
pub mod sink_constants;
pub mod verify;

use tf_dialect::prelude::*;

/// Each `tf_device.cluster_func` with its function, if that has a body.
pub fn outlined_clusters(module: Module) -> Vec<(Op, Func)> {
    let (symbols, mut found) = (SymbolTable::new(module), Vec::new());
    for cluster in module.ops_of(Kind::ClusterFunc) {
        if let Some(func) = symbols.callee(cluster, "func") {
            found.push((cluster, func));
        }
    }
    found
}

/// Sets an attribute on some arguments of a function.
fn annotate_args<'s>(func: Func<'s>, name: &'static str, values: impl IntoIterator<Item = (usize, Attr<'s>)>) {
    let mut attrs = func.arg_attrs();
    for (index, value) in values {
        attrs[index] = attrs[index].with(name, value);
    }
    func.set_arg_attrs(attrs);
}
