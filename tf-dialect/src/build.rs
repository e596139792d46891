//! Shorthands for the ops that passes make most.

use ir::{Attr, AttrView, Block, Builder, NewOp, Op, Type, Value};

use crate::views::Island;
use crate::{DType, Kind, Tensor, names, types};

/// Shorthands for the TensorFlow ops that passes often make.
pub trait TfBuilder<'s>: Copy {
    /// Where the other methods put their ops.
    fn builder(self) -> Builder<'s>;

    /// An op with one result and no attributes but its defaults.
    fn simple(self, kind: Kind, operands: impl IntoIterator<Item = Value<'s>>, result: Type<'s>) -> Value<'s> {
        self.builder().op(kind).operands(operands).result(result).value()
    }

    /// An op with no results, such as a terminator.
    fn effect(self, kind: Kind, operands: impl IntoIterator<Item = Value<'s>>) -> Op<'s> {
        self.builder().op(kind).operands(operands).build()
    }

    /// A `tf.Const` from a dense attribute.
    #[track_caller]
    fn constant_of(self, value: Attr<'s>) -> Value<'s> {
        let (AttrView::Dense(ty) | AttrView::Opaque { ty: Some(ty), .. }) = value.view() else {
            panic!("not a tensor")
        };
        self.builder().op(Kind::Const).attr("value", value).result(ty).value()
    }

    /// A `tf.Const` that holds `tensor`.
    fn constant(self, tensor: &Tensor<'s>) -> Value<'s> {
        self.constant_of(tensor.to_attr())
    }

    /// A scalar `tf.Const`.
    fn scalar(self, dtype: DType, value: i64) -> Value<'s> {
        self.constant(&Tensor::from_ints(self.builder().cx(), dtype, &[], &[value]))
    }

    /// A `tf.Const` of rank 1.
    fn vector(self, dtype: DType, values: &[i64]) -> Value<'s> {
        self.constant(&Tensor::from_ints(self.builder().cx(), dtype, &[values.len() as i64], values))
    }

    /// Starts a `tf.StatefulPartitionedCall` of `callee` with the default configuration.
    fn stateful_call(self, callee: ir::Func<'s>) -> ir::NewOp<'s> {
        let call = self.builder().op(Kind::StatefulPartitionedCall).attr("f", callee.reference());
        call.attr("config", "").attr("config_proto", "").attr("executor_type", "")
    }

    /// A `tf.Identity`, which gives `value` a second name.
    fn identity(self, value: Value<'s>) -> Value<'s> {
        self.simple(Kind::Identity, [value], value.ty())
    }

    /// `value` as another type, through a `tf.Cast` unless it has that type already.
    fn cast(self, value: Value<'s>, ty: Type<'s>) -> Value<'s> {
        if value.ty() == ty {
            value
        } else {
            self.builder().op(Kind::Cast).operand(value).result(ty).attr("Truncate", false).value()
        }
    }

    /// Starts a `tf_device.cluster` or `tf_device.launch` around `body`, which this ends with a return of `results`.
    fn device_region(self, kind: Kind, body: Block<'s>, results: &[Value<'s>]) -> NewOp<'s> {
        Builder::at_end(body).at(self.builder().loc()).effect(Kind::DeviceReturn, results.iter().copied());
        self.builder().op(kind).results(results.iter().map(|value| value.ty())).region([body])
    }

    /// A `tf_device.launch` around `body`, which this ends with a return of `results`.
    fn launch(self, device: &str, body: Block<'s>, results: &[Value<'s>]) -> Op<'s> {
        self.device_region(Kind::Launch, body, results).attr(names::DEVICE, device).build()
    }

    /// Moves `op` into a new `tf_device.launch`, which takes over its uses.
    fn launch_around(self, device: &str, op: Op<'s>) -> Op<'s> {
        let body = Block::new(op.cx(), []);
        let launch = self
            .builder()
            .op(Kind::Launch)
            .results(op.result_types())
            .attr(names::DEVICE, device)
            .region([body])
            .build();
        for (inner, outer) in op.results().zip(launch.results()) {
            inner.replace_all_uses(outer);
        }
        op.move_to_end(body);
        Builder::after(op).effect(Kind::DeviceReturn, op.results());
        launch
    }

    /// Moves `op` into a new island. The uses of its results are left to the caller.
    fn island_around(self, controls: impl IntoIterator<Item = Value<'s>>, op: Op<'s>) -> Island<'s> {
        let cx = op.cx();
        let (body, results) = (Block::new(cx, []), op.result_types().chain([types::control(cx)]));
        let island =
            self.builder().at(op.loc()).op(Kind::Island).operands(controls).results(results).region([body]).build();
        op.move_to_end(body);
        Builder::at_end(body).effect(Kind::IslandYield, op.results());
        Island(island)
    }

    /// Starts a `tf_device.replicate` of a finished `body`, whose arguments are one for each `n` of `replicated`,
    /// then one for each of `packed`. Each returned value gives `n` results. See [`crate::views::Replicate`].
    fn replicate(self, n: usize, replicated: &[Value<'s>], packed: &[Value<'s>], body: Block<'s>) -> NewOp<'s> {
        let results = body.terminator().operand_types().flat_map(|ty| std::iter::repeat_n(ty, n));
        let sizes = Attr::i32_array(body.cx(), &[replicated.len() as i32, packed.len() as i32]);
        let op = self.builder().op(Kind::Replicate).operands(replicated.iter().chain(packed).copied());
        op.results(results).attr("n", n as i32).attr(names::OPERAND_SEGMENT_SIZES, sizes).region([body])
    }
}

impl<'s> TfBuilder<'s> for Builder<'s> {
    fn builder(self) -> Builder<'s> {
        self
    }
}
