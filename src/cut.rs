//! Finds the flags that cut the numeric part out of a model which cannot be lowered as a whole.

use std::fmt;
use std::path::Path;

use bytes::Bytes;
use ir::Driver;
use itertools::Itertools;
use phase1_clustering::split::{self, Cluster, Runner, Split};
use tf_dialect::entry;
use tf_dialect::prelude::*;

use crate::input::{self, Feed, Form, ImportOptions, ModelOptions};
use crate::{Input, LoweringOptions, TfProgram};

/// Where to cut a model. It prints as the flags for a shell.
#[derive(Clone, Debug)]
pub struct Cut {
    /// For [`ImportOptions::inputs`].
    pub inputs: Vec<Feed>,
    /// For [`ImportOptions::outputs`].
    pub outputs: Vec<String>,
}

impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let flag =
            |flag: &str, value: &dyn fmt::Display| format!("{flag} '{}'", value.to_string().replace('\'', r"'\''"));
        let inputs = self.inputs.iter().map(|feed| flag("--input", feed));
        write!(f, "{}", inputs.chain(self.outputs.iter().map(|name| flag("--output", name))).format(" "))
    }
}

/// The largest part of a model that needs no host, if the whole does. It has been lowered, to be sure that it can be.
///
/// The arguments are those of [`load_bytes`](input::load_bytes) and [`Input::lowering`].
pub fn numeric_part(path: &Path, contents: Bytes, options: &ModelOptions, lowering: &LoweringOptions) -> Option<Cut> {
    let driver = &Driver::default();
    let load = |import| input::load_bytes(path, contents.clone(), &ModelOptions { import, ..options.clone() }).ok();
    let mut whole = load(ImportOptions { form: Form::Host, ..options.import.clone() }).filter(Input::is_model)?;
    let cut = whole.program.enter(|program| largest_cluster(driver, program, lowering))?;

    let (inputs, outputs) = (cut.inputs.clone(), cut.outputs.clone());
    let part = load(ImportOptions { form: Form::Device, inputs, outputs, ..options.import.clone() })?;
    crate::lower(driver, Input { lowering: lowering.clone(), ..part }, None).is_ok().then_some(cut)
}

fn largest_cluster(driver: &Driver, program: TfProgram, lowering: &LoweringOptions) -> Option<Cut> {
    let (module, entry) = (program.module, program.entry?);
    spell_out_node_names(module, entry);
    module.ops_of(Kind::Assert).into_iter().for_each(Op::erase);
    // A cut may go through a function that TensorFlow would compile as one.
    module.walk(|op| {
        [names::MUST_COMPILE, names::FUNCTION_MUST_COMPILE].into_iter().for_each(|name| _ = op.remove_attr(name))
    });
    split::prepare(driver, module).ok()?;
    let parts = split::run(entry, "", Runner::User, lowering);
    if parts.host_ops.is_empty() || parts.host_ops.iter().any(|(_, reason)| reason.as_fault_of_the_graph().is_some()) {
        return None;
    }
    let outermost = parts.clusters.iter().filter(|cluster| cluster.call.block() == entry.body());
    let Cluster { call, .. } = outermost.max_by_key(|cluster| cluster.func.find_all(|_| true).len())?;

    let (input_names, output_names) = (entry::input_names(entry), entry::output_names(entry));
    let feed = |value: Value| match value.def() {
        None => Some(Feed::of_type(&input_names[value.index()], value.ty())),
        Some(_) => Some(Feed::of_type(&tensor_name(&parts, value)?, value.ty())),
    };
    let returned: Map<Value, &String> = entry.terminator().operands().zip(&output_names).collect();
    let output = |value| returned.get(&value).map(|&name| name.clone()).or_else(|| tensor_name(&parts, value));
    let mut varying = entry.args().filter(|arg| !arg.is_resource()).collect();
    spread(&parts.clusters.iter().map(|cluster| (cluster.call, cluster.func)).collect(), entry, &mut varying);
    Some(Cut {
        inputs: call.operands().filter(|value| varying.contains(value)).map(feed).collect::<Option<_>>()?,
        outputs: call.results().map(output).collect::<Option<_>>()?,
    })
}

/// Adds to `varying` the values of `func` that a program cannot compute from constants and variables alone.
fn spread<'s>(callees: &Map<Op<'s>, Func<'s>>, func: Func<'s>, varying: &mut Set<Value<'s>>) {
    let pass_on = |varying: &mut Set<Value<'s>>, pairs: Vec<(Value<'s>, Value<'s>)>| {
        for (from, to) in pairs {
            if varying.contains(&from) {
                varying.insert(to);
            }
        }
    };
    for op in func.body().ops() {
        let mut inputs = op.operands().chain(op.captured_values());
        if let Some(&callee) = callees.get(&op) {
            pass_on(varying, op.operands().zip(callee.args()).collect());
            spread(callees, callee, varying);
            pass_on(varying, callee.terminator().operands().zip(op.results()).collect());
        } else if op.find(split::is_only_for_hosts).is_some() || inputs.any(|input| varying.contains(&input)) {
            varying.extend(op.results());
        }
    }
}

/// Calls a node `node@function` where its name alone could mean another, before inlining mixes them.
fn spell_out_node_names(module: Module, entry: Func) {
    let names =
        module.funcs().into_iter().flat_map(|func| func.body().ops().filter_map(|op| op.loc().node_name()).unique());
    let counts = names.counts();
    for func in module.funcs().into_iter().filter(|&func| func != entry) {
        for op in func.body().ops() {
            if let Some(name) = op.loc().node_name().filter(|&name| counts[name] > 1) {
                op.set_loc(Loc::node(op.cx(), &format!("{name}@{}", func.symbol())));
            }
        }
    }
}

/// What `--input` and `--output` call the result of an op, which may have moved into a cluster.
fn tensor_name<'s>(parts: &Split<'s>, value: Value<'s>) -> Option<String> {
    let cluster = parts.clusters.iter().find(|cluster| Some(cluster.call) == value.def());
    let own = cluster.map_or(value, |cluster| cluster.func.terminator().operand(value.index()));
    Some(format!("{}:{}", own.def()?.loc().node_name()?, own.index()))
}
