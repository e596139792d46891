//! Calls, branches and loops, in functional and in region form, and the ops that only group others.

use super::prelude::*;
use ir::Attr;

family! { "control flow":
    Call => Structure(|op| call(op, "callee")),
    PartitionedCall | StatefulPartitionedCall | LegacyCall | BatchFunction => Structure(|op| call(op, "f")),
    ClusterFunc | LaunchFunc => Structure(|op| call(op, "func")),
    XlaLaunch => Structure(|op| call(op, "function")),
    Cluster | Launch => Structure(|op| op.walk.run(region(op, 0)?, &[])),
    Graph => Structure(|op| Ok(op.walk.run(region(op, 0)?, &[])?.into_iter().take(op.op.num_results()).collect())),
    Island => Structure(|op| Ok(op.walk.run(region(op, 0)?, &[])?.into_iter().chain([Item::Nothing]).collect())),
    ExecControlTrigger => Structure(|_| Ok(vec![Item::Nothing])),

    If | StatelessIf | XlaIf | IfRegion => Structure(if_then_else),
    Case | StatelessCase | CaseRegion => Structure(case),
    While | StatelessWhile | XlaWhile | WhileRegion => Structure(while_loop),
    ToBool => Unary(truth),
}

fn region(op: Node, index: usize) -> Result<ir::Region> {
    require!(index < op.op.num_regions(), "has too few regions");
    Ok(op.op.region(index))
}

fn call<'a>(op: Node<'a>, callee: &'static str) -> Result<Vec<Item<'a>>> {
    op.walk.call(op.function_attr(callee)?, &op.items())
}

/// A scalar is true if it is not zero; any other tensor, if it is not empty.
fn truth(x: Value) -> Value {
    match x.size().number() {
        _ if x.rank() == 0 => x.convert(Pred),
        Some(size) => x.builder().scalar(Pred, size > 0),
        None => x.builder().size(S64, x.size()).gt(0).folded(),
    }
}

fn if_then_else(op: Node) -> Result<Vec<Item>> {
    let functions = if op.kind() == Kind::IfRegion {
        vec![]
    } else {
        vec![op.attr("then_branch", Some)?, op.attr("else_branch", Some)?]
    };
    branches(op, &functions, |condition| (!truth(condition)).convert(S32))
}

fn case(op: Node) -> Result<Vec<Item>> {
    let functions = if op.kind() == Kind::CaseRegion { &[] } else { op.attr("branches", Attr::as_array)? };
    branches(op, functions, |index| index)
}

/// The branches are the `functions`, which take the operands after the first, or else the op's regions.
fn branches<'a>(op: Node<'a>, functions: &[Attr<'a>], index_from: fn(Value<'a>) -> Value<'a>) -> Result<Vec<Item<'a>>> {
    op.walk.require_lowered(&[op.item(0)?])?;
    let arguments = &op.items()[1..];
    op.choose(index_from(op.input(0)?), functions.len().max(op.op.num_regions()), |index| match functions.get(index) {
        Some(&function) => op.walk.call(op.function(function)?, arguments),
        None => op.walk.run(region(op, index)?, &[]),
    })
}

fn while_loop<'a>(op: Node<'a>) -> Result<Vec<Item<'a>>> {
    let run = |index: usize, name: &'static str, state: &[Item<'a>]| match op.kind() {
        Kind::WhileRegion => op.walk.run(region(op, index)?, state),
        _ => op.walk.call(op.function_attr(name)?, state),
    };
    let condition = |state: &[Item<'a>]| {
        let mut results = run(0, "cond", state)?;
        match results.first_mut() {
            Some(Item::Tensor(predicate)) => *predicate = truth(*predicate),
            Some(_) => {}
            None => refuse!("has a condition that gives no value"),
        }
        if results.len() == 1 {
            results.extend(state);
        }
        Ok(results)
    };
    op.repeat(&op.items(), &condition, &|state| run(1, "body", state))
}
