//! The rules of `tf_executor`.

use ir::{DYNAMIC, Op, Result, Type, Value, bail, ensure};

use super::{same_types, terminator};
use crate::types::{compatible_shapes, token};
use crate::views::data_operands;
use crate::{DType, Dialect, Kind, TfOp, TfType, TfValue};

pub fn check(op: Op, kind: Kind) -> Result<()> {
    let parent = op.parent().map(TfOp::kind);
    match kind {
        Kind::Graph => return graph(op),
        Kind::IslandYield => ensure!(parent == Some(Kind::Island), op, "must be directly in a tf_executor.island"),
        _ => ensure!(parent == Some(Kind::Graph), op, "must be directly in a tf_executor.graph"),
    }
    if kind == Kind::IslandYield {
        return Ok(());
    }
    ensure!(op.operands().is_sorted_by_key(TfType::is_control), op, "has a data operand after a control operand");
    match kind {
        Kind::Island => island(op),
        Kind::ExecSwitch => {
            counts(op, 2, 2)?;
            let predicate = op.operand(1).ty();
            ensure!(
                predicate.is_tensor() && predicate.dtype() == DType::Bool,
                op,
                "needs a boolean tensor as its predicate, not a {predicate}"
            );
            (0..2).try_for_each(|index| flows(op, op.operand(0), op.result(index)))
        }
        Kind::ExecSwitchN => {
            let outputs = op.int_attr("num_outs").unwrap_or_default().max(1) as usize;
            counts(op, 2, outputs)?;
            ensure!(op.operand(1).dtype() == DType::I32, op, "needs an int32 tensor as its index");
            (0..outputs).try_for_each(|index| flows(op, op.operand(0), op.result(index)))
        }
        Kind::ExecMerge => {
            counts(op, data_operands(op).count().max(1), 2)?;
            ensure!(op.result(1).dtype() == DType::I32, op, "needs an int32 tensor as its second result");
            data_operands(op).try_for_each(|operand| flows(op, operand, op.result(0)))
        }
        Kind::ExecEnter | Kind::ExecExit => {
            counts(op, 1, 1)?;
            flows(op, op.operand(0), op.result(0))
        }
        Kind::ExecLoopCond => {
            counts(op, 1, 1)?;
            ensure!(
                op.operand(0).dtype() == DType::Bool && op.result(0).dtype() == DType::Bool,
                op,
                "works on boolean tensors"
            );
            Ok(())
        }
        Kind::ExecControlTrigger => counts(op, 0, 0),
        Kind::NextIterationSource => {
            counts(op, 0, 2)?;
            let sink = op.result(1).only_use().filter(|only| only.op.is(Kind::NextIterationSink));
            ensure!(
                sink.is_some() && op.result(1).ty() == token(op.cx()),
                op,
                "must pass its token to exactly one NextIteration.Sink"
            );
            Ok(())
        }
        Kind::NextIterationSink => {
            ensure!(
                data_operands(op).count() == 2 && op.num_results() == 0,
                op,
                "needs a token and a value, and has no results"
            );
            let Some(source) = op.operand(0).def_of(Kind::NextIterationSource) else {
                bail!(op, "needs the token of a NextIteration.Source")
            };
            same_types(
                op,
                "passes its source",
                op.operand_types().skip(1).take(1),
                source.result_types().take(1),
                |a, b| a == b,
            )
        }
        _ => Ok(()),
    }
}

fn graph(op: Op) -> Result<()> {
    ensure!(op.num_operands() == 0 && op.num_regions() <= 1, op, "takes no operands, and one region");
    for node in super::single_block(op, 0)?.ops() {
        let valid = node.kind().is_of(Dialect::Executor) && !node.is(Kind::Graph);
        ensure!(valid, node, "cannot be directly in a tf_executor.graph"; "put it in a tf_executor.island");
    }
    let fetch = terminator(op, 0, Kind::Fetch)?;
    let fetched: Vec<Type> = data_operands(fetch).map(Value::ty).collect();
    same_types(fetch, "fetches", fetched.into_iter(), op.result_types(), |a, b| a == b)
}

fn island(op: Op) -> Result<()> {
    counts(op, 0, op.num_results().saturating_sub(1))?;
    let yielded = terminator(op, 0, Kind::IslandYield).and_then(|yielded| {
        ensure!(op.body().num_args() == 0, op, "cannot have a body with arguments");
        Ok(yielded)
    })?;
    ensure!(!yielded.operands().any(TfType::is_control), yielded, "cannot yield a control");
    same_types(yielded, "yields", yielded.operand_types(), op.result_types().take(op.num_results() - 1), |a, b| a == b)
}

/// Checks the numbers of data operands and data results of a node, whose last result is a control.
fn counts(op: Op, operands: usize, results: usize) -> Result<()> {
    let found = data_operands(op).count();
    ensure!(found == operands, op, "needs {operands} operands that are not controls, but has {found}");
    let fits = op.num_results() == results + 1 && op.result(results).is_control();
    ensure!(fits, op, "needs {results} results and then a control");
    Ok(())
}

/// Checks that an operand can become a result: a reference may be read, and shapes need only broadcast.
fn flows(op: Op, from: Value, to: Value) -> Result<()> {
    let (a, b) = (from.ty(), to.ty());
    let pair = |(&x, &y): (&i64, &i64)| x == y || [x, y].iter().any(|size| [1, DYNAMIC].contains(size));
    let broadcasts = a.shape().zip(b.shape()).is_some_and(|(x, y)| x.iter().rev().zip(y.iter().rev()).all(pair));
    let elements = a.dtype() == b.dtype() && (a.is_ref() || !b.is_ref());
    let fits = a.is_tensor() && b.is_tensor() && elements && (broadcasts || compatible_shapes(a.shape(), b.shape()));
    ensure!(fits, op, "cannot pass a {a} on as a {b}");
    Ok(())
}
