//! Random numbers.
//!
//! Stateless ops and those with a state variable give the bits that TensorFlow's compiler gives; with a 64-bit seed,
//! which that refuses, they give those of its CPU kernels. The ops whose state is hidden draw from XLA's own generator.

use super::prelude::*;
use crate::math::cpu_streams::Stream;
use crate::math::distributions::{self, narrowed, sampling_type};
use crate::math::generators;
use hlo::{Distribution, RngAlgorithm};
use ir::Located;
use std::cell::Cell;

family! { "random numbers":
    RandomUniform => One(|op| Source::hidden(op).uniform(0)),
    RandomStandardNormal => One(|op| Source::hidden(op).normal(0)),
    TruncatedNormal => One(|op| Source::hidden(op).truncated_normal(0)),
    ParameterizedTruncatedNormal => One(|op| Source::hidden(op).parameterized_normal(1)),
    RandomUniformInt => One(|op| Source::hidden(op).integers(0, 1)),
    Multinomial => One(|op| Source::hidden(op).multinomial()),
    RandomShuffle => One(shuffle),

    StatelessRandomUniform => One(|op| seeded_floats(op, Source::uniform, Stream::uniform)),
    StatelessRandomNormal => One(|op| seeded_floats(op, Source::normal, Stream::normal)),
    StatelessTruncatedNormal => One(|op| seeded_floats(op, Source::truncated_normal, Stream::truncated_normal)),
    StatelessParameterizedTruncatedNormal => One(|op| Source::seeded(op, 1)?.parameterized_normal(2)),
    StatelessRandomUniformInt => One(|op| Source::seeded(op, 1)?.integers(0, 2)),
    StatelessRandomUniformFullInt => One(|op| Source::seeded(op, 1)?.full_integers(0)),
    StatelessMultinomial => One(seeded_multinomial),

    StatelessRandomUniformV2 => One(|op| Source::keyed(op)?.uniform(0)),
    StatelessRandomNormalV2 => One(|op| Source::keyed(op)?.normal(0)),
    StatelessTruncatedNormalV2 => One(|op| Source::keyed(op)?.truncated_normal(0)),
    StatelessRandomUniformIntV2 => One(|op| Source::keyed(op)?.integers(0, 4)),
    StatelessRandomUniformFullIntV2 => One(|op| Source::keyed(op)?.full_integers(0)),
    StochasticCastToInt => One(stochastic_cast),
    StatelessRandomGetAlg => One(|op| Ok(preferred_algorithm(op))),
    StatelessRandomGetKeyCounter => Many(|op| Ok(key_and_counter(op, 0, U32)?.into())),
    StatelessRandomGetKeyCounterAlg => Many(|op| Ok([&key_and_counter(op, 0, U32)?[..], &[preferred_algorithm(op)]].concat())),

    StatefulUniform => Items(|op| from_variable(op, |source| source.uniform(2))),
    StatefulStandardNormalV2 => Items(|op| from_variable(op, |source| source.normal(2))),
    StatefulTruncatedNormal => Items(|op| from_variable(op, |source| source.truncated_normal(2))),
    StatefulUniformInt => Items(|op| from_variable(op, |source| source.integers(2, 3))),
    StatefulUniformFullInt => Items(|op| from_variable(op, |source| source.full_integers(2))),
    RngSkip => Effect(|op| skip(op).map(drop)),
    RngReadAndSkip => Items(|op| Ok(vec![Item::Tensor(skip(op)?)])),
    XlaRngBitGenerator => Many(bit_generator),
}

/// TensorFlow's numbers for the algorithms.
const PHILOX: i64 = 1;
const THREE_FRY: i64 = 2;
const AUTO_SELECT: i64 = 3;

fn algorithm(op: Node, index: usize) -> Result<RngAlgorithm> {
    match op.int(index)? {
        AUTO_SELECT if op.walk.options.is_for_tpu() => Ok(RngAlgorithm::Default),
        PHILOX | AUTO_SELECT => Ok(RngAlgorithm::Philox),
        THREE_FRY => Ok(RngAlgorithm::ThreeFry),
        other => refuse!("has the unknown random algorithm {other}"),
    }
}

fn preferred_algorithm(op: Node) -> Value {
    op.b.scalar(S32, if op.walk.options.is_for_tpu() { AUTO_SELECT } else { PHILOX })
}

