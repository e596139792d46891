//! The update formulas of the `ResourceApply*` ops.
//!
//! Rust evaluates operands from left to right, so an implementation that emits ops sees them in the order written.
//! That order is part of the output of resource decomposition.

use crate::Kind;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A tensor whose operations broadcast.
pub trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    /// `|x|`.
    fn abs(self) -> Self;
    /// `e` to the power of `x`.
    fn exp(self) -> Self;
    /// `1 / sqrt(x)`.
    fn rsqrt(self) -> Self;
    /// -1, 0 or 1.
    fn sign(self) -> Self;
    /// The root that is not negative.
    fn sqrt(self) -> Self;
    /// `x * x`.
    fn square(self) -> Self;
    /// The larger of each pair of elements.
    fn max(self, other: Self) -> Self;
    /// The smaller of each pair of elements.
    fn min(self, other: Self) -> Self;
    /// Each element to the power of its `exponent`.
    fn pow(self, exponent: Self) -> Self;
    /// `x > other`, as a condition for [`Arithmetic::select`].
    fn greater(self, other: Self) -> Self;
    /// `then` where this condition holds, and `otherwise` elsewhere.
    fn select(self, then: Self, otherwise: Self) -> Self;

    /// `+`, where TensorFlow's decomposition spells it `tf.Add` and not `tf.AddV2`.
    fn add_v1(self, other: Self) -> Self {
        self + other
    }
}

/// One op being applied. Operands go by their position in the op.
pub trait Step {
    /// What the formulas compute with: TensorFlow values in phase 1, StableHLO values in phase 2.
    type Tensor: Arithmetic;

