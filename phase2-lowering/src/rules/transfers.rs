//! Transfers to and from the host, and custom calls. One token orders all transfers as the program does.

use super::prelude::*;
use super::sharding::{require_rank, sharded};
use crate::walk::stated_sharding;
use hlo::{Annotation, Channel, CustomCall};
use ir::{Attr, Located};
use tf_dialect::attrs::TfAttr;
use tf_dialect::{Kind, TfOp};
use xla_sharding::Sharding;

family! { "transfers and custom calls":
    _XlaHostComputeMlir | XlaHostCompute => Items(host_compute),
    XlaSendToHost => Effect(|op| exchange(op, (op.str_attr("key")?, &[op.input(0)?]), ("", &[])).map(drop)),
    XlaRecvFromHost => Items(|op| exchange(op, ("", &[]), (op.str_attr("key")?, &[shaped(op, 0, "shape")?]))),
    XlaSend => Effect(send),
    XlaRecv => Items(recv),
    InfeedDequeue => Items(|op| infeed(op, &[shaped(op, 0, "shape")?])),
    InfeedDequeueTuple => Items(|op| infeed(op, &result_shapes(op, "shapes")?)),
    OutfeedEnqueue | OutfeedEnqueueTuple => Effect(outfeed),
    XlaCustomCall => Items(|op| custom_call(op, "target_name", &[shaped(op, 0, "shape")?])),
    XlaCustomCallV2 => Items(|op| custom_call(op, "call_target_name", &result_shapes(op, "result_shapes")?)),
}

/// A result whose sizes an attribute gives, or else its declared type.
fn shaped(op: Node, index: usize, attr: &'static str) -> Result<Shape> {
    op.dims_attr(attr)
        .and_then(|dims| Ok(Shape::new(op.result_element(index)?, dims)))
        .or_else(|_| op.result_shape(index))
}

/// All results, whose sizes a list attribute gives, or else their declared types.
fn result_shapes(op: Node, attr: &'static str) -> Result<Vec<Shape>> {
    let listed = op.op.attr(attr).and_then(Attr::as_array).unwrap_or_default();
    let shape = |index: usize| match listed.get(index).and_then(|shape| shape.as_shape()?) {
        Some(dims) if dims.iter().all(|&dim| dim >= 0) => Ok(Shape::new(op.result_element(index)?, dims)),
        _ => op.result_shape(index),
    };
    (0..op.op.num_results()).map(shape).collect()
}

fn tensors(values: Vec<Value>) -> Vec<Item> {
    values.into_iter().map(Item::Tensor).collect()
}

fn host_compute(op: Node) -> Result<Vec<Item>> {
    let key =
        |name: &'static str| op.op.str_attr(name).filter(|key| !key.is_empty()).map_or_else(|| op.str_attr("key"), Ok);
    let unknown_shape = |fault| match op.op.result_types().find(|ty| ty.static_shape().is_none()) {
        // Phase 1 made this op, and gave it the place of the user's.
        Some(ty) if op.op.is(Kind::_XlaHostComputeMlir) => {
            let error = op.op.loc().error(format_args!("a host op gives the device a {ty}, whose shape is not static"));
            error.help("fix its shape with tf.ensure_shape, or move the ops that use it to the host too").into()
        }
        _ => fault,
    };
    let (inputs, shapes) = (op.all_inputs()?, result_shapes(op, "shapes").map_err(unknown_shape)?);
    let send_key = if inputs.is_empty() { "" } else { key("send_key")? };
    exchange(op, (send_key, &inputs), (if shapes.is_empty() { "" } else { key("recv_key")? }, &shapes))
}

/// Sends values to the host and then receives others, under the names that TensorFlow's rendezvous looks for.
fn exchange<'a>(
    op: Node<'a>,
    (send_key, sent): (&str, &[Value<'a>]),
    (recv_key, received): (&str, &[Shape]),
) -> Result<Vec<Item<'a>>> {
    let core = op.int_attr_or("tpu_core", op.op.logical_core().unwrap_or(0))?;
    let sharding = if op.flag("manual_sharding") { Sharding::Manual } else { Sharding::Maximal(core) };
    let channel = || Channel { handle: op.b.new_channel(), is_host_transfer: true };
    let rendezvous = |name: String| Annotation {
        frontend_attributes: [
            ("_xla_host_transfer_handler_name".into(), "tf_rendezvous".into()),
            ("_xla_host_transfer_rendezvous".into(), name),
        ]
        .into(),
        ..sharded(&sharding)
    };
    let joined =
        |before: Value<'a>, tokens: Vec<Value<'a>>| if tokens.is_empty() { before } else { op.b.after_all(&tokens) };
    Ok(tensors(op.walk.in_order(|start| {
        let send =
            |(i, &value)| op.b.send(value, start, channel()).annotate(rendezvous(format!("{send_key}_dtoh_{i}")));
        let all_sent = joined(start, sent.iter().enumerate().map(send).collect());
        let recv = |(i, shape)| {
            let [value, token] = op.b.recv(shape, all_sent, channel());
            (value.annotate(rendezvous(format!("{recv_key}_htod_{i}"))), token)
        };
        let (values, tokens) = received.iter().enumerate().map(recv).unzip();
        (values, joined(all_sent, tokens))
    })))
}