/// The next state and the bits. StableHLO leaves the stream of `rng_bit_generator` to the backend, so XLA's stream is
/// spelled out, unless the program is for a TPU, which only XLA compiles for.
pub fn generated_bits<'a>(op: Node<'a>, algorithm: RngAlgorithm, state: Value<'a>, bits: &Shape) -> [Value<'a>; 2] {
    // This checks the state, and is dropped if nothing reads it.
    let native = op.b.rng_bits(algorithm, state, bits);
    let is_invalid = native[0].element() != U64;
    match algorithm {
        _ if is_invalid || op.walk.options.is_for_tpu() => native,
        RngAlgorithm::ThreeFry => generators::three_fry(state, bits),
        RngAlgorithm::Philox | RngAlgorithm::Default => generators::philox(state, bits),
    }
}

/// The 64-bit words of the counter.
fn counter_size(algorithm: RngAlgorithm) -> i64 {
    if algorithm == RngAlgorithm::ThreeFry { 1 } else { 2 }
}

/// Derives a key and a counter from a seed, whose numbers count with their low bits, as many as `width` has.
fn key_and_counter<'a>(op: Node<'a>, seed: usize, width: Element) -> Result<[Value<'a>; 2]> {
    let (seed, [size]) = op.with_dims(seed)?;
    require!(op.b.equal(size, 2), "needs a seed of two numbers, but gets {size}");
    let seed = seed.conformed(&dims![2]);
    let (words, zero) = (seed.convert(width).convert(U64), op.b.zeros(U64, &[1]));
    let pair = |words: Value<'a>, i: i64| words.slice_axis(0, i..i + 1) | words.slice_axis(0, i + 1..i + 2) << 32;
    if op.walk.options.is_for_tpu() && width == U32 {
        return Ok([pair(words, 0), op.b.zeros(U64, &[2])]);
    }
    // One block of Philox under a fixed key spreads the seed's entropy over both.
    const SCRAMBLING_KEY: i64 = 0x0246_1e29_3ec8_f720;
    let state = op.b.concatenate(&[zero.full_like(SCRAMBLING_KEY), words], 0);
    let mixed = generated_bits(op, RngAlgorithm::Philox, state, &Shape::new(U32, &[4]))[1].convert(U64);
    Ok([pair(mixed, 0), op.b.concatenate(&[zero, pair(mixed, 2)], 0)])
}

struct Source<'a> {
    op: Node<'a>,
    /// An algorithm and its state, the key then the counter; `None` for XLA's own generator.
    generator: Option<(RngAlgorithm, Cell<Value<'a>>)>,
}

/// Where the bits come from.
impl<'a> Source<'a> {
    fn hidden(op: Node<'a>) -> Self {
        if op.walk.is_whole_program()
            && ["seed", "seed2"].iter().any(|&name| op.op.int_attr(name).is_some_and(|seed| seed != 0))
        {
            op.op.warn("has a seed, which XLA's generator ignores; for repeatable numbers use a stateless op or a tf.random.Generator");
        }
        Self { op, generator: None }
    }

    fn new(op: Node<'a>, algorithm: RngAlgorithm, key: Value<'a>, counter: Value<'a>) -> Self {
        let words = counter_size(algorithm).min(op.b.number(counter.size()));
        let state = op.b.concatenate(&[key.flatten(), counter.flatten().slice_axis(0, 0..words)], 0);
        Self { op, generator: Some((algorithm, state.into())) }
    }

    fn seeded(op: Node<'a>, seed: usize) -> Result<Self> {
        let width = op.input(seed)?.element().unsigned();
        let [key, counter] = key_and_counter(op, seed, width)?;
        Ok(match op.walk.options.is_for_tpu() && width == U32 {
            true => Self::new(op, RngAlgorithm::Default, key, counter.slice_axis(0, 0..1)),
            false => Self::new(op, RngAlgorithm::Philox, key, counter),
        })
    }

    fn keyed(op: Node<'a>) -> Result<Self> {
        Ok(Self::new(op, algorithm(op, 3)?, op.scalar(1)?, op.input(2)?))
    }

    fn bits(&self, element: Element, dims: &[Dim]) -> Value<'a> {
        let b = self.op.b;
        let Some((algorithm, state)) = &self.generator else {
            let half = || {
                b.rng(Distribution::Uniform, b.scalar(U32, 0), b.scalar(U32, 1 << 16), dims).convert(element.unsigned())
            };
            return (16..element.bits()).step_by(16).fold(half(), |bits, _| bits << 16 | half());
        };
        let [next, bits] = generated_bits(self.op, *algorithm, state.get(), &Shape::new(element.unsigned(), dims));
        state.set(next);
        bits
    }

    /// Uniform in `[0, 1)`, in the type that samples of `element` are drawn in.
    fn unit(&self, element: Element, dims: &[Dim]) -> Value<'a> {
        let b = self.op.b;
        match (&self.generator, sampling_type(element)) {
            (Some(_), element) => distributions::unit_interval(self.bits(element, dims), element),
            (None, element) => {
                let zero = b.scalar(element, 0).widened();
                b.rng(Distribution::Uniform, zero, zero.full_like(1), dims)
            }
        }
    }
}

