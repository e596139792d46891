//! Convolutions of real floating-point constants, summed in double precision.

use crate::shape::{for_each_index, offset};
use crate::{Convolution, Literal, Scalar, TensorType};

pub(super) fn applies(conv: &Convolution<i64>, shape: &TensorType) -> bool {
    conv.batch_groups == 1 && shape.element.is_float()
}

/// The sizes of what one element of the result sums over: the input features of its group, then the window.
pub(super) fn summed_dims(conv: &Convolution<i64>, kernel: &Literal) -> Vec<i64> {
    [&conv.kernel.feature].into_iter().chain(&conv.kernel.spatial).map(|&axis| kernel.dims()[axis]).collect()
}

pub(super) fn run(conv: &Convolution<i64>, input: &Literal, kernel: &Literal, shape: &TensorType) -> Literal {
    let summed = summed_dims(conv, kernel);
    let outputs_per_group = shape.dims[conv.output.feature] / conv.feature_groups;
    let [inputs, weights] = [input, kernel].map(|operand| Vec::from_iter(operand.scalars().map(Scalar::float)));
    let (mut at, mut tap) = (vec![0; shape.rank()], vec![0; shape.rank()]);
    let mut values = Vec::new();
    for_each_index(&shape.dims, |result| {
        let feature = result[conv.output.feature];
        (at[conv.input.batch], tap[conv.kernel.batch]) = (result[conv.output.batch], feature);
        let mut total = 0.0;
        for_each_index(&summed, |term| {
            (at[conv.input.feature], tap[conv.kernel.feature]) =
                (feature / outputs_per_group * summed[0] + term[0], term[0]);
            for (axis, window) in conv.window.iter().enumerate() {
                let spread =
                    result[conv.output.spatial[axis]] * window.stride + term[axis + 1] * window.dilation - window.low;
                let position = spread / window.base_dilation;
                if spread < 0
                    || spread % window.base_dilation != 0
                    || position >= input.dims()[conv.input.spatial[axis]]
                {
                    return;
                }
                (at[conv.input.spatial[axis]], tap[conv.kernel.spatial[axis]]) = (position, term[axis + 1]);
            }
            total +=
                inputs[offset(input.dims(), at.iter().copied())] * weights[offset(kernel.dims(), tap.iter().copied())];
        });
        values.push(Scalar::from(total));
    });
    Literal::from_scalars(shape.clone(), values)
}
