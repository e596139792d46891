//! Gives each large cluster a function of its own for a few passes, since threads share functions and not ops.
//! ```text
//! %y = tf_device.cluster { Add(%x, %one) }   <=>   %y = call @apart(%x)
//!                                                  func @apart(%x) { %one = Const; tf_device.cluster { Add(%x, %one) } }
//! ```
//! The passes in between must need nothing of the host program but which captured values are the same, and which are
//! constant. What they put around a cluster comes back with it.

use tf_dialect::prelude::*;
use tf_dialect::source::Sources;
use tf_transforms::edit::erase_unneeded;
use tf_transforms::inline::{NO_INLINE, inline_calls};

pub const SET_APART: Pass =
    Pass::module("set-clusters-apart", "Moves large clusters into functions of their own", set_apart);
pub const PUT_BACK: Pass = Pass::module("put-clusters-back", "Inlines the clusters that were set apart", put_back);

/// The value of [`NO_INLINE`] on the calls that stand for clusters.
const APART: &str = "set-apart";
/// A cluster of fewer ops takes longer to move than another thread would save.
const FEWEST_OPS: usize = 512;

fn set_apart<'s>(module: Module<'s>) -> Result<()> {
    let mut clusters = module.ops_of(Kind::Cluster);
    let least = if std::env::var_os("FORCE").is_some() { 1 } else { 2 };
    if clusters.len() >= least {
        clusters.retain(|cluster| {
            cluster.enclosing(Kind::Cluster).is_none() && (least == 1 || cluster.body().ops().count() >= FEWEST_OPS)
        });
    }
    if clusters.len() < least || std::env::var_os("NEVER").is_some() {
        return Ok(());
    }
    let (sources, mut symbols) = (Sources::new(Some(module)), SymbolTable::new(module));
    for cluster in clusters {
        let (call, func) = outline(cluster);
        // An error within the function names a variable as the host program does.
        let name = |(value, attrs): (Value<'s>, Attr<'s>)| match value
            .is_resource()
            .then(|| sources.of(value).name())
            .flatten()
        {
            Some(name) => attrs.with(names::USER_NAME, name),
            None => attrs,
        };
        func.set_arg_attrs(call.operands().zip(func.arg_attrs()).map(name).collect());
        call.set_attr("f", symbols.insert(func).reference());
    }
    Ok(())
}

/// The call, which names nothing yet, and its function, which is in no module yet.
fn outline(cluster: Op) -> (Op, Func) {
    let body = Block::new(cluster.cx(), []);
    let (inside, mut mapping, mut passed) = (Builder::at_end(body).at(cluster.loc()), Mapping::default(), Vec::new());
    for value in cluster.captured_values() {
        if let Some(constant) = value.def_of(Kind::Const) {
            inside.copy_mapped(constant, &mut mapping);
        } else {
            mapping.insert(value, body.add_arg(value.ty()));
            passed.push(value);
        }
    }
    let call = Builder::before(cluster).op(Kind::StatefulPartitionedCall).attr(NO_INLINE, APART);
    let call = call.operands(passed).results(cluster.result_types()).build();
    for (inner, outer) in cluster.results().zip(call.results()) {
        inner.replace_all_uses(outer);
    }
    inside.insert(cluster).remap_operands(&mapping);
    inside.effect(Kind::Return, cluster.results());
    (call, Func::new("apart", body, cluster.loc()))
}

fn put_back(module: Module) -> Result<()> {
    let mut calls = module.ops_of(Kind::StatefulPartitionedCall);
    calls.retain(|call| call.str_attr(NO_INLINE) == Some(APART));
    if calls.is_empty() {
        return Ok(());
    }
    let feeding: Vec<Op> = calls.iter().flat_map(|call| call.operands()).filter_map(Value::def).collect();
    for call in &calls {
        call.remove_attr(NO_INLINE);
    }
    let calls = Set::from_iter(calls);
    inline_calls(module, |call| calls.contains(&call))?;
    erase_unneeded(feeding);
    Ok(())
}
