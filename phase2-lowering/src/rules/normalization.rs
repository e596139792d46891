//! Biases, batch normalization and local response normalization.

use super::convolution::data_format;
use super::prelude::*;
use super::reductions::{mean, sum};
use hlo::Window;

family! { "neural networks":
    BiasAdd | BiasAddV1 => One(bias_add),
    BiasAddGrad => One(|op| Features::of(op).map(|(gradient, features)| sum(gradient, &features.other_axes))),
    FusedBatchNorm | FusedBatchNormV2 | FusedBatchNormV3 => Many(batch_norm),
    _FusedBatchNormEx => Many(batch_norm_with_activation),
    FusedBatchNormGrad | FusedBatchNormGradV2 | FusedBatchNormGradV3 => Many(batch_norm_gradient),
    BatchNormWithGlobalNormalization => One(global_batch_norm),
    LRN => One(local_response),
    LRNGrad => One(local_response_gradient),
}

/// Where the features of the first operand are.
struct Features<'a> {
    dims: &'a [Dim],
    axis: usize,
    other_axes: Vec<usize>,
}

impl<'a> Features<'a> {
    fn of(op: Node<'a>) -> Result<(Value<'a>, Self)> {
        let x = op.ranked(0, 2..)?;
        let axis = data_format(op)?.feature_axis(x.rank());
        Ok((x, Self { dims: x.dims(), axis, other_axes: other_axes(x.rank(), &[axis]) }))
    }

    /// An operand with one value for each feature.
    fn vector(&self, op: Node<'a>, index: usize) -> Result<Value<'a>> {
        let vector = op.input(index)?.conformed(&[self.dims[self.axis]]);
        require!(
            vector.dims() == [self.dims[self.axis]],
            "has {} features, but gets a {} for them",
            self.dims[self.axis],
            vector.shape()
        );
        Ok(vector)
    }

    fn spread(&self, vector: Value<'a>) -> Value<'a> {
        vector.broadcast_in(self.dims, &[self.axis])
    }

    fn samples(&self) -> Dim {
        self.other_axes.iter().map(|&axis| &self.dims[axis]).product()
    }
}

fn bias_add(op: Node) -> Result<Value> {
    let (x, features) = Features::of(op)?;
    Ok(x + features.spread(features.vector(op, 1)?))
}

/// Fills in the results that only cuDNN gives a meaning to.
fn with_reserve_spaces<'a>(op: Node<'a>, mut results: Vec<Value<'a>>, undeclared: &[i64]) -> Result<Vec<Value<'a>>> {
    for index in results.len()..op.op.num_results() {
        let declared = op.result_type(index)?.shape().map(|dims| dims.iter().map(|&dim| dim.max(0)).collect_vec());
        results.push(op.b.zeros(op.result_element(index)?, declared.as_deref().unwrap_or(undeclared)));
    }
    Ok(results)
}

fn batch_norm<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    let (input, features) = Features::of(op)?;
    let (scale, offset) = (features.vector(op, 1)?, features.vector(op, 2)?);
    let (x, is_training) = (input.convert(scale.element()), op.flag("is_training"));
    let average = if is_training { mean(x, &features.other_axes) } else { features.vector(op, 3)? };
    let centred = x - features.spread(average);
    let variance = if is_training { mean(centred.square(), &features.other_axes) } else { features.vector(op, 4)? };
    let gain = scale * (variance + op.float_attr("epsilon")?).rsqrt();
    let y = (centred * features.spread(gain) + features.spread(offset)).convert(input.element());
    if !is_training {
        return with_reserve_spaces(op, vec![y, average, variance, average, variance], &[]);
    }
    let (factor, samples) = (op.float_attr("exponential_avg_factor")?, features.samples());
    let moving = |index: usize, fresh: Value<'a>| match factor {
        1.0 => Ok(fresh),
        _ => features.vector(op, index).map(|old| old * (1.0 - factor) + fresh * factor),
    };
    let unbiased = match samples.number() {
        Some(samples) => variance * (samples as f64 / (samples as f64 - 1.0).max(1.0)),
        None => variance * (op.b.size(variance.element(), samples) / (samples - 1).max(1)),
    };
    with_reserve_spaces(op, vec![y, moving(3, average)?, moving(4, unbiased)?, average, variance], &[])
}

