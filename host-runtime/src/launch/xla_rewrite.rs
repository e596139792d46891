//! Replaces each CPU or GPU cluster with a `tf.XlaLaunch`, which takes its resources last.
//! ```text
//! tf_device.cluster_func @f(%variable, %x)   =>   tf.XlaLaunch(%x, %variable) {function = @f}
//! func @f(%variable, %x)                          func @f(%x, %variable)
//! ```

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_transforms::calls::CallGraph;

pub const PASS: Pass = Pass::module("tf-xla-rewrite", "Replaces CPU and GPU clusters with XlaLaunch ops", run);

fn run(module: Module) -> Result<()> {
    let calls = module.ops_of(Kind::ClusterFunc);
    let mut symbols = SymbolTable::new(module);
    let graph = std::cell::LazyCell::new(|| CallGraph::of(module));
    let mut reordered = Map::<Func, Func>::default();
    // A function is looked at as it was, so all signatures change before any call does.
    let mut targets = Vec::new();
    for &call in &calls {
        let Some(func) = symbols.callee(call, "func") else { bail!(call, "calls a function that has no body") };
        let in_order = call.operands().is_sorted_by_key(|operand| operand.is_resource());
        let reorder = || {
            let is_shared = graph.users(func).iter().any(|user| !user.is(Kind::ClusterFunc));
            let own = if is_shared { symbols.insert(func.duplicate()) } else { func };
            move_resources_last(own);
            own
        };
        targets.push(if in_order { func } else { *reordered.entry(func).or_insert_with(reorder) });
    }
    calls.into_iter().zip(targets).for_each(|(call, func)| launch(call, func));
    Ok(())
}

fn launch(call: Op, func: Func) {
    let (resources, tensors): (Vec<Value>, Vec<Value>) = call.operands().partition(|operand| operand.is_resource());
    let sizes = Attr::i32_array(&[0, tensors.len() as i32, resources.len() as i32]);
    let launch =
        Builder::before(call).op(Kind::XlaLaunch).operands(tensors).operands(resources).results(call.result_types());
    let launch = launch.attrs(tf_transforms::edit::placement_attrs(call)).attr("function", func.reference());
    let launch = launch.attr(names::OPERAND_SEGMENT_SIZES, sizes).build();
    call.replace_with(launch.results());
}

fn move_resources_last(func: Func) {
    let (attrs, count) = (func.arg_attrs(), func.args().len());
    let order = func.args().sorted_by_key(|arg| arg.is_resource()).collect_vec();
    order.iter().for_each(|arg| arg.replace_all_uses(func.body().add_arg(arg.ty())));
    let attrs = order.iter().map(|arg| attrs[arg.index()]).collect();
    _ = func.body().retain_args(|index| index >= count);
    func.sync_type();
    func.set_arg_attrs(attrs);
}
