//! Which ops have a rule.

use crate::rules::{self, FAMILIES, Rule};
use crate::types::element_of;
use hlo::{Builder, Shape};
use itertools::Itertools;
use tf_dialect::table::AttrKind;
use tf_dialect::{DType, Kind};

/// An op that has a lowering rule, as `bridge ops` lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SupportedOp {
    /// Without the `tf.` prefix.
    pub name: &'static str,
    /// The heading that its rule stands under, such as `convolution`.
    pub family: &'static str,
    /// What the op's data may be; `None` for every type that XLA holds.
    pub types: Option<Vec<DType>>,
}

impl SupportedOp {
    /// [`SupportedOp::types`] for people: a list of names, or `any`.
    pub fn types_text(&self) -> String {
        self.types.as_ref().map_or("any".into(), |types| types.iter().map(|dtype| dtype.name()).join(", "))
    }
}

/// Whether the walk handles this kind of op.
pub fn has_rule(kind: Kind) -> bool {
    rules::rule(kind).is_some()
}

/// Whether the op draws random numbers, which a program may draw differently from TensorFlow's own kernels.
pub fn is_random(kind: Kind) -> bool {
    rules::random::FAMILY.rules.iter().any(|(kinds, _)| kinds.contains(&kind))
}

/// TensorFlow's ops that have a rule, in order of name.
pub fn supported_ops() -> Vec<SupportedOp> {
    let kinds = FAMILIES
        .iter()
        .flat_map(|family| family.rules.iter().flat_map(|&(kinds, _)| kinds).map(|&kind| (family.name, kind)));
    let describe =
        |(family, kind): (_, Kind)| Some(SupportedOp { name: kind.graph_name()?, family, types: data_types(kind) });
    kinds.filter_map(describe).sorted_by_key(|op| op.name).collect()
}

fn data_types(kind: Kind) -> Option<Vec<DType>> {
    let def = kind.def();
    let args = || def.outputs.iter().chain(def.inputs);
    let mut candidates = ["dtype", "T"].into_iter().chain(args().map(|arg| arg.type_attr));
    let Some(attr) = candidates.find_map(|name| def.attr(name).filter(|attr| attr.kind == AttrKind::Type)) else {
        let fixed = DType::from_number(args().next()?.dtype.into()).filter(|&dtype| element_of(dtype).is_ok());
        return fixed.map(|dtype| vec![dtype]);
    };
    let held = |&dtype: &DType| !dtype.is_quantized() && element_of(dtype).is_ok();
    let accepted = DType::all()
        .filter(held)
        .filter(|&dtype| attr.allows(dtype as u8) && formula_accepts(kind, dtype))
        .collect_vec();
    (accepted.len() < DType::all().filter(held).count()).then_some(accepted)
}

/// Tries a rule that is a plain formula on one type. Any other rule takes what its op's declaration allows.
fn formula_accepts(kind: Kind, dtype: DType) -> bool {
    let b = Builder::new();
    let Ok(x) = element_of(dtype).map(|element| b.parameter(&Shape::scalar(element))) else { return false };
    match rules::rule(kind) {
        Some(Rule::Unary(formula)) => {
            formula(x);
        }
        Some(Rule::Binary(formula)) => {
            formula(x, x);
        }
        _ => {}
    }
    b.take_error().is_ok()
}