fn batch_norm_with_activation(op: Node) -> Result<Vec<Value>> {
    let mut results = batch_norm(op)?;
    let y = op.input_list(5..op.arity())?.into_iter().fold(results[0], |y, side_input| y + side_input);
    results[0] = match op.str_attr("activation_mode")? {
        "Identity" => y,
        name => super::elementwise::unary_named(y, name)?,
    };
    Ok(results)
}

fn global_batch_norm(op: Node) -> Result<Value> {
    let [x, average, variance, offset, scale] = op.inputs()?;
    let precision = (variance + op.float_attr("variance_epsilon")?).rsqrt();
    Ok((x - average) * if op.flag("scale_after_normalization") { precision * scale } else { precision } + offset)
}

fn batch_norm_gradient(op: Node) -> Result<Vec<Value>> {
    let (gradient, features) = Features::of(op)?;
    let (scale, average, variance) = (features.vector(op, 2)?, features.vector(op, 3)?, features.vector(op, 4)?);
    let (dy, x) = (gradient.convert(scale.element()), op.input(1)?.convert(scale.element()));
    let x = x.conformed(dy.dims());
    require!(x.dims() == dy.dims(), "needs a gradient of its input's shape, but gets a {}", dy.shape());
    let centred = x - features.spread(average);
    let precision = (variance + op.float_attr("epsilon")?).rsqrt();
    let offset_gradient = dy.sum(&features.other_axes);
    let scale_gradient = (dy * centred).sum(&features.other_axes) * precision;
    // In training the statistics depend on the input too.
    let direction = match (op.flag("is_training"), features.samples()) {
        (true, n) => {
            dy - features.spread(offset_gradient / n) - centred * features.spread(scale_gradient * precision / n)
        }
        (false, _) => dy,
    };
    let dx = (direction * features.spread(scale * precision)).convert(gradient.element());
    with_reserve_spaces(op, vec![dx, scale_gradient, offset_gradient], &[0])
}

/// The sum over the neighbouring features.
fn neighbourhood<'a>(op: Node<'a>, x: Value<'a>) -> Result<Value<'a>> {
    let radius = op.int_attr("depth_radius")?.min(x.dim(3).number().unwrap_or(i32::MAX.into()));
    require!(radius >= 0, "has a negative radius");
    let radius = radius.dim();
    let across = Window { size: 2 * radius + 1, low: radius, high: radius, ..Window::UNIT };
    Ok(x.pool(Binary::Add, &[Window::UNIT, Window::UNIT, Window::UNIT, across]))
}

fn local_energy<'a>(op: Node<'a>, x: Value<'a>) -> Result<Value<'a>> {
    Ok(neighbourhood(op, x.square())? * op.float_attr("alpha")? + op.float_attr("bias")?)
}

fn local_response(op: Node) -> Result<Value> {
    let x = op.ranked(0, 4..=4)?;
    Ok((x.widened() * local_energy(op, x.widened())?.pow(-op.float_attr("beta")?)).convert(x.element()))
}

fn local_response_gradient(op: Node) -> Result<Value> {
    let element = op.ranked(1, 4..=4)?.element();
    let [dy, x, y] = op.inputs()?.widened();
    let (energy, alpha, beta) = (local_energy(op, x)?, op.float_attr("alpha")?, op.float_attr("beta")?);
    let through_neighbours = x * neighbourhood(op, dy * y / energy)? * (-2.0 * alpha * beta);
    Ok((dy * energy.pow(-beta) + through_neighbours).convert(element))
}
