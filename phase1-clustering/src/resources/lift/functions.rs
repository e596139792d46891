//! Lifting out of the functions that an `If`, a `Case`, a `While` or a call runs: they take and return values in
//! place of handles.

use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_transforms::calls::passed_operands;
use tf_transforms::edit::{append_operands, assign, retain_operands, with_results};

use super::accesses::{self, Accesses};
use super::{Lifter, regions, runs_functions};

/// What became of a function's argument.
#[derive(Clone, Copy, PartialEq)]
enum Parameter<'s> {
    /// It is not the handle of a variable.
    Plain,
    Unused,
    Read(Type<'s>),
    Written(Type<'s>),
}

#[derive(Clone)]
pub struct LiftedCallee<'s> {
    func: Func<'s>,
    parameters: Vec<Parameter<'s>>,
    /// For each result that was a handle, the argument that it returned.
    returned: Vec<Option<usize>>,
}

impl<'s> Lifter<'s> {
    pub fn lift_control_flow(&self, op: Op<'s>) -> Result<()> {
        let funcs = self.own_functions(op)?;
        funcs.iter().try_for_each(|&func| self.inside(op, func, || self.lift_within(func.body())))?;
        if !op.operands().any(TfType::is_resource) {
            return Ok(());
        }
        let parameters = pass_values(op, &funcs)?;
        let handles = read_before(op, &parameters);
        if !op.is(Kind::While) {
            write_after(op, |_| true, &handles, &parameters);
            return Ok(());
        }
        let kept = |index: usize| parameters[index] != Parameter::Unused;
        for (result, &handle) in op.results().zip(&handles).filter(|(result, _)| result.is_resource()) {
            result.replace_all_uses(handle);
        }
        let repeat = with_results(op, kept, []);
        let after = Builder::after(repeat);
        for (result, (&handle, parameter)) in repeat
            .results()
            .zip(handles.iter().zip(&parameters).filter(|(_, parameter)| **parameter != Parameter::Unused))
        {
            if let Parameter::Read(ty) | Parameter::Written(ty) = *parameter {
                result.set_type(ty);
            }
            if let Parameter::Written(_) = parameter {
                assign(after, handle, result).build();
            }
        }
        Ok(())
    }

    pub fn lift_call(&self, call: Op<'s>) -> Result<()> {
        let Some(callee) = self.callees(|callees| callees.symbols.callee(call, "f")) else { return Ok(()) };
        let lifted = match self.callees(|callees| callees.lifted.get(&callee).cloned()) {
            Some(known) => known,
            None => self.inside(call, callee, || self.lift_callee(call, callee))?,
        };
        self.callees(|callees| callees.lifted.insert(callee, lifted.clone()));
        let Some(LiftedCallee { func, parameters, returned }) = lifted else { return Ok(()) };
        ensure!(call.num_results() == returned.len(), call, "does not take all results of @{}", callee.symbol());
        call.set_attr("f", func.reference());
        let handles = read_before(call, &parameters);
        for (result, argument) in call.results().zip(&returned) {
            if let Some(index) = *argument {
                result.replace_all_uses(handles[index]);
            }
        }
        write_after(call, |index| returned[index].is_none(), &handles, &parameters);
        Ok(())
    }

    /// A copy of the callee without handles; `None` if it has none.
    fn lift_callee(&self, call: Op<'s>, callee: Func<'s>) -> Result<Option<LiftedCallee<'s>>> {
        self.untangle(callee.op())?;
        self.lift_within(callee.body())?;
        let mut returned = Vec::new();
        for value in callee.terminator().operands() {
            ensure!(!value.is_resource() || value.def().is_none(), callee,
                "a compiled function makes {} and returns it", Source::of(value);
                "create the variable outside the compiled function");
            returned.push(value.is_resource().then(|| value.index()));
        }
        if !callee.args().any(TfType::is_resource) {
            return Ok(None);
        }
        let func = self.callees(|callees| callees.copy(callee, "resource_lifted"));
        func.retain_results(|index| returned[index].is_none());
        Ok(Some(LiftedCallee { func, parameters: pass_values(call, &[func])?, returned }))
    }
}

