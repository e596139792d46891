//! A graph's functions. Only those that something names are imported.

use proto::tensorflow::op_def::ArgDef;
use proto::tensorflow::{FunctionDef, NodeDef, OpDef};
use tf_dialect::calls::functions_reached_from;
use tf_dialect::prelude::*;

use super::link::{Body, TensorName};
use super::{ENTRY_NAME, function, node};
use crate::Model;
use crate::model::{argument_type, holds_place, placeholder_type};
use crate::values::{self, Fault, read_dtype};

pub struct Library<'a, 's> {
    pub cx: Context<'s>,
    functions: IndexMap<&'a str, Function<'a>>,
    model: &'a Model,
    /// Whether the graph takes handles from outside, so that only notes can tell what they hold.
    pub captures_variables: bool,
    /// Whether each tensor gets the rank that the front end noted, as a cluster needs for what it takes from the host.
    pub takes_noted_ranks: bool,
    /// The declarations of the custom ops that are to be kept.
    pub custom_ops: Map<&'a str, &'a OpDef>,
}

struct Function<'a> {
    def: &'a FunctionDef,
    signature: &'a OpDef,
    positions: &'a [ir::Position],
}

impl<'a, 's> Library<'a, 's> {
    pub fn new(cx: Context<'s>, model: &'a Model) -> Library<'a, 's> {
        let (mut functions, mut positions) = (IndexMap::default(), &model.positions.function_nodes[..]);
        for def in model.graph.library.iter().flat_map(|library| &library.function) {
            let positions = positions.split_off(..def.node_def.len()).unwrap_or_default();
            functions.extend(
                def.signature.iter().map(|signature| (&*signature.name, Function { def, signature, positions })),
            );
        }
        let mut inputs = model.graph.node.iter().filter(|node| holds_place(node));
        let captures_variables =
            inputs.any(|node| placeholder_type(cx, node, model.producer()).is_some_and(TfType::is_resource));
        Library { cx, functions, model, captures_variables, takes_noted_ranks: false, custom_ops: Map::default() }
    }

    /// For a host program, which can run custom ops.
    pub fn keeping_custom_ops(self) -> Library<'a, 's> {
        let lists = self.model.meta.meta_info_def.iter().flat_map(|info| &info.stripped_op_list);
        let kept = lists.flat_map(|list| &list.op).filter(|declared| super::custom::can_be_kept(declared));
        Library { custom_ops: kept.map(|declared| (&*declared.name, declared)).collect(), ..self }
    }

