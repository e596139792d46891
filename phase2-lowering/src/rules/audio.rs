//! Spectrograms and cepstral coefficients.

use super::prelude::*;
use crate::math::times_matrix;
use hlo::Fft;
use std::f64::consts::{PI, TAU};

family! { "audio":
    AudioSpectrogram => One(spectrogram),
    Mfcc => One(cepstral_coefficients),
}

/// From `[samples, channels]` to `[channels, frames, frequencies]`, under a periodic Hann window.
fn spectrogram(op: Node) -> Result<Value> {
    let ((signal, [samples, _]), size, stride) =
        (op.with_dims(0)?, op.int_attr("window_size")?, op.int_attr("stride")?);
    require!((2..=1 << 24).contains(&size), "needs a 'window_size' from 2 to 2^24, but has {size}");
    require!((1..=i32::MAX.into()).contains(&stride), "needs a positive 32-bit 'stride', but has {stride}");
    let count = (samples - size + stride).max(0) / stride;
    let [frame, within] = [0, 1].map(|axis| op.b.iota(S32, &dims![count, size], axis));
    let frames = signal.matrix_transpose().take(frame * stride + within, 1, 0);
    let window = (0..size).map(|i| 0.5 - 0.5 * (TAU * i as f64 / size as f64).cos()).collect_vec();
    let length = (size as u64).next_power_of_two() as i64;
    let padded = (frames * op.b.vector(F32, &window)).pad_axis(signal.scalar_like(0), 2, 0, length - size);
    let spectrum = padded.fft(Fft::Real, &[length]);
    let power = spectrum.real().square() + spectrum.imag().square();
    Ok(if op.flag("magnitude_squared") { power } else { power.sqrt() })
}

/// The cosine transform of the logarithms of a spectrogram's magnitudes, summed in bands of the mel scale.
fn cepstral_coefficients<'a>(op: Node<'a>) -> Result<Value<'a>> {
    const LEAST_ENERGY: f64 = 1e-12;
    let (b, (power, [_, _, bins]), rate) = (op.b, op.with_dims(0)?, op.scalar(1)?.convert(F64));
    let (low, high) = (op.float_attr("lower_frequency_limit")?, op.float_attr("upper_frequency_limit")?);
    let (bands, count) = (op.int_attr("filterbank_channel_count")?, op.int_attr("dct_coefficient_count")?);
    require!(0.0 <= low && low < high, "cannot take the frequencies from {low} to {high}");
    require!((1..=bands).contains(&count), "cannot take {count} coefficients of {bands} channels");
    require!(b.at_most(2, bins), "needs at least two frequencies, but gets {bins}");

    let spacing = op.precomputed(rate * 0.5 / (bins - 1));
    let (bin, last) = (b.iota(F64, &[bins], 0), (high / spacing).floor());
    let is_used = op.precomputed(bin.ge((1.5 + low / spacing).floor()) & bin.le(last));
    // Each band is a triangle that reaches the peaks of its neighbours.
    let mel = |frequency: f64| (frequency / 700.0).ln_1p();
    let place = ((bin * spacing / 700.0).log1p() - mel(low)) * ((bands as f64 + 1.0) / (mel(high) - mel(low)));
    let triangles = (1.0 - (place.expand(&[1]) - 1.0 - b.iota(F64, &[bands], 0)).abs()).max(0);
    let [band, coefficient] = [0, 1].map(|axis| b.iota(F64, &[bands, count], axis));
    let cosines = ((band + 0.5) * coefficient * (PI / bands as f64)).cos() * (2.0 / bands as f64).sqrt();

    let times = |x, matrix: Value<'a>| times_matrix(x, 2, op.precomputed(matrix.convert(F32)));
    let energies = times(is_used.select(power, 0).sqrt(), triangles).max(LEAST_ENERGY);
    // TensorFlow gives zeros if the upper limit is beyond the spectrum.
    Ok(op.precomputed(last.lt(bins)).select(times(energies.log(), cosines), 0))
}
