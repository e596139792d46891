//! Rewrites the ops that update a variable in place as a read, arithmetic and a write, which lifting can move.
//! ```text
//! AssignAddVariableOp(%v, %x)  =>  AssignVariableOp(%v, AddV2(ReadVariableOp(%v), %x))
//! ```

use tf_dialect::prelude::*;
use tf_dialect::semantics::optimizers::{self, Step};
use tf_transforms::calls::functions_reached_from;
use tf_transforms::edit::{assign, attrs_named, retain_operands, variable_type};

use super::update::{Constants, Update};

pub const IN_CLUSTERS: Pass = Pass::module(
    "tf-device-decompose-resource-ops-in-cluster",
    "Decomposes updates of variables in clusters and what they call",
    in_clusters,
);

fn in_clusters(module: Module) -> Result<()> {
    let symbols = SymbolTable::new(module);
    let clusters = module.change_each_func(|func| {
        let mut callers = Vec::new();
        func.ops_of(Kind::Cluster).into_iter().try_for_each(|cluster| {
            let has_calls = decompose_all(cluster)?;
            if has_calls {
                callers.push(cluster.sent());
            }
            Ok(())
        })?;
        Ok(callers)
    })?;
    let reached: IndexSet<Func> =
        clusters.into_iter().flatten().flat_map(|cluster| functions_reached_from(&symbols, cluster.get())).collect();
    module.change_funcs(&Vec::from_iter(reached), |func| decompose_all(func.op())).map(drop)
}

/// Also says whether an op in `root` may run a function.
pub fn decompose_all(root: Op) -> Result<bool> {
    let (constants, mut calls) = (Constants::default(), false);
    root.try_walk(|op| {
        calls |= tf_transforms::calls::may_name_functions(op);
        if op.is_tf() && op.operands().any(TfType::is_resource) { decompose(op, &constants) } else { Ok(()) }
    })?;
    Ok(calls)
}

