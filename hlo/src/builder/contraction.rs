//! Matrix products, convolutions, factorisations and Fourier transforms.

use super::{Value, check_axes, check_same_element};
use crate::error::ensure;
use crate::{ConvAxes, Convolution, Dims, Dot, Element, Fft, Op, Precision, Result, TriangularSolve, other_axes};

impl Dot {
    /// The axes of one operand that are neither batched nor contracted.
    pub(crate) fn free_axes(&self, side: usize, rank: usize) -> Vec<usize> {
        other_axes(rank, &[&self.batch[side][..], &self.contracting[side]].concat())
    }
}

impl ConvAxes {
    fn check(&self, rank: usize) -> Result<()> {
        ensure!(self.spatial.len() + 2 == rank, "the convolution needs tensors of rank {}", self.spatial.len() + 2);
        check_axes(&[&[self.batch, self.feature][..], &self.spatial].concat(), rank)
    }
}

impl<'b> Value<'b> {
    /// The result has the batch axes, then this value's free axes, then the other's.
    pub fn dot(self, other: Self, dot: Dot, element: Element) -> Self {
        self.b.checked(|| {
            check_same_element(self, other)?;
            for (side, value) in [self, other].into_iter().enumerate() {
                check_axes(&[&dot.batch[side][..], &dot.contracting[side]].concat(), value.rank())?;
            }
            for [left, right] in [&dot.batch, &dot.contracting] {
                let (sizes, shapes) = ((self.dims_at(left), other.dims_at(right)), (self.shape(), other.shape()));
                ensure!(
                    sizes.0 == sizes.1,
                    "cannot multiply {} by {}: sizes {:?} and {:?} differ",
                    shapes.0,
                    shapes.1,
                    sizes.0,
                    sizes.1
                );
            }
            let mut dims = self.dims_at(&dot.batch[0]);
            dims.extend(self.dims_at(&dot.free_axes(0, self.rank())));
            dims.extend(other.dims_at(&dot.free_axes(1, other.rank())));
            if self.size() == 0 {
                return Ok(self.b.zeros(element, &dims));
            }
            self.b.push(Op::Dot(Box::new(dot)), &[self, other], element, &dims)
        })
    }

    /// Multiplies two equal batches of matrices, at full precision on every device.
    pub fn matmul(self, other: Self) -> Self {
        let rows = self.rank().saturating_sub(2);
        let batch: Vec<usize> = (0..rows).collect();
        let contracting = [vec![rows + 1], vec![rows]];
        self.dot(
            other,
            Dot { batch: [batch.clone(), batch], contracting, precision: [Precision::Highest; 2] },
            self.element(),
        )
    }

    pub fn convolve(self, kernel: Self, mut conv: Convolution, element: Element) -> Self {
        self.b.checked(|| {
            check_same_element(self, kernel)?;
            let rank = conv.window.len() + 2;
            ensure!(self.rank() == rank && kernel.rank() == rank, "the convolution needs tensors of rank {rank}");
            [&conv.input, &conv.kernel, &conv.output].into_iter().try_for_each(|axes| axes.check(rank))?;
            let (batch, features) = (self.dim(conv.input.batch), self.dim(conv.input.feature));
            let (inputs, outputs) = (kernel.dim(conv.kernel.feature), kernel.dim(conv.kernel.batch));
            let Convolution { feature_groups, batch_groups, .. } = conv;
            let fits = feature_groups.min(batch_groups) == 1
                && inputs.checked_mul(feature_groups) == Some(features)
                && batch % batch_groups == 0
                && outputs % feature_groups.max(batch_groups) == 0;
            ensure!(fits, "the features of kernel {} do not fit those of {}", kernel.shape(), self.shape());
            let mut dims = Dims::from_elem(0, rank);
            (dims[conv.output.batch], dims[conv.output.feature]) = (batch / batch_groups, outputs);
            for (i, window) in conv.window.iter_mut().enumerate() {
                window.size = kernel.dim(conv.kernel.spatial[i]);
                dims[conv.output.spatial[i]] = window.positions(self.dim(conv.input.spatial[i]))?;
            }
            if self.size() == 0 || kernel.size() == 0 {
                return Ok(self.b.zeros(element, &dims));
            }
            self.b.push(Op::Convolution(Box::new(conv)), &[self, kernel], element, &dims)
        })
    }

    fn check_square_matrices(self) -> Result<()> {
        ensure!(matches!(self.dims(), [.., m, n] if m == n), "expected square matrices, found {}", self.shape());
        ensure!(self.element().real().is_float(), "expected floating-point matrices, found {}", self.shape());
        Ok(())
    }

    /// The lower factor. What lies above the diagonal of the result is unspecified.
    pub fn cholesky(self) -> Self {
        self.b.checked(|| {
            self.check_square_matrices()?;
            self.b.push_interned(Op::Cholesky, &[self], self.shape_id())
        })
    }

    pub fn triangular_solve(self, rhs: Self, options: TriangularSolve) -> Self {
        self.b.checked(|| {
            self.check_square_matrices()?;
            check_same_element(self, rhs)?;
            let fits = rhs.rank() == self.rank() && rhs.dims()[..rhs.rank() - 1] == self.dims()[..self.rank() - 1];
            ensure!(fits, "the right-hand side {} does not fit {}", rhs.shape(), self.shape());
            self.b.push_interned(Op::TriangularSolve(options), &[self, rhs], rhs.shape_id())
        })
    }

    /// Transforms the last axes. `lengths` are those of the signal, not of the half spectrum.
    pub fn fft(self, kind: Fft, lengths: &[i64]) -> Self {
        self.b.checked(|| {
            ensure!(
                (1..=self.rank().min(3)).contains(&lengths.len()),
                "{} has too few axes to transform",
                self.shape()
            );
            let mut signal = Dims::from_slice(&self.dims()[..self.rank() - lengths.len()]);
            signal.extend_from_slice(lengths);
            let mut half = signal.clone();
            half[self.rank() - 1] =
                if lengths[lengths.len() - 1] == 0 { 0 } else { lengths[lengths.len() - 1] / 2 + 1 };
            let (real, complex) = (self.element().complex().real(), self.element().complex());
            let (input, output) = match kind {
                Fft::Forward | Fft::Inverse => ((complex, &signal), (complex, &signal)),
                Fft::Real => ((real, &signal), (complex, &half)),
                Fft::InverseReal => ((complex, &half), (real, &signal)),
            };
            ensure!(
                input == (self.element(), &self.shape().dims),
                "cannot transform {} at lengths {lengths:?}",
                self.shape()
            );
            self.b.push(Op::Fft(kind, lengths.to_vec()), &[self], output.0, output.1)
        })
    }
}
