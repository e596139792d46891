//! Gives an argument that `TPUAnnotateTensorsWithDynamicShape` marks a dynamic first dimension, bounded by its size.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;

pub const PASS: Pass =
    Pass::module("tf-tpu-annotate-dynamic-shape-inputs", "Gives marked cluster arguments a bounded dynamic shape", run);

fn run(module: Module) -> Result<()> {
    let cx = module.cx();
    for (cluster, func) in super::outlined_clusters(module) {
        let marked: Vec<Value> = func.args().filter(|arg| is_marked(cluster.operand(arg.index()))).collect();
        for arg in &marked {
            let Some([bound @ 0..=i64::MAX, rest @ ..]) = arg.ty().shape() else {
                let source = Source::of(cluster.operand(arg.index()));
                bail!(cluster.loc(), "{source} has a dynamic size, and its type {} gives no bound", arg.ty();
                    "give its first dimension its largest size");
            };
            let bounds = std::iter::once(bound.to_string()).chain(rest.iter().map(|_| "?".to_owned())).join(", ");
            let encoding = Attr::opaque(cx, "mhlo", format!("type_extensions<bounds = [{bounds}]>"), None);
            arg.set_type(Type::encoded(&[&[DYNAMIC], rest].concat(), arg.ty().element(), Some(encoding)));
        }
        if !marked.is_empty() {
            func.sync_type();
        }
        if !marked.is_empty() || cluster.has_attr(names::REPLICATION_INFO) {
            cluster.set_attr(names::DYNAMIC_ARGS, Attr::array(cx, marked.iter().map(|arg| arg.index() as i32)));
        }
    }
    for mark in module.ops_of(Kind::TPUAnnotateTensorsWithDynamicShape) {
        ensure!(mark.num_operands() == mark.num_results(), mark, "must have one result for each operand");
        mark.replace_with(mark.operands());
    }
    Ok(())
}

fn is_marked(value: Value) -> bool {
    let inner = value.def_of(Kind::Launch).and_then(|launch| launch.body().terminator().get_operand(value.index()));
    inner.is_some_and(|inner| inner.def_of(Kind::TPUAnnotateTensorsWithDynamicShape).is_some())
}