fn decompose<'s>(op: Op<'s>, constants: &Constants<'s>) -> Result<()> {
    let kind = op.kind();
    if matches!(kind, Kind::ReadVariableOp | Kind::AssignVariableOp)
        || op.operand_segments().is_none()
        || op.result_segments().is_none()
        || is_shared_host_update(op)
    {
        return Ok(());
    }
    let b = Builder::before(op);
    let dtype =
        op.operands().filter(|operand| !operand.is_resource()).map(TfType::dtype).next().unwrap_or(DType::Invalid);
    let update = &Update::new(op, dtype, constants);
    let handle = op.operand(0);
    let read = |dtype: DType| b.simple(Kind::ReadVariableOp, [handle], variable_type(handle, dtype));
    // A look-up stays on the host, so that the table need not be sent. An update goes where its variable is lifted.
    let kept =
        [names::OUTSIDE_COMPILATION, names::XLA_SHARDING, names::XLA_SHARDING_V2, names::XLA_FRONTEND_ATTRIBUTES];
    let mark = || attrs_named(op, &kept);
    let results = match (kind, scatter_of(kind)) {
        (Kind::AssignAddVariableOp | Kind::AssignSubVariableOp, _) if dtype == DType::Invalid => {
            bail!(op, "needs numbers as its 'value', not a {}", op.operand(1).ty(); "read the variable first")
        }
        (Kind::AssignAddVariableOp, _) => {
            update.write(0, update.read(0) + update.operand(1));
            None
        }
        (Kind::AssignSubVariableOp, _) => {
            update.write(0, update.read(0) - update.operand(1));
            None
        }
        (Kind::ResourceGather, _) => {
            let (whole, batch) = (read(op.result(0).dtype()), op.required("batch_dims", Attr::as_int)?);
            let axis = if batch < 0 { op.operand(1).ty().rank().map(|rank| batch + rank as i64) } else { Some(batch) };
            let Some(axis) = axis else { return Ok(()) };
            let gather = b.op(Kind::GatherV2).operands([whole, op.operand(1), update.scalar(DType::I64, axis as f64)]);
            Some(gather.attr("batch_dims", axis).attrs(mark()).results(op.result_types()).value())
        }
        (Kind::ResourceGatherNd, _) => {
            let whole = read(op.result(0).dtype());
            Some(b.op(Kind::GatherNd).operands([whole, op.operand(1)]).attrs(mark()).results(op.result_types()).value())
        }
        (Kind::VariableShape, _) if handle.subtype().is_some() => {
            Some(b.simple(Kind::Shape, [read(dtype)], op.result(0).ty()))
        }
        (Kind::ResourceStridedSliceAssign, _) => {
            let whole = read(op.input("value").dtype());
            let masks =
                attrs_named(op, &["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]);
            let updated =
                b.op(Kind::TensorStridedSliceUpdate).operand(whole).operands(op.operands().skip(1)).attrs(masks);
            assign(b, handle, updated.result(whole.ty()).value()).build();
            None
        }
        (_, Some((scatter, by_rows))) => {
            let (whole, mut indices) = (read(op.operand(2).dtype()), op.operand(1));
            if by_rows {
                let ty =
                    indices.ty().shape().map_or(indices.ty(), |shape| indices.ty().with_shape(&[shape, &[1]].concat()));
                indices = b.simple(Kind::ExpandDims, [indices, update.scalar(DType::I32, -1.0)], ty);
            }
            let policy = op.attr("bad_indices_policy").unwrap_or_else(|| Attr::of(op.cx(), ""));
            let scatter = b.op(scatter).operands([whole, indices, op.operand(2)]).attr("bad_indices_policy", policy);
            assign(b, handle, scatter.result(whole.ty()).value()).build();
            None
        }
        (Kind::RngReadAndSkip, _) => match super::skip_rng::decompose(b, op) {
            None => return Ok(()),
            state => state,
        },
        (Kind::CollectiveReduceV2, _) => {
            // The ordering tokens only order collectives on the host.
            retain_operands(op, |index| !op.operand(index).is_resource());
            op.remove_attr("Nordering_token");
            return Ok(());
        }
        _ => match optimizers::formula::<&Update>(kind) {
            Some(formula) if Tensor::can_encode(dtype) => {
                formula(&update);
                None
            }
            _ => return Ok(()),
        },
    };
    op.replace_with(results);
    Ok(())
}

/// Whether `op` updates, on the host, a variable that all replicas share and that the device never touches.
/// It stays whole, so that no replica's update is lost.
fn is_shared_host_update(op: Op) -> bool {
    let on_host = |op: Op| op.has_attr(names::OUTSIDE_COMPILATION);
    let is_shared = |replicate: Op| {
        op.operands().filter(|operand| operand.is_resource()).all(|handle| {
            !handle.is_defined_in(replicate)
                && handle.users().into_iter().all(|user| on_host(user) || !replicate.contains(user))
        })
    };
    op.num_results() == 0 && on_host(op) && op.enclosing(Kind::Replicate).is_some_and(is_shared)
}

/// The scatter on a tensor that does what one on a variable does, and whether the latter's indices name whole rows.
fn scatter_of(kind: Kind) -> Option<(Kind, bool)> {
    use Kind::*;
    Some(match kind {
        ResourceScatterAdd => (TensorScatterAdd, true),
        ResourceScatterSub => (TensorScatterSub, true),
        ResourceScatterMin => (TensorScatterMin, true),
        ResourceScatterMax => (TensorScatterMax, true),
        ResourceScatterUpdate => (TensorScatterUpdate, true),
        ResourceScatterNdAdd => (TensorScatterAdd, false),
        ResourceScatterNdSub => (TensorScatterSub, false),
        ResourceScatterNdMin => (TensorScatterMin, false),
        ResourceScatterNdMax => (TensorScatterMax, false),
        ResourceScatterNdUpdate => (TensorScatterUpdate, false),
        _ => return None,
    })
}
