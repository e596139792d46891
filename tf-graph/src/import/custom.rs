//! Ops that are not TensorFlow's own. A host program can keep one if the model's list of ops declares it.

use ir::Name;
use proto::Message;
use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::op_def::ArgDef;
use proto::tensorflow::{NodeDef, OpDef};
use tf_dialect::limits;
use tf_dialect::prelude::*;

use super::node::Converted;
use crate::values::{Fault, read_dtype};

/// Gives a node the outputs that `declared` says, and its own definition to be exported from.
pub fn read<'a, 's>(
    cx: Context<'s>,
    def: &NodeDef,
    declared: &'a OpDef,
    to: &mut Converted<'a, 's>,
) -> Result<(), Fault> {
    let mut references = Vec::new();
    for arg in &declared.output_arg {
        let dtypes = dtypes(def, declared, arg).ok_or_else(|| format!("does not say what its '{}' is", arg.name))?;
        to.output_groups.push((&arg.name, dtypes.len()));
        for (index, dtype) in dtypes.into_iter().enumerate() {
            to.node.outputs.push(read_dtype(dtype)?.unranked(cx));
            references.push(format!("{}:{index}", arg.name));
        }
    }
    let mut own = NodeDef { op: def.op.clone(), attr: def.attr.clone(), ..NodeDef::default() };
    own.attr.remove(names::COLOCATION);
    let mut set = |name: &str, value| to.node.attrs.push((Name::new(cx, name), value));
    set(names::CUSTOM_OP_NAME, Attr::of(cx, &def.op));
    set(names::CUSTOM_NODE, Attr::string(cx, own.encode_to_vec()));
    set(names::CUSTOM_OUTPUTS, Attr::array(cx, references));
    if declared.is_stateful {
        set("is_stateless", Attr::of(cx, false));
    }
    Ok(())
}

/// Whether a host program can hold the op. It could not follow the op to a function, or pass on a reference.
pub fn can_be_kept(declared: &OpDef) -> bool {
    let takes_function = declared.attr.iter().any(|attr| matches!(&*attr.r#type, "func" | "list(func)"));
    !takes_function && !declared.input_arg.iter().chain(&declared.output_arg).any(|arg| arg.is_ref)
}

/// The type of each tensor that an output stands for.
fn dtypes(def: &NodeDef, declared: &OpDef, arg: &ArgDef) -> Option<Vec<i32>> {
    let value = |name: &str| {
        let default = || declared.attr.iter().find(|attr| attr.name == name)?.default_value.as_ref();
        def.attr.get(name).or_else(default)?.value.as_ref()
    };
    if let Some(Proto::List(list)) = value(&arg.type_list_attr) {
        return Some(list.r#type.clone());
    }
    let dtype = if let Some(&Proto::Type(dtype)) = value(&arg.type_attr) { dtype } else { arg.r#type };
    let count = match value(&arg.number_attr) {
        Some(&Proto::I(count)) => usize::try_from(count).ok().filter(|&count| count <= limits::IMPLIED_RESULTS)?,
        _ if arg.number_attr.is_empty() => 1,
        _ => return None,
    };
    (dtype != 0).then(|| vec![dtype; count])
}
