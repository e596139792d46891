//! What TensorFlow's kernels check as they run. An XLA program cannot fail, so these checks are made now where their
//! operands are constant, and dropped otherwise.

use super::prelude::*;
use hlo::Literal;
use std::ops::Range;

/// No operand is worth more effort to a check that nearly always passes.
const MAX_COMPUTED_ELEMENTS: usize = 1 << 14;
const MAX_CHECKED_ELEMENTS: usize = 1 << 17;

/// Checks an op that its rule has accepted.
pub fn check(op: Node) -> Result<()> {
    use Kind::*;
    let cause = match op.kind() {
        Assert => constant(op, 0).filter(|holds| holds.ints() == [0]).map(|_| "its condition is false".to_owned()),
        CheckNumerics | CheckNumericsV2 => not_finite(op),
        Div | FloorDiv | FloorMod | Mod | TruncateDiv | TruncateMod => {
            integer_operand(op, |divisor| divisor == 0).map(|_| "it divides an integer by zero".to_owned())
        }
        Pow => integer_operand(op, |power| power < 0).map(|power| format!("it raises an integer to the power {power}")),
        Gather => outside(op, 1, "index", below(op.input(0)?.dim(0))),
        GatherV2 => outside(op, 1, "index", below(op.input(0)?.dim(op.axis(2, op.input(0)?.rank())?))),
        ResourceGather => {
            let axis = super::gather_scatter::batch_axes(op.input(1)?, op.int_attr("batch_dims")?);
            outside(op, 1, "index", below(op.variable(0)?.dim(axis as usize)))
        }
        ResourceScatterAdd
        | ResourceScatterDiv
        | ResourceScatterMax
        | ResourceScatterMin
        | ResourceScatterMul
        | ResourceScatterSub
        | ResourceScatterUpdate => outside(op, 1, "index", below(op.variable(0)?.dim(0))),
        GatherNd
        | ScatterNdNonAliasingAdd
        | TensorScatterAdd
        | TensorScatterMax
        | TensorScatterMin
        | TensorScatterSub
        | TensorScatterUpdate => outside_shape(op, 1, op.input(0)?.dims()),
        ResourceGatherNd
        | ResourceScatterNdAdd
        | ResourceScatterNdMax
        | ResourceScatterNdMin
        | ResourceScatterNdSub
        | ResourceScatterNdUpdate => outside_shape(op, 1, op.variable(0)?.dims()),
        ScatterNd | SparseToDense => outside_shape(op, 0, result_dims(op)),
        // A negative id drops its row.
        UnsortedSegmentMax | UnsortedSegmentMin | UnsortedSegmentProd | UnsortedSegmentSum => {
            outside(op, 1, "segment", i64::MIN..result_dims(op).first().map_or(0, |&count| below(count).end))
        }
        CropAndResize => outside(op, 2, "image", below(op.input(0)?.dim(0))),
        NthElement => outside(op, 1, "position", below(op.input(0)?.dim(op.input(0)?.rank() - 1))),
        Bincount | DenseBincount => outside(op, 0, "value", 0..i64::MAX),
        RaggedBincount | SparseBincount => outside(op, 1, "value", 0..i64::MAX),
        SegmentMax | SegmentMean | SegmentMin | SegmentProd | SegmentSum => unsorted_segments(op, 1),
        SparseSegmentMean
        | SparseSegmentMeanWithNumSegments
        | SparseSegmentSqrtN
        | SparseSegmentSqrtNWithNumSegments
        | SparseSegmentSum
        | SparseSegmentSumWithNumSegments => {
            outside(op, 1, "index", below(op.input(0)?.dim(0))).or_else(|| unsorted_segments(op, 2))
        }
        SparseSoftmaxCrossEntropyWithLogits => outside(op, 1, "label", below(op.input(0)?.dim(1))),
        ReverseSequence => {
            let x = op.input(0)?;
            outside(op, 1, "length", below(x.dim(op.axis_attr("seq_dim", x.rank())?) + 1))
        }
        RandomUniformInt => empty_range(op, 1),
        StatelessRandomUniformInt => empty_range(op, 2),
        StatefulUniformInt => empty_range(op, 3),
        StatelessRandomUniformIntV2 => empty_range(op, 4),
        _ => None,
    };
    cause.map_or(Ok(()), |cause| op.always_fails(cause))
}

