//! Fourier transforms over the last one, two or three axes.

use super::prelude::*;
use crate::math::open_fourier;
use hlo::Fft;
use std::ops::Range;

family! { "Fourier transforms":
    FFT => One(|op| complex(op, Fft::Forward, 1)),
    FFT2D => One(|op| complex(op, Fft::Forward, 2)),
    FFT3D => One(|op| complex(op, Fft::Forward, 3)),
    IFFT => One(|op| complex(op, Fft::Inverse, 1)),
    IFFT2D => One(|op| complex(op, Fft::Inverse, 2)),
    IFFT3D => One(|op| complex(op, Fft::Inverse, 3)),
    RFFT => One(|op| real(op, Fft::Real, 1)),
    RFFT2D => One(|op| real(op, Fft::Real, 2)),
    RFFT3D => One(|op| real(op, Fft::Real, 3)),
    IRFFT => One(|op| real(op, Fft::InverseReal, 1)),
    IRFFT2D => One(|op| real(op, Fft::InverseReal, 2)),
    IRFFT3D => One(|op| real(op, Fft::InverseReal, 3)),
}

/// The lengths as numbers; `None` if some are symbols.
fn numbers(lengths: &[Dim]) -> Result<Option<Vec<i64>>> {
    if let Some(&open) = lengths.iter().find(|length| length.depends_on_data()) {
        return Err(hlo::Error::NeedsNumber(open).into());
    }
    Ok(lengths.iter().map(|length| length.number()).collect())
}

/// Complex transforms of one axis after another.
fn each_axis(mut x: Value, kind: Fft, axes: Range<usize>) -> Value {
    let last = x.rank() - 1;
    for axis in axes {
        let rows = x.move_axis(axis, last);
        let transformed = match x.dim(axis).number() {
            Some(length) => rows.fft(kind, &[length]),
            None => open_fourier::transform(rows, kind == Fft::Inverse),
        };
        x = transformed.move_axis(last, axis);
    }
    x
}

fn complex(op: Node, kind: Fft, axes: usize) -> Result<Value> {
    let x = op.ranked(0, axes..)?;
    let first = x.rank() - axes;
    Ok(match numbers(&x.dims()[first..])? {
        Some(lengths) => x.fft(kind, &lengths),
        None => each_axis(x, kind, first..x.rank()),
    })
}

/// The input is first cropped, or padded with zeros, to the given lengths.
fn real(op: Node, kind: Fft, axes: usize) -> Result<Value> {
    let (x, lengths) = (op.ranked(0, axes..)?, op.dims(1)?);
    require!(lengths.len() == axes, "needs {axes} lengths, but gets {lengths:?}");
    let (first, last, length) = (x.rank() - axes, x.rank() - 1, lengths[axes - 1]);
    let half = if length == 0 { length } else { length / 2 + 1 };
    let mut dims = [&x.dims()[..first], &lengths].concat();
    if kind == Fft::InverseReal {
        dims[last] = half;
    }
    let x = x.resize(x.scalar_like(0), &dims);
    let transformed = match numbers(&lengths)? {
        Some(lengths) => x.fft(kind, &lengths),
        None if kind == Fft::Real => {
            let spectrum = each_axis(x.convert(x.element().complex()), Fft::Forward, last..x.rank());
            each_axis(spectrum.slice_axis(last, Span::new(0, half)), Fft::Forward, first..last)
        }
        None => {
            // The upper half of a real signal's spectrum mirrors the lower.
            let frequency = op.b.iota(S32, &[length], 0);
            let mirrored = each_axis(x, Fft::Inverse, first..last).take(frequency.min(length - frequency), last, 0);
            each_axis(mirrored.unless(frequency.ge(half), mirrored.conj()), Fft::Inverse, last..x.rank())
        }
    };
    Ok(transformed.convert(op.result_element(0)?))
}
