//! Moves the ops of each TPU island, and the functions that they call, into a nested module.
//! ```text
//! island { Neg(%x) {TPU} }  =>  island { PartitionedCall(%x) {f = @outlined::@outlined_func0} }
//! ```

use tf_dialect::prelude::*;
use tf_transforms::calls::{functions_reached_from, with_callees};

use super::{OUTLINED, is_for_tpu};
use crate::outline::functions::outline_as_call;

pub const PASS: Pass =
    Pass::module("tf-executor-tpu-v1-island-outlining", "Moves TPU islands into a nested module", run);

/// Passes on the nested module do not see the calls from outside it, and would erase its functions as unused.
pub const EXPOSE: Pass = Pass::module("expose-outlined-islands", "Makes the outlined islands public", |module| {
    let outlined = module.funcs().into_iter().filter(|func| func.str_attr("sym_visibility") == Some("nested"));
    for func in outlined {
        func.set_public(true);
    }
    Ok(())
});

fn run(module: Module) -> Result<()> {
    let cx = module.cx();
    let symbols = SymbolTable::new(module);
    ensure!(symbols.symbol(OUTLINED).is_none(), module.loc(), "the module's TPU islands are outlined already");
    let nested = Module::new(cx, module.loc());
    for (name, value) in module.attrs() {
        nested.set_attr(name, value);
    }
    nested.set_attr("sym_name", OUTLINED);

    let is_on_tpu = |op: Op| is_for_tpu(op) || op.is(Kind::TPUReplicateMetadata);
    let funcs = module.funcs().into_iter().filter(|func| func.remove_attr(names::SKIP_OUTLINING).is_none());
    let islands = funcs.flat_map(|func| func.ops_of(Kind::Island)).filter(|island| island.find(is_on_tpu).is_some());
    let mut islands: Vec<Op> = islands.collect();
    // The body of a loop in a cluster has marks too, and goes along with that loop.
    let inner: Set<Func> = islands.iter().flat_map(|&island| functions_reached_from(&symbols, island)).collect();
    islands.retain(|&island| Func::around(island).is_none_or(|func| !inner.contains(&func)));
    for (number, island) in islands.into_iter().enumerate() {
        let (ops, name) = (Vec::from_iter(island.body().ops_without_terminator()), format!("{OUTLINED}_func{number}"));
        let (call, func) = outline_as_call(Builder::at_start(island.body()), &ops, Kind::PartitionedCall, &name);
        call.set_attr("f", Attr::nested_symbol(cx, OUTLINED, &[&name]));
        func.set_attr("sym_visibility", "nested");
        func.move_to_end(nested.body());
    }

    let callees = functions_reached_from(&symbols, nested.op());
    let moving: Set<Func> = callees.iter().copied().collect();
    let staying = module.funcs().into_iter().filter(|func| !moving.contains(func));
    let still_needed = with_callees(&symbols, staying);
    for func in callees {
        (if still_needed.contains(&func) { func.duplicate() } else { func }).move_to_end(nested.body());
    }
    nested.move_to_end(module.body());
    Ok(())
}
