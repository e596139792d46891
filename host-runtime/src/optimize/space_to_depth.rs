//! Turns a model's first, strided convolution into one of stride 1 over more channels, which fills a TPU's lanes.
//! ```text
//! host:   %x : 2x224x224x3                     tf.SpaceToDepth(%x) : 2x112x112x12
//! device: tf.Conv2D(pad(%x), 7x7x3x64)   =>    tf.Conv2D(pad(%x), 4x4x12x64)
//!           {strides = [1, 2, 2, 1]}             {strides = [1, 1, 1, 1]}
//! ```
//! With stride `b`, every window starts at the same offset within a `b`x`b` block of pixels. Zeros in front of the
//! filter move that offset to 0, and zeros behind make it whole blocks long; the filter is then folded just like the
//! image. Its gradient is unfolded, and the same zeros are cut off.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;
use tf_transforms::calls::CallGraph;

/// Runs only if [`Optimizations`](crate::Optimizations) asks for it, while the clusters are still calls.
pub const PASS: Pass = Pass::module(
    "tf-tpu-space-to-depth-pass",
    "Folds blocks of pixels into channels for a cluster's first strided convolution",
    run,
);

/// With a larger batch or more channels, the TPU's padding wastes too little to gain anything.
const MAX_BATCH_OR_CHANNELS: i64 = 8;

/// An argument that only convolutions of one geometry use, after any casts and at most one padding.
struct Image<'s> {
    /// The argument, then the result of each cast and padding.
    chain: Vec<Value<'s>>,
    /// The `tf.Conv2D` and `tf.Conv2DBackpropFilter` ops.
    convolutions: Few<Op<'s>>,
    block: i64,
    /// Height, then width.
    axes: [Axis; 2],
}

/// One spatial axis after folding.
#[derive(Clone, Copy)]
struct Axis {
    /// The blocks of zeros before and after the image.
    padding: [i64; 2],
    /// The zeros before and after the filter.
    filter_padding: [i64; 2],
    filter_blocks: i64,
}

fn run(module: Module) -> Result<()> {
    let (symbols, graph) = (SymbolTable::new(module), CallGraph::of(module));
    let mut has_folded = false;
    for call in module.ops_of(Kind::ClusterFunc).into_iter().filter(|&call| !tpu_metadata::has_model_parallelism(call))
    {
        let Some(func) = symbols.callee(call, "func").filter(|&func| graph.users(func).len() == 1) else { continue };
        for (arg, operand) in func.args().zip(call.operands()) {
            // A variable must stay as it is to be updated in place.
            if let Some(image) = Image::of(arg)
                && operand.def_of(Kind::ReadVariableOp).is_none()
            {
                fold_on_host(call, arg.index(), folded(arg.ty(), image.block, [0, 0]), image.block);
                image.fold();
                has_folded = true;
            }
        }
        func.sync_type();
    }
    if !has_folded {
        Loc::unknown().warn(format_args!(
            "space-to-depth changed nothing: no cluster of one core starts with a strided VALID convolution of an \
             input whose batch and channels are at most {MAX_BATCH_OR_CHANNELS}"
        ));
    }
    Ok(())
}

impl Image<'_> {
    fn of(arg: Value) -> Option<Image> {
        let &[batch, height, width, channels] = arg.ty().static_shape()? else { return None };
        let (mut chain, mut padding) = (vec![arg], None);
        while let Some(Use { op, index: 0 }) = chain.last()?.only_use() {
            match op.kind() {
                Kind::Cast => {}
                Kind::Pad if padding.is_none() => padding = Some(op.operand(1).constant()?.ints()?),
                _ => break,
            }
            chain.push(op.result(0));
        }
        let [0, 0, top, bottom, left, right, 0, 0] = padding.unwrap_or(vec![0; 8])[..] else { return None };
        let uses = chain.last()?.uses();
        let (block, [filter_height, filter_width]) = uses.iter().map(|&at| geometry(at)).all_equal_value().ok()??;
        let axes = [
            Axis::new(block, height, [top, bottom], filter_height)?,
            Axis::new(block, width, [left, right], filter_width)?,
        ];
        let is_padded = chain.iter().any(|value| value.def_of(Kind::Pad).is_some());
        let applies = batch.max(channels) <= MAX_BATCH_OR_CHANNELS
            && (is_padded || axes.iter().all(|axis| axis.padding == [0, 0]));
        applies.then(|| Image { chain, convolutions: uses.iter().map(|at| at.op).collect(), block, axes })
    }

    fn fold(&self) {
        let cx = self.chain[0].cx();
        let (original, mut added) = (self.chain[0].ty(), [0, 0]);
        for &value in &self.chain {
            if let Some(pad) = value.def_of(Kind::Pad) {
                let amounts = [[0, 0], self.axes[0].padding, self.axes[1].padding, [0, 0]].concat();
                pad.set_operand(
                    1,
                    Builder::before(pad).constant(&Tensor::from_ints(cx, DType::I32, &[4, 2], &amounts)),
                );
                added = self.axes.map(|axis| axis.padding.iter().sum());
            }
            value.set_type(folded(original, self.block, added).with_element(value.ty().element()));
        }
        for &op in &self.convolutions {
            op.set_attr("strides", Attr::array(cx, [1_i64; 4]));
            if op.is(Kind::Conv2D) { self.fold_filter(op) } else { self.unfold_gradient(op) }
        }
    }

    /// The shapes of a filter: padded, with its spatial axes split into blocks, with the blocks first, and folded.
    fn filter_shapes(&self, filter: Type) -> ([i64; 4], [i64; 6], [i64; 6], [i64; 4]) {
        let Some(&[_, _, c, o]) = filter.shape() else { unreachable!("the geometry was checked") };
        let (b, [h, w]) = (self.block, self.axes.map(|axis| axis.filter_blocks));
        ([h * b, w * b, c, o], [h, b, w, b, c, o], [h, w, b, b, c, o], [h, w, b * b * c, o])
    }

    fn fold_filter(&self, conv: Op) {
        let (builder, filter) = (Builder::before(conv), conv.operand(1));
        let (padded, split, blocks_first, folded) = self.filter_shapes(filter.ty());
        let amounts = [self.axes[0].filter_padding, self.axes[1].filter_padding, [0, 0], [0, 0]].concat();
        let amounts = builder.constant(&Tensor::from_ints(conv.cx(), DType::I32, &[4, 2], &amounts));
        let filter = builder.simple(Kind::Pad, [filter, amounts], filter.ty().with_shape(&padded));
        conv.set_operand(1, regroup(builder, filter, &split, &blocks_first, &folded));
    }

    fn unfold_gradient(&self, backprop: Op) {
        let (builder, ty) = (Builder::before(backprop), backprop.result(0).ty());
        let (padded, split, blocks_first, folded) = self.filter_shapes(ty);
        let operands = [backprop.operand(0), builder.vector(DType::I32, &folded), backprop.operand(2)];
        let gradient = builder.op_like(backprop).operands(operands).result(ty.with_shape(&folded)).value();
        let gradient = regroup(builder, gradient, &blocks_first, &split, &padded);
        let size = builder.vector(DType::I32, ty.shape().unwrap_or_default());
        let begin = builder.vector(DType::I32, &[self.axes[0].filter_padding[0], self.axes[1].filter_padding[0], 0, 0]);
        backprop.replace_with([builder.simple(Kind::Slice, [gradient, begin, size], ty)]);
    }
}

