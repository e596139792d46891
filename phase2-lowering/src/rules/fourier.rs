//! Fourier transforms over the last one, two or three axes.

use super::prelude::*;
use hlo::Fft;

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

fn complex(op: Node, kind: Fft, axes: usize) -> Result<Value> {
    let x = op.ranked(0, axes..)?;
    Ok(x.fft(kind, &Dim::all_static(&x.dims()[x.rank() - axes..])?))
}

/// The input is first cropped, or padded with zeros, to the given lengths.
fn real(op: Node, kind: Fft, axes: usize) -> Result<Value> {
    let (x, lengths) = (op.ranked(0, axes..)?, op.dims(1)?);
    require!(lengths.len() == axes, "needs {axes} lengths, but gets {lengths:?}");
    let mut dims = [&x.dims()[..x.rank() - axes], &lengths].concat();
    let lengths = Dim::all_static(&lengths)?;
    if kind == Fft::InverseReal && lengths[axes - 1] > 0 {
        dims[x.rank() - 1] = Dim::from(lengths[axes - 1] / 2 + 1);
    }
    Ok(x.resize(x.scalar_like(0), &dims).fft(kind, &lengths).convert(op.result_element(0)?))
}