/// Changes functions with the same arguments to take values for handles, and to return the written ones: in place for
/// a loop's body, and otherwise after their other results.
fn pass_values<'s>(op: Op<'s>, funcs: &[Func<'s>]) -> Result<Vec<Parameter<'s>>> {
    let (is_loop, untouched) = (op.is(Kind::While), Accesses::default());
    let by_func: Vec<_> = funcs.iter().map(|func| accesses::of_block(func.body())).collect();
    let (mut parameters, mut finals) = (Vec::new(), vec![Vec::new(); funcs.len()]);
    for arg in funcs[0].args() {
        let index = arg.index();
        let accesses: Few<&Accesses> =
            funcs.iter().zip(&by_func).map(|(func, found)| found.get(&func.arg(index)).unwrap_or(&untouched)).collect();
        if let Some(user) = accesses.iter().find_map(|each| each.other) {
            if takes_local_handle(user) {
                parameters.push(Parameter::Plain);
                continue;
            }
            bail!(user, "uses {} in a way that cannot be lifted out of {}", Source::of(arg), op.name();
                "read the variable, and pass the op its value");
        }
        if let Some(write) = accesses[0].write
            && is_loop
        {
            return Err(regions::write_in_condition(op, write));
        }
        let written = accesses.iter().any(|each| each.write.is_some());
        let used = written || accesses.iter().any(|each| !each.reads.is_empty());
        let ty = if used { accesses::value_type(arg, accesses.iter().copied()) } else { None };
        let Some(ty) = ty else {
            parameters.push(if arg.is_resource() { Parameter::Unused } else { Parameter::Plain });
            continue;
        };
        parameters.push(if written { Parameter::Written(ty) } else { Parameter::Read(ty) });
        for (position, (func, accesses)) in funcs.iter().zip(accesses).enumerate() {
            func.arg(index).set_type(ty);
            accesses.replace_reads(Some(func.arg(index)));
            if written && (!is_loop || position == 1) {
                finals[position].push((index, accesses.write));
            }
        }
    }
    let kept = |index: usize| parameters[index] != Parameter::Unused;
    for (func, finals) in funcs.iter().zip(finals) {
        let values =
            finals.into_iter().map(|(index, write)| (index, accesses::final_value(write, Some(func.arg(index)))));
        if is_loop {
            for (index, value) in values {
                func.terminator().set_operand(index, value);
            }
        } else {
            append_operands(func.terminator(), Vec::from_iter(values.map(|(_, value)| value)));
        }
    }
    if is_loop {
        funcs[1].retain_results(kept);
    }
    for func in funcs {
        func.retain_args(kept);
    }
    Ok(parameters)
}

/// Whether `user` works on a tensor array or a stack, which live within one cluster. A handle that lifting has left
/// to control flow or to a call is one of those too.
fn takes_local_handle(user: Op) -> bool {
    user.kind().has(Traits::LOCAL_HANDLE) || runs_functions(user)
}

/// Passes `op` values in place of handles, and returns what it was passed before.
fn read_before<'s>(op: Op<'s>, parameters: &[Parameter<'s>]) -> Vec<Value<'s>> {
    let passed: Vec<Value> = passed_operands(op).collect();
    let skipped = op.num_operands() - passed.len();
    for (index, (&handle, parameter)) in passed.iter().zip(parameters).enumerate() {
        if let Parameter::Read(ty) | Parameter::Written(ty) = *parameter {
            op.set_operand(skipped + index, Builder::before(op).simple(Kind::ReadVariableOp, [handle], ty));
        }
    }
    retain_operands(op, |index| index < skipped || parameters[index - skipped] != Parameter::Unused);
    passed
}

/// Gives `op` a result for each written variable, after those that `keep` accepts, and stores it.
fn write_after<'s>(op: Op<'s>, keep: impl Fn(usize) -> bool, handles: &[Value<'s>], parameters: &[Parameter<'s>]) {
    let written = |(&handle, parameter): (&Value<'s>, &Parameter<'s>)| {
        if let Parameter::Written(ty) = *parameter { Some((handle, ty)) } else { None }
    };
    let written: Vec<(Value, Type)> = handles.iter().zip(parameters).filter_map(written).collect();
    let new = with_results(op, keep, written.iter().map(|&(_, ty)| ty));
    let after = Builder::after(new);
    for (&(handle, _), value) in written.iter().zip(new.results().skip(new.num_results() - written.len())) {
        assign(after, handle, value).build();
    }
}
