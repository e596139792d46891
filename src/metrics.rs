//! Counts of the ops that go into phase 2.

use std::collections::BTreeMap;

use tf_dialect::calls::functions_reached_from;
use tf_dialect::prelude::*;

/// The TensorFlow ops of a program, by name.
#[derive(Default, serde::Serialize)]
pub struct OpMetrics {
    /// How many ops there are of each kind, by names such as `MatMul`.
    pub op_counts: BTreeMap<String, usize>,
    /// Those with a result whose shape is not static.
    pub dynamic_shape_ops: BTreeMap<String, usize>,
}

impl OpMetrics {
    /// Counts the ops in `root` and in the functions that it runs.
    pub fn of(symbols: &SymbolTable, root: Op) -> OpMetrics {
        let mut counts = Map::<ir::Name, [usize; 2]>::default();
        for root in functions_reached_from(symbols, root).into_iter().map(Func::op).chain([root]) {
            root.walk(|op| {
                let [all, dynamic] = counts.entry(op.name()).or_default();
                *all += 1;
                *dynamic += usize::from(
                    op.results().any(|result| result.ty().static_shape().is_none() && !result.is_resource()),
                );
            });
        }
        let column = |column: usize| {
            let counts = counts
                .iter()
                .filter_map(|(name, counts)| Some((Dialect::Tf.local_name(name.as_str())?, counts[column])));
            counts
                .filter(|&(name, count)| count > 0 && name != "Yield")
                .map(|(name, count)| (name.to_owned(), count))
                .collect()
        };
        OpMetrics { op_counts: column(0), dynamic_shape_ops: column(1) }
    }
}

/// Whether an op is a matrix product, a convolution or the gradient of one.
pub(crate) fn is_product(op: Op) -> bool {
    use Kind::*;
    let kind = op.kind();
    matches!(kind, MatMul | BatchMatMul | BatchMatMulV2 | BatchMatMulV3 | Einsum | XlaDotV2 | XlaConvV2)
        || matches!(kind, Conv2D | Conv2DBackpropInput | Conv2DBackpropFilter)
        || matches!(kind, Conv3D | Conv3DBackpropInputV2 | Conv3DBackpropFilterV2)
        || matches!(
            kind,
            DepthwiseConv2dNative | DepthwiseConv2dNativeBackpropInput | DepthwiseConv2dNativeBackpropFilter
        )
}
