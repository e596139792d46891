//! Shares a step's FLOPs out among its layers.
//!
//! A layer is the scope of a node, which also takes the node's gradient. An op with no scope goes by its line of Python,
//! and one with neither by its kind and, for a product, its operands' types.

use hlo::{Charge, Work};
use itertools::Itertools;
use phase2_lowering::Measured;
use serde::Serialize;
use tf_dialect::prelude::*;

use super::labels::{is_control_flow, without_number};
use super::{Place, counted, sum, values};

/// Ops that are counted together.
#[derive(Serialize)]
pub struct Layer {
    /// The scope, the line or the op.
    pub name: String,
    /// Which of those it is.
    pub grouped_by: Grouping,
    /// In one step of one replica.
    pub flops: u64,
    /// How many TensorFlow ops have a part in them.
    pub ops: usize,
    /// Of the costliest op.
    #[serde(flatten)]
    pub place: Place,
    #[serde(skip)]
    most_in_one_op: u64,
}

/// What the ops of a [`Layer`] have in common.
#[derive(Serialize, Clone, Copy, PartialEq, Eq, Hash)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// The start of their nodes' names.
    Scope,
    /// The line of Python that made them.
    Line,
    /// Their kind.
    Op,
}

impl Layer {
    /// The name, without the folders of a line's file.
    pub(super) fn label(&self) -> &str {
        self.place.brief().filter(|_| self.grouped_by == Grouping::Line).unwrap_or(&self.name)
    }

    /// `3 ops, one at model.py:12`
    pub(super) fn origin(&self) -> String {
        match (self.place.brief().filter(|_| self.grouped_by != Grouping::Line), self.ops) {
            (Some(place), 1) => format!("1 op at {place}"),
            (Some(place), ops) => format!("{ops} ops, one at {place}"),
            (None, ops) => counted(ops, "op"),
        }
    }
}

/// The costliest first.
pub(super) fn of(measured: &Measured) -> Vec<Layer> {
    let mut layers = IndexMap::default();
    for charges in measured.costs.charges.chunk_by(|a, b| a.origin == b.origin) {
        let is_flops = |charge: &&Charge| matches!(charge.work, Work::Product(_) | Work::Arithmetic);
        let flops = sum(charges.iter().filter(is_flops).map(|charge| charge.amount));
        let Some((kind, place)) = measured.op_of(charges[0].origin).filter(|_| flops > 0) else { continue };
        let (grouped_by, name) = match (place.node.as_deref().and_then(scope), &place.python_line) {
            (Some(scope), _) => (Grouping::Scope, scope),
            (None, Some(line)) => (Grouping::Line, line.to_string()),
            (None, None) => (Grouping::Op, op_with_operands(*kind, charges)),
        };
        let layer = layers.entry((grouped_by, name)).or_insert_with_key(|(_, name)| Layer {
            name: name.clone(),
            grouped_by,
            flops: 0,
            ops: 0,
            place: Place::default(),
            most_in_one_op: 0,
        });
        layer.flops = layer.flops.saturating_add(flops);
        layer.ops += 1;
        if flops > layer.most_in_one_op {
            (layer.most_in_one_op, layer.place) = (flops, Place::of(place));
        }
    }
    layers.into_values().sorted_by_key(|layer| std::cmp::Reverse(layer.flops)).collect()
}

/// `model/dense` for `gradient_tape/model/dense/Tensordot/MatMul/MatMul_1`.
pub(super) fn scope(node: &str) -> Option<String> {
    let is_plumbing =
        |part: &str| matches!(without_number(part), "gradient_tape" | "gradients") || is_control_flow(part);
    // Python functions that make several ops open a scope of their own.
    let is_op = |part: &mut &str| {
        let name = without_number(part);
        matches!(name, "Tensordot" | "einsum" | "matmul" | "batchnorm" | "moments")
            || Kind::from_graph_name(name) != Kind::Unknown
    };
    let parts = node.rsplit_once('/')?.0.split('/');
    let forward = parts.map(|part| without_number(part).strip_suffix("_grad").unwrap_or(part));
    let mut parts: Vec<&str> = forward.filter(|part| !is_plumbing(part)).collect();
    while parts.pop_if(is_op).is_some() {}
    if parts.is_empty() { None } else { Some(parts.join("/")) }
}

/// `MatMul f32[8,4] by f32[4,3]`
fn op_with_operands(kind: Kind, charges: &[Charge]) -> String {
    let name = kind.graph_name().unwrap_or(kind.name());
    let operands = charges.iter().find_map(|charge| match &charge.work {
        Work::Product(operands) => Some(operands.iter().map(values::lowered_type_text).join(" by ")),
        _ => None,
    });
    operands.map_or_else(|| name.to_owned(), |operands| format!("{name} {operands}"))
}

/// Layers that cost the same and whose scopes differ only in their numbers, the costliest group first.
pub(super) fn alike(layers: &[Layer]) -> Vec<Vec<&Layer>> {
    let mut groups = IndexMap::<_, Vec<&Layer>>::default();
    for layer in layers {
        let pattern = match layer.grouped_by {
            Grouping::Scope => layer.name.replace(|c: char| c.is_ascii_digit() || c == '_', ""),
            Grouping::Line | Grouping::Op => layer.name.clone(),
        };
        groups.entry((pattern, layer.flops)).or_default().push(layer);
    }
    groups.into_values().sorted_by_key(|group| std::cmp::Reverse(flops_of(group))).collect()
}

pub(super) fn flops_of(group: &[&Layer]) -> u64 {
    sum(group.iter().map(|layer| layer.flops))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_gradient_belongs_to_the_layer_of_its_op() {
        for node in [
            "model/dense_1/BiasAdd",
            "model/dense_1/Tensordot/MatMul",
            "while/model/dense_1/einsum/Einsum",
            "gradient_tape/model/dense_1/Tensordot/MatMul/MatMul_1",
            "gradients_1/model/dense_1/MatMul_2_grad/MatMul",
        ] {
            assert_eq!(super::scope(node).as_deref(), Some("model/dense_1"), "{node}");
        }
        for node in ["matmul", "gradient_tape/matmul/MatMul", "gradients/while_grad/gradients/while/MatMul_grad/MatMul"]
        {
            assert_eq!(super::scope(node), None, "{node}");
        }
    }
}
