//! Gives each variable in a cluster one name: handles stop passing through identities, casts and the results of
//! control flow. Variables that live only inside the cluster become plain values.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_transforms::calls::functions_run_by;
use tf_transforms::edit::{has_sharding, retain_operands, retain_yielded, with_results};

use super::{Lifter, accesses, fakes};
use tf_transforms::edit::bypass;

impl<'s> Lifter<'s> {
    pub fn untangle(&self, root: Op<'s>) -> Result<()> {
        for block in root.blocks() {
            let mut locals = Vec::new();
            for op in block.ops() {
                self.untangle(op)?;
                match op.kind() {
                    Kind::Identity | Kind::IdentityN if has_sharding(op) && !op.operands().any(TfType::is_resource) => {
                    }
                    Kind::Identity | Kind::IdentityN => bypass(op),
                    Kind::Cast if op.operand(0).is_resource() => bypass(op),
                    Kind::MlirLocalVarOp => locals.push(op),
                    Kind::VarHandleOp if op.str_attr("shared_name") == Some(names::ANONYMOUS) => locals.push(op),
                    Kind::IfRegion | Kind::CaseRegion => {
                        self.replace_fakes(op, op.blocks().collect());
                        region_branches(op)?;
                    }
                    Kind::WhileRegion => region_loop(op)?,
                    Kind::If | Kind::Case | Kind::While => self.functional(op)?,
                    _ => {}
                }
            }
            remove_locals(block, locals);
        }
        Ok(())
    }

    fn replace_fakes(&self, conditional: Op<'s>, branches: Few<Block<'s>>) {
        let first_function =
            |op: Op<'s>| self.callees(|callees| functions_run_by(&callees.symbols, op))?.first().copied();
        if conditional.results().any(|result| result.is_resource() || result.is_variant()) {
            fakes::replace(&branches, |op| op.blocks().next().or_else(|| Some(first_function(op)?.body())));
        }
    }

    fn functional(&self, op: Op<'s>) -> Result<()> {
        let funcs = self.own_functions(op)?;
        funcs.iter().try_for_each(|&func| self.inside(op, func, || self.untangle(func.op())))?;
        let is_loop = op.is(Kind::While);
        if !is_loop {
            self.replace_fakes(op, funcs.iter().map(|func| func.body()).collect());
        }
        let returning = &funcs[usize::from(is_loop)..];
        for result in op.results().filter(|result| result.is_resource()) {
            let argument = |func: &Func| {
                let returned = func.terminator().operand(result.index());
                if returned.def().is_none() { Some(returned.index()) } else { None }
            };
            let expected = if is_loop { Some(result.index()) } else { argument(&funcs[0]) };
            match (expected, returning.iter().find(|func| argument(func) != expected)) {
                (Some(index), None) => result.replace_all_uses(op.operand(index + usize::from(!is_loop))),
                _ => {
                    return Err(chooses_variable(
                        op,
                        returning.iter().map(|func| func.terminator().operand(result.index())),
                    ));
                }
            }
        }
        if !op.results().any(TfType::is_resource) {
            return Ok(());
        }
        let kept: Vec<bool> = op
            .results()
            .map(
                |result| {
                    if is_loop { is_carried(result, funcs[0].body(), funcs[1].body()) } else { !result.is_unused() }
                },
            )
            .collect();
        for func in returning {
            func.retain_results(|index| kept[index]);
        }
        let used =
            |index: usize| if is_loop { kept[index] } else { funcs.iter().any(|func| !func.arg(index).is_unused()) };
        let used: Vec<bool> = (0..funcs[0].args().len()).map(used).collect();
        for func in &funcs {
            func.retain_args(|index| used[index]);
        }
        retain_operands(op, |index| index.checked_sub(usize::from(!is_loop)).is_none_or(|index| used[index]));
        with_results(op, |index| kept[index], []);
        Ok(())
    }
}

/// The error for a conditional or a loop that may give any of `handles`.
fn chooses_variable<'s>(op: Op<'s>, handles: impl IntoIterator<Item = Value<'s>>) -> Error {
    let what = if matches!(op.kind(), Kind::While | Kind::WhileRegion) { "loop" } else { "conditional" };
    let sources = handles.into_iter().map(|handle| Source::of(handle).to_string()).unique().join(" or ");
    let error = op.loc().error(format_args!("this {what} chooses a variable at run time: it may give {sources}"));
    error.help("XLA must know which variable a handle is; pass values through control flow instead")
}

/// Whether a loop needs the value that becomes `result`, rather than only passing it round.
fn is_carried(result: Value, condition: Block, body: Block) -> bool {
    let index = result.index();
    let passed_on = |block: Block, position: usize| {
        block.arg(index).uses().iter().all(|each| each.op == block.terminator() && each.index == position)
    };
    !(result.is_unused()
        && body.terminator().operand(index) == body.arg(index)
        && passed_on(condition, index + 1)
        && passed_on(body, index))
}

fn region_branches<'s>(op: Op<'s>) -> Result<()> {
    for result in op.results().filter(|result| result.is_resource()) {
        let yielded = |block: Block<'s>| block.terminator().operand(result.index());
        let handle = yielded(op.body());
        let same = op.blocks().all(|block| yielded(block) == handle) && !handle.is_defined_in(op);
        if !same {
            return Err(chooses_variable(op, op.blocks().map(yielded)));
        }
        result.replace_all_uses(handle);
    }
    if op.results().any(TfType::is_resource) {
        let used: Vec<bool> = op.results().map(|result| !result.is_unused()).collect();
        retain_yielded(op, |index| used[index]);
    }
    Ok(())
}

fn region_loop(op: Op) -> Result<()> {
    let (condition, body) = (op.region(0).entry(), op.region(1).entry());
    let kept: Vec<bool> = op.results().map(|result| !result.is_resource()).collect();
    for index in (0..kept.len()).filter(|&index| !kept[index]) {
        let handle = op.operand(index);
        for name in [condition.arg(index), body.arg(index), op.result(index)] {
            name.replace_all_uses(handle);
        }
        let same = body.terminator().operand(index) == handle
            && condition.terminator().get_operand(index + 1).is_none_or(|passed| passed == handle);
        if !same {
            return Err(chooses_variable(op, [handle, body.terminator().operand(index)]));
        }
    }
    if kept.contains(&false) {
        retain_operands(condition.terminator(), |index| index == 0 || kept[index - 1]);
        for user in [body.terminator(), op] {
            retain_operands(user, |index| kept[index]);
        }
        for block in [condition, body] {
            _ = block.retain_args(|index| kept[index]);
        }
        with_results(op, |index| kept[index], []);
    }
    Ok(())
}

/// Drops the variables of `block` that, once writes are forwarded, nothing reads.
fn remove_locals(block: Block, locals: Vec<Op>) {
    if !locals.is_empty() {
        accesses::forward_writes(block);
    }
    for local in locals {
        if local.users().iter().all(|user| matches!(user.kind(), Kind::AssignVariableOp | Kind::DestroyResourceOp)) {
            local.users().into_iter().chain([local]).for_each(Op::erase);
        }
    }
}
