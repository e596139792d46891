//! Matrix products, convolutions, factorisations and Fourier transforms.

use super::{Value, check_axes, check_same_element};
use crate::error::ensure;
use crate::{
    ConvAxes, Convolution, Dim, Dims, Dot, Element, Error, Fft, Op, Precision, Result, TriangularSolve, Window,
    other_axes,
};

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

impl Value<'_> {
    /// The result has the batch axes, then this value's free axes, then the other's.
    pub fn dot(self, other: Self, dot: Dot, element: Element) -> Self {
        self.b.checked(|| {
            check_same_element(self, other)?;
            for (side, value) in [self, other].into_iter().enumerate() {
                check_axes(&[&dot.batch[side][..], &dot.contracting[side]].concat(), value.rank())?;
            }
            let (mut x, mut other) = (self, other);
            for [left, right] in [&dot.batch, &dot.contracting] {
                if x.b.has_open_sizes() {
                    let shared: Dims = left
                        .iter()
                        .zip(right)
                        .map(|(&left, &right)| super::Builder::most_definite(x.dim(left), other.dim(right)))
                        .collect();
                    (x, other) = (x.conformed_at(left, &shared), other.conformed_at(right, &shared));
                }
                let (left_sizes, right_sizes) = (x.dims_at(left), other.dims_at(right));
                ensure!(
                    left_sizes == right_sizes,
                    "cannot multiply {} by {}: sizes {left_sizes:?} and {right_sizes:?} differ",
                    x.shape(),
                    other.shape()
                );
            }
            let mut dims = x.dims_at(&dot.batch[0]);
            dims.extend(self.dims_at(&dot.free_axes(0, self.rank())));
            dims.extend(other.dims_at(&dot.free_axes(1, other.rank())));
            if self.size() == 0 {
                return Ok(self.b.zeros(element, &dims));
            }
            let operands = [x.zero_masked(&dot.contracting[0]), other.zero_masked(&dot.contracting[1])];
            self.b.push(Op::Dot(Box::new(dot)), &operands, element, &dims)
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

    /// Slides `kernel` over this value. `element` is the type of the result.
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
                && self.b.equal(inputs * feature_groups, features)
                && self.b.equal(batch % batch_groups, 0)
                && self.b.equal(outputs % feature_groups.max(batch_groups), 0);
            ensure!(fits, "the features of kernel {} do not fit those of {}", kernel.shape(), self.shape());
            let mut dims = Dims::from_elem(Dim::ZERO, rank);
            (dims[conv.output.batch], dims[conv.output.feature]) = (batch / batch_groups, outputs);
            for (i, window) in conv.window.iter_mut().enumerate() {
                window.size = kernel.dim(conv.kernel.spatial[i]);
                dims[conv.output.spatial[i]] = window.positions(self.dim(conv.input.spatial[i]))?;
            }
            if self.size() == 0 || kernel.size() == 0 {
                return Ok(self.b.zeros(element, &dims));
            }
            // Groups, and the places of a window, are counted out in the storage.
            let mut exact = kernel.dims_at(&conv.kernel.spatial);
            if feature_groups.max(batch_groups) > 1 {
                exact.extend([outputs, if batch_groups > 1 { batch } else { features }]);
            }
            if let Some(&open) = exact.iter().find(|dim| dim.depends_on_data()) {
                return Err(Error::NeedsNumber(open));
            }
            let kernel = kernel
                .conformed_at(&[conv.kernel.feature], &[features / feature_groups])
                .zero_masked(&[conv.kernel.feature]);
            let Convolution { input, kernel: kernel_axes, output, precision, .. } = conv;
            // The kernel alone says how large the window is.
            let mut window = conv.window.clone();
            let mut x = self.zero_masked(&[input.feature]);
            if self.b.has_open_sizes() {
                x = x.with_plain_padding(self.scalar_like(0), &input.spatial, &mut window);
            }
            let mut room = dims.clone();
            for (i, window) in window.iter().enumerate() {
                room[output.spatial[i]] = window.positions(x.stored().dim(input.spatial[i]))?;
            }
            let sized =
                |window: &Window| Window { size: window.size.number().unwrap_or(1).into(), ..*window }.as_static();
            let window = window.iter().map(sized).collect::<Result<_>>()?;
            let conv =
                Convolution { input, kernel: kernel_axes, output, window, feature_groups, batch_groups, precision };
            Ok(self.b.push(Op::Convolution(Box::new(conv)), &[x, kernel], element, &room)?.with_sizes(&dims))
        })
    }

    fn check_square_matrices(self) -> Result<()> {
        ensure!(
            matches!(self.dims(), &[.., m, n] if self.b.equal(m, n)),
            "expected square matrices, found {}",
            self.shape()
        );
        if let Some(&open) = self.dims()[self.rank() - 2..].iter().find(|dim| dim.depends_on_data()) {
            return Err(Error::NeedsNumber(open));
        }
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

    /// Solves for `x`, with this value as the triangular matrix and `rhs` as the right-hand side.
    pub fn triangular_solve(self, rhs: Self, options: TriangularSolve) -> Self {
        self.b.checked(|| {
            self.check_square_matrices()?;
            check_same_element(self, rhs)?;
            let rhs = rhs.conformed_at(&self.axes()[..self.rank() - 1], self.dims());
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
            signal.extend(lengths.iter().map(|&length| Dim::from(length)));
            let mut half = signal.clone();
            half[self.rank() - 1] =
                if lengths[lengths.len() - 1] == 0 { 0 } else { lengths[lengths.len() - 1] / 2 + 1 }.into();
            let (real, complex) = (self.element().complex().real(), self.element().complex());
            let (input, (element, dims)) = match kind {
                Fft::Forward | Fft::Inverse => ((complex, &signal), (complex, &signal)),
                Fft::Real => ((real, &signal), (complex, &half)),
                Fft::InverseReal => ((complex, &half), (real, &signal)),
            };
            ensure!(
                input == (self.element(), &self.shape().dims),
                "cannot transform {} at lengths {lengths:?}",
                self.shape()
            );
            self.b.push(Op::Fft(kind, lengths.to_vec()), &[self], element, dims)
        })
    }
}