/// Two programs that name the same tensor must agree on its channel, so that comes from the name alone. It lies above
/// the channels that the builder counts out.
fn named_channel(op: Node) -> Result<Channel> {
    use std::hash::BuildHasher;
    let hash = ir::Set::<()>::default().hasher().hash_one(op.str_attr("tensor_name")?);
    Ok(Channel { handle: (hash >> 34) as i64 + (1 << 30), is_host_transfer: false })
}

fn send(op: Node) -> Result<()> {
    let (value, channel) = (op.input(0)?, named_channel(op)?);
    op.walk.in_order(|token| (Ok(()), op.b.send(value, token, channel)))
}

fn recv(op: Node) -> Result<Vec<Item>> {
    let (shape, channel) = (shaped(op, 0, "shape")?, named_channel(op)?);
    Ok(tensors(vec![op.walk.in_order(|token| op.b.recv(&shape, token, channel).into())]))
}

fn infeed<'a>(op: Node<'a>, shapes: &[Shape]) -> Result<Vec<Item<'a>>> {
    require_row_major(op, shapes)?;
    let sharding = stated_sharding(op)?.map(|sharding| infeed_sharding(sharding, shapes)).transpose()?;
    Ok(tensors(op.walk.in_order(|token| {
        let mut values = op.b.infeed(shapes, token);
        if let Some(sharding) = &sharding {
            values[0].annotate(sharded(sharding));
        }
        let token = values.pop().unwrap_or(token);
        (values, token)
    })))
}

/// One sharding for each value, and then one for the token.
fn infeed_sharding(stated: Sharding, shapes: &[Shape]) -> Result<Sharding> {
    let mut parts = match stated {
        Sharding::Maximal(_) | Sharding::Manual => return Ok(stated),
        Sharding::Tuple(parts) => parts,
        _ => vec![stated; shapes.len()],
    };
    require!(
        parts.len() == shapes.len(),
        "has {} results, but a sharding for {}", shapes.len(), parts.len();
        "give it one sharding for each result"
    );
    parts.iter().zip(shapes).try_for_each(|(part, shape)| require_rank(part, shape.rank()))?;
    parts.push(Sharding::Maximal(0));
    Ok(Sharding::Tuple(parts))
}

/// `layouts` lists each value's axes from minor to major.
fn require_row_major(op: Node, shapes: &[Shape]) -> Result<()> {
    let layouts = op.op.attr("layouts").and_then(Attr::as_array).unwrap_or_default();
    let is_row_major = |(layout, shape): (&Attr, &Shape)| {
        layout.as_ints().is_some_and(|axes| axes.into_iter().eq((0..shape.rank() as i64).rev()))
    };
    require!(
        layouts.iter().zip(shapes).all(is_row_major),
        "has `layouts` other than row-major, which are not supported";
        "remove the attribute, and enqueue the values with no layouts"
    );
    Ok(())
}

fn outfeed(op: Node) -> Result<()> {
    let values = op.all_inputs()?;
    op.walk.in_order(|token| (Ok(()), op.b.outfeed(&values, token)))
}

fn custom_call<'a>(op: Node<'a>, target: &'static str, results: &[Shape]) -> Result<Vec<Item<'a>>> {
    let call = CustomCall {
        target: op.str_attr(target)?.into(),
        backend_config: op.attr("backend_config", Attr::as_bytes)?.to_vec(),
        has_side_effect: op.flag("has_side_effect"),
        returns_status: op.kind() == Kind::XlaCustomCallV2,
        is_row_major: op.kind() == Kind::XlaCustomCallV2,
    };
    Ok(tensors(op.b.custom_call(call, &op.all_inputs()?, results)))
}
