//! Shares a step's FLOPs out among its layers.
//!
//! A layer is the scope of a node, which also takes the node's gradient. An op with no scope goes by its line of Python.
//! With neither, a product goes by its weight or else by its operands' types, and any other op by its kind.

use hlo::{Charge, Work};
use itertools::Itertools;
use phase2_lowering::{Measured, MeasuredOp};
use serde::Serialize;
use tf_dialect::prelude::*;

use super::scopes::Scopes;
use super::{ClusterReport, Place, counted, sum, values};

/// Ops that are counted together.
#[derive(Serialize)]
pub struct Layer {
    /// The scope, the line, the weight with its type, or the op.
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
    /// The variable that they multiply by, or give the gradient of.
    Weight,
    /// Their kind.
    Op,
}

impl Layer {
    /// The name, without the folders of a line's file.
    pub(super) fn label(&self) -> &str {
        self.place.brief().filter(|_| self.grouped_by == Grouping::Line).unwrap_or(&self.name)
    }
}

/// The costliest first.
pub(super) fn of(cluster: &ClusterReport, measured: &Measured) -> Vec<Layer> {
    let by_op = || measured.costs.charges.chunk_by(|a, b| a.origin == b.origin);
    let scopes = Scopes::of(by_op().filter_map(|charges| measured.op_of(charges[0].origin)?.place.node.as_deref()));
    let mut layers = IndexMap::default();
    for charges in by_op() {
        let flops = sum(charges.iter().filter(|charge| charge.work.is_flops()).map(|charge| charge.amount));
        let Some(MeasuredOp { id, kind, place }) = measured.op_of(charges[0].origin).filter(|_| flops > 0) else {
            continue;
        };
        let scope = place.node.as_deref().and_then(|node| scopes.layer_of(node));
        let weight = cluster.weight_of.get(id).map(|&argument| &cluster.arguments[argument]);
        let (grouped_by, name) = match (scope, &place.python_line, weight) {
            (Some(scope), ..) => (Grouping::Scope, scope),
            (_, Some(line), _) => (Grouping::Line, line.to_string()),
            (.., Some(weight)) => (Grouping::Weight, format!("{} {}", weight.label, weight.ty)),
            _ => (Grouping::Op, op_with_operands(*kind, charges)),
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

/// `MatMul f32[8,4] by f32[4,3]`
fn op_with_operands(kind: Kind, charges: &[Charge]) -> String {
    let name = kind.graph_name().unwrap_or(kind.name());
    let operands = charges.iter().find_map(|charge| match &charge.work {
        Work::Product(operands) => Some(operands.iter().map(values::lowered_type_text).join(" by ")),
        _ => None,
    });
    operands.map_or_else(|| name.to_owned(), |operands| format!("{name} {operands}"))
}

/// Layers that cost the same, and whose scopes differ only in their numbers or whose weights have one type. The costliest
/// group comes first.
pub(super) fn alike(layers: &[Layer]) -> Vec<Vec<&Layer>> {
    let mut groups = IndexMap::<_, Vec<&Layer>>::default();
    for layer in layers {
        let pattern = match layer.grouped_by {
            Grouping::Scope => layer.name.replace(|c: char| c.is_ascii_digit() || c == '_', ""),
            Grouping::Weight => layer.name.rsplit(' ').next().unwrap_or_default().to_owned(),
            Grouping::Line | Grouping::Op => layer.name.clone(),
        };
        groups.entry((pattern, layer.flops)).or_default().push(layer);
    }
    groups.into_values().sorted_by_key(|group| std::cmp::Reverse(flops_of(group))).collect()
}

pub(super) fn flops_of(group: &[&Layer]) -> u64 {
    sum(group.iter().map(|layer| layer.flops))
}

/// `3 ops, one at model.py:12`
pub(super) fn ops_of(group: &[&Layer]) -> String {
    let place = group[0].place.brief().filter(|_| group[0].grouped_by != Grouping::Line);
    match (place, group.iter().map(|layer| layer.ops).sum()) {
        (Some(place), 1) => format!("1 op at {place}"),
        (Some(place), ops) => format!("{ops} ops, one at {place}"),
        (None, ops) => counted(ops, "op"),
    }
}