    pub fn get(&self, name: &str) -> Option<&'a FunctionDef> {
        self.functions.get(name).map(|function| function.def)
    }

    /// The attribute that refers to a function, which is added to `callees`.
    pub fn reference(&self, name: &str, callees: &mut Vec<usize>) -> Result<Attr<'s>, Fault> {
        let missing = || format!("names the function '{name}', which is not in the graph's library");
        callees.push(self.functions.get_index_of(name).ok_or_else(missing)?);
        Ok(Attr::symbol(self.cx, &self.symbol(name)))
    }

    /// The types of a node's outputs.
    pub fn output_types(&self, def: &NodeDef) -> Result<Vec<Type<'s>>> {
        Ok(node::convert(self.cx, def, Loc::node(self.cx, &def.name), self, &mut Vec::new())?.node.outputs.into_vec())
    }

    /// Imports the given functions and all that they name.
    pub fn import_into(&self, module: Module, mut wanted: Vec<usize>, as_it_is: bool) -> Result<()> {
        let mut seen = vec![false; self.functions.len()];
        while !wanted.is_empty() {
            wanted.retain(|&index| !std::mem::replace(&mut seen[index], true));
            let import = |&index: &usize| {
                let (func, callees) = self.import(&self.functions[index], as_it_is)?;
                Ok((func.sent(), callees))
            };
            for (func, callees) in ir::parallel::build_each(self.cx, &std::mem::take(&mut wanted), import)? {
                func.get().move_to_end(module.body());
                wanted.extend(callees);
            }
        }
        Ok(())
    }

    /// The library may give a function another gradient than its ops imply, and no output keeps that.
    pub fn refuse_overridden_gradients(&self, module: Module) -> Result<()> {
        let overrides = self.model.graph.library.iter().flat_map(|library| &library.gradient);
        let overridden: Set<&str> = overrides.map(|def| &*def.function_name).collect();
        if overridden.is_empty() {
            return Ok(());
        }
        let symbols = SymbolTable::new(module);
        for op in module.ops_of(Kind::SymbolicGradient) {
            if let Some(func) =
                functions_reached_from(&symbols, op).iter().find(|func| overridden.contains(func.symbol()))
            {
                bail!(op, "differentiates the function '{}', which has a gradient of its own", func.symbol();
                    "call that gradient directly, or differentiate with tf.GradientTape");
            }
        }
        Ok(())
    }

    fn symbol(&self, name: &str) -> String {
        let mut symbol = name.to_owned();
        while name == ENTRY_NAME && self.functions.contains_key(&*symbol) {
            symbol.push('_');
        }
        symbol
    }

    fn import(
        &self,
        &Function { def, signature, positions }: &Function<'a>,
        as_it_is: bool,
    ) -> Result<(Func<'s>, Vec<usize>)> {
        let cx = self.cx;
        let invalid = |fault: &str| Error::new(format_args!("the function '{}' {fault}", signature.name));
        let is_generic =
            |arg: &ArgDef| [&arg.type_attr, &arg.number_attr, &arg.type_list_attr].iter().any(|attr| !attr.is_empty());
        if signature.input_arg.iter().chain(&signature.output_arg).any(is_generic) {
            return Err(invalid("is generic in its types, which is not supported").help("trace it with tf.function"));
        }
        let mut body = Body::new(cx, &def.node_def, positions)?;
        body.python_lines = self.model.python_lines.of_function(&signature.name);
        for (index, arg) in (0..).zip(&signature.input_arg) {
            let dtype = read_dtype(arg.r#type).map_err(|fault| invalid(&fault))?;
            let mut ty = dtype.unranked(cx);
            if self.captures_variables {
                ty = argument_type(ty, arg, def.arg_attr.get(&index).map(|attrs| &attrs.attr));
            }
            body.fed.insert(TensorName::parse(&arg.name), ty);
        }
        let mut roots = Vec::new();
        for output in &signature.output_arg {
            let tensor =
                def.ret.get(&output.name).ok_or_else(|| invalid(&format!("does not return '{}'", output.name)))?;
            roots.push(TensorName::parse(tensor));
        }
        // Functions from before automatic control dependencies do not list their effects.
        let unlisted = def.node_def.iter().filter(|node| def.control_ret.is_empty() && writes_variable(node));
        let targets = def.control_ret.values().chain(unlisted.map(|node| &node.name));
        roots.extend(targets.map(|name| TensorName { is_control: true, ..TensorName::parse(name) }));

        let in_function =
            |error: Error| error.note(Loc::unknown(), format_args!("in the function '{}'", signature.name));
        let mut graph = body.link(self, &roots).map_err(in_function)?;
        let callees = std::mem::take(&mut graph.callees);
        let func = function(cx, &self.symbol(&signature.name), graph, as_it_is).map_err(in_function)?;
        for (name, value) in
            def.attr.iter().filter(|(name, _)| *name != "_input_shapes" && *name != "_construction_context")
        {
            let value = value.value.as_ref().and_then(|value| values::read(cx, value, &mut |_| Err(Fault::new())).ok());
            if let Some(value) = value {
                func.set_attr(ir::Name::new(cx, &format!("tf.{name}")), value);
            }
        }
        if !def.resource_arg_unique_id.is_empty() {
            let id = |index| {
                def.resource_arg_unique_id.get(&index).map(|&id| (names::RESOURCE_ID, Attr::of(cx, i64::from(id))))
            };
            func.set_arg_attrs((0..func.input_types().len() as u32).map(|index| Attr::dict(cx, id(index))).collect());
        }
        Ok((func, callees))
    }
}

fn writes_variable(node: &NodeDef) -> bool {
    let kind = Kind::from_graph_name(&node.op);
    kind.has(Traits::STATEFUL)
        && kind.def().inputs.iter().any(|arg| arg.access.contains(tf_dialect::table::Access::WRITE))
}
