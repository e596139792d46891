//! Names for a reader, in place of those that TensorFlow makes up for the variables that a function captures.
//!
//! TensorFlow names such a variable after the op that first reads it, then the variable if the strategy knows its name,
//! then the ops that pack its copies: `model/dense/MatMul/dense/kernel/handle/inputs_0`. In MLIR that is all in lower
//! case, with underscores.

use tf_dialect::prelude::*;

/// What a made-up name tells.
#[derive(PartialEq, Debug)]
pub enum Label<'a> {
    /// The value's own name.
    Own(&'a str),
    /// Only the scope of the op that first reads the variable.
    ReadIn(&'a str),
    /// Nothing.
    None,
}

/// `dense` for `dense_12`.
pub fn without_number(name: &str) -> &str {
    name.rsplit_once('_').filter(|(_, end)| is_number(end)).map_or(name, |(start, _)| start)
}

/// Whether a part of a name stands for a loop, a branch or a call.
pub fn is_control_flow(part: &str) -> bool {
    let names = ["while", "cond", "StatefulPartitionedCall", "PartitionedCall"];
    names.iter().any(|name| without_number(part).eq_ignore_ascii_case(name))
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// What comes before a last word, which may have a number.
fn before<'a>(name: &'a str, last_word: &str) -> Option<&'a str> {
    let name = without_number(name);
    let (start, word) = name.rsplit_once(['/', '_']).unwrap_or(("", name));
    if word.eq_ignore_ascii_case(last_word) { Some(start) } else { None }
}

/// What a variable's name in the graph tells of it.
pub fn of_variable(name: &str) -> Label<'_> {
    let name = name.strip_suffix(":0").unwrap_or(name);
    // A variable that a loop, a branch or a call is the first to use is named after its place among their operands.
    let holder = before(name, "input").or_else(|| before(name, "args"));
    if holder.and_then(|holder| holder.rsplit('/').next()).is_some_and(is_control_flow) {
        return Label::None;
    }
    let packed = before(name, "inputs");
    if let Some(named) = packed.and_then(|rest| before(rest, "handle")) {
        let own = around_reader(named).map_or(named, |(_, own)| own);
        return Label::Own(if own.is_empty() { named } else { own });
    }
    let packers = ["TPUPartitionedInputV2", "TPUPartitionedInput", "TPUReplicatedInput"];
    let reader = match packed {
        Some(rest) => packers.iter().find_map(|packer| before(rest, packer)),
        None => before(name, "resource").map(|rest| before(rest, "ReadVariableOp").unwrap_or(rest)),
    };
    match reader.map(|reader| around_reader(reader).map_or(reader, |(scope, _)| scope)) {
        Some("") => Label::None,
        Some(scope) => Label::ReadIn(scope),
        None => Label::Own(name),
    }
}

/// The parts of a name before and after the first op in it.
fn around_reader(name: &str) -> Option<(&str, &str)> {
    // Not `conv2d` and its like, which in lower case are also the names of layers.
    const READERS: [&str; 14] = [
        "add",
        "biasadd",
        "cast",
        "einsum",
        "gather",
        "lookup",
        "matmul",
        "mul",
        "readvariableop",
        "shape",
        "sub",
        "tensordot",
        "assignaddvariableop",
        "assignvariableop",
    ];
    let is_reader = |word: &str| {
        READERS.iter().any(|reader| word.eq_ignore_ascii_case(reader)) || Kind::from_graph_name(word) != Kind::Unknown
    };
    let words: Vec<&str> = name.split(['/', '_']).collect();
    let offset_of = |word: usize| words[..word].iter().map(|word| word.len() + 1).sum::<usize>();
    let first = words.iter().position(|word| is_reader(word))?;
    let end = first + words[first..].iter().take_while(|word| is_reader(word) || is_number(word)).count();
    let start = if words[..=first].ends_with(&["embedding", "lookup"]) { first - 1 } else { first };
    Some((&name[..offset_of(start).saturating_sub(1)], name.get(offset_of(end)..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::Label::{self, Own, ReadIn};

    #[test]
    fn what_tensorflow_adds_to_a_name_goes() {
        for (name, label) in [
            ("sequential/conv2d/Conv2D/conv2d/kernel/handle/inputs_0:0", Own("conv2d/kernel")),
            ("adam_sub_2_adam_dense_kernel_momentum_handle_inputs_0", Own("adam_dense_kernel_momentum")),
            ("Variable/handle_1/inputs_0:0", Own("Variable")),
            ("model_dense_1_biasadd_tpupartitionedinputv2_inputs_0", ReadIn("model_dense_1")),
            ("model/dense/MatMul/ReadVariableOp/resource", ReadIn("model/dense")),
            ("tpureplicatedinput_12_inputs_0", Label::None),
            ("model/add_bias/Adam_1", Own("model/add_bias/Adam_1")),
            ("model_embedding_embedding_lookup_tpupartitionedinputv2_inputs_0", ReadIn("model_embedding")),
            ("while/input_12:0", Label::None),
            ("inputs_0", Own("inputs_0")),
        ] {
            assert_eq!(super::of_variable(name), label);
        }
    }
}
