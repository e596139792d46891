//! Which ops have a rule.

use crate::rules::{self, FAMILIES};
use crate::types::element_of;
use itertools::Itertools;
use tf_dialect::table::AttrKind;
use tf_dialect::{DType, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SupportedOp {
    /// Without the `tf.` prefix.
    pub name: &'static str,
    pub family: &'static str,
    /// What the op's data may be; `None` for every type that XLA holds.
    pub types: Option<Vec<DType>>,
}

impl SupportedOp {
    pub fn types_text(&self) -> String {
        self.types.as_ref().map_or("any".into(), |types| types.iter().map(|dtype| dtype.name()).join(", "))
    }
}

/// Whether the walk handles this kind of op.
pub fn has_rule(kind: Kind) -> bool {
    rules::rule(kind).is_some()
}

/// TensorFlow's ops that have a rule, in order of name.
pub fn supported_ops() -> Vec<SupportedOp> {
    let kinds =
        FAMILIES.iter().flat_map(|family| family.rules.iter().flat_map(|rule| rule.0).map(|&kind| (family.name, kind)));
    let describe = |(family, kind): (_, Kind)| {
        Some(SupportedOp { name: kind.name().strip_prefix("tf.")?, family, types: data_types(kind) })
    };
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
    let held = |&dtype: &DType| attr.allows(dtype as u8) && !dtype.is_quantized() && element_of(dtype).is_ok();
    (attr.allowed_dtypes != 0).then(|| DType::all().filter(held).collect())
}
