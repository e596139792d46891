//! Activations, softmax and losses, with their gradients.

use super::prelude::*;

family! { "neural networks":
    Elu => Unary(|x| x.gt(0).select(x, x.expm1())),
    EluGrad => Binary(|dy, y| dy.unless(y.lt(0), dy * (y + 1))),
    LeakyRelu => One(|op| Ok(leaky(op.input(0)?, op.input(0)?, op.float_attr("alpha")?))),
    LeakyReluGrad => One(|op| Ok(leaky(op.input(0)?, op.input(1)?, op.float_attr("alpha")?))),
    Relu => Unary(|x| x.max(0)),
    ReluGrad => Binary(|dy, x| masked(dy, x.gt(0))),
    Relu6 => Unary(|x| x.clamp(0, 6)),
    Relu6Grad => Binary(|dy, x| masked(dy, x.gt(0) & x.lt(6))),
    Selu => Unary(|x| x.gt(0).select(x * SELU_SCALE, x.expm1() * SELU_FLOOR)),
    SeluGrad => Binary(|dy, y| y.ge(0).select(dy * SELU_SCALE, dy * (y + SELU_FLOOR))),
    Sigmoid => Unary(|x| x.precisely(Value::logistic)),
    SigmoidGrad => Binary(|y, dy| dy * y * (1 - y)),
    Softplus => Unary(|x| x.precisely(|x| x.max(0) + (-x.abs()).exp().log1p())),
    SoftplusGrad => Binary(|dy, x| dy * x.precisely(Value::logistic)),
    Softsign => Unary(|x| x / (x.abs() + 1)),
    SoftsignGrad => Binary(|dy, x| dy / (x.abs() + 1).square()),
    Tanh => Unary(|x| x.tanh()),
    TanhGrad => Binary(|y, dy| dy * (1 - y.square())),

    L2Loss => Unary(|x| x.precisely(|x| x.square().sum(&x.axes()) / 2)),
    LogSoftmax => One(|op| Ok(op.ranked(0, 1..)?.precisely(|logits| Softmax::of(logits).log_probabilities()))),
    Softmax => One(|op| Ok(op.ranked(0, 1..)?.precisely(|logits| Softmax::of(logits).probabilities()))),
    SoftmaxCrossEntropyWithLogits => Many(cross_entropy),
    SparseSoftmaxCrossEntropyWithLogits => Many(sparse_cross_entropy),
}

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
/// The scale times alpha: how far below zero the function reaches.
const SELU_FLOOR: f64 = 1.758_099_340_847_376_8;

/// A gradient times a mask of zeros and ones, so that one that is not finite gives NaN where it is masked. XLA would
/// turn a plain product with the mask into a selection.
pub fn masked<'a>(gradient: Value<'a>, is_kept: Value<'a>) -> Value<'a> {
    is_kept.select(gradient, gradient * gradient.scalar_like(0))
}

pub fn leaky<'a>(value: Value<'a>, feature: Value<'a>, alpha: f64) -> Value<'a> {
    feature.gt(0).select(value, value * alpha)
}

/// The terms of a softmax along the last axis.
struct Softmax<'a> {
    shifted: Value<'a>,
    weights: Value<'a>,
    /// Without the last axis.
    total: Value<'a>,
}

impl<'a> Softmax<'a> {
    fn of(logits: Value<'a>) -> Self {
        let classes = [logits.rank().saturating_sub(1)];
        // Subtracting the peak leaves the ratios alone and keeps `exp` from overflowing.
        let shifted = logits - logits.reduce_max(&classes).spread(logits.dims(), &classes);
        let weights = shifted.exp();
        Self { shifted, weights, total: weights.sum(&classes) }
    }

    fn per_class(&self, per_row: Value<'a>) -> Value<'a> {
        per_row.spread(self.shifted.dims(), &[per_row.rank()])
    }

    fn probabilities(&self) -> Value<'a> {
        self.weights / self.per_class(self.total)
    }

    fn log_probabilities(&self) -> Value<'a> {
        self.shifted - self.per_class(self.total.log())
    }
}

fn cross_entropy(op: Node) -> Result<Vec<Value>> {
    let element = op.input(0)?.element();
    let [logits, labels] = crate::math::broadcast_all(op.inputs()?.widened());
    require!(logits.rank() == 2, "needs logits and labels that broadcast to a matrix");
    let softmax = Softmax::of(logits);
    // A class of no weight adds nothing, even if its logit is minus infinity.
    let loss = -(labels * softmax.log_probabilities()).unless(labels.eq(0), 0).sum(&[1]);
    Ok(vec![loss.convert(element), (softmax.probabilities() - labels).convert(element)])
}

/// A label that is out of range makes its row NaN.
fn sparse_cross_entropy(op: Node) -> Result<Vec<Value>> {
    let ((logits, [rows, classes]), (labels, [label_count])) = (op.with_dims(0)?, op.with_dims(1)?);
    let labels = labels.conformed(&[rows]);
    require!(op.b.equal(rows, label_count), "has {rows} rows of logits, but {label_count} labels");
    let softmax = Softmax::of(logits.widened());
    let is_label = softmax.per_class(labels).eq(op.b.iota(labels.element(), logits.dims(), 1));
    let is_invalid = labels.lt(0) | labels.ge(classes);
    let loss = (softmax.total.log() - is_label.select(softmax.shifted, 0).sum(&[1])).unless(is_invalid, f64::NAN);
    let gradient = softmax.probabilities() - is_label.convert(loss.element());
    Ok([loss, gradient.unless(softmax.per_class(is_invalid), f64::NAN)].map(|x| x.convert(logits.element())).into())
}
