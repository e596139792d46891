//! Makes each cluster a function of the values that it captures.
//! ```text
//! tf_device.cluster { Neg(%x) }  =>  tf_device.cluster_func(%x) {func = @_func}
//! ```

use tf_dialect::prelude::*;

pub const CLUSTERS: Pass = Pass::module("tf-device-cluster-outlining", "Makes each cluster a function", |module| {
    run(module, Kind::Cluster, Kind::ClusterFunc)
});

/// Outlines each op of `region_kind`, and leaves one of `call_kind` in its place.
pub fn run(module: Module, region_kind: Kind, call_kind: Kind) -> Result<()> {
    let earlier_calls = module.ops_of(call_kind);
    let outlined = module.change_each_func(|func| {
        let outlined = func.ops_of(region_kind).into_iter().map(|op| outline(op, call_kind));
        Ok(Vec::from_iter(outlined.map(|(call, func)| (call.sent(), func.sent()))))
    })?;
    let mut symbols = SymbolTable::new(module);
    for (call, func) in outlined.into_iter().flatten() {
        call.get().set_attr("func", symbols.insert(func.get()).reference());
    }
    // Later passes fit a function to its call. Inlining may have copied a call that the input had already.
    let mut called = Set::default();
    for call in earlier_calls {
        if let Some(shared) = symbols.callee(call, "func").filter(|&func| !called.insert(func)) {
            let copy = symbols.insert(shared.duplicate());
            copy.set_public(false);
            call.set_attr("func", copy.reference());
        }
    }
    Ok(())
}

/// Moves `ops` into a function that is in no module yet, and puts a call of a kind, which names nothing yet, at `b`.
pub fn outline_as_call<'s>(b: Builder<'s>, ops: &[Op<'s>], call_kind: Kind, name: &str) -> (Op<'s>, Func<'s>) {
    let (call, func) = outline(tf_transforms::edit::wrap(b, Kind::Cluster, ops), call_kind);
    for attr in ["config", "config_proto", "executor_type"] {
        call.set_attr(attr, "");
    }
    func.set_attr("sym_name", name);
    (call, func)
}

/// The call, which names nothing yet, and its function, which is in no module yet.
fn outline(op: Op, call_kind: Kind) -> (Op, Func) {
    let (captured, body) = (op.captured_values(), op.body());
    let arguments: Mapping = captured.iter().map(|&value| (value, body.add_arg(value.ty()))).collect();
    // Of two sharding annotations, an argument takes the one whose use was made last. As in TensorFlow, that is one
    // in control flow, or else the earliest.
    let (plain, nesting): (Vec<Op>, Vec<Op>) = body.ops().partition(|inner| inner.num_regions() == 0);
    for inner in plain.into_iter().rev().chain(nesting) {
        inner.remap_operands(&arguments);
    }
    let returned = body.terminator();
    Builder::before(returned).effect(Kind::Return, returned.operands());
    returned.erase();
    let func = Func::new(op.str_attr(names::OUTLINED_NAME).unwrap_or("_func"), body, op.loc());
    let call = Builder::before(op)
        .op(call_kind)
        .attrs(op.attrs())
        .without_attr(names::OUTLINED_NAME)
        .operands(captured)
        .results(op.result_types())
        .build();
    op.replace_with(call.results());
    (call, func)
}
