//! Rewrites a `CaseRegion` as a tree of `IfRegion`s, since TensorFlow's runtime takes no transfers in the former.

use tf_dialect::prelude::*;

/// Returns the op that replaces `case`, which has at least two branches.
pub fn to_ifs(case: Op) -> Op {
    let root = choose(Builder::before(case), case, 0, &Vec::from_iter(case.blocks()));
    case.replace_with(root.results());
    root
}

/// Runs one of `branches`, whose numbers start at `first`. An index that is none of theirs means the last.
fn choose<'s>(b: Builder<'s>, case: Op<'s>, first: usize, branches: &[Block<'s>]) -> Op<'s> {
    let cx = b.cx();
    let (early, late) = branches.split_at(branches.len() / 2);
    let middle = first + early.len();
    let compare = |kind: Kind, bound: usize| {
        b.simple(kind, [case.operand(0), b.scalar(DType::I32, bound as i64)], DType::Bool.scalar(cx))
    };
    let bounds = [compare(Kind::GreaterEqual, first), compare(Kind::Less, middle)];
    let side = |first: usize, branches: &[Block<'s>]| match branches {
        &[only] => only,
        _ => {
            let inside = Builder::at_end(Block::new(cx, [])).at(case.loc());
            inside.effect(Kind::Yield, choose(inside, case, first, branches).results()).block()
        }
    };
    let new = b.op(Kind::IfRegion).operand(b.simple(Kind::LogicalAnd, bounds, DType::Bool.scalar(cx)));
    let new = new.attr("is_stateless", case.flag("is_stateless")).results(case.result_types());
    new.region([side(first, early)]).region([side(middle, late)]).build()
}
