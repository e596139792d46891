//! Checks what the non-replicated bridge needs of entry functions: nothing calls them, and they are not compiled whole.

use tf_dialect::prelude::*;
use tf_transforms::calls::CallGraph;

pub const PASS: Pass =
    Pass::module("tf-xla-validate-inputs", "Checks the entry functions of a graph for CPU or GPU", run);

pub fn is_entry(func: Func) -> bool {
    func.has_attr(names::ENTRY_FUNCTION) || func.has_attr(names::INITIALIZER_TYPE)
}

fn run(module: Module) -> Result<()> {
    let calls = CallGraph::of(module);
    for func in module.funcs().into_iter().filter(|&func| is_entry(func)) {
        if let Some(caller) = calls.users(func).first() {
            let error = func.error(format_args!("@{} is an entry function, but is also called", func.symbol()));
            return Err(error.note(caller.loc(), "the call is here").help("remove its tf.entry_function attribute"));
        }
        if func.has_attr(names::COMPILE_DEVICE_TYPE) {
            bail!(func, "the entry function @{} is itself marked for compilation", func.symbol();
                "mark a call instead, or use `bridge lower`");
        }
    }
    Ok(())
}
