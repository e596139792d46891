//! Leaves the function of a `TPUPartitionedCall` as the input has it.
//!
//! That op picks a core each time it runs, and takes its function through the bridge then. Compiled here, the function
//! would be pinned to the first core. It is compiled all the same, for its device programs, and after export the call
//! gets back the function that was set aside.

use ir::Driver;
use tf_dialect::prelude::*;
use tf_dialect::{Locations, PrintOptions, Source};
use tf_transforms::calls::{functions_reached_from, move_functions};
use tf_transforms::symbol_dce;

/// Stores on each call its function and all that it refers to, from a module that no pass has changed.
pub fn set_aside(calls: &[Op], as_written: Module) {
    let cx = as_written.cx();
    let symbols = SymbolTable::new(as_written);
    for call in calls.iter().filter(|call| !call.has_attr(names::MODULE_AS_WRITTEN)) {
        let name = call.str_attr(names::CALLEE_AS_WRITTEN).or_else(|| call.attr("f")?.as_symbol());
        let Some(callee) = name.and_then(|name| symbols.get(name)) else { continue };
        let own = Module::new(cx, Loc::unknown());
        for func in [callee].into_iter().chain(functions_reached_from(&symbols, callee.op())) {
            let copy = func.duplicate();
            copy.set_public(func == callee);
            copy.move_to_end(own.body());
        }
        // Locations hold the names of the nodes.
        let options = PrintOptions { locations: Locations::Aliased, ..PrintOptions::default() };
        call.set_attr(names::MODULE_AS_WRITTEN, Attr::string(cx, tf_dialect::print(own.op(), options)));
    }
}

/// Undoes [`set_aside`] in an exported module.
pub fn restore(driver: &Driver, module: Module) -> Result<()> {
    let calls = module.ops_of(Kind::TPUPartitionedCall);
    if calls.is_empty() {
        return Ok(());
    }
    let mut restored = Vec::new();
    for call in calls {
        call.remove_attr(names::CALLEE_AS_WRITTEN);
        if let Some(text) = call.remove_attr(names::MODULE_AS_WRITTEN).and_then(Attr::as_bytes) {
            let own = tf_dialect::read(module.cx(), Source::new(text, names::MODULE_AS_WRITTEN))?;
            driver.run(own, &[crate::EXPORT_V1])?;
            call.remove_attr("f");
            restored.push((call, own));
        }
    }
    // This frees the names of the compiled functions.
    symbol_dce::run(module)?;
    let mut symbols = SymbolTable::new(module);
    for (call, own) in restored {
        let funcs = own.funcs();
        move_functions(&funcs, &mut symbols);
        for func in funcs.into_iter().filter(|func| func.is_public()) {
            call.set_attr("f", func.reference());
            func.set_public(false);
        }
    }
    Ok(())
}
