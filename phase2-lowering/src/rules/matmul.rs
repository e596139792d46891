//! Matrix products and einsum.

use super::prelude::*;
use crate::notation::einsum::{Equation, Label};
use hlo::{Dot, Precision};

family! { "linear algebra":
    MatMul | SparseMatMul => One(mat_mul),
    _FusedMatMul => One(|op| super::convolution::fused_tail(op, mat_mul(op)?, 1)),
    BatchMatMul | BatchMatMulV2 | BatchMatMulV3 => One(batch_mat_mul),
    Einsum | XlaEinsum => One(einsum),
}

/// Operands of one type that the result's can hold stay narrow, since hardware multiplies those fastest. Others meet
/// in the result's type.
pub fn in_common_type<'a>(x: Value<'a>, y: Value<'a>, result: Element) -> [Value<'a>; 2] {
    let own = x.element();
    let is_same_kind = own.is_float() && result.is_float()
        || own.is_signed() && result.is_signed()
        || own.is_unsigned() && result.is_integer();
    if own == y.element() && is_same_kind && own.bits() < result.bits() {
        [x, y]
    } else {
        [x.convert(result), y.convert(result)]
    }
}

fn mat_mul(op: Node) -> Result<Value> {
    let element = op.result_element(0)?;
    let [x, y] = [op.ranked(0, 2..=2)?.convert(element), op.ranked(1, 2..=2)?.convert(element)];
    let contracting = [vec![usize::from(!op.flag("transpose_a"))], vec![usize::from(op.flag("transpose_b"))]];
    Ok(x.dot(y, Dot { batch: [vec![], vec![]], contracting, precision: op.precision() }, element))
}

fn batch_mat_mul<'a>(op: Node<'a>) -> Result<Value<'a>> {
    let element = op.result_element(0)?;
    let [x, y] = in_common_type(op.ranked(0, 2..)?, op.ranked(1, 2..)?, element);
    let (adjoint_x, adjoint_y) = (op.flag("adj_x"), op.flag("adj_y"));
    let (x, y) = (if adjoint_x { x.conj() } else { x }, if adjoint_y { y.conj() } else { y });
    let split = |x: Value<'a>| x.dims().split_at(x.rank().saturating_sub(2));
    // One matrix on the right serves the whole batch without being repeated.
    let batch = if y.rank() == 2 { vec![] } else { super::shapes::broadcast(split(x).0, split(y).0)? };
    let [x, y] =
        if y.rank() == 2 { [x, y] } else { [x, y].map(|side| side.broadcast_to(&[&batch, split(side).1].concat())) };
    let contracting = [vec![split(x).0.len() + usize::from(!adjoint_x)], vec![batch.len() + usize::from(adjoint_y)]];
    let batch = (0..batch.len()).collect_vec();
    Ok(x.dot(y, Dot { batch: [batch.clone(), batch], contracting, precision: op.precision() }, element))
}

/// A tensor with a label on each axis.
struct Term<'a> {
    value: Value<'a>,
    labels: Vec<Label>,
}

impl Term<'_> {
    fn axes_of(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    /// Keeps one axis for each label that is `needed`: takes diagonals, and sums over the rest.
    fn simplified(self, needed: impl Fn(Label) -> bool) -> Self {
        let first = self.axes_of(&self.labels);
        let value = on_diagonals(self.value, &first);
        let (kept, summed): (Vec<_>, Vec<_>) =
            (0..first.len()).partition(|&axis| first[axis] == axis && needed(self.labels[axis]));
        Self {
            value: super::reductions::sum(value, &summed),
            labels: kept.into_iter().map(|axis| self.labels[axis]).collect(),
        }
    }

    /// Drops the axes of size one that broadcast against larger ones.
    fn without_stretched_axes(self, size: impl Fn(Label) -> Dim) -> Self {
        let is_stretched = |axis: usize| self.value.dim(axis) == 1 && size(self.labels[axis]) != 1;
        let (stretched, kept): (Vec<_>, Vec<_>) = (0..self.labels.len()).partition(|&axis| is_stretched(axis));
        let sizes = kept.iter().map(|&axis| size(self.labels[axis])).collect_vec();
        Self {
            value: self.value.squeeze(&stretched).broadcast_to(&sizes),
            labels: kept.into_iter().map(|axis| self.labels[axis]).collect(),
        }
    }

    /// The result has the shared labels that are `needed`, then each side's own.
    fn times(self, other: Self, needed: &[Label], precision: [Precision; 2]) -> Self {
        let shared = self.labels.iter().filter(|label| other.labels.contains(label));
        let (batch, contracted): (Vec<Label>, Vec<Label>) = shared.partition(|label| needed.contains(label));
        let own = self
            .labels
            .iter()
            .chain(&other.labels)
            .filter(|label| !batch.contains(label) && !contracted.contains(label));
        let labels = batch.iter().chain(own).copied().collect();
        let [batch, contracting] = [batch, contracted].map(|labels| [self.axes_of(&labels), other.axes_of(&labels)]);
        Self { value: self.value.dot(other.value, Dot { batch, contracting, precision }, self.value.element()), labels }
    }
}

/// Zero wherever an axis's index differs from that of the axis `first` names for it.
fn on_diagonals<'a>(x: Value<'a>, first: &[usize]) -> Value<'a> {
    let repeats = first.iter().enumerate().filter(|(axis, first)| axis != *first);
    repeats.fold(x, |x, (axis, &first)| x.indices(axis).eq(x.indices(first)).select(x, 0))
}

/// The size of each label's axes. Only those of the ellipsis broadcast.
fn label_sizes(op: Node, equation: &Equation, shapes: &[&[Dim]]) -> Result<ir::Map<Label, Dim>> {
    let mut sizes = ir::Map::default();
    for (&label, &dim) in equation.inputs.iter().flatten().zip(shapes.iter().copied().flatten()) {
        let size = sizes.entry(label).or_insert(dim);
        if label < 0 {
            *size = super::shapes::broadcast(&[*size], &[dim])?[0];
        } else {
            require!(op.b.equal(*size, dim), "has one label on dimensions of sizes {size} and {dim}");
            if dim.is_static() {
                *size = dim;
            }
        }
    }
    Ok(sizes)
}

fn einsum(op: Node) -> Result<Value> {
    let operands = op.all_inputs()?;
    let shapes = operands.iter().map(|operand| operand.dims()).collect_vec();
    let equation = Equation::parse(op.str_attr("equation")?, &shapes.iter().map(|dims| dims.len()).collect_vec())?;
    let sizes = label_sizes(op, &equation, &shapes)?;
    let term = |(i, &value)| {
        let is_elsewhere =
            |label| equation.inputs.iter().enumerate().any(|(j, labels)| i != j && labels.contains(&label));
        let term =
            Term { value, labels: Vec::clone(&equation.inputs[i]) }.without_stretched_axes(|label| sizes[&label]);
        term.simplified(|label| equation.output.contains(&label) || is_elsewhere(label))
    };
    require!((1..=2).contains(&operands.len()), "needs one or two operands");
    let product = operands.iter().enumerate().map(term).reduce(|x, y| x.times(y, &equation.output, op.precision()));
    let Some(product) = product else { refuse!("has no operands") };

    let distinct = equation.output.iter().copied().unique().collect_vec();
    let output = Term { value: product.value.transpose(&product.axes_of(&distinct)), labels: equation.output.clone() };
    let spread = output
        .value
        .broadcast_in(&equation.output.iter().map(|label| sizes[label]).collect_vec(), &output.axes_of(&distinct));
    Ok(on_diagonals(spread, &output.axes_of(&output.labels)))
}
