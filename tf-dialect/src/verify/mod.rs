//! Checks what passes take for granted:
//!
//! * each op has the operands, results, regions and attributes that its declaration lists;
//! * each block ends in the terminator that its op needs, and passes on values of the right types;
//! * each function that is called exists, and takes what it is given;
//! * the `tf_executor` and `tf_device` ops keep their own rules.
//!
//! Every command uses these same rules. Whether an op's shapes and attribute values make sense is left to shape
//! inference and lowering.

mod calls;
mod declared;
mod device;
mod dominance;
mod executor;

use ir::parallel::{FEWEST_SHARED_OPS, read_shares};
use ir::{Attr, AttrView, Block, Func, Module, Op, Result, Set, SymbolTable, Type, bail, ensure};
use smallvec::SmallVec;

use crate::types::compatible;
use crate::{Dialect, Kind, TfOp, Traits};

/// Verifies a module whose values are known to be defined before their uses, as they are after reading.
pub fn verify(module: Module) -> Result<()> {
    let mut names = Set::default();
    let ops: Vec<Op> = single_block(module.op(), 0)?.ops().collect();
    for &op in &ops {
        if let Some(name) = op.str_attr("sym_name")
            && !names.insert(name)
        {
            bail!(op, "@{name} is defined twice"; "rename one of them");
        }
    }
    let symbols = SymbolTable::new(module);
    read_shares(&ops, 1, |share| verify_ops(&symbols, &mut Seen::default(), share)).map(drop)
}

/// [`verify`], and what the readers ensure by themselves: that each value is defined before its uses.
pub fn verify_after_passes(module: Module) -> Result<()> {
    verify(module)?;
    dominance::check(module.op())
}

/// The name, the attributes and the types of each `tf` op so far. The first that is not valid ends the verification.
type Seen = Set<SmallVec<[usize; 8]>>;

/// Notes the op, and tells whether its declaration has yet to be checked against its like.
fn is_first_of_its_like(seen: &mut Seen, op: Op) -> bool {
    if !op.is_tf() || op.successors().len() > 0 {
        return true;
    }
    let mut parts = SmallVec::from_slice(&[op.name().id(), op.dictionary().id(), op.num_operands()]);
    op.operand_types().chain(op.result_types()).for_each(|ty| parts.push(ty.id()));
    seen.insert(parts)
}

fn verify_op(symbols: &SymbolTable, seen: &mut Seen, op: Op) -> Result<()> {
    let kind = op.kind();
    if kind == Kind::Module
        && let Some(module) = Module::cast(op)
    {
        return verify(module);
    }
    if is_first_of_its_like(seen, op) {
        declared::check(op, kind)?;
    }
    ensure!(!kind.has(Traits::TERMINATOR) || op.next().is_none(), op, "must be the last op of its block");
    match kind {
        Kind::Func => func(op)?,
        Kind::Return => func_return(op)?,
        Kind::Const | Kind::ArithConstant => constant(op)?,
        Kind::TPUReplicateMetadata => device::check_counts(op)?,
        Kind::TPUPartitionedInputV2 => device::check_partitions(op)?,
        _ if kind.is_of(Dialect::Executor) => executor::check(op, kind)?,
        _ if kind.is_of(Dialect::Device) => {
            device::check_counts(op)?;
            device::check(op, kind)?;
        }
        _ => {}
    }
    calls::check(symbols, op, kind)?;
    if op.num_regions() > 0 {
        let inner: Vec<Op> = op.blocks().flat_map(Block::ops).collect();
        if inner.len() < 2 * FEWEST_SHARED_OPS {
            return verify_ops(symbols, seen, &inner);
        }
        read_shares(&inner, FEWEST_SHARED_OPS, |share| verify_ops(symbols, &mut Seen::default(), share))?;
    }
    Ok(())
}

fn verify_ops(symbols: &SymbolTable, seen: &mut Seen, ops: &[Op]) -> Result<()> {
    ops.iter().try_for_each(|&op| verify_op(symbols, seen, op))
}

fn constant(op: Op) -> Result<()> {
    match op.attr("value").map(Attr::view) {
        Some(AttrView::Dense(ty)) => same_types(op, "holds", [ty].into_iter(), op.result_types(), compatible),
        _ => Ok(()),
    }
}

fn func(op: Op) -> Result<()> {
    let func = Func::cast(op).expect("checked by the caller");
    ensure!(
        op.num_regions() == 1 && op.parent().is_some_and(|parent| parent.is(Kind::Module)),
        op,
        "a function must be directly in a module, with one region"
    );
    for (list, count) in [("arg_attrs", func.input_types().len()), ("res_attrs", func.output_types().len())] {
        let fits = op.attr(list).is_none_or(|attrs| attrs.as_array().is_some_and(|attrs| attrs.len() == count));
        ensure!(fits, op, "'{list}' of @{} must have {count} dictionaries", func.symbol());
    }
    if func.is_declaration() {
        return Ok(());
    }
    let declared = func.body().arg_types().eq(func.input_types().iter().copied());
    ensure!(declared, op, "the arguments of the body of @{} differ from its signature", func.symbol());
    // Passes find a function's results among the operands of its last op.
    let must_return = op.blocks().count() == 1 && !func.output_types().is_empty();
    for block in op.blocks() {
        match block.last() {
            Some(last) if last.is(Kind::Return) => {}
            Some(last) if !must_return && (last.kind().has(Traits::TERMINATOR) || last.is(Kind::Unknown)) => {}
            last => {
                bail!(last.map_or(op.loc(), Op::loc), "@{} does not end in a return", func.symbol();
                    "add a func.return")
            }
        }
    }
    Ok(())
}

fn func_return(op: Op) -> Result<()> {
    let Some(func) = op.parent().and_then(Func::cast) else { bail!(op, "must be directly in a function") };
    same_types(op, "returns", op.operand_types(), func.output_types().iter().copied(), |a, b| a == b)
        .map_err(|error| error.note(func.loc(), format_args!("@{} is declared here", func.symbol())))
}

/// Checks that two lists of types agree; `verb` says what the op does with the first.
fn same_types<'s>(
    op: Op<'s>,
    verb: &str,
    found: impl ExactSizeIterator<Item = Type<'s>>,
    wanted: impl ExactSizeIterator<Item = Type<'s>>,
    agree: impl Fn(Type<'s>, Type<'s>) -> bool,
) -> Result<()> {
    ensure!(found.len() == wanted.len(), op, "{verb} {} values where {} are needed", found.len(), wanted.len();
        "add or remove values on one side");
    match found.zip(wanted).enumerate().find(|&(_, (found, wanted))| !agree(found, wanted)) {
        Some((index, (found, wanted))) => {
            bail!(op, "{verb} a {found} as value {index}, where a {wanted} is needed";
                "correct one of the types, or add a tf.Cast")
        }
        None => Ok(()),
    }
}

fn single_block(op: Op, region: usize) -> Result<Block> {
    ensure!(region < op.num_regions(), op, "needs {} regions", region + 1);
    let mut blocks = op.region(region).blocks();
    ensure!(blocks.len() == 1, op, "must have exactly one block in region {region}");
    Ok(blocks.next().expect("just counted"))
}

/// The terminator of a region of one block, which must be of a kind.
fn terminator(op: Op, region: usize, kind: Kind) -> Result<Op> {
    let Some(last) = single_block(op, region)?.last() else {
        bail!(op, "has an empty block"; "end it with {}", kind.name())
    };
    ensure!(last.is(kind), last, "cannot end a region of {}", op.name(); "end the region with {}", kind.name());
    Ok(last)
}
