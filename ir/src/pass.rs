//! Passes and pipelines, as constants.
//!
//! ```text
//! pub const PASS: Pass = Pass::per_function("tf-device-constant-sinking", "Copies constants into clusters", run);
//! pub const EXPORT: Pass = Pass::pipeline("export", "...", &[sink::PASS, to_islands::PASS.with("legacy=false")]);
//! ```

use crate::{Error, Func, Module, Result};

/// A named change to a module, or a list of them.
#[derive(Clone, Copy)]
pub struct Pass {
    /// The flag of `bridge opt`, without its dash.
    pub name: &'static str,
    /// One line for `--help` and the docs.
    pub summary: &'static str,
    /// The names of the options that the pass takes.
    pub option_names: &'static [&'static str],
    pub(crate) options: Options,
    pub(crate) body: Body,
}

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Module(fn(Module) -> Result<()>),
    ModuleWithOptions(fn(Module, Options) -> Result<()>),
    Function(fn(Func) -> Result<()>),
    FunctionWithOptions(fn(Func, Options) -> Result<()>),
    Pipeline(&'static [Pass]),
    InNestedModules(&'static [Pass]),
}

impl Pass {
    const fn new(name: &'static str, summary: &'static str, option_names: &'static [&'static str], body: Body) -> Pass {
        Pass { name, summary, option_names, options: Options(""), body }
    }

    /// A pass that sees the whole module, on one thread.
    pub const fn module(name: &'static str, summary: &'static str, run: fn(Module) -> Result<()>) -> Pass {
        Pass::new(name, summary, &[], Body::Module(run))
    }

    /// A pass that runs on each function with a body, in parallel. It sees a module with the attributes of the real
    /// one, and with no other function.
    pub const fn per_function(name: &'static str, summary: &'static str, run: fn(Func) -> Result<()>) -> Pass {
        Pass::new(name, summary, &[], Body::Function(run))
    }

    /// [`Pass::module`], with the names of its options.
    pub const fn module_with_options(
        name: &'static str,
        summary: &'static str,
        option_names: &'static [&'static str],
        run: fn(Module, Options) -> Result<()>,
    ) -> Pass {
        Pass::new(name, summary, option_names, Body::ModuleWithOptions(run))
    }

    /// [`Pass::per_function`], with the names of its options.
    pub const fn per_function_with_options(
        name: &'static str,
        summary: &'static str,
        option_names: &'static [&'static str],
        run: fn(Func, Options) -> Result<()>,
    ) -> Pass {
        Pass::new(name, summary, option_names, Body::FunctionWithOptions(run))
    }

    /// Passes that run in order, under one name.
    pub const fn pipeline(name: &'static str, summary: &'static str, passes: &'static [Pass]) -> Pass {
        Pass::new(name, summary, &[], Body::Pipeline(passes))
    }

    /// Runs passes on each module directly inside the one given.
    pub const fn in_nested_modules(passes: &'static [Pass]) -> Pass {
        Pass::new("builtin.module", "Runs passes on each nested module", &[], Body::InNestedModules(passes))
    }

    /// This pass with options, written as for tf-opt: `"legacy-graph-export=false verbose"`.
    pub const fn with(self, options: &'static str) -> Pass {
        Pass { options: Options(options), ..self }
    }

    /// Runs a per-function pass, or a pipeline of such, on one function.
    #[track_caller]
    pub fn run_on(&self, func: Func) -> Result<()> {
        match self.body {
            Body::Function(run) => run(func),
            Body::FunctionWithOptions(run) => run(func, self.options),
            Body::Pipeline(passes) => passes.iter().try_for_each(|pass| pass.run_on(func)),
            _ => panic!("{} is not a per-function pass", self.name),
        }
    }

    /// The steps of a pipeline; `None` for a single pass.
    pub fn steps(&self) -> Option<&'static [Pass]> {
        if let Body::Pipeline(passes) | Body::InNestedModules(passes) = self.body { Some(passes) } else { None }
    }

    /// The first option given that the pass does not take.
    pub fn unknown_option(&self) -> Option<&'static str> {
        self.options.entries().map(|(name, _)| name).find(|name| !self.option_names.contains(name))
    }
}

/// The options of one use of a pass.
#[derive(Clone, Copy, Default)]
pub struct Options(&'static str);

impl Options {
    fn entries(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.0.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, "")))
    }

    /// The value of `name=value`; empty for a bare `name`.
    pub fn get(self, name: &str) -> Option<&'static str> {
        self.entries().find(|entry| entry.0 == name).map(|entry| entry.1.trim_matches(['\'', '"']))
    }

    /// An option that is true or false; any other value is an error.
    pub fn flag(self, name: &str, default: bool) -> Result<bool> {
        match self.get(name) {
            None => Ok(default),
            Some("" | "true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            Some(other) => Err(Error::new(format_args!("the option {name} is true or false, not '{other}'"))),
        }
    }

    /// The value of `name=3`, which is at least 1.
    pub fn count(self, name: &str, default: usize) -> Result<usize> {
        let Some(text) = self.get(name) else { return Ok(default) };
        match text.parse() {
            Ok(count @ 1..) => Ok(count),
            _ => Err(Error::new(format_args!("the option {name} is a number from 1 up, not '{text}'"))),
        }
    }

    /// The items of `name=a,b`.
    pub fn list(self, name: &str) -> impl Iterator<Item = &'static str> {
        self.get(name).unwrap_or_default().split(',').filter(|item| !item.is_empty())
    }
}
