//! Replaces each CPU or GPU cluster with a `tf.XlaLaunch`, which takes first the values that XLA must know as it
//! compiles, and its resources last.
//! ```text
//! tf_device.cluster_func @f(%variable, %x)   =>   tf.XlaLaunch(%x, %variable) {function = @f}
//! func @f(%variable, %x)                          func @f(%x, %variable)
//! ```

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_transforms::calls::CallGraph;

use super::constants::constant_arguments;

pub const PASS: Pass = Pass::module("tf-xla-rewrite", "Replaces CPU and GPU clusters with XlaLaunch ops", run);

/// The groups of a launch's operands, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Constants,
    Tensors,
    Resources,
}

fn run(module: Module) -> Result<()> {
    let calls = module.ops_of(Kind::ClusterFunc);
    let mut symbols = SymbolTable::new(module);
    let graph = std::cell::LazyCell::new(|| CallGraph::of(module));
    // For each function, the one to launch and the group of each of its former arguments.
    let mut prepared = Map::<Func, (Func, Vec<Group>)>::default();
    // A function is looked at as it was, so all signatures change before any call does.
    let mut callees = Vec::new();
    for &call in &calls {
        let Some(func) = symbols.callee(call, "func") else { bail!(call, "calls a function that has no body") };
        prepared.entry(func).or_insert_with(|| {
            let groups = groups_of(&symbols, func);
            if groups.is_sorted() {
                return (func, groups);
            }
            let is_shared = graph.users(func).iter().any(|user| !user.is(Kind::ClusterFunc));
            let own = if is_shared { symbols.insert(func.duplicate()) } else { func };
            sort_arguments(own, &groups);
            (own, groups)
        });
        callees.push(func);
    }
    for (call, callee) in calls.into_iter().zip(callees) {
        let (func, groups) = &prepared[&callee];
        launch(call, *func, groups);
    }
    Ok(())
}

fn groups_of(symbols: &SymbolTable, func: Func) -> Vec<Group> {
    let group = |(arg, is_constant): (Value, bool)| match is_constant {
        true => Group::Constants,
        false if arg.is_resource() => Group::Resources,
        false => Group::Tensors,
    };
    func.args().zip(constant_arguments(symbols, func)).map(group).collect()
}

fn launch(call: Op, func: Func, groups: &[Group]) {
    let operands = call.operands().zip(groups).sorted_by_key(|&(_, group)| group).map(|(operand, _)| operand);
    let size = |wanted: Group| groups.iter().filter(|&&group| group == wanted).count() as i32;
    let sizes = Attr::i32_array(call.cx(), &[Group::Constants, Group::Tensors, Group::Resources].map(size));
    let launch = Builder::before(call).op(Kind::XlaLaunch).operands(operands).results(call.result_types());
    let launch = launch.attrs(tf_transforms::edit::placement_attrs(call)).attr("function", func.reference());
    let launch = launch.attr(names::OPERAND_SEGMENT_SIZES, sizes).build();
    call.replace_with(launch.results());
}

fn sort_arguments(func: Func, groups: &[Group]) {
    let (attrs, count) = (func.arg_attrs(), func.args().len());
    let order = func.args().sorted_by_key(|arg| groups[arg.index()]).collect_vec();
    for arg in &order {
        arg.replace_all_uses(func.body().add_arg(arg.ty()));
    }
    let attrs = order.iter().map(|arg| attrs[arg.index()]).collect();
    _ = func.body().retain_args(|index| index >= count);
    func.sync_type();
    func.set_arg_attrs(attrs);
}
