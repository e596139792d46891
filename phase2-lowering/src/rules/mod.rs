//! The rules, one file per family. Each file opens with its table.

use crate::fault::Result;
use crate::node::Node;
use crate::walk::Item;
use hlo::Value;
use std::sync::LazyLock;
use tf_dialect::Kind;

pub use matmul::in_common_type;
pub use random::generated_bits;
pub use sorting::sort_by_first;

#[derive(Clone, Copy)]
pub enum Rule {
    /// A formula of the first operand.
    Unary(for<'a> fn(Value<'a>) -> Value<'a>),
    /// A formula of the first two operands.
    Binary(for<'a> fn(Value<'a>, Value<'a>) -> Value<'a>),
    One(for<'a> fn(Node<'a>) -> Result<Value<'a>>),
    Many(for<'a> fn(Node<'a>) -> Result<Vec<Value<'a>>>),
    /// An op without results.
    Effect(fn(Node) -> Result<()>),
    /// An op whose results may be lists or handles, or that has effects besides its results.
    Items(for<'a> fn(Node<'a>) -> Result<Vec<Item<'a>>>),
    /// Like `Items`, but also applied to operands that could not be lowered, which it passes on or ignores.
    Structure(for<'a> fn(Node<'a>) -> Result<Vec<Item<'a>>>),
}

impl Rule {
    pub fn takes_only_tensors(self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::One(_) | Self::Many(_))
    }
}

pub struct Family {
    pub name: &'static str,
    pub rules: &'static [(&'static [Kind], Rule)],
}

/// Declares a file's table: `family!("name": OpA | OpB => Form(rule), ...)`.
macro_rules! family {
    ($name:literal: $($($kind:ident)|+ => $form:ident($rule:expr),)*) => {
        pub const FAMILY: super::Family =
            super::Family { name: $name, rules: &[$((&[$(tf_dialect::Kind::$kind),+], super::Rule::$form($rule)),)*] };
    };
}

macro_rules! families {
    ($($module:ident)*) => {
        pub const FAMILIES: &[Family] = &[$($module::FAMILY),*];
    };
}

mod activations;
mod audio;
mod call_module;
mod collectives;
mod control_flow;
mod convolution;
mod ctc;
mod diagonals;
mod elementwise;
mod fourier;
mod gather_scatter;
mod image;
mod isotonic;
mod layout;
mod linear_algebra;
mod matmul;
mod normalization;
mod optionals;
mod passthrough;
mod pooling;
mod quantization;
mod ragged;
pub mod random;
mod reductions;
pub mod run_time_checks;
mod runs;
mod sampling;
mod segments;
mod selections;
mod sequences;
mod sets;
mod shapes;
pub mod sharding;
mod slicing;
mod sorting;
mod sparse;
mod special;
mod suppression;
mod tensor_arrays;
mod tensor_lists;
mod tpu_top_k;
mod transfers;
mod uniform_quantization;
mod variables;
mod window_maxima;
mod xla;

families! {
    activations audio call_module collectives control_flow convolution ctc diagonals elementwise fourier gather_scatter
    image isotonic layout linear_algebra matmul normalization optionals passthrough pooling quantization ragged random
    reductions sampling segments selections sets shapes sharding slicing sorting sparse special suppression
    tensor_arrays tensor_lists tpu_top_k transfers uniform_quantization variables window_maxima xla
}

pub fn rule(kind: Kind) -> Option<Rule> {
    static BY_KIND: LazyLock<Vec<Option<&Rule>>> = LazyLock::new(|| {
        let mut table = vec![None; Kind::COUNT];
        for (kinds, rule) in FAMILIES.iter().flat_map(|family| family.rules) {
            for &kind in *kinds {
                table[kind as usize] = Some(rule);
            }
        }
        table
    });
    BY_KIND[kind as usize].copied()
}

/// What nearly every family needs.
mod prelude {
    pub(crate) use crate::fault::{Result, refuse, require};
    pub use crate::math::{Precise, first_extreme};
    pub use crate::node::Node;
    pub use crate::walk::Item;
    pub use hlo::Element::{self, *};
    pub use hlo::{Binary, Dim, Shape, Size, Span, Value, dims, other_axes};
    pub use itertools::Itertools;
    pub use tf_dialect::{Kind, semantics};
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    #[test]
    fn no_op_has_two_rules() {
        let kinds = super::FAMILIES.iter().flat_map(|family| family.rules).flat_map(|rule| rule.0);
        assert_eq!(kinds.duplicates().collect_vec(), [] as [&tf_dialect::Kind; 0]);
    }
}