    /// An operand that is not a variable, in the variables' element type.
    fn operand(&self, index: usize) -> Self::Tensor;
    /// The current value of an operand that is a variable.
    fn read(&self, index: usize) -> Self::Tensor;
    /// Assigns to an operand that is a variable.
    fn write(&self, index: usize, value: Self::Tensor);
    /// A scalar of the variables' element type.
    fn constant(&self, value: f64) -> Self::Tensor;
    /// A boolean attribute, or its default.
    fn flag(&self, name: &'static str) -> bool;
}

/// The formula of an optimizer op; `None` for any other op.
pub fn formula<S: Step>(kind: Kind) -> Option<fn(&S)> {
    Some(match kind {
        Kind::ResourceApplyAdaMax => adamax,
        Kind::ResourceApplyAdadelta => adadelta,
        Kind::ResourceApplyAdagrad => |s| adagrad(s, None, s.operand(3)),
        Kind::ResourceApplyAdagradV2 => |s| adagrad(s, Some(s.operand(3)), s.operand(4)),
        Kind::ResourceApplyAdagradDA => adagrad_dual_averaging,
        Kind::ResourceApplyAdam => |s| adam(s, None),
        Kind::ResourceApplyAdamWithAmsgrad => |s| adam(s, Some(3)),
        Kind::ResourceApplyAddSign => |s| sign_descent(s, |alpha, agreement| alpha + agreement),
        Kind::ResourceApplyPowerSign => |s| sign_descent(s, |log_base, agreement| (log_base * agreement).exp()),
        Kind::ResourceApplyCenteredRMSProp => centered_rms_prop,
        Kind::ResourceApplyRMSProp => rms_prop,
        Kind::ResourceApplyFtrl => |s| ftrl(s, None, s.operand(7)),
        Kind::ResourceApplyFtrlV2 => |s| ftrl(s, Some(s.operand(7)), s.operand(8)),
        Kind::ResourceApplyGradientDescent => |s| descend(s, s.operand(1) * s.operand(2)),
        Kind::ResourceApplyKerasMomentum => keras_momentum,
        Kind::ResourceApplyMomentum => momentum,
        Kind::ResourceApplyProximalAdagrad => proximal_adagrad,
        Kind::ResourceApplyProximalGradientDescent => |s| proximal_step(s, operands(s, 1)),
        _ => return None,
    })
}

/// The variable being trained is always the first operand.
const VAR: usize = 0;

fn operands<S: Step, const N: usize>(s: &S, first: usize) -> [S::Tensor; N] {
    std::array::from_fn(|i| s.operand(first + i))
}

fn descend<S: Step>(s: &S, delta: S::Tensor) {
    s.write(VAR, s.read(VAR) - delta);
}

fn momentum<S: Step>(s: &S) {
    let [lr, grad, momentum] = operands(s, 2);
    let accum = s.read(1) * momentum + grad;
    s.write(1, accum);
    descend(s, if s.flag("use_nesterov") { grad * lr + accum * (momentum * lr) } else { accum * lr });
}

fn keras_momentum<S: Step>(s: &S) {
    let [lr, grad, momentum] = operands(s, 2);
    let (kept, step) = (s.read(1) * momentum, grad * lr);
    let accum = kept - step;
    s.write(1, accum);
    let delta = if s.flag("use_nesterov") { accum * momentum - step } else { accum };
    s.write(VAR, s.read(VAR) + delta);
}

fn adagrad<S: Step>(s: &S, epsilon: Option<S::Tensor>, grad: S::Tensor) {
    let accum = if s.flag("update_slots") { s.read(1) + grad * grad } else { s.read(1) };
    let (step, scale) = (s.operand(2) * grad, accum.sqrt());
    descend(s, step / epsilon.map_or(scale, |epsilon| scale + epsilon));
    s.write(1, accum);
}

fn adagrad_dual_averaging<S: Step>(s: &S) {
    let [grad, lr, l1, l2, step] = operands(s, 3);
    let zero = s.constant(0.0);
    let (sum, squares) = (s.read(1) + grad, s.read(2) + grad.square());
    let shrunk = l1.greater(zero).select(sum.sign() * (sum.abs() - step * l1).max(zero), sum);
    s.write(VAR, -lr * shrunk / (step * lr * l2 + squares.sqrt()));
    s.write(1, sum);
    s.write(2, squares);
}

fn adadelta<S: Step>(s: &S) {
    let [lr, rho, epsilon, grad] = operands(s, 3);
    let fresh = s.constant(1.0) - rho;
    let (accum, updates) = (rho * s.read(1) + fresh * grad.square(), s.read(2));
    let update = (updates + epsilon).sqrt() * (accum + epsilon).rsqrt() * grad;
    descend(s, update * lr);
    s.write(1, accum);
    s.write(2, rho * updates + fresh * update.square());
}

/// AMSGrad has one more variable, for the peak of the second moment.
fn adam<S: Step>(s: &S, peak: Option<usize>) {
    let [beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad] = operands(s, peak.map_or(3, |peak| peak + 1));
    let one = s.constant(1.0);
    let alpha = lr * ((one - beta2_power).sqrt() / (one - beta1_power));
    let m = beta1 * s.read(1) + (one - beta1) * grad;
    let v = beta2 * s.read(2) + (one - beta2) * grad.square();
    let scale = peak.map_or(v, |peak| s.read(peak).max(v));
    let direction = if s.flag("use_nesterov") { m * beta1 + (one - beta1) * grad } else { m };
    descend(s, alpha * direction / (scale.sqrt() + epsilon));
    s.write(1, m);
    s.write(2, v);
    if let Some(peak) = peak {
        s.write(peak, scale);
    }
}

fn adamax<S: Step>(s: &S) {
    let [beta1_power, lr, beta1, beta2, epsilon, grad] = operands(s, 3);
    let one = s.constant(1.0);
    let m = beta1 * s.read(1) + (one - beta1) * grad;
    let v = (beta2 * s.read(2)).max(grad.abs());
    descend(s, lr / (one - beta1_power) * (m / (v + epsilon)));
    s.write(1, m);
    s.write(2, v);
}

fn sign_descent<S: Step>(s: &S, scale: fn(S::Tensor, S::Tensor) -> S::Tensor) {
    let [lr, base, sign_decay, beta, grad] = operands(s, 2);
    let m = s.read(1) * beta + grad * (s.constant(1.0) - beta);
    descend(s, lr * scale(base, grad.sign() * m.sign() * sign_decay) * grad);
    s.write(1, m);
}

fn rms_prop<S: Step>(s: &S) {
    let [lr, rho, momentum, epsilon, grad] = operands(s, 3);
    let one = s.constant(1.0);
    let mean_square = s.read(1) * rho + grad.square() * (one - rho);
    s.write(1, mean_square);
    let velocity = momentum * s.read(2) + lr * grad / (mean_square + epsilon).sqrt();
    s.write(2, velocity);
    descend(s, velocity);
}

fn centered_rms_prop<S: Step>(s: &S) {
    let [lr, rho, momentum, epsilon, grad] = operands(s, 4);
    let one = s.constant(1.0);
    let mean_square = grad * grad * (one - rho) + s.read(2) * rho;
    s.write(2, mean_square);
    let mean = grad * (one - rho) + s.read(1) * rho;
    s.write(1, mean);
    let velocity = momentum * s.read(3) + lr * grad / (mean_square - mean.square() + epsilon).sqrt();
    s.write(3, velocity);
    descend(s, velocity);
}

fn ftrl<S: Step>(s: &S, shrinkage: Option<S::Tensor>, lr_power: S::Tensor) {
    let [grad, lr, l1, l2] = operands(s, 3);
    let (two, var, old_accum) = (s.constant(2.0), s.read(VAR), s.read(1));
    let shrunk = shrinkage.map_or(grad, |shrinkage| grad + two * shrinkage * var);
    let accum = old_accum + grad.square();
    let rate = accum.pow(-lr_power);
    let growth = rate - old_accum.pow(-lr_power);
    let (change, bound, quadratic) = if s.flag("multiply_linear_by_lr") {
        (shrunk * lr - growth * var, l1 * lr, rate + two * l2 * lr)
    } else {
        (shrunk - growth / lr * var, l1, rate / lr + two * l2)
    };
    let linear = s.read(2) + change;
    s.write(VAR, (linear.max(-bound).min(bound) - linear) / quadratic);
    s.write(1, accum);
    s.write(2, linear);
}

fn proximal_adagrad<S: Step>(s: &S) {
    let [lr, l1, l2, grad] = operands(s, 2);
    let accum = s.read(1) + grad.square();
    proximal_step(s, [lr * accum.rsqrt(), l1, l2, grad]);
    s.write(1, accum);
}

fn proximal_step<S: Step>(s: &S, [lr, l1, l2, grad]: [S::Tensor; 4]) {
    let (zero, one) = (s.constant(0.0), s.constant(1.0));
    let moved = s.read(VAR) - grad * lr;
    let shrunk = moved.sign() * (moved.abs() - lr * l1).max(zero);
    s.write(VAR, l1.greater(zero).select(shrunk, moved) / one.add_v1(lr * l2));
}
