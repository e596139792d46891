//! Which tensor of the checkpoint each variable is restored from.
//!
//! Keys need not resemble the variables' names, so this reads the ops that TensorFlow itself runs to load the model:
//! assignments of the results of `RestoreV2`, in the graph (TF1) or in a function that is given the handles (TF2).

use proto::tensorflow::NodeDef;
use proto::tensorflow::attr_value::Value as Proto;
use tf_dialect::prelude::*;

use super::Model;
use crate::import::{Library, State, TensorName};
use crate::values::{stated, stated_text};

/// The arguments of `RestoreV2` for one tensor.
#[derive(Clone, Copy)]
pub struct Restore<'a> {
    pub key: &'a [u8],
    pub slice: &'a str,
}

/// The name under which a variable's ops share it.
pub fn variable_name(container: &str, shared_name: &str, node: &str) -> String {
    let name = if shared_name.is_empty() { node } else { shared_name };
    if container.is_empty() { name.to_owned() } else { format!("{container}/{name}") }
}

/// [`variable_name`] for the node of a variable.
fn name_of(variable: &NodeDef) -> String {
    variable_name(stated_text(variable, "container"), stated_text(variable, "shared_name"), &variable.name)
}

impl Model {
    /// For each variable that loading the model assigns, its source; `None` if that is not a plain restored tensor.
    pub(crate) fn restores<'a>(&'a self, library: &Library<'a, '_>) -> Map<String, Option<Restore<'a>>> {
        let mut restores = Map::default();
        let Some(saver) = &self.meta.saver_def else { return restores };
        let graph = Scope::new(&self.graph.node, Map::default());
        let mut calls = vec![(graph.needed_by([&*saver.restore_op_name]), graph)];
        let mut entered = Set::default();
        while let Some((nodes, scope)) = calls.pop() {
            for node in nodes {
                if let ("Assign" | "AssignVariableOp", [target, value, ..]) = (&*node.op, &node.input[..]) {
                    let Some(variable) = scope.variable(target) else { continue };
                    let is_first = !restores.contains_key(&name_of(variable));
                    let restore = if is_first { scope.restore(value) } else { None };
                    restores.insert(name_of(variable), restore);
                } else if let Some(Proto::Func(callee)) = stated(node, "f")
                    && let Some(def) = library.get(&callee.name)
                    && entered.insert(&callee.name)
                {
                    let args = def.signature.iter().flat_map(|signature| &signature.input_arg).zip(&node.input);
                    let handles = args.filter_map(|(arg, input)| Some((&*arg.name, scope.variable(input)?))).collect();
                    calls.push((def.node_def.iter().collect(), Scope::new(&def.node_def, handles)));
                }
            }
        }
        restores
    }
}

/// The graph, or a function with the variables behind its arguments.
pub struct Scope<'a>(Map<&'a str, &'a NodeDef>);

impl<'a> Scope<'a> {
    pub fn new(nodes: &'a [NodeDef], mut args: Map<&'a str, &'a NodeDef>) -> Scope<'a> {
        args.extend(nodes.iter().map(|node| (&*node.name, node)));
        Scope(args)
    }

    pub fn needed_by<'t>(&self, targets: impl IntoIterator<Item = &'t str>) -> Vec<&'a NodeDef>
    where
        'a: 't,
    {
        let (mut needed, mut pending) = (IndexMap::default(), Vec::from_iter(targets));
        while let Some(input) = pending.pop() {
            if let Some(&node) = self.0.get(TensorName::parse(input).node)
                && needed.insert(&node.name, node).is_none()
            {
                pending.extend(node.input.iter().map(String::as_str));
            }
        }
        needed.into_values().collect()
    }

    /// The tensor that an input is a copy of.
    pub fn original(&self, mut input: &'a str) -> &'a str {
        const MOST_COPIES: usize = 16;
        for _ in 0..MOST_COPIES {
            let copies =
                |node: &&&NodeDef| matches!(&*node.op, "Identity" | "Enter" | "RefEnter" | "Switch" | "RefSwitch");
            match self.0.get(TensorName::parse(input).node).filter(copies).and_then(|node| node.input.first()) {
                Some(source) => input = source,
                None => break,
            }
        }
        input
    }

    /// The node and the output that an input is a copy of.
    fn origin(&self, input: &'a str) -> Option<(&'a NodeDef, usize)> {
        let name = TensorName::parse(self.original(input));
        Some((self.0.get(name.node)?, name.index))
    }

    /// The variable or other resource that an input is the handle of.
    pub fn state(&self, input: &'a str) -> Option<State> {
        Some(State { is_variable: self.variable(input).is_some(), name: name_of(self.origin(input)?.0) })
    }

    fn variable(&self, input: &'a str) -> Option<&'a NodeDef> {
        let (node, ..) = self.origin(input)?;
        match &*node.op {
            "VarHandleOp" | "VariableV2" | "Variable" => Some(node),
            _ => None,
        }
    }

    fn restore(&self, input: &'a str) -> Option<Restore<'a>> {
        let (restore, index) = self.origin(input).filter(|(node, _)| node.op == "RestoreV2")?;
        let argument = |position: usize| {
            let Proto::Tensor(strings) = stated(self.origin(restore.input.get(position)?)?.0, "value")? else {
                return None;
            };
            Some(strings.string_val.get(index).or(strings.string_val.last()).map_or(&[][..], Vec::as_slice))
        };
        Some(Restore { key: argument(1)?, slice: std::str::from_utf8(argument(2)?).ok()? })
    }
}