/// The positions along an axis, as far as they are known now.
fn below(size: Dim) -> Range<i64> {
    0..size.number().unwrap_or(i64::MAX)
}

fn result_dims(op: Node<'_>) -> &[Dim] {
    op.walk.item(op.op.result(0)).tensor().map_or(&[], Value::dims)
}

fn constant(op: Node, index: usize) -> Option<Literal> {
    let value = op.input(index).ok().filter(|value| value.element().has_scalars())?;
    value.evaluate(MAX_COMPUTED_ELEMENTS).ok().filter(|literal| literal.size() <= MAX_CHECKED_ELEMENTS)
}

/// Kernels check nothing when they have nothing to compute.
fn has_empty_result(op: Node) -> bool {
    op.op.results().any(|result| matches!(op.walk.item(result), Item::Tensor(value) if value.size() == 0))
}

fn not_finite(op: Node) -> Option<String> {
    let number = constant(op, 0)?.scalars().map(|number| number.float()).find(|number| !number.is_finite())?;
    Some(format!("its operand holds {number}"))
}

/// An element of the second operand that `is_invalid`, if that is an integer constant.
fn integer_operand(op: Node, is_invalid: fn(i128) -> bool) -> Option<i128> {
    if !op.input(1).ok()?.element().is_integer() || has_empty_result(op) {
        return None;
    }
    constant(op, 1)?.scalars().map(|number| number.int()).find(|&number| is_invalid(number))
}

fn outside(op: Node, index: usize, noun: &str, valid: Range<i64>) -> Option<String> {
    if has_empty_result(op) {
        return None;
    }
    let invalid = constant(op, index)?.ints().into_iter().find(|number| !valid.contains(number))?;
    Some(match invalid < valid.start {
        true => format!("the {noun} {invalid} is negative"),
        false => format!("the {noun} {invalid} is not below {}", valid.end),
    })
}

fn unsorted_segments(op: Node, index: usize) -> Option<String> {
    let descent = constant(op, index)?.ints().into_iter().tuple_windows().find(|(earlier, later)| earlier > later);
    match descent {
        Some((earlier, later)) => Some(format!("the segment {later} follows {earlier}, but they must be sorted")),
        None => outside(op, index, "segment", below(*result_dims(op).first()?)),
    }
}

/// The last axis of the operand lists positions along the first axes of `dims`; a vector may also list rows.
fn outside_shape(op: Node, index: usize, dims: &[Dim]) -> Option<String> {
    if op.op.str_attr("bad_indices_policy") == Some("IGNORE") || has_empty_result(op) {
        return None;
    }
    let indices = constant(op, index)?;
    let is_gather = matches!(op.kind(), Kind::GatherNd | Kind::ResourceGatherNd);
    let depth = match indices.dims() {
        [] | [_] if !is_gather && dims.len() == 1 => 1,
        // Only the rule's look at the updates tells rows from one position.
        [_] if !is_gather => return None,
        sizes => *sizes.last().filter(|&&depth| depth > 0)? as usize,
    };
    let is_outside = |position: &&[i64]| position.iter().zip(dims).any(|(at, &size)| !below(size).contains(at));
    let numbers = indices.ints();
    let position = numbers.chunks(depth).find(is_outside)?;
    Some(format!("the index {position:?} is outside the shape {dims:?}"))
}

fn empty_range(op: Node, bounds: usize) -> Option<String> {
    let (low, high) = (constant(op, bounds)?.get(0).int(), constant(op, bounds + 1)?.get(0).int());
    (low >= high && !has_empty_result(op)).then(|| format!("there is no integer from {low} up to {high}"))
}
