//! Inputs and outputs that name tensors inside functions, where a TF2 model has all of its ops.
//!
//! ```text
//! @main(%jpeg) { call @f(%jpeg) }                 @main(%decoded, %jpeg) { call @f(%jpeg, %decoded) }
//! @f(%a) { %decoded = DecodeJpeg(%a)        =>    @f(%a, %decoded) { DecodeJpeg(%a)
//!          Cast(%decoded) }                                          Cast(%decoded) }
//! ```
//! The tensor is passed through each call on the way. Dropping dead code then removes what it has replaced.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_transforms::calls::{self, CallGraph};

use super::endpoints::Selection;
use super::link::TensorName;
use super::node::CUSTOM_OP;
use crate::{Endpoint, ImportOptions, Model, choices};

/// The options without the names that only a function has, or `None` if there are no such names.
pub fn outer_options(cx: Context, model: &Model, options: &ImportOptions) -> Result<Option<ImportOptions>> {
    if options.inputs.is_empty() && options.outputs.is_empty() {
        return Ok(None);
    }
    let functions = model.graph.library.iter().flat_map(|library| &library.function);
    let outer: Set<&str> = model.graph.node.iter().map(|node| &*node.name).collect();
    let mut names = options.inputs.iter().map(|feed| &feed.name).chain(&options.outputs);
    if names.all(|name| outer.contains(TensorName::parse(name).node)) {
        return Ok(None);
    }
    let signature = model.signature(cx, options.signature.as_deref())?;
    let is_outer = |endpoints: &[Endpoint], name: &str| {
        let node = TensorName::parse(name).node;
        outer.contains(node)
            || endpoints.iter().any(|endpoint| endpoint.name == name)
            || !functions.clone().flat_map(|def| &def.node_def).any(|def| def.name == split_function(node).0)
    };
    let mut kept = options.clone();
    kept.inputs.retain(|feed| is_outer(&signature.inputs, &feed.name));
    kept.outputs.retain(|name| is_outer(&signature.outputs, name));
    let is_unchanged = kept.inputs.len() == options.inputs.len() && kept.outputs.len() == options.outputs.len();
    Ok(if is_unchanged { None } else { Some(kept) })
}

/// Splits `node@function`.
fn split_function(name: &str) -> (&str, Option<&str>) {
    name.split_once('@').map_or((name, None), |(node, function)| (node, Some(function)))
}

/// Gives `entry`, which was imported with the `outer` options, all that `options` name. Each function has one user.
pub fn expose(entry: Func, selection: &mut Selection, options: &ImportOptions, outer: &ImportOptions) -> Result<()> {
    let cx = entry.cx();
    let symbols = SymbolTable::new(Module::around(entry.op()).expect("the entry function is in a module"));
    // Outputs come first, so that one which is also an input is replaced like any other use.
    if outer.outputs.len() < options.outputs.len() {
        let mut imported = std::mem::take(&mut selection.outputs).into_iter().enumerate();
        if outer.outputs.is_empty() {
            selection.targets.clear();
        }
        let mut positions = Vec::new();
        for wanted in &options.outputs {
            if !outer.outputs.contains(wanted) {
                let found = Found::of(&symbols, entry, wanted)?;
                positions.push(entry.terminator().num_operands());
                selection.outputs.push(found.name.clone());
                found.add_result();
            } else if !selection.targets.iter().any(|target| target == wanted.trim_start_matches('^'))
                && let Some((position, name)) = imported.next()
            {
                positions.push(position);
                selection.outputs.push(name);
            }
        }
        let returned = entry.terminator();
        returned.set_operands(positions.into_iter().map(|position| returned.operand(position)).collect_vec());
        entry.sync_type();
    }
    for (position, feed) in options.inputs.iter().enumerate().filter(|(_, feed)| !outer.inputs.contains(feed)) {
        let found = Found::of(&symbols, entry, &feed.name)?;
        ensure!(!selection.inputs.contains(&found.name), Loc::unknown(), "--input names '{}' twice", found.name;
            "remove one of them");
        let is_custom = found.value.def().is_some_and(|op| op.name() == CUSTOM_OP);
        let ty = feed.refine(if is_custom { Type::unranked(Type::none(cx)) } else { found.value.ty() })?;
        let mut attrs = entry.arg_attrs();
        attrs.insert(position, Attr::empty_dict(cx));
        let parameter = entry.body().insert_arg(position, ty);
        entry.sync_type();
        entry.set_arg_attrs(attrs);
        selection.inputs.insert(position, found.name.clone());
        found.feed(&symbols, parameter);
    }
    selection.promised = options.inputs.len();
    Ok(())
}

