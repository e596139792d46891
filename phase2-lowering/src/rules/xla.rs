//! Ops that expose XLA's own primitives.

use super::matmul::in_common_type;
use super::prelude::*;
use hlo::{ConvAxes, Convolution, Dot, Indexing, Padding, Precision, Window};
use itertools::izip;
use proto::xla;
use tf_dialect::TfValue;

family! { "XLA primitives":
    XlaBroadcastHelper => Many(broadcast_helper),
    XlaConv | XlaConvV2 => One(convolution),
    XlaDot | XlaDotV2 => One(dot),
    XlaDynamicSlice => One(|op| Ok(op.input(0)?.dynamic_slice(&starts(op, 1)?, &op.dims(2)?))),
    XlaDynamicUpdateSlice => One(|op| Ok(op.input(0)?.dynamic_update_slice(op.input(1)?, &starts(op, 2)?))),
    XlaGather => One(gather),
    XlaScatter => One(scatter),
    XlaOptimizationBarrier => Many(|op| Ok(op.b.optimization_barrier(&op.all_inputs()?))),
    XlaPad => One(pad),
    XlaReduce | XlaVariadicReduce | XlaVariadicReduceV2 => Many(reduce),
    XlaReducePrecision => One(reduce_precision),
    XlaReduceWindow => One(reduce_window),
    XlaSelectAndScatter => One(select_and_scatter),
    XlaSetDynamicDimensionSize => One(set_size),
    XlaRemoveDynamicDimensionSize => One(remove_size),
}

/// The builder refuses a negative axis, which becomes a huge one.
fn axes(listed: &[i64]) -> Vec<usize> {
    listed.iter().map(|&axis| axis as usize).collect()
}

fn precision(op: Node) -> Result<[Precision; 2]> {
    let listed = op.proto_attr::<xla::PrecisionConfig>("precision_config")?;
    require!(listed.algorithm == 0, "names a dot algorithm, which is not supported";
        "state a precision for each operand instead");
    let mut each = listed.operand_precision().map(|precision| match precision {
        xla::precision_config::Precision::Default => Precision::Default,
        xla::precision_config::Precision::High => Precision::High,
        xla::precision_config::Precision::Highest => Precision::Highest,
    });
    Ok(op.precision_at_least(std::array::from_fn(|_| each.next().unwrap_or(Precision::Default))))
}

/// Gives the operand of lower rank the other's, with its axes at the listed places.
fn broadcast_helper(op: Node) -> Result<Vec<Value>> {
    let (operands, places) = (op.inputs::<2>()?, axes(&op.ints(2)?));
    let rank = operands[0].rank().max(operands[1].rank());
    if places.is_empty() {
        require!(
            operands.iter().all(|x| x.rank() == 0 || x.rank() == rank),
            "needs `broadcast_dims` for operands of different ranks"
        );
        return Ok(operands.into());
    }
    let mut operands = operands.to_vec();
    let lower = &mut operands[usize::from(op.input(0)?.rank() == rank)];
    let size = |axis| places.iter().position(|&place| place == axis).map_or(Dim::ONE, |own| lower.dim(own));
    *lower = lower.broadcast_in(&(0..rank).map(size).collect_vec(), &places);
    Ok(operands)
}

/// A window from the operands at these positions; an absent or empty one means ones.
fn window(
    op: Node,
    [sizes, strides, base_dilations, dilations]: [Option<usize>; 4],
    padding: usize,
) -> Result<Vec<Window>> {
    let rank = strides.map_or(Ok(0), |index| op.ints(index).map(|strides| strides.len()))?;
    let list = |index: Option<usize>| {
        let listed = index
            .map(|index| op.ints(index))
            .transpose()?
            .filter(|listed| !listed.is_empty())
            .unwrap_or_else(|| vec![1; rank]);
        require!(listed.len() == rank, "describes a window by lists of different lengths");
        Ok(listed)
    };
    let steps = [list(strides)?, list(base_dilations)?, list(dilations)?];
    Ok(Window::from_lists(Size::dims(&list(sizes)?).into(), steps, op.pairs(padding, rank)?))
}

fn convolution(op: Node) -> Result<Value> {
    let (n, element) = (op.proto_attr::<xla::ConvolutionDimensionNumbers>("dimension_numbers")?, op.result_element(0)?);
    let roles = |batch: i64, feature: i64, spatial: &[i64]| ConvAxes {
        batch: batch as usize,
        feature: feature as usize,
        spatial: axes(spatial),
    };
    let convolution = Convolution {
        input: roles(n.input_batch_dimension, n.input_feature_dimension, &n.input_spatial_dimensions),
        kernel: roles(
            n.kernel_output_feature_dimension,
            n.kernel_input_feature_dimension,
            &n.kernel_spatial_dimensions,
        ),
        output: roles(n.output_batch_dimension, n.output_feature_dimension, &n.output_spatial_dimensions),
        window: window(op, [None, Some(2), Some(4), Some(5)], 3)?,
        feature_groups: op.int(6)?,
        batch_groups: op.int_attr_or("batch_group_count", 1)?,
        precision: precision(op)?,
    };
    let [x, kernel] = in_common_type(op.input(0)?, op.input(1)?, element);
    Ok(x.convolve(kernel, convolution, element))
}

