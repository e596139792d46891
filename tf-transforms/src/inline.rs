//! Replaces calls with the bodies of their callees, and erases the private functions that are left without users.
//!
//! A private function with one user is moved, not copied, and its own calls are inlined after the move. So each op
//! moves once, however deep the calls nest. Other functions have their calls inlined before they are copied.

use ir::Options;
use tf_dialect::prelude::*;

use crate::calls::{CallGraph, callee};
use crate::edit::{attrs_named, has_sharding};
use crate::effects::can_duplicate;
use crate::{canonicalize, symbol_dce};

/// `default-pipeline=` turns off the canonicalization of each function, and `max-iterations` limits the rounds of both.
pub const PASS: Pass = Pass::module_with_options(
    "inline",
    "Replaces calls with their callees' bodies, and canonicalizes",
    &[SIMPLIFIER, MOST_ROUNDS],
    run,
);

const SIMPLIFIER: &str = "default-pipeline";
const MOST_ROUNDS: &str = "max-iterations";

/// On a call or a function: that it must stay one.
pub const NO_INLINE: &str = "no_inline";

fn run(module: Module, options: Options) -> Result<()> {
    let canonicalizes = match options.get(SIMPLIFIER) {
        None | Some("canonicalize") => true,
        Some("") => false,
        Some(other) => {
            let error = Error::new(format_args!("the option {SIMPLIFIER} is empty or canonicalize, not '{other}'"));
            return Err(error.help("leave it empty, and run those passes after inline"));
        }
    };
    let most_rounds = options.count(MOST_ROUNDS, 4)?;
    module.modules().into_iter().try_for_each(|inner| run(inner, options))?;
    for _ in 0..most_rounds {
        inline_calls(module)?;
        symbol_dce::run(module)?;
        if !canonicalizes {
            break;
        }
        // An If with a constant condition becomes a call.
        let outcomes = module.change_each_func(|func| Ok(canonicalize::simplify(func)))?;
        if !outcomes.iter().any(|outcome| outcome.made_calls) {
            break;
        }
    }
    Ok(())
}

/// Inlines each call where that is allowed. A function that is moved is erased.
pub fn inline_calls<'s>(module: Module<'s>) -> Result<()> {
    let symbols = SymbolTable::new(module);
    let graph = CallGraph::new(&symbols);
    let callees_first = graph.callees_first();
    graph.check_expansion(&callees_first)?;
    let recursive: Set<Func> = graph.recursive_calls().into_iter().map(|(_, func)| func).collect();
    let target = |call: Op<'s>| {
        let callee = callee(&symbols, call)?;
        // What a function of a nested module refers to cannot be named from here.
        if callee.parent() != Some(module.op()) || recursive.contains(&callee) {
            return None;
        }
        may_inline(call, callee).then_some(callee)
    };
    let moves = |func: Func<'s>| {
        func.str_attr("sym_visibility") == Some("private")
            && matches!(graph.users(func), &[user] if target(user) == Some(func))
    };
    let mut moving: Set<Func> = callees_first.iter().copied().filter(|&func| moves(func)).collect();
    let mut facts: Map<Func, (usize, bool)> = Map::default();
    // Taken from the back.
    let mut roots: Vec<Func> = callees_first.into_iter().rev().filter(|func| !moving.contains(func)).collect();
    while let Some(func) = roots.pop() {
        let calls_of = |func: Func<'s>| graph.calls(func).iter().rev().map(|&(call, _)| call);
        let mut pending: Vec<Op> = calls_of(func).collect();
        while let Some(call) = pending.pop() {
            if call.is_erased() {
                continue;
            }
            let Some(callee) = target(call) else { continue };
            let moves = moving.remove(&callee);
            let copyable = || moves || callee.find(|op| !can_duplicate(op)).is_none();
            let (depth, copyable) = *facts.entry(callee).or_insert_with(|| (nesting(callee.op()), copyable()));
            if call.ancestors().count() + depth > DEEPEST_NESTING {
                if moves {
                    roots.push(callee);
                }
            } else if moves {
                pending.extend(calls_of(callee));
                inline_call(call, callee, Body::Move);
                callee.erase();
            } else if copyable {
                inline_call(call, callee, Body::Copy);
            }
        }
    }
    Ok(())
}