impl Axis {
    /// `None` if the image is not whole blocks, or the windows stop short of its last block.
    fn new(block: i64, size: i64, [before, after]: [i64; 2], filter: i64) -> Option<Axis> {
        let shift = (-before).rem_euclid(block);
        let filter_blocks = (shift + filter + block - 1) / block;
        let windows = (before + size + after - filter) / block + 1;
        let blocks_before = (before + shift) / block;
        let blocks_after = windows + filter_blocks - 1 - blocks_before - size / block;
        let filter_padding = [shift, filter_blocks * block - shift - filter];
        (size % block == 0 && blocks_after >= 0).then_some(Axis {
            padding: [blocks_before, blocks_after],
            filter_padding,
            filter_blocks,
        })
    }
}

/// The stride and the filter's height and width, if this use is the image of a plain strided convolution.
fn geometry(Use { op, index }: Use) -> Option<(i64, [i64; 2])> {
    let filter = match op.kind() {
        Kind::Conv2D => op.operand(1),
        Kind::Conv2DBackpropFilter => op.result(0),
        _ => return None,
    };
    let text = |name| op.attr_or_default(name).and_then(Attr::as_str);
    let list = |name| op.attr_or_default(name).and_then(Attr::as_ints);
    let (&[height, width, channels, _], &[1, down, across, 1]) = (filter.ty().static_shape()?, &list("strides")?[..])
    else {
        return None;
    };
    let is_plain = text("data_format")? == "NHWC" && text("padding")? == "VALID" && list("dilations")? == [1; 4];
    let is_ungrouped = op.operand(0).ty().shape()?.last() == Some(&channels);
    (index == 0 && is_plain && is_ungrouped && down == across && down > 1).then_some((down, [height, width]))
}

/// The type of an image after folding, with `added` blocks of padding.
fn folded(image: Type, block: i64, added: [i64; 2]) -> Type {
    let Some(&[n, h, w, c]) = image.shape() else { unreachable!("the rank was checked") };
    image.with_shape(&[n, h / block + added[0], w / block + added[1], c * block * block])
}

/// Reshapes, swaps axes 1 and 2, and reshapes again.
fn regroup<'s>(builder: Builder<'s>, value: Value<'s>, split: &[i64], swapped: &[i64], merged: &[i64]) -> Value<'s> {
    let reshape = |value: Value<'s>, shape: &[i64]| {
        builder.simple(Kind::Reshape, [value, builder.vector(DType::I64, shape)], value.ty().with_shape(shape))
    };
    let value = reshape(value, split);
    let order = builder.vector(DType::I32, &[0, 2, 1, 3, 4, 5]);
    reshape(builder.simple(Kind::Transpose, [value, order], value.ty().with_shape(swapped)), merged)
}

/// Folds an operand on the host: for a replicated input, before the replicate.
fn fold_on_host(call: Op, index: usize, ty: Type, block: i64) {
    let fold = |at: Use| {
        // A cluster with host ops is alone in its region of a parallel_execute.
        let user = at.op.parent().filter(|parent| parent.is(Kind::ParallelExecute)).unwrap_or(at.op);
        // An op of another block may be a node of a V1 graph, beside which no plain op can stand.
        let maker = at.get().def().filter(|maker| maker.block() == user.block());
        let op =
            maker.map_or(Builder::before(user), Builder::after).op(Kind::SpaceToDepth).operand(at.get()).result(ty);
        at.set(op.attr("block_size", block).attr("data_format", "NHWC").value());
    };
    let operand = call.operand(index);
    let replicate = operand.arg_of().and_then(Block::parent_op).and_then(Replicate::of);
    match replicate {
        Some(replicate) if operand.only_use().is_some() => {
            for index in replicate.operand_range(operand.index()) {
                fold(Use { op: replicate.op(), index });
            }
            operand.set_type(ty);
        }
        _ => fold(Use { op: call, index }),
    }
}