struct Found<'s> {
    name: String,
    value: Value<'s>,
    /// The calls that lead to it from the entry function, each with its callee.
    calls: Vec<(Op<'s>, Func<'s>)>,
}

impl<'s> Found<'s> {
    fn of(symbols: &SymbolTable<'s>, entry: Func<'s>, wanted: &str) -> Result<Found<'s>> {
        let tensor = TensorName::parse(wanted);
        let (node, function) = split_function(tensor.node);
        let reached = calls::functions_reached_from(symbols, entry.op());
        // Of the ops that one node became, the last gives its outputs.
        let last_op =
            |func: &Func<'s>| func.body().ops().rfind(|op| op.num_results() > 0 && op.loc().node_name() == Some(node));
        let candidates = reached.iter().filter(|func| function.is_none_or(|function| func.symbol() == function));
        let candidates = candidates.filter_map(|func| Some((*func, last_op(func)?))).collect_vec();
        let (mut func, op) = match candidates[..] {
            [only] if !tensor.is_control && tensor.group.is_empty() => only,
            [] | [_] => {
                bail!(Loc::unknown(), "the chosen signature computes no tensor '{wanted}'";
                    "`bridge import` shows its nodes")
            }
            _ => {
                let names = candidates.iter().map(|(func, _)| format!("{node}@{}", func.symbol())).collect_vec();
                bail!(Loc::unknown(), "several functions have a node '{node}'";
                    "name one of: {}", choices(wanted, names.iter().map(String::as_str)))
            }
        };
        ensure!(tensor.index < op.num_results(), op, "has no output {}", tensor.index;
            "its outputs are numbered from 0 to {}", op.num_results() - 1);
        let (graph, mut calls) = (CallGraph::new(symbols), Vec::new());
        while func != entry {
            let call = graph.users(func)[0];
            let is_plain = matches!(call.kind(), Kind::PartitionedCall | Kind::StatefulPartitionedCall);
            let is_replicated = call.has_attr(names::TPU_REPLICATE) || call.has_attr(names::REPLICATION_INFO);
            ensure!(is_plain && !is_replicated, op, "is inside a branch, a loop or a TPU cluster";
                "name a tensor that goes into it or comes out of it");
            calls.push((call, func));
            func = Func::around(call).expect("a call is in a function");
        }
        calls.reverse();
        Ok(Found { name: format!("{}:{}", tensor.node, tensor.index), value: op.result(tensor.index), calls })
    }

    fn add_result(self) {
        let mut value = self.value;
        for &(call, callee) in self.calls.iter().rev() {
            append_result(callee, value);
            let new = Builder::before(call).op_like(call).operands(call.operands()).results(call.result_types());
            let new = new.result(value.ty()).build();
            value = new.result(call.num_results());
            call.replace_with(new.results().take(call.num_results()));
        }
        append_result(Func::around(value.def().expect("a result")).expect("an op is in a function"), value);
    }

    fn feed(self, symbols: &SymbolTable<'s>, mut value: Value<'s>) {
        for &(call, callee) in &self.calls {
            drop_checks_before(symbols, call);
            call.set_operands(call.operands().chain([value]).collect_vec());
            value = callee.body().add_arg(value.dtype().unranked(value.cx()));
            callee.sync_type();
        }
        drop_checks_before(symbols, self.value.def().expect("a result"));
        self.value.replace_all_uses(value);
        for (_, callee) in &self.calls {
            callee.sync_type();
        }
    }
}

fn append_result(func: Func, value: Value) {
    let returned = func.terminator();
    returned.set_operands(returned.operands().chain([value]).collect_vec());
    func.sync_type();
}

/// An assertion in a function always runs, so one ahead of a fed tensor would keep alive what that replaces.
fn drop_checks_before(symbols: &SymbolTable, end: Op) {
    for op in end.block().ops().take_while(|&op| op != end) {
        let funcs = calls::functions_reached_from(symbols, op);
        funcs.iter().flat_map(|func| func.ops_of(Kind::Assert)).chain(op.ops_of(Kind::Assert)).for_each(Op::erase);
    }
}
