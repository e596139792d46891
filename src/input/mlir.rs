//! Applies `--signature`, `--input` and `--output` to a module that was read as MLIR.

use tf_dialect::entry;
use tf_dialect::prelude::*;
use tf_graph::{Feed, ImportOptions};

/// Finds the entry function, and gives it the parameters and results that the options ask for.
pub fn select<'s>(module: Module<'s>, options: &ImportOptions) -> Result<Option<Func<'s>>> {
    let name = options.signature.as_deref().map_or("main", |name| name.trim_start_matches('@'));
    let funcs = module.funcs();
    let exports = |func: &&Func| {
        let names = func.attr(names::EXPORTED_NAMES).and_then(Attr::as_array).unwrap_or_default();
        func.symbol() == name || names.iter().any(|exported| exported.as_str() == Some(name))
    };
    let public: Vec<Func> = funcs.iter().copied().filter(|func| func.is_public()).collect();
    let only = match public[..] {
        [only] if options.signature.is_none() => Some(only),
        _ => None,
    };
    let rearranged = !options.inputs.is_empty() || !options.outputs.is_empty();
    for &func in &public {
        place_packed_variables(func);
    }
    let entry = funcs.iter().find(exports).copied().or(only);
    // Passes erase the private functions that nothing calls.
    if let Some(entry) = entry {
        entry.set_public(true);
    }
    match entry {
        None if rearranged || options.signature.is_some() || public.is_empty() => Err(no_function(module, name)),
        Some(func) if rearranged => {
            let inputs = arrange_parameters(func, &options.inputs)?;
            let outputs = arrange_results(func, &options.outputs)?;
            func.sync_type();
            entry::set_names(func, &inputs, &outputs);
            Ok(Some(func))
        }
        found => Ok(found),
    }
}

/// TensorFlow's runtime puts a packed variable on its composite device, and `convert_function` does not.
fn place_packed_variables<'s>(func: Func<'s>) {
    let placed = |attrs: Attr<'s>| match attrs.get(names::ARG_COMPOSITE_DEVICE) {
        Some(device) if attrs.get(names::ARG_DEVICE).is_none() => attrs.with(names::ARG_DEVICE, device),
        _ => attrs,
    };
    func.set_arg_attrs(func.arg_attrs().into_iter().map(placed).collect());
}

pub fn no_function(module: Module, name: &str) -> Error {
    let names: Vec<&str> = module.funcs().into_iter().map(Func::symbol).collect();
    let error = Error::new(format_args!("the module has no function @{name}"));
    if names.is_empty() {
        error.help("the input is empty; check that it is the right file")
    } else {
        error.help(format_args!("choose one with --signature: {}", tf_graph::choices(name, names)))
    }
}

/// Puts the fed parameters first, and returns the names of all.
fn arrange_parameters(func: Func, feeds: &[Feed]) -> Result<Vec<String>> {
    let (names, attrs, old) = (entry::input_names(func), func.arg_attrs(), func.body());
    let mut order = IndexSet::default();
    let shown = entry::parameter_names(func);
    for feed in feeds {
        let by_shown_name = |error| shown.iter().position(|name| *name == feed.name).ok_or(error);
        let index = position("input", &names, &feed.name).or_else(by_shown_name)?;
        ensure!(order.insert(index), Loc::unknown(), "--input names '{}' twice", feed.name; "remove one of them");
        old.arg(index).set_type(feed.refine(old.arg(index).ty())?);
    }
    order.extend(0..names.len());
    for &index in &order {
        old.arg(index).replace_all_uses(old.add_arg(old.arg(index).ty()));
    }
    _ = old.retain_args(|index| index >= names.len());
    func.set_arg_attrs(order.iter().map(|&index| attrs[index]).collect());
    Ok(order.iter().map(|&index| names[index].clone()).collect())
}

/// Returns only the wanted results, if any are named, and returns their names.
fn arrange_results(func: Func, wanted: &[String]) -> Result<Vec<String>> {
    let (names, attrs, ret) = (entry::output_names(func), func.result_attrs(), func.terminator());
    if wanted.is_empty() {
        return Ok(names);
    }
    let order: Vec<usize> = wanted.iter().map(|name| position("output", &names, name)).collect::<Result<_>>()?;
    ret.set_operands(order.iter().map(|&index| ret.operand(index)));
    func.sync_type();
    func.set_result_attrs(order.iter().map(|&index| attrs[index]).collect());
    Ok(order.iter().map(|&index| names[index].clone()).collect())
}

/// Finds a parameter or result by its name or its number.
fn position(role: &str, names: &[String], wanted: &str) -> Result<usize> {
    let stem = |name: &'_ str| name.strip_suffix(":0").unwrap_or(name).to_owned();
    let number = wanted.trim_start_matches('%').trim_start_matches("arg").trim_start_matches("result");
    let found = names.iter().position(|name| stem(name) == stem(wanted));
    found.or(number.parse().ok().filter(|&index| index < names.len())).ok_or_else(|| {
        Error::new(format_args!("the function has no {role} '{wanted}'"))
            .help(format_args!("its {role}s are: {}", tf_graph::choices(wanted, names.iter().map(String::as_str))))
    })
}
