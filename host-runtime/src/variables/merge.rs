//! Lets a TPU program read and update variables in place.
//! ```text
//! %old = tf.ReadVariableOp(%v)
//! %new = launch { tf.TPUExecute(%old, %key) }   =>   launch { tf.TPUExecuteAndUpdateVariables(%v, %key) }
//! tf.AssignVariableOp(%v, %new)
//! ```
//! The read moves down to the launch, so no op in between may write the variable. The assignment moves up to it, so
//! no op in between may touch the variable. The same goes for the host ops that run in parallel with the launch.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_dialect::views::{Launch, launch_of, launched};
use tf_transforms::aliases::{Aliases, HandleId, Passthroughs};
use tf_transforms::edit::with_returned;

use super::colocate_composite::is_composite;

pub const PASS: Pass =
    Pass::module("tf-tpu-merge-variables-with-execute", "Merges variable reads and writes into TPUExecute", run);

fn run(module: Module) -> Result<()> {
    let passthroughs = Passthroughs::of(module);
    module
        .change_each_func(|func| {
            let sites =
                func.ops_of(Kind::TPUExecute).into_iter().filter_map(launch_of).map(outermost).dedup().collect_vec();
            if !sites.is_empty() {
                let merger = Merger { aliases: Aliases::new(&passthroughs, func), func, arg_attrs: func.arg_attrs() };
                let wanted: Set<Op> = sites.iter().copied().collect();
                for block in sites.iter().map(|site| site.block()).unique().collect_vec() {
                    let mut ops = block.ops().collect_vec();
                    for position in 0..ops.len() {
                        if wanted.contains(&ops[position]) {
                            ops[position] = merger.merge_at(&ops[..position], ops[position], &ops[position + 1..])?;
                        }
                    }
                }
            }
            Ok(())
        })
        .map(drop)
}

struct Merger<'s> {
    aliases: Aliases<'s>,
    func: Func<'s>,
    arg_attrs: Vec<Attr<'s>>,
}

/// One core's TPUExecute.
struct Execution<'s> {
    launch: Launch<'s>,
    execute: Op<'s>,
    /// For each result, the value that the site's block sees, if any.
    outputs: Vec<Option<Value<'s>>>,
    /// By handle, in the order of the operands.
    variables: IndexMap<Value<'s>, Variable<'s>>,
}

struct Variable<'s> {
    operand: usize,
    read: Op<'s>,
    /// The index of the result, and the op that assigns it.
    update: Option<(usize, Op<'s>)>,
}

/// A set of resources that errs on the side of overlap.
#[derive(Default, Clone)]
struct Touched {
    known: Set<HandleId>,
    unknown: bool,
}

impl Touched {
    fn add<'s>(&mut self, aliases: &Aliases<'s>, handle: Value<'s>) {
        match aliases.ids(handle) {
            Some(ids) => self.known.extend(ids),
            None => self.unknown = true,
        }
    }

    /// Adds the resources of `op` and the ops nested in it, less the reads if only writes matter.
    fn add_op<'s>(&mut self, aliases: &Aliases<'s>, op: Op<'s>, with_reads: bool) {
        op.walk(|op| {
            if with_reads || !op.is(Kind::ReadVariableOp) {
                for handle in op.operands().filter(|operand| operand.is_resource()) {
                    self.add(aliases, handle);
                }
            }
        });
    }

    fn overlaps<'s>(&self, aliases: &Aliases<'s>, handle: Value<'s>) -> bool {
        self.unknown
            || aliases.ids(handle).map_or(!self.known.is_empty(), |ids| ids.iter().any(|id| self.known.contains(id)))
    }
}