/// The ops' results, given the positions of their operands.
impl<'a> Source<'a> {
    fn floats(&self, shape: usize, draw: impl FnOnce(Element, &[Dim]) -> Value<'a>) -> Result<Value<'a>> {
        let element = self.op.result_element(0)?;
        require!(element.is_float(), "cannot draw such numbers in {element}");
        Ok(narrowed(draw(element, &self.op.dims(shape)?), element))
    }

    fn uniform(&self, shape: usize) -> Result<Value<'a>> {
        self.floats(shape, |element, dims| self.unit(element, dims))
    }

    fn normal(&self, shape: usize) -> Result<Value<'a>> {
        self.floats(shape, |element, dims| {
            if self.generator.is_none() && !dims.iter().all(|dim| dim.is_static()) {
                // No particular numbers are expected, so the samples need not be paired as XLA pairs them.
                let pairs = self.unit(element, &[dims, &dims![2]].concat());
                return distributions::box_muller(pairs, dims.len()).at(dims.len(), 0);
            }
            distributions::normal(self.op.b, dims, |paired| self.unit(element, paired))
        })
    }

    fn truncated_normal(&self, shape: usize) -> Result<Value<'a>> {
        self.floats(shape, |element, dims| {
            let uniform = self.unit(element, dims).widened();
            distributions::truncated_normal(uniform, uniform.scalar_like(-2), uniform.scalar_like(2))
        })
    }

    fn parameterized_normal(&self, first: usize) -> Result<Value<'a>> {
        let (op, dims) = (self.op, self.op.dims(0)?);
        // The op with a hidden state has one set of parameters for each row; the stateless one broadcasts them.
        let per_row =
            |x: Value<'a>| if self.generator.is_none() && x.rank() == 1 { x.broadcast_in(&dims, &[0]) } else { x };
        let [mean, deviation, low, high] = op.inputs_from(first)?.widened().map(per_row);
        let uniform = self.unit(op.result_element(0)?, &dims).widened();
        let standard = distributions::truncated_normal(uniform, (low - mean) / deviation, (high - mean) / deviation);
        Ok((mean + deviation * standard).clamp(low, high).broadcast_to(&dims).convert(op.result_element(0)?))
    }

    fn integers(&self, shape: usize, bounds: usize) -> Result<Value<'a>> {
        let (low, high) = (self.op.scalar(bounds)?, self.op.scalar(bounds + 1)?);
        Ok(distributions::integers(self.bits(low.element(), &self.op.dims(shape)?), low, high))
    }

    fn full_integers(&self, shape: usize) -> Result<Value<'a>> {
        let element = self.op.result_element(0)?;
        Ok(self.bits(element, &self.op.dims(shape)?).bitcast(element))
    }

    fn multinomial(&self) -> Result<Value<'a>> {
        let ((logits, [rows, classes]), samples) = (self.op.with_dims(0)?, self.op.count(1)?);
        require!(
            self.op.b.at_most(1, classes) && logits.element().is_float(),
            "needs floating-point logits for at least one class"
        );
        let logits = logits.widened().expand(&[1]);
        let noise = distributions::gumbel(self.unit(logits.element(), &[rows, samples, classes]));
        Ok(first_extreme(logits + noise, 2, Binary::Max).convert(self.op.result_element(0)?))
    }
}

/// The stream of the CPU kernels, if the seed has 64 bits.
fn cpu_stream(op: Node, seed: usize) -> Result<Option<Stream>> {
    if op.input(seed)?.element() != S64 {
        return Ok(None);
    }
    let [key, counter] = key_and_counter(op, seed, U64)?;
    Ok(Some(Stream { key: key.at(0, 0), high_counter: counter.at(0, 1) }))
}

fn seeded_floats<'a>(
    op: Node<'a>,
    compiled: fn(&Source<'a>, usize) -> Result<Value<'a>>,
    on_cpu: fn(Stream<'a>, Element, &[Dim]) -> Value<'a>,
) -> Result<Value<'a>> {
    match cpu_stream(op, 1)? {
        Some(stream) => Ok(on_cpu(stream, op.result_element(0)?, &op.dims(0)?)),
        None => compiled(&Source::seeded(op, 1)?, 0),
    }
}

