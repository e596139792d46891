//! Which variables and tables a signature writes, found without importing it.

use proto::tensorflow::NodeDef;
use proto::tensorflow::attr_value::Value as Proto;
use tf_dialect::limits;
use tf_dialect::prelude::*;
use tf_dialect::table::Access;

use super::Model;
use super::restore::Scope;
use crate::import::{Library, State, TensorName};
use crate::values::stated;

impl Model {
    /// The keys of the signatures, each with the variables and tables that it writes.
    pub(crate) fn written_state<'a>(&'a self, cx: Context, library: &Library<'a, '_>) -> Vec<(String, Set<State>)> {
        let graph = Scope::new(&self.graph.node, Map::default());
        let mut search = Search { library, written_args: Map::default(), depth: 0 };
        let mut found = Vec::new();
        for signature in self.signatures(cx).unwrap_or_default() {
            let mut written = Set::default();
            for node in graph.needed_by(signature.outputs.iter().map(|output| &*output.tensor)) {
                written.extend(search.written_inputs(node).into_iter().filter_map(|input| graph.state(input)));
            }
            found.push((signature.key.unwrap_or_default(), written));
        }
        found
    }
}

struct Search<'a, 'b, 's> {
    library: &'b Library<'a, 's>,
    /// For each function, the positions of the arguments that it writes.
    written_args: Map<&'a str, Vec<usize>>,
    depth: usize,
}

impl<'a> Search<'a, '_, '_> {
    /// The inputs of a node that are handles or references which it writes through.
    fn written_inputs(&mut self, node: &'a NodeDef) -> Vec<&'a str> {
        let kind = Kind::from_graph_name(&node.op);
        let mut positions = self.args_written_by(&node.op);
        for (position, arg) in kind.def().inputs.iter().enumerate() {
            let assigns_reference = arg.is_ref && kind.def().attr("use_locking").is_some();
            if assigns_reference || arg.access.contains(Access::WRITE) {
                positions.push(position);
            }
        }
        let is_branching = matches!(kind, Kind::If | Kind::StatelessIf | Kind::Case | Kind::StatelessCase);
        for attr in ["f", "then_branch", "else_branch", "branches", "cond", "body"] {
            let callees = match stated(node, attr) {
                Some(Proto::Func(callee)) => std::slice::from_ref(callee),
                Some(Proto::List(list)) => &list.func,
                _ => continue,
            };
            for callee in callees {
                positions.extend(self.args_written_by(&callee.name).iter().map(|arg| arg + usize::from(is_branching)));
            }
        }
        positions.into_iter().filter_map(|position| node.input.get(position)).map(String::as_str).collect()
    }

    fn args_written_by(&mut self, function: &'a str) -> Vec<usize> {
        if let Some(known) = self.written_args.get(function) {
            return known.clone();
        }
        let Some(def) = self.library.get(function) else { return Vec::new() };
        if self.depth >= limits::NESTING {
            return Vec::new();
        }
        // This ends a recursion.
        self.written_args.insert(function, Vec::new());
        self.depth += 1;
        let scope = Scope::new(&def.node_def, Map::default());
        let inputs: Vec<&str> = def.node_def.iter().flat_map(|node| self.written_inputs(node)).collect();
        self.depth -= 1;
        let written: Set<&str> =
            inputs.into_iter().map(|input| TensorName::parse(scope.original(input)).node).collect();
        let args = def.signature.iter().flat_map(|signature| &signature.input_arg).enumerate();
        let positions: Vec<usize> =
            args.filter(|(_, arg)| written.contains(&*arg.name)).map(|(index, _)| index).collect();
        self.written_args.insert(function, positions.clone());
        positions
    }
}
