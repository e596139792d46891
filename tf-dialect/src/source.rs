//! What the user calls a value that a pass knows only as an operand: the input, the variable or the node behind it.

use std::cell::{LazyCell, RefCell};
use std::fmt;

use ir::Place;

use crate::calls::{CallGraph, passed_operands};
use crate::prelude::*;
use crate::views::Replicate;

/// Where a value comes from. It prints as a noun phrase, such as `the variable 'dense/kernel'`.
#[derive(Clone, Debug)]
pub struct Source {
    role: Role,
    name: Option<String>,
    /// Which parameter of its function it is, if it is one. That is what names it if nothing else does.
    position: Option<usize>,
    /// Where the value is first defined, for errors to point at.
    pub place: Place,
}

#[derive(Clone, Debug)]
enum Role {
    Input,
    Variable,
    ResultOf(String),
}

impl Source {
    /// For one value; [`Sources`] is for many.
    pub fn of(value: Value) -> Source {
        let op = value.block().and_then(Block::parent_op);
        Sources::new(op.and_then(Module::around)).of(value)
    }

    /// The name by which `--input` knows the value, if it is an input.
    pub fn input_name(&self) -> Option<String> {
        match self.role {
            Role::Input => self.name.clone().or_else(|| Some(format!("arg{}", self.position?))),
            Role::Variable | Role::ResultOf(_) => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let noun = match (&self.role, &self.name) {
            (Role::ResultOf(op), Some(node)) => return write!(f, "the result of {op} (node '{node}')"),
            (Role::ResultOf(op), None) => return write!(f, "the result of {op}"),
            (Role::Input, _) => "input",
            (Role::Variable, _) => "variable",
        };
        match (&self.name, self.position) {
            (Some(name), _) => write!(f, "the {noun} '{name}'"),
            (None, Some(position)) => write!(f, "the {noun} 'arg{position}'"),
            (None, None) => write!(f, "an unnamed {noun}"),
        }
    }
}

type LazyCalls<'s> = LazyCell<Option<CallGraph<'s>>, Box<dyn FnOnce() -> Option<CallGraph<'s>> + 's>>;

/// Finds the sources of the values of one module.
pub struct Sources<'s> {
    calls: LazyCalls<'s>,
    input_names: RefCell<Map<Func<'s>, Vec<&'s str>>>,
}

impl<'s> Sources<'s> {
    /// Without a module, values are not followed out of their function.
    pub fn new(module: Option<Module<'s>>) -> Sources<'s> {
        Sources { calls: LazyCell::new(Box::new(move || module.map(CallGraph::of))), input_names: RefCell::default() }
    }

    /// [`Sources::of`] for each operand, in order.
    pub fn of_operands(&self, op: Op<'s>) -> Vec<Source> {
        op.operands().map(|operand| self.of(operand)).collect()
    }

    /// Follows a value back, through the calls that pass it on, to what its user would call it.
    pub fn of(&self, value: Value<'s>) -> Source {
        let mut first = original(value);
        // Calls may be recursive.
        for _ in 0..crate::limits::NESTING {
            let Some(passed) = self.passed_for(first) else { break };
            first = original(passed);
        }
        let role = match first.def() {
            _ if first.is_resource() => Role::Variable,
            Some(op) if !op.is(Kind::Placeholder) => Role::ResultOf(op.name().to_string()),
            _ => Role::Input,
        };
        let name = self.name_of(first).filter(|name| !name.is_empty());
        let position = if function_of(first).is_some() { Some(first.index()) } else { None };
        Source { role, name: name.map(String::from), position, place: first.place() }
    }

    /// What the first call of a private function passes for one of its arguments.
    fn passed_for(&self, arg: Value<'s>) -> Option<Value<'s>> {
        let func = function_of(arg).filter(|func| !func.is_public() && !func.has_attr(names::ENTRY_FUNCTION))?;
        passed_operands(*self.calls.as_ref()?.users(func).first()?).nth(arg.index())
    }

    fn name_of(&self, value: Value<'s>) -> Option<&'s str> {
        if let Some(op) = value.def() {
            let shared = op.str_attr("shared_name").filter(|name| !name.is_empty() && *name != names::ANONYMOUS);
            return shared.or(op.loc().node_name());
        }
        let func = function_of(value)?;
        let list = || Some(func.attr(names::ENTRY_FUNCTION)?.get("inputs")?.as_str()?.split(',').collect());
        let listed = self
            .input_names
            .borrow_mut()
            .entry(func)
            .or_insert_with(|| list().unwrap_or_default())
            .get(value.index())
            .copied();
        // TensorFlow gives a captured tensor a number for the user's name.
        let specified = func.arg_attr(value.index(), names::USER_NAME).and_then(Attr::as_str);
        specified.filter(|name| name.parse::<u64>().is_err()).or(listed).or(value.loc().node_name())
    }
}

fn function_of(arg: Value) -> Option<Func> {
    Func::cast(arg.arg_of()?.parent_op()?)
}

/// The value of the same function that this is just a copy, a part or the contents of; for a replicated one, the first
/// replica's.
pub fn original(value: Value) -> Value {
    std::iter::successors(Some(value), |&value| earlier(value)).last().unwrap_or(value)
}

fn earlier(value: Value) -> Option<Value> {
    use Kind::*;
    let Some(def) = value.def() else {
        return Some(value.arg_of()?.parent_op()?.view::<self::Replicate>()?.replica_operand(value.index(), 0));
    };
    match def.kind() {
        ReadVariableOp | Identity | TPUPartitionedInput | TPUPartitionedInputV2 | TPUReplicatedInput => {
            def.get_operand(0)
        }
        Cast if value.is_resource() => def.get_operand(0),
        Launch | Island => def.body().terminator().get_operand(value.index()),
        _ => None,
    }
}