/// The CPU kernel looks uniform samples up in the cumulative weights.
fn seeded_multinomial(op: Node) -> Result<Value> {
    let Some(stream) = cpu_stream(op, 2)? else { return Source::seeded(op, 2)?.multinomial() };
    let logits = op.ranked(0, 2..=2)?.convert(F64);
    let logits = logits.is_finite().select(logits, f64::NEG_INFINITY);
    let weights = (logits - logits.reduce_max(&[1]).expand(&[1])).exp();
    let cumulative = weights.scan(1, false, 0.0, |x, y| x + y);
    let targets = stream.uniform(F64, &[logits.dim(0), op.count(1)?]) * cumulative.reduce_max(&[1]).expand(&[1]);
    Ok(cumulative.expand(&[1]).le(targets.expand(&[2])).convert(op.result_element(0)?).sum(&[2]))
}

/// Sorts the rows by keys so long that ties do not matter.
fn shuffle(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let Some(&rows) = x.dims().first() else { return Ok(x) };
    let keys = Source::hidden(op).bits(U64, &[rows]);
    let order =
        op.b.sort(&[keys, keys.indices(0)], 0, op.b.computation(&[U64, U64, S32, S32], |p| vec![p[0].lt(p[1])]));
    Ok(x.take(order[1], 0, 0))
}

/// Rounds away from zero with the probability of the fraction.
fn stochastic_cast(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let chance = Source::keyed(op)?.bits(x.element(), x.dims()).convert(x.widened().element())
        * 0.5f64.powi(x.element().bits() as i32);
    let (size, whole) = (x.widened().abs(), x.widened().abs().floor());
    Ok(crate::math::with_sign_of(whole.unless(chance.lt(size - whole), whole + 1), x).convert(op.result_element(0)?))
}

/// A generator's variable holds its counter, then its key, and perhaps padding.
fn stored_state(op: Node) -> Result<(RngAlgorithm, Value, Value)> {
    // The state must mean the same on every device that the variable is moved to.
    let algorithm = if op.int(1)? == AUTO_SELECT { RngAlgorithm::Philox } else { algorithm(op, 1)? };
    let words = op.variable(0)?;
    let size = counter_size(algorithm);
    let fits = words.rank() == 1 && words.size().as_static()? > size && words.element().bits() == 64;
    require!(fits, "needs a state of at least {} 64-bit words, but gets a {}", size + 1, words.shape());
    Ok((algorithm, words.bitcast(U64).slice_axis(0, 0..size), words.bitcast(U64).at(0, size)))
}

fn store_counter<'a>(op: Node<'a>, counter: Value<'a>) -> Result<()> {
    let words = op.variable(0)?;
    op.assign(0, words.dynamic_update_axis(0, op.b.scalar(S32, 0), counter.bitcast(words.element())))
}

fn from_variable<'a>(op: Node<'a>, draw: fn(&Source<'a>) -> Result<Value<'a>>) -> Result<Vec<Item<'a>>> {
    let (algorithm, counter, key) = stored_state(op)?;
    let source = Source::new(op, algorithm, key, counter);
    let samples = draw(&source)?;
    if let Some((_, state)) = source.generator {
        store_counter(op, state.get().slice_axis(0, Span::new(1, 1 + counter.size())))?;
    }
    Ok(vec![Item::Tensor(samples)])
}

/// Advances the counter past `delta` samples, and gives the earlier state at the size of the largest.
fn skip(op: Node) -> Result<Value> {
    /// No sample takes more steps of the counter.
    const STEPS_PER_SAMPLE: i64 = 256;
    let (earlier, (_, counter, _)) = (op.variable(0)?, stored_state(op)?);
    let low = counter.at(0, 0) + op.scalar(2)?.convert(U64) * STEPS_PER_SAMPLE;
    let high = counter.slice_axis(0, Span::new(1, counter.size())) + low.lt(counter.at(0, 0)).convert(U64);
    store_counter(op, op.b.concatenate(&[low.flatten(), high], 0))?;
    Ok(earlier.slice_axis(0, Span::new(0, counter.size() + 1)).resize(earlier.scalar_like(0), &[3]))
}

fn bit_generator(op: Node) -> Result<Vec<Value>> {
    let algorithm = if op.int(0)? == AUTO_SELECT { RngAlgorithm::Default } else { algorithm(op, 0)? };
    let (state, element) = (op.ranked(1, 1..=1)?, op.result_element(1)?);
    // ThreeFry leaves a third word alone.
    let used = state.size().min(1 + counter_size(algorithm));
    let [next, bits] = generated_bits(
        op,
        algorithm,
        state.slice_axis(0, Span::new(0, used)),
        &Shape::new(element.unsigned(), &op.dims(2)?),
    );
    Ok(vec![op.b.concatenate(&[next, state.slice_axis(0, used..state.size())], 0), bits.bitcast(element)])
}
