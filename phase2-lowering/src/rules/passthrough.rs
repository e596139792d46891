//! Constants, identities, and the ops that a compiled program ignores.

use super::prelude::*;
use crate::types::{as_declared, literal_of, may_have};
use tf_dialect::attrs::TfAttr;
use tf_dialect::{TfOp, TfType};

family! { "constants and identities":
    Const | HostConst | ArithConstant => One(constant),
    Identity | IdentityN | Snapshot | StopGradient | PreventGradient | DebugGradientIdentity | PlaceholderWithDefault
        | GuaranteeConst | DeepCopy | _EagerConst | _ArrayToList | _ListToArray | TensorCast | UnrealizedCast
        => Structure(|op| Ok(op.items())),
    // An XLA program has no way to fail, so only `run_time_checks` looks at these.
    CheckNumerics | CheckNumericsV2 | SetStaticDimensionBounds | XlaSetBound => Structure(|op| Ok(vec![op.item(0)?])),
    Assert | NoOp | ControlTrigger | TPUReplicateMetadata => Structure(|_| Ok(vec![])),
    EnsureShape => One(ensure_shape),
    FakeParam | TPUDummyInput => Structure(placeholder),
    DeviceIndex => One(device_index),
}

fn constant(op: Node) -> Result<Value> {
    let element = op.result_element(0)?;
    if !op.result_type(0)?.dtype().is_quantized() {
        return Ok(op.b.constant(&literal_of(&op.attr("value", TfAttr::as_tensor)?)?));
    }
    let Some(stored) = op.attr("value", Some)?.as_tensor() else {
        refuse!("holds quantized values in a form that is not supported"; "store them as integers, and cast them")
    };
    Ok(op.b.constant(&literal_of(&stored)?).convert(element))
}

fn ensure_shape(op: Node) -> Result<Value> {
    let (x, expected) = (op.input(0)?, op.attr("shape", TfAttr::as_shape)?);
    require!(
        expected.is_none_or(|expected| may_have(x.dims(), expected)),
        "expects the shape {:?}, but gets a {}",
        expected.unwrap_or_default(),
        x.shape()
    );
    Ok(as_declared(x, expected))
}

/// A value that is never looked at.
fn placeholder(op: Node) -> Result<Vec<Item>> {
    let ty = op.result_type(0)?;
    // It stands for a value of another branch, whose shape it states only in part. One that fills a list is from
    // phase 1, which states all of it.
    let is_for_another_branch = op.kind() == Kind::FakeParam
        && op.walk.current_branch().is_some_and(|branch| !branch.is_certain)
        && !op.op.users().iter().any(|user| user.kind() == Kind::TensorListFromTensor);
    if ty.is_resource() || ty.is_variant() || is_for_another_branch {
        return Ok(vec![Item::Nothing]);
    }
    Ok(vec![Item::Tensor(op.b.zeros(op.result_element(0)?, op.dims_attr("shape")?))])
}

/// Compiled code takes the default branch, whose index is past all the devices'.
fn device_index(op: Node) -> Result<Value> {
    Ok(op.b.scalar(S32, op.strs_attr("device_names")?.len() as i64))
}
