//! Places each `Identity` of a handle on its variable's device, and tells functions the devices of their handles.

use std::collections::VecDeque;

use tf_dialect::prelude::*;
use tf_transforms::calls::{functions_run_by, passed_operands};

pub const PASS: Pass = Pass::module(
    "tf-resource-device-inference",
    "Propagates the devices of variables through identities and calls",
    run,
);

fn run<'s>(module: Module<'s>) -> Result<()> {
    let symbols = SymbolTable::new(module);
    // The devices that callers have given the arguments of each function.
    let mut given = Map::<Func, Map<usize, Attr>>::default();
    let mut waiting: VecDeque<Func> = module.funcs().into();
    let mut is_waiting: Set<Func> = waiting.iter().copied().collect();
    while let Some(func) = waiting.pop_front() {
        is_waiting.remove(&func);
        let (devices, calls) = propagate(func, given.get(&func));
        for call in calls {
            for callee in functions_run_by(&symbols, call).unwrap_or_default() {
                for (index, device) in passed_operands(call)
                    .enumerate()
                    .filter_map(|(index, handle)| Some((index, *devices.get(&handle)?)))
                {
                    let stated =
                        || callee.arg_attr(index, names::ARG_DEVICE).filter(|stated| stated.as_str() != Some(""));
                    match given.entry(callee).or_default().insert(index, device).or_else(stated) {
                        Some(other) if other != device => return Err(conflict(call, device, other)),
                        None if is_waiting.insert(callee) => waiting.push_back(callee),
                        _ => {}
                    }
                }
            }
        }
    }
    for (func, devices) in given {
        let with_device = |(index, attrs): (usize, Attr<'s>)| {
            devices.get(&index).map_or(attrs, |&device| attrs.with(names::ARG_DEVICE, device))
        };
        func.set_arg_attrs(func.arg_attrs().into_iter().enumerate().map(with_device).collect());
    }
    Ok(())
}

fn conflict(op: Op, device: Attr, other: Attr) -> Error {
    op.error(format_args!("passes a variable on {device} where another is on {other}"))
        .help("use a separate function for each device")
}

/// The device of each handle in a function, and the ops that pass handles to other functions.
fn propagate<'s>(func: Func<'s>, given: Option<&Map<usize, Attr<'s>>>) -> (Map<Value<'s>, Attr<'s>>, Vec<Op<'s>>) {
    let (mut devices, mut calls) = (Map::default(), Vec::new());
    let named = |device: &Attr| device.as_str().is_some_and(|name| !name.is_empty());
    for (arg, attrs) in func.args().zip(func.arg_attrs()).filter(|(arg, _)| arg.is_resource()) {
        let device = attrs.get(names::ARG_DEVICE).filter(named).or_else(|| given?.get(&arg.index()).copied());
        devices.extend(device.map(|device| (arg, device)));
    }
    func.walk(|op| match op.kind() {
        Kind::VarHandleOp => devices.extend(op.attr(names::DEVICE).filter(named).map(|device| (op.result(0), device))),
        Kind::Identity => {
            if let Some(&device) = devices.get(&op.operand(0)) {
                devices.insert(op.result(0), device);
                if op.device().is_none() {
                    op.set_attr(names::DEVICE, device);
                }
            }
        }
        Kind::WhileRegion => {
            for (index, device) in op
                .operands()
                .enumerate()
                .filter_map(|(index, handle)| Some((index, *devices.get(&handle)?)))
                .collect::<Vec<_>>()
            {
                devices.extend(op.blocks().map(|block| (block.arg(index), device)));
            }
        }
        kind if matches!(kind, Kind::If | Kind::Case | Kind::While) || kind.has(Traits::CALL) => calls.push(op),
        _ => {}
    });
    (devices, calls)
}
