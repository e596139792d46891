//! The host's twins of the control flow around marked ops.
//!
//! A twin has no values of its own, only the same branches and trips. It is made next to the original and marked, so
//! it moves to the host like any other op when the block around it is dealt with.

use tf_dialect::prelude::*;
use tf_transforms::edit::attrs_named;

use super::super::{is_for_host, is_marked};
use super::channels::Channels;
use super::groups::move_to_host;

pub fn make_twins<'s>(channels: &mut Channels<'_, 's>, root: Op<'s>) -> Result<()> {
    for op in root.blocks().flat_map(Block::ops).filter(|&op| op.num_regions() > 0 && !is_for_host(op)) {
        let Some(marked) = op.find(is_marked) else { continue };
        if channels.per_core || !matches!(op.kind(), Kind::IfRegion | Kind::CaseRegion | Kind::WhileRegion) {
            bail!(marked, "cannot run on the host from inside {}", op.name();
                "put that whole op under outside compilation");
        }
        let op = if op.is(Kind::CaseRegion) && op.num_regions() > 1 { super::cases::to_ifs(op) } else { op };
        make_twins(channels, op)?;
        make_twin(channels, op)?;
    }
    Ok(())
}

fn make_twin<'s>(channels: &mut Channels<'_, 's>, op: Op<'s>) -> Result<()> {
    let end_of = |block: Block<'s>| Builder::at_end(block).at(op.loc());
    let ends: Vec<Op> = op.regions().map(|_| end_of(Block::new(op.cx(), [])).effect(Kind::Yield, [])).collect();
    let mut twin = Builder::before(op).op(op.kind()).attrs(attrs_named(op, &[names::THEN_NAME, names::ELSE_NAME]));
    let mut positions = ends.clone();
    if op.is(Kind::WhileRegion) {
        let (key, yielded) = (format!("while_condition_channel_{}", channels.take_key()), op.body().terminator());
        Builder::before(yielded).op(Kind::XlaSendToHost).operand(yielded.operand(0)).attr("key", &key).build();
        positions[0] = channels.receive(Builder::before(ends[0]), &key, [yielded.operand(0).ty()]);
        ends[0].set_operands(positions[0].results());
        twin = twin.attr("parallel_iterations", op.int_attr("parallel_iterations").unwrap_or(10));
    } else {
        twin = twin.operand(op.operand(0));
    }
    twin = twin.attr("is_stateless", false).attr(names::OUTSIDE_COMPILATION, "twin");
    ends.iter().fold(twin, |twin, end| twin.region([end.block()])).build();
    // The transfers are effects.
    op.set_attr("is_stateless", false);
    op.blocks().zip(positions).try_for_each(|(block, position)| move_to_host(channels, block, position))
}