impl<'s> Merger<'s> {
    /// Merges what it can into a launch, or into all launches of a parallel_execute. Returns what replaces `site`.
    fn merge_at(&self, before: &[Op<'s>], site: Op<'s>, after: &[Op<'s>]) -> Result<Op<'s>> {
        let (mut executions, host_ops) = executions_of(site);
        for execution in &mut executions {
            self.find_reads(site, execution);
        }
        let safe_reads = self.movable_reads(&executions, &host_ops, before);
        for execution in &mut executions {
            execution.variables.retain(|_, variable| safe_reads.contains(&variable.read));
            find_updates(site, execution);
        }
        let safe_assigns = self.movable_assigns(&executions, &host_ops, after);
        for variable in executions.iter_mut().flat_map(|execution| execution.variables.values_mut()) {
            variable.update.take_if(|(_, assign)| !safe_assigns.contains(assign));
        }
        executions.retain(|execution| !execution.variables.is_empty());
        executions.iter().try_for_each(check_resources)?;
        Ok(rewrite(site, &executions))
    }

    fn find_reads(&self, site: Op<'s>, execution: &mut Execution<'s>) {
        // In a replicate, each replica gets the variables of its own device.
        let is_replicated = site.parent().is_some_and(|parent| parent.is(Kind::Replicate));
        let mut taken = Touched::default();
        for (operand, value) in execution.execute.operands().enumerate() {
            let Some(read) = value.def_of(Kind::ReadVariableOp).filter(|read| read.block() == site.block()) else {
                continue;
            };
            let handle = read.operand(0);
            if execution.variables.contains_key(&handle) {
                return execution.variables.clear();
            }
            // A packed variable has a part on each core.
            let is_local = is_replicated
                || self
                    .device_of(handle)
                    .is_some_and(|device| device == execution.launch.device() || is_composite(device));
            // The runtime locks each variable that it is given, so none may be given twice.
            if is_local && !taken.overlaps(&self.aliases, handle) {
                taken.add(&self.aliases, handle);
                execution.variables.insert(handle, Variable { operand, read, update: None });
            }
        }
    }

    fn device_of(&self, handle: Value<'s>) -> Option<&'s str> {
        match handle.def() {
            Some(op) => op.str_attr(names::DEVICE),
            None if handle.arg_of() == Some(self.func.body()) => {
                self.arg_attrs[handle.index()].get(names::ARG_DEVICE)?.as_str()
            }
            None => None,
        }
    }

    fn movable_reads(&self, executions: &[Execution<'s>], host_ops: &[Op<'s>], before: &[Op<'s>]) -> Set<Op<'s>> {
        let mut pending: Set<Op> = executions.iter().flat_map(|e| e.variables.values().map(|v| v.read)).collect();
        let (mut written, mut movable) = (Touched::default(), Set::default());
        for &op in host_ops {
            written.add_op(&self.aliases, op, false);
        }
        let mut earlier = before.iter().copied().rev().filter(|op| !op.is_erased());
        while !pending.is_empty()
            && let Some(op) = earlier.next()
        {
            if !pending.remove(&op) {
                written.add_op(&self.aliases, op, false);
            } else if !written.overlaps(&self.aliases, op.operand(0)) {
                movable.insert(op);
            }
        }
        movable
    }

    fn movable_assigns(&self, executions: &[Execution<'s>], host_ops: &[Op<'s>], after: &[Op<'s>]) -> Set<Op<'s>> {
        let variables = executions.iter().flat_map(|execution| execution.variables.values());
        let mut pending: Set<Op> = variables.filter_map(|variable| variable.update).map(|(_, assign)| assign).collect();
        let (mut touched, mut movable) = (Touched::default(), Set::default());
        for &op in host_ops {
            touched.add_op(&self.aliases, op, true);
        }
        let mut later = after.iter().copied().filter(|op| !op.is_erased());
        while !pending.is_empty()
            && let Some(op) = later.next()
        {
            // Merged assignments do not block each other: through a packed handle, each core writes its own part.
            if pending.remove(&op) && !touched.overlaps(&self.aliases, op.operand(0)) {
                movable.insert(op);
            } else {
                touched.add_op(&self.aliases, op, true);
            }
        }
        movable
    }
}

/// The op that runs a launch among others: the parallel_execute that holds it, or else the launch itself.
fn outermost(launch: Launch) -> Op {
    launch.parent().filter(|parent| parent.is(Kind::ParallelExecute)).unwrap_or(launch.op())
}

/// The executions of a launch or parallel_execute, and the other ops that run with them.
fn executions_of<'s>(site: Op<'s>) -> (Vec<Execution<'s>>, Vec<Op<'s>>) {
    let (mut executions, mut host_ops) = (Vec::new(), Vec::new());
    let mut visit = |op: Op<'s>, outer: &dyn Fn(Value<'s>) -> Option<Value<'s>>| match launched(op, Kind::TPUExecute)
        .zip(op.view())
    {
        Some((execute, launch)) => {
            let outputs = op.results().map(outer).collect();
            executions.push(Execution { launch, execute, outputs, variables: IndexMap::default() });
        }
        None => host_ops.push(op),
    };
    if site.is(Kind::Launch) {
        visit(site, &Some);
    } else {
        let mut offset = 0;
        for block in site.blocks() {
            let terminator = block.terminator();
            let outer =
                |value: Value| Some(site.result(offset + value.only_use().filter(|at| at.op == terminator)?.index));
            for op in block.ops_without_terminator() {
                visit(op, &outer);
            }
            offset += terminator.num_operands();
        }
    }
    (executions, host_ops)
}

fn find_updates(site: Op, execution: &mut Execution) {
    for (index, output) in execution.outputs.iter().enumerate() {
        let Some(Use { op: assign, index: 1 }) = output.and_then(Value::only_use) else { continue };
        if assign.is(Kind::AssignVariableOp)
            && assign.block() == site.block()
            && let Some(variable) = execution.variables.get_mut(&assign.operand(0))
            && variable.update.replace((index, assign)).is_some()
        {
            return execution.variables.clear();
        }
    }
}

/// The merged op takes every resource operand for one of its variables.
fn check_resources(execution: &Execution) -> Result<()> {
    let Some(handle) = execution.execute.operands().find(|operand| operand.is_resource()) else { return Ok(()) };
    bail!(execution.execute.loc(), "a TPU computation uses {} other than by reading or assigning it", Source::of(handle);
        "read its value and work on that, or put the op that uses it under tf.tpu.outside_compilation")
}

fn rewrite<'s>(mut site: Op<'s>, executions: &[Execution<'s>]) -> Op<'s> {
    let cx = site.cx();
    // The results that become updates, at each level.
    let mut merged = Set::<Value>::default();
    for execution in executions {
        for (index, assign) in execution.variables.values().filter_map(|variable| variable.update) {
            merged.extend([assign.operand(1), execution.launch.result(index)]);
            assign.erase();
        }
    }
    if site.is(Kind::ParallelExecute) && !merged.is_empty() {
        site = with_returned(site, |result| !merged.contains(&result), &[]);
    }
    for &Execution { launch, execute, ref variables, .. } in executions {
        let new_launch = with_returned(launch.op(), |result| !merged.contains(&result), &[]);
        if site == launch.op() {
            site = new_launch;
        }
        let mut operands = execute.operands().collect_vec();
        for (&handle, variable) in variables {
            operands[variable.operand] = handle;
        }
        let reads = variables.values().map(|variable| variable.operand as i64);
        let updates = variables.values().map(|variable| variable.update.map_or(-1, |(index, _)| index as i64));
        let merged_execute = Builder::before(execute)
            .op(Kind::TPUExecuteAndUpdateVariables)
            .operands(operands)
            .results(new_launch.result_types())
            .attrs(tf_transforms::edit::placement_attrs(execute))
            .attr("device_var_reads_indices", Attr::array(cx, reads))
            .attr("device_var_updates_indices", Attr::array(cx, updates))
            .build();
        new_launch.body().terminator().set_operands(merged_execute.results());
        execute.erase();
        for variable in variables.values().filter(|variable| variable.read.is_unused()) {
            variable.read.erase();
        }
    }
    site
}
