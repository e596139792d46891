//! Every pass by its tf-opt name, and tf-opt's syntax for pipelines.

use ir::{Error, Pass, Result};

/// The passes and pipelines that `compile` runs, by the crate that has them.
const GROUPS: &[(&str, &[Pass])] = &[
    ("General", tf_transforms::PASSES),
    ("Clustering", phase1_clustering::PASSES),
    ("Sharding", &[xla_sharding::inference::PASS, xla_sharding::inference::CHECK]),
    ("Runtime and export", host_runtime::PASSES),
];

/// The passes and pipelines that only `bridge opt` runs.
pub fn opt_only() -> impl Iterator<Item = &'static Pass> {
    [tf_transforms::OPT_ONLY, phase1_clustering::OPT_ONLY, host_runtime::OPT_ONLY].into_iter().flatten()
}

/// The passes of [`GROUPS`] and then [`opt_only`], each list under its title.
pub fn by_title() -> Vec<(&'static str, Vec<&'static Pass>)> {
    let shipped = GROUPS.iter().map(|&(title, passes)| (title, passes.iter().collect()));
    shipped.chain([(OPT_ONLY_TITLE, opt_only().collect())]).collect()
}

/// The title of [`opt_only`] in [`by_title`].
pub const OPT_ONLY_TITLE: &str = "Only in opt";

/// Every pass that `bridge opt` has a flag for.
pub fn all() -> impl Iterator<Item = &'static Pass> {
    GROUPS.iter().flat_map(|&(_, passes)| passes).chain(opt_only())
}

/// The pass of a name, with its options: `"legacy-graph-export=false"`.
pub fn named(name: &str, options: &str) -> Result<Pass> {
    let Some(pass) = all().find(|pass| pass.name == name) else {
        let closest = all().max_by_key(|pass| (1e6 * strsim::jaro_winkler(pass.name, name)) as u32);
        let guess = closest.map(|pass| format!("the closest is '{}'; ", pass.name)).unwrap_or_default();
        let error = Error::new(format_args!("there is no pass named '{name}'"));
        return Err(error.help(format_args!("{guess}`bridge opt --help` lists them all")));
    };
    let pass = if options.is_empty() { *pass } else { pass.with(options.to_owned().leak()) };
    match pass.unknown_option() {
        None => Ok(pass),
        Some(option) => {
            Err(Error::new(format_args!("the pass '{name}' has no option '{option}'")).help(match pass.option_names {
                [] => "it takes none".to_owned(),
                names => format!("its options are: {}", names.join(", ")),
            }))
        }
    }
}

/// Reads a pipeline such as `builtin.module(func.func(canonicalize, cse), inline{default-pipeline=})`.
pub fn parse_pipeline(text: &str) -> Result<Vec<Pass>> {
    let text = text.trim();
    let outermost = text.strip_prefix("builtin.module(").and_then(|rest| rest.strip_suffix(')'));
    let mut rest = outermost.unwrap_or(text);
    let passes = parse_list(&mut rest, 0)?;
    if rest.is_empty() { Ok(passes) } else { Err(malformed(rest)) }
}

fn parse_list(rest: &mut &str, depth: usize) -> Result<Vec<Pass>> {
    const DEEPEST: usize = 16;
    let mut passes = Vec::new();
    loop {
        let (name, after) = rest.split_at(rest.find([',', '(', ')', '{']).unwrap_or(rest.len()));
        *rest = after;
        if let Some(inner) = rest.strip_prefix('(')
            && depth < DEEPEST
        {
            *rest = inner;
            let nested = parse_list(rest, depth + 1)?;
            *rest = rest.strip_prefix(')').ok_or_else(|| malformed(rest))?;
            match name.trim() {
                "builtin.module" => passes.push(Pass::in_nested_modules(nested.leak())),
                // Each pass knows whether it runs on functions.
                "func.func" | "any" => passes.extend(nested),
                other => {
                    return Err(Error::new(format_args!("passes cannot be nested in '{other}'"))
                        .help("use func.func or builtin.module"));
                }
            }
        } else if let Some(inner) = rest.strip_prefix('{') {
            let (options, after) = inner.split_once('}').ok_or_else(|| malformed(rest))?;
            passes.push(named(name.trim(), options)?);
            *rest = after;
        } else if !name.trim().is_empty() {
            passes.push(named(name.trim(), "")?);
        }
        *rest = rest.trim_start();
        match rest.strip_prefix(',') {
            Some(after) => *rest = after,
            None => return Ok(passes),
        }
    }
}

fn malformed(rest: &str) -> Error {
    Error::new(format_args!("cannot read the pipeline at '{rest}'"))
        .help("write it like builtin.module(func.func(canonicalize),inline)")
}
