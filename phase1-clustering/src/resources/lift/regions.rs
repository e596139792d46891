//! Lifting out of a cluster, an `IfRegion`, a `CaseRegion` or a `WhileRegion`.

use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_transforms::edit::{append_operands, assign, with_results};

use super::accesses::{self, Accesses};

pub fn lift(op: Op) -> Result<()> {
    let blocks: Vec<Block> = op.blocks().collect();
    let by_block: Vec<_> = blocks.iter().map(|&block| accesses::of_block(block)).collect();
    let handles: IndexSet<Value> = by_block.iter().flat_map(|found| found.keys().copied()).collect();
    let (is_loop, untouched) = (op.is(Kind::WhileRegion), Accesses::default());
    let (mut written, mut initials, mut finals) = (Vec::new(), Vec::new(), vec![Vec::new(); blocks.len()]);

    for handle in handles.into_iter().filter(|handle| !handle.is_defined_in(op)) {
        let accesses: Few<&Accesses> = by_block.iter().map(|found| found.get(&handle).unwrap_or(&untouched)).collect();
        let ty = accesses::value_type(handle, accesses.iter().copied());
        let Some(ty) = ty else { continue };
        if !accesses.iter().all(|each| each.other.is_none()) {
            continue;
        }
        if let Some(write) = accesses[0].write
            && is_loop
        {
            return Err(write_in_condition(op, write));
        }
        let read = accesses.iter().find_map(|each| each.reads.first().copied());
        let write = accesses.iter().find_map(|each| each.write);
        // A path that does not write the variable must pass its old value on.
        let initial = (read.is_some() || accesses.iter().any(|each| each.write.is_none())).then(|| {
            let new = Builder::before(op)
                .at(read.unwrap_or(op).loc())
                .op(Kind::ReadVariableOp)
                .attrs(read.into_iter().flat_map(Op::attrs));
            new.without_attr(names::DEVICE).operand(handle).result(ty).value()
        });
        for ((block, accesses), finals) in blocks.iter().zip(accesses).zip(&mut finals) {
            let initial = if is_loop && write.is_some() { Some(block.add_arg(ty)) } else { initial };
            accesses.replace_reads(initial);
            if write.is_some() {
                finals.push((accesses.write, initial));
            }
        }
        if let Some(write) = write {
            written.push((handle, write, ty));
            if is_loop {
                initials.extend(initial);
            }
        }
    }
    if written.is_empty() {
        return Ok(());
    }

    let resolve = |finals: Vec<_>| {
        Vec::from_iter(finals.into_iter().map(|(write, initial)| accesses::final_value(write, initial)))
    };
    let finals: Vec<Vec<Value>> = finals.into_iter().map(resolve).collect();
    for (index, (block, finals)) in blocks.iter().zip(&finals).enumerate() {
        let yields_only_predicate = is_loop && index == 0 && block.terminator().num_operands() == 1;
        if !yields_only_predicate {
            append_operands(block.terminator(), finals.iter().copied());
        }
    }
    append_operands(op, initials);
    let (first, is_cluster) = (op.num_results(), op.is(Kind::Cluster));
    let types = written.iter().zip(&finals[0]).map(|(&(_, _, ty), last)| if is_cluster { last.ty() } else { ty });
    let new = with_results(op, |_| true, types);
    let after = Builder::after(new);
    for (&(handle, write, _), value) in written.iter().zip(new.results().skip(first)) {
        assign(after.at(write.loc()), handle, value).attrs(write.attrs()).without_attr(names::DEVICE).build();
    }
    Ok(())
}

pub fn write_in_condition(repeat: Op, write: Op) -> Error {
    let error = repeat.loc().error(format_args!("this loop writes {} in its condition", Source::of(write.operand(0))));
    let error = error.note(write.loc(), "the write is here");
    error.help("move the write into the loop's body")
}