fn dot(op: Node) -> Result<Value> {
    let (n, element) = (op.proto_attr::<xla::DotDimensionNumbers>("dimension_numbers")?, op.result_element(0)?);
    let batch = [axes(&n.lhs_batch_dimensions), axes(&n.rhs_batch_dimensions)];
    let contracting = [axes(&n.lhs_contracting_dimensions), axes(&n.rhs_contracting_dimensions)];
    let [x, y] = in_common_type(op.input(0)?, op.input(1)?, element);
    Ok(x.dot(y, Dot { batch, contracting, precision: precision(op)? }, element))
}

fn starts(op: Node, index: usize) -> Result<Vec<Value>> {
    let (starts, [count]) = op.with_dims(index)?;
    require!(op.b.equal(count, op.input(0)?.rank() as i64), "needs one start for each axis, but gets {count}");
    Ok((0..op.input(0)?.rank() as i64).map(|axis| starts.component(axis)).collect())
}

fn gather(op: Node) -> Result<Value> {
    let n: xla::GatherDimensionNumbers = op.proto_attr("dimension_numbers")?;
    let indexing = Indexing {
        window_axes: axes(&n.offset_dims),
        collapsed_axes: axes(&n.collapsed_slice_dims),
        indexed_axes: axes(&n.start_index_map),
        operand_batch_axes: axes(&n.operand_batching_dims),
        indices_batch_axes: axes(&n.start_indices_batching_dims),
        index_axis: n.index_vector_dim as usize,
        sorted: op.flag("indices_are_sorted"),
    };
    Ok(op.input(0)?.gather(op.input(1)?, indexing, &op.dims(2)?))
}

fn scatter(op: Node) -> Result<Value> {
    let n: xla::ScatterDimensionNumbers = op.proto_attr("dimension_numbers")?;
    let indexing = Indexing {
        window_axes: axes(&n.update_window_dims),
        collapsed_axes: axes(&n.inserted_window_dims),
        indexed_axes: axes(&n.scatter_dims_to_operand_dims),
        operand_batch_axes: axes(&n.input_batching_dims),
        indices_batch_axes: axes(&n.scatter_indices_batching_dims),
        index_axis: n.index_vector_dim as usize,
        sorted: op.flag("indices_are_sorted"),
    };
    let [x, indices, updates] = op.inputs()?;
    Ok(x.scatter(indices, updates, indexing, op.computation("update_computation", &[x.element(); 2])?))
}

fn pad(op: Node) -> Result<Value> {
    let (low, high, interior) = (op.sizes(2)?, op.sizes(3)?, op.ints(4)?);
    require!(low.len() == high.len() && low.len() == interior.len(), "has paddings of different lengths");
    let paddings = izip!(low, high, interior).map(|(low, high, interior)| Padding { low, high, interior });
    Ok(op.input(0)?.pad(op.input(1)?, &paddings.collect_vec()))
}

fn reduce(op: Node) -> Result<Vec<Value>> {
    let operands = op.all_inputs()?;
    let (values, initial) = operands.split_at(operands.len() / 2);
    let reducer = op.computation("reducer", &operands.iter().map(|operand| operand.element()).collect_vec())?;
    Ok(op.b.reduce(values, initial, &axes(&op.ints_attr("dimensions_to_reduce")?), reducer))
}

fn reduce_precision(op: Node) -> Result<Value> {
    let bits = |name| op.int_attr(name).map(|bits| bits.clamp(-1, 64) as i32);
    Ok(op.input(0)?.reduce_precision(bits("exponent_bits")?, bits("mantissa_bits")?))
}

fn reduce_window(op: Node) -> Result<Value> {
    let [x, initial] = op.inputs()?;
    Ok(x.reduce_window(
        initial,
        &window(op, [2, 3, 4, 5].map(Some), 6)?,
        op.computation("computation", &[x.element(); 2])?,
    ))
}

fn select_and_scatter(op: Node) -> Result<Value> {
    let (x, [source, initial]) = (op.input(0)?, op.inputs_from(4)?);
    let regions = [op.computation("select", &[x.element(); 2])?, op.computation("scatter", &[x.element(); 2])?];
    Ok(x.select_and_scatter(source, initial, &window(op, [Some(1), Some(2), None, None], 3)?, regions))
}

/// The size may exceed one that was set before, up to the room that the axis has.
fn set_size(op: Node) -> Result<Value> {
    let (x, size) = (op.input(0)?, op.size(2)?);
    let axis = op.axis(1, x.rank())?;
    let whole = x.with_sizes(&x.dims_with(axis, x.stored().dim(axis)));
    Ok(whole.slice_axis(axis, Span::new(0, size)))
}

/// Restores the size that the axis had before it was set. What lies past the set size is unspecified.
fn remove_size<'a>(op: Node<'a>) -> Result<Value<'a>> {
    let x = op.input(0)?;
    let axis = op.axis(1, x.rank())?;
    let whole = |x: Value<'a>| x.padded_with(x.scalar_like(0)).with_sizes(&x.dims_with(axis, x.stored().dim(axis)));
    let Some(set) = op.op.operand(0).def_of(Kind::XlaSetDynamicDimensionSize).map(|set| Node { op: set, ..op }) else {
        return Ok(whole(x));
    };
    Ok(whole(if set.axis(1, x.rank())? == axis { set.input(0)? } else { x }))
}
