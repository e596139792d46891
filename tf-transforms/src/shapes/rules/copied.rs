//! Ops whose result shapes are copied from an operand's shape, an operand's value or an attribute, and for which the op
//! table has no formula that says so.

use tf_dialect::prelude::*;

use super::{Shapes, Site, all, one};
use crate::shapes::dims::{Dims, axis_index, is_handle, merged, unknown_dims};
use crate::shapes::helps_a_user;

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    let (op, kind) = (site.op, site.op.kind());
    let keeps_shape = Traits::SAME_OPERANDS_AND_RESULT_TYPE | Traits::SAME_OPERANDS_AND_RESULT_SHAPE;
    match kind {
        _ if kind.has(Traits::BROADCASTS) => site.broadcast(),
        // Unless told to refuse incompatible shapes, these answer them with a scalar.
        Equal | NotEqual => {
            let refuses = op.attr("incompatible_shape_error").and_then(Attr::as_bool) != Some(false);
            if refuses || op.operand_types().all(|ty| ty.static_shape().is_some()) {
                site.broadcast()
            } else {
                site.each(None)
            }
        }
        Const => match op.attr("value")?.view() {
            ir::AttrView::Dense(ty) | ir::AttrView::Opaque { ty: Some(ty), .. } => one(ty.shape()?.iter().copied()),
            _ => None,
        },
        Cast | TensorCast if is_handle(op.operand(0).ty()) || !helps_a_user(op) => site.each(None),
        _ if kind.traits().intersects(keeps_shape) => site.each(site.merged(0..op.num_operands())),
        Assign
        | SetStaticDimensionBounds
        | TensorCast
        | TPUCopyWithLayout
        | XlaRemoveDynamicDimensionSize
        | XlaSelectAndScatter
        | XlaSetBound => site.each(site.shape(0)),
        MaxPoolGradGrad | MaxPoolGradGradV2 | MaxPool3DGradGrad if site.dims(1).is_some() => site.each(site.shape(1)),
        Shape | ShapeN => {
            let rank = |ty: Type| ty.rank().map_or(DYNAMIC, |rank| rank as i64);
            all(op.operand_types().map(|ty| Some(Dims::from_elem(rank(ty), 1))))
        }
        XlaOptimizationBarrier | XlaVariadicSort | TPUAnnotateTensorsWithDynamicShape => {
            all((0..op.num_results()).map(|index| site.shape(index)))
        }
        // The axis stays open even for a constant size, since the tensor keeps its room.
        XlaSetDynamicDimensionSize => {
            let mut dims = site.shape(0)?;
            let Some(axis) = site.int(1) else { return one(unknown_dims(dims.len())) };
            let axis = axis_index(axis, dims.len())?;
            dims[axis] = DYNAMIC;
            one(dims)
        }

        // The first may also be given just the spatial sizes.
        Conv2DBackpropInput if site.size(0, 0) == 4 => site.each(site.as_shape(0)),
        AvgPool3DGrad | Conv3DBackpropInputV2 if site.size(0, 0) == 5 => site.each(site.as_shape(0)),
        Conv3DBackpropFilterV2 if site.size(1, 0) == 5 => site.each(site.as_shape(1)),
        StatefulStandardNormalV2
        | StatefulTruncatedNormal
        | StatefulUniform
        | StatefulUniformFullInt
        | StatefulUniformInt => site.each(site.as_shape(2)),

        EnsureShape => site.each(merged(site.dims(0), site.shapes_attr("shape")?.first()?.as_deref())),
        Placeholder
        | PlaceholderV2
        | PlaceholderWithDefault
        | InfeedDequeue
        | OutfeedDequeue
        | TPUDummyInput
        | XlaRecv
        | XlaRecvFromHost
        | VariableV2
        | TemporaryVariable
        | FakeParam
        | CollectiveBcastRecv => site.shapes_attr("shape"),
        InfeedDequeueTuple | OutfeedDequeueTuple | XlaHostCompute => site.shapes_attr("shapes"),
        IteratorGetNext
        | IteratorGetNextSync
        | MultiDeviceIteratorGetNextFromShard
        | OptionalGetValue
        | DatasetToSingleElement => site.shapes_attr("output_shapes"),
        // Without the attribute, the module is not read just for this.
        XlaCallModule => site.shapes_attr("Sout").or_else(|| site.each(None)),
        XlaSpmdShardToFullShape => site.shapes_attr("full_shape"),
        _XlaHostComputeMlir => host_results(op),
        _ if op.num_results() == 1 && op.result(0).is_variant() && op.has_attr("output_shapes") => one([]),
        _ => None,
    }
}

/// The shapes that the function of a host computation gives for the op's operands.
fn host_results(op: Op) -> Shapes {
    let text = op.attr("host_mlir_module")?.as_bytes().filter(|text| !text.is_empty())?;
    let module = tf_dialect::read(op.cx(), tf_dialect::Source::new(text, "host_mlir_module")).ok()?;
    let host =
        module.func("host_func").filter(|host| !host.is_declaration() && host.args().len() == op.num_operands())?;
    for (arg, ty) in host.args().zip(op.operand_types()) {
        crate::shapes::set_type(arg, ty);
    }
    crate::shapes::run(module).ok()?;
    all(host.output_types().iter().map(|ty| ty.shape().map(Dims::from_slice)))
}
