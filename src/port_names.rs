//! Names the parameters and results of CPU and GPU clusters after the inputs, outputs and variables that they are.

use tf_dialect::calls::{self, CallGraph};
use tf_dialect::prelude::*;
use tf_dialect::{entry, types};

/// A value that the host computes keeps no name.
pub fn assign(module: Module, entry: Func) {
    let symbols = SymbolTable::new(module);
    let named = |attrs: Vec<Attr>, listed: Vec<String>| {
        attrs.into_iter().zip(listed).map(|(attrs, listed)| entry::port_name(attrs, listed)).collect()
    };
    let tracer = Tracer {
        entry,
        calls: CallGraph::new(&symbols),
        inputs: named(entry.arg_attrs(), entry::input_names(entry)),
        outputs: named(entry.result_attrs(), entry::output_names(entry)),
    };
    for cluster in module.ops_of(Kind::ClusterFunc) {
        let Some(func) = calls::callee(&symbols, cluster) else { continue };
        func.set_arg_attrs(with_names(func.arg_attrs(), "arg", cluster.operands().map(|value| tracer.source(value))));
        func.set_result_attrs(with_names(
            func.result_attrs(),
            "result",
            cluster.results().map(|value| tracer.sink(value)),
        ));
    }
}

fn with_names<'a, 's>(
    mut attrs: Vec<Attr<'s>>,
    stem: &str,
    names: impl Iterator<Item = Option<&'a str>>,
) -> Vec<Attr<'s>> {
    // A name that only gives a position in the entry function could be mistaken for one in the cluster.
    let is_stated = |name: &&str| name.strip_prefix(stem).is_none_or(|number| number.parse::<usize>().is_err());
    for (attrs, name) in attrs.iter_mut().zip(names) {
        if let Some(name) = name.filter(is_stated) {
            *attrs = attrs.with(names::USER_NAME, name);
        }
    }
    attrs
}

struct Tracer<'s> {
    entry: Func<'s>,
    calls: CallGraph<'s>,
    inputs: Vec<String>,
    outputs: Vec<String>,
}

impl<'s> Tracer<'s> {
    /// The input or the variable that a value comes from unchanged.
    fn source(&self, mut value: Value<'s>) -> Option<&str> {
        loop {
            value = match value.def() {
                Some(op) if op.is(Kind::ReadVariableOp) || only_copies(op) => op.operand(value.index()),
                Some(op) if op.is(Kind::VarHandleOp) => return op.str_attr("shared_name"),
                Some(_) => return None,
                None => match Func::cast(value.block()?.parent_op()?)? {
                    func if func == self.entry => return Some(&self.inputs[value.index()]),
                    func => self.only_call_of(func)?.get_operand(value.index())?,
                },
            };
        }
    }

    /// The output that a value becomes unchanged, or else the variable that it is assigned to.
    fn sink(&self, value: Value<'s>) -> Option<&str> {
        let (mut pending, mut variable) = (vec![value], None);
        while let Some(value) = pending.pop() {
            for usage in value.uses() {
                let (user, index) = (usage.op, usage.index);
                match user.kind() {
                    Kind::AssignVariableOp => variable = variable.or(self.source(user.operand(0))),
                    Kind::Return => match Func::around(user)? {
                        func if func == self.entry => return Some(&self.outputs[index]),
                        func => pending.extend(self.only_call_of(func).and_then(|call| call.results().nth(index))),
                    },
                    _ if only_copies(user) => pending.push(user.result(index)),
                    _ => {}
                }
            }
        }
        variable
    }

    fn only_call_of(&self, func: Func<'s>) -> Option<Op<'s>> {
        match *self.calls.users(func) {
            [call] if calls::callee_attr(call).is_some() => Some(call),
            _ => None,
        }
    }
}

fn only_copies(op: Op) -> bool {
    match op.kind() {
        Kind::Identity | Kind::IdentityN => op.num_operands() == op.num_results(),
        Kind::Cast => types::compatible(op.operand(0).ty(), op.result(0).ty()),
        _ => false,
    }
}