/// A call stays where inlining it would nest regions deeper than this, which leaves room for those of later passes.
const DEEPEST_NESTING: usize = tf_dialect::limits::NESTING / 2;

/// How deeply the regions of `op` nest.
fn nesting(op: Op) -> usize {
    if op.num_regions() == 0 { 0 } else { 1 + op.blocks().flat_map(Block::ops).map(nesting).max().unwrap_or(0) }
}

fn may_inline(call: Op, callee: Func) -> bool {
    !matches!(call.kind(), Kind::TPUPartitionedCall | Kind::ClusterFunc)
        && !callee.flag(names::NO_INLINE)
        && !callee.has_attr(NO_INLINE)
        && !call.has_attr(NO_INLINE)
        && callee.region(0).blocks().len() == 1
        && (call.num_operands(), call.num_results()) == (callee.input_types().len(), callee.output_types().len())
}

/// Where the ops that replace a call come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    /// Out of the callee, which must then be erased.
    Move,
    /// From the callee, which stays as it is.
    Copy,
}

/// Replaces a call with the body of `callee`, casting the values whose types differ.
pub fn inline_call(call: Op, callee: Func, body: Body) {
    let builder = Builder::before(call);
    let args: Vec<Value> =
        call.operands().zip(callee.args()).map(|(value, arg)| builder.cast(value, arg.ty())).collect();
    let mut ops: Vec<Op> = callee.body().ops_without_terminator().collect();
    let returned = match body {
        Body::Move => callee.body().inline_at(builder, args),
        Body::Copy => {
            let mut mapping: Mapping = callee.args().zip(args).collect();
            for op in &mut ops {
                *op = builder.copy_mapped(*op, &mut mapping);
            }
            callee.terminator().operands().map(|value| mapping[&value]).collect()
        }
    };
    if matches!(call.kind(), Kind::PartitionedCall | Kind::StatefulPartitionedCall) {
        place_like(call, &ops);
    }
    if let Some(attributes) = call.attr(names::XLA_FRONTEND_ATTRIBUTES) {
        for op in ops.iter().filter(|op| op.is_tf() && !op.has_attr(names::XLA_FRONTEND_ATTRIBUTES)) {
            op.set_attr(names::XLA_FRONTEND_ATTRIBUTES, attributes);
        }
    }
    let mut results: Vec<Value> =
        returned.into_iter().zip(call.result_types()).map(|(value, ty)| builder.cast(value, ty)).collect();
    if has_sharding(call) && !results.is_empty() {
        let sharding = attrs_named(call, &[names::XLA_SHARDING, names::XLA_SHARDING_V2]);
        let holder = builder.op(Kind::IdentityN).operands(results).results(call.result_types()).attrs(sharding);
        results = holder.build().results().collect();
    }
    call.replace_with(results);
}

/// Fills in what the devices of the inlined ops leave open from the device of their call.
fn place_like(call: Op, ops: &[Op]) {
    let Some((stated, outer)) = call.device().and_then(|device| Some((device, device_parts(device)?))) else { return };
    for op in ops.iter().filter(|op| op.is_tf()) {
        match op.device().map(device_parts) {
            None => op.set_attr(names::DEVICE, stated),
            Some(Some(inner)) => {
                let parts = DEVICE_PARTS.iter().zip(inner).zip(outer);
                let merged = parts.filter_map(|((key, inner), outer)| Some(format!("/{key}{}", inner.or(outer)?)));
                op.set_attr(names::DEVICE, merged.collect::<String>());
            }
            Some(None) => {}
        }
    }
}

const DEVICE_PARTS: [&str; 4] = ["job:", "replica:", "task:", "device:"];

/// What a device name states for each of [`DEVICE_PARTS`]. `/GPU:0` is short for `/device:GPU:0`.
fn device_parts(name: &str) -> Option<[Option<&str>; 4]> {
    let mut parts = [None; 4];
    for part in name.strip_prefix('/')?.split('/') {
        let keyed = DEVICE_PARTS.iter().enumerate().find_map(|(index, key)| Some((index, part.strip_prefix(key)?)));
        let (index, value) = keyed.unwrap_or((3, part));
        parts[index] = Some(value);
    }
    Some(parts)
}
