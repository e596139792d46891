//! The FLOPs of one instruction, counted as XLA's cost analysis counts them, so that the two can be compared.
//!
//! A multiplication and an addition are one each, and so is any other elementwise instruction, in any element type.
//! Transcendental functions are not FLOPs, and neither is moving data.

use super::Counter;
use crate::program::RegionId;
use crate::{Binary, Convolution, Dim, Id, Op, Unary, Window};

/// A window that is wider than this is counted as if none of it lay on padding.
const WIDEST_EXACT: i64 = 1 << 12;

impl Counter<'_> {
    pub(super) fn flops(&self, id: Id) -> Dim {
        use Unary::*;
        let instruction = &self.graph[id];
        let operand = |index: usize| self.shape(instruction.operands[index]);
        let elements = || self.shape(id).size();
        let last_size = |index: usize| operand(index).dims.last().copied().unwrap_or(Dim::ONE);
        let steps_in = |window: &[Window<i64>]| window.iter().fold(Dim::ONE, |size, axis| size * axis.size) - 1;
        match &instruction.op {
            Op::Unary(Cos | Exp | Expm1 | Log | Log1p | Logistic | Rsqrt | Sin | Sqrt | Tan | Tanh) => Dim::ZERO,
            Op::Binary(Binary::Atan2 | Binary::Pow) => Dim::ZERO,
            Op::Unary(_) | Op::Binary(_) | Op::Compare(..) | Op::Select | Op::Convert => elements(),
            Op::ReducePrecision { .. } => elements(),
            Op::Dot(dot) => {
                dot.contracting[0].iter().fold(elements() * 2, |flops, &axis| flops * operand(0).dims[axis])
            }
            Op::Convolution(conv) => self.convolution_flops(id, conv),
            Op::Reduce(_, body) => (operand(0).size() - elements()) * self.flops_of(*body),
            Op::ReduceWindow(window, body) => elements() * steps_in(window) * self.flops_of(*body),
            Op::SelectAndScatter(window, [select, scatter]) => {
                operand(1).size() * (steps_in(window) * self.flops_of(*select) + self.flops_of(*scatter))
            }
            Op::Scatter(_, body) => operand(instruction.operands.len() - 1).size() * self.flops_of(*body),
            Op::Sort(..) => elements() * log2(self.sample.of(elements())),
            Op::Fft(_, lengths) => {
                lengths.iter().fold(operand(0).size() * 8, |flops, &length| flops * log2(length as u64))
            }
            Op::Cholesky => elements() * last_size(0) / 3,
            Op::TriangularSolve(_) => elements() * last_size(0) * 2,
            _ => Dim::ZERO,
        }
    }

    /// For a computation on scalars.
    fn flops_of(&self, region: RegionId) -> Dim {
        let live = self.graph.regions[region].instructions.iter().filter(|id| self.is_live[id.index()]);
        live.fold(Dim::ZERO, |sum, &id| sum + self.flops(id))
    }

    fn convolution_flops(&self, id: Id, conv: &Convolution<i64>) -> Dim {
        let [input, kernel] = [0, 1].map(|index| &self.shape(self.graph[id].operands[index]).dims);
        let output = &self.shape(id).dims;
        let mut flops = output[conv.output.batch] * output[conv.output.feature] * kernel[conv.kernel.feature] * 2;
        for (axis, window) in conv.window.iter().enumerate() {
            let (places, width) = (output[conv.output.spatial[axis]], kernel[conv.kernel.spatial[axis]]);
            flops *= match (input[conv.input.spatial[axis]].number(), places.number(), width.number()) {
                (Some(size), Some(places), Some(width))
                    if width.saturating_mul(window.base_dilation) <= WIDEST_EXACT =>
                {
                    products_on_input(window, size, places)
                }
                _ => places * width / window.base_dilation,
            };
        }
        flops
    }
}

/// Along one axis: how many pairs of a place and a weight meet an element of the input, and not padding or a hole.
fn products_on_input(window: &Window<i64>, size: i64, places: i64) -> Dim {
    let [stride, holes, low, dilation] =
        [window.stride, window.base_dilation, window.low, window.dilation].map(i128::from);
    let last_element = i128::from(size - 1) * holes;
    let of_weight = |weight: i64| {
        // At `place` the weight lies on `place * stride - offset` of the spread input.
        let offset = low - i128::from(weight) * dilation;
        let first = (offset + stride - 1).div_euclid(stride).max(0);
        let last = (last_element + offset).div_euclid(stride).min(i128::from(places) - 1);
        // The holes repeat with this period.
        let hits = (first..=last.min(first + holes - 1)).filter(|place| (place * stride - offset) % holes == 0);
        hits.map(|place| ((last - place) / holes + 1) as i64).sum::<i64>()
    };
    (0..window.size).fold(Dim::ZERO, |sum, weight| sum + of_weight(weight))
}

/// Rounded up.
fn log2(count: u64) -> i64 {
    count.next_power_of_two().ilog2().into()
}
