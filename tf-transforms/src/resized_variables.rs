//! Gives a variable of open shape its declared type back, if the program may change its shape.
//! ```text
//! @main(%v: resource<tensor<2xf32>> {tf._declared_shape = ?}) {      @main(%v: resource<tensor<?xf32>>) {
//!   AssignVariableOp(%v, %x : tensor<3xf32>)                    =>     ...
//! ```
//! Such a variable starts with its saved shape. If, on the assumption that it has that shape, every assignment keeps it,
//! then it has that shape in every run.

use tf_dialect::prelude::*;
use tf_dialect::types;

use crate::shapes;

/// Does nothing to a program with no variables of open shape.
pub fn reopen<'s>(module: Module<'s>, entry: Func<'s>) -> Result<()> {
    let Some(attrs) = entry.attr("arg_attrs").and_then(Attr::as_array) else { return Ok(()) };
    let declared_type = |(handle, attrs): (Value<'s>, &Attr<'s>)| {
        let shape = attrs.get(names::DECLARED_SHAPE)?.as_shape()?;
        Some((handle, Type::tensor(shape, handle.subtype()?.element())))
    };
    let mut assumed: Vec<(Value, Type)> = entry.args().zip(attrs).filter_map(declared_type).collect();
    // A variable that is reopened may be assigned to another.
    while !assumed.is_empty() {
        let resized = resized_types(module)?;
        let may_be_resized =
            |(handle, _): &mut (Value, Type)| resized.contains(&handle.subtype()) || resized.contains(&None);
        let reopened: Vec<_> = assumed.extract_if(.., may_be_resized).collect();
        if reopened.is_empty() {
            break;
        }
        for (handle, declared) in reopened {
            handle.set_type(types::resource(declared));
        }
        entry.sync_type();
    }
    Ok(())
}

/// What the variables hold that are assigned a value of another type; `None` where that is not known.
fn resized_types(module: Module) -> Result<Set<Option<Type>>> {
    let trial = module.duplicate();
    shapes::run(trial)?;
    let mut resized = Set::default();
    for func in trial.funcs().into_iter().filter(|func| !func.has_attr(names::INITIALIZER)) {
        for assign in func.ops_of(Kind::AssignVariableOp) {
            let held = assign.operand(0).subtype();
            if held != Some(assign.operand(1).ty()) {
                resized.insert(held);
            }
        }
    }
    Ok(resized)
}
