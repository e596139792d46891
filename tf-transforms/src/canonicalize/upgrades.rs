//! Replaces old ops with their successors, so that later passes need know only those.

use ir::NewOp;
use tf_dialect::prelude::*;

use super::arithmetic::takes;
use super::{Applied, Rewriter, placed_like};
use crate::fold::filled;

pub(super) fn upgrade<'s>(r: &mut Rewriter<'s>, op: Op<'s>, kind: Kind) -> Applied {
    let cx = op.cx();
    use Kind::*;
    let int = |r: &mut Rewriter<'s>, number: i64| r.constant(op, &Tensor::from_ints(cx, DType::I32, &[], &[number]));
    let rank = |index: usize| op.operand(index).ty().rank();
    let same_operands = |kind: Kind| successor(op, kind).operands(op.operands());
    let new = match kind {
        Add if takes(AddV2, op.operand(0)) => same_operands(AddV2),
        BiasAddV1 => same_operands(BiasAdd),
        Variable => same_operands(VariableV2),
        QuantizeAndDequantizeV2 => same_operands(QuantizeAndDequantizeV4),
        XlaConv => same_operands(XlaConvV2),
        // The successor broadcasts where this one fails, so the shapes must be known to agree.
        BatchMatMul if op.operand_types().all(|ty| ty.static_shape().is_some()) => same_operands(BatchMatMulV2),
        BatchMatMulV2 if (rank(0), rank(1)) == (Some(2), Some(2)) => {
            let conjugates = op.operand(0).dtype().is_complex() && (op.flag("adj_x") || op.flag("adj_y"));
            if conjugates {
                return None;
            }
            let renamed =
                [("transpose_a", "adj_x"), ("transpose_b", "adj_y"), ("grad_a", "grad_x"), ("grad_b", "grad_y")];
            renamed.into_iter().fold(same_operands(MatMul), |new, (to, from)| new.attr(to, op.flag(from)))
        }
        BatchToSpace if (rank(0), rank(1)) == (Some(4), Some(2)) => {
            let block = r.constant(op, &Tensor::from_ints(cx, DType::I64, &[2], &[op.int_attr("block_size")?]));
            successor(op, BatchToSpaceND).operands([op.operand(0), block, op.operand(1)])
        }
        Concat => successor(op, ConcatV2).operands(op.operands().skip(1)).operand(op.operand(0)),
        Gather => {
            let axis = int(r, 0);
            same_operands(GatherV2).operand(axis)
        }
        MatrixDiag => {
            let padding = filled(op.operand(0).ty().with_shape(&[]), 0)?;
            let extra = [int(r, 0), int(r, -1), int(r, -1), r.constant(op, &padding)];
            same_operands(MatrixDiagV3).operands(extra)
        }
        MatrixSetDiag => {
            let diagonal = int(r, 0);
            same_operands(MatrixSetDiagV3).operand(diagonal)
        }
        MatrixSetDiagV2 => same_operands(MatrixSetDiagV3).attr("align", "LEFT_LEFT"),
        FusedBatchNorm => {
            let new = placed_like(op, FusedBatchNormV3).attrs(op.attrs()).operands(op.operands());
            new.results(op.result_types()).result(DType::F32.unranked(cx))
        }
        NonMaxSuppressionV3 => same_operands(NonMaxSuppressionV4).result(DType::I32.scalar(cx)),
        XlaReduce | XlaVariadicReduce => {
            let half = op.num_operands() as i32 / 2;
            same_operands(XlaVariadicReduceV2).attr(names::OPERAND_SEGMENT_SIZES, Attr::i32_array(cx, &[half, half]))
        }
        HashTable => return upgrade_table(r, op),
        _ => return None,
    };
    r.replace_with_new(op, new)
}

/// Starts an op with the results of `op`, and with each of its own attributes taken from `op` or else the default.
fn successor(op: Op, kind: Kind) -> NewOp {
    with_inherited_attrs(op, kind).results(op.result_types())
}

fn with_inherited_attrs(op: Op, kind: Kind) -> NewOp {
    let inherent = kind.def().attrs.iter().filter(|attr| attr.inherent);
    let values = inherent
        .filter_map(|attr| Some((attr.name, op.attr(attr.name).or_else(|| kind.default_attr(op.cx(), attr.name))?)));
    values.fold(placed_like(op, kind), |new, (name, value)| new.attr(name, value))
}

/// Gives a table a resource handle in place of its reference, if all its users have a form that takes one.
fn upgrade_table<'s>(r: &mut Rewriter<'s>, table: Op<'s>) -> Applied {
    let upgraded = |user: Op<'s>| match user.kind() {
        Kind::InitializeTableFromTextFile => Some((user, Kind::InitializeTableFromTextFileV2)),
        Kind::LookupTableFind => Some((user, Kind::LookupTableFindV2)),
        Kind::LookupTableSize => Some((user, Kind::LookupTableSizeV2)),
        _ => None,
    };
    let users: Vec<(Op, Kind)> = table.users().into_iter().map(upgraded).collect::<Option<_>>()?;
    let handle =
        r.build(with_inherited_attrs(table, Kind::HashTableV2).result(DType::Resource.scalar(table.cx()))).result(0);
    let replace = |(user, kind): (Op<'s>, Kind)| {
        r.replace_with_new(user, successor(user, kind).operand(handle).operands(user.operands().skip(1)))
    };
    users.into_iter().try_for_each(replace)
}
