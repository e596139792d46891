//! Runs passes, and owns what they all need: threads, timing, and a look at the IR between them.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::pass::Body;
use crate::{IndexMap, Module, Pass, Result};

/// Called with the module and the name of the pass that has just run, to dump or verify it.
pub type Observer = Box<dyn Fn(Module, &'static str) -> Result<()> + Send + Sync>;

/// The time spent under each name, summed over threads, in the order of first use.
pub type Timings = IndexMap<&'static str, Duration>;

/// Runs passes. By default it neither times nor shows them.
#[derive(Default)]
pub struct Driver {
    timings: Option<Mutex<Timings>>,
    observer: Option<Observer>,
    on_step: Option<fn(&'static str)>,
}

impl Driver {
    /// Collects [`Driver::timings`].
    pub fn with_timing(self) -> Driver {
        Driver { timings: Some(Mutex::default()), ..self }
    }

    /// Shows the module to `observer` after each pass.
    pub fn with_observer(self, observer: Observer) -> Driver {
        Driver { observer: Some(observer), ..self }
    }

    /// Tells a function the name of each step that starts.
    pub fn with_progress(self, on_step: fn(&'static str)) -> Driver {
        Driver { on_step: Some(on_step), ..self }
    }

    /// Runs the passes in order, and stops at the first that fails.
    pub fn run(&self, module: Module, passes: &[Pass]) -> Result<()> {
        let mut steps = Vec::new();
        flatten(passes, &mut steps);
        let per_function = |pass: &Pass| matches!(pass.body, Body::Function(_) | Body::FunctionWithOptions(_));
        // A run of per-function passes takes each function through all of them, while it is in the cache.
        for group in steps.chunk_by(|a, b| self.observer.is_none() && per_function(a) && per_function(b)) {
            let pass = &group[0];
            match pass.body {
                Body::Module(run) => self.time(pass.name, || run(module))?,
                Body::ModuleWithOptions(run) => self.time(pass.name, || run(module, pass.options))?,
                Body::InNestedModules(passes) => {
                    module.modules().into_iter().try_for_each(|inner| self.run(inner, passes))?
                }
                _ => {
                    _ = module.change_each_func(|func| {
                        group.iter().try_for_each(|pass| self.time(pass.name, || pass.run_on(func)))
                    })?
                }
            }
            if let Some(observer) = &self.observer {
                observer(module, pass.name)?;
            }
        }
        Ok(())
    }

    /// Counts other work, such as reading and printing, in the timings.
    pub fn time<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        self.on_step.inspect(|on_step| on_step(name));
        let Some(timings) = &self.timings else { return work() };
        let start = Instant::now();
        let result = work();
        *timings.lock().expect("adding does not panic").entry(name).or_default() += start.elapsed();
        result
    }

    /// `None` without [`Driver::with_timing`].
    pub fn timings(&self) -> Option<Timings> {
        self.timings.as_ref().map(|timings| timings.lock().expect("adding does not panic").clone())
    }
}

fn flatten(passes: &[Pass], steps: &mut Vec<Pass>) {
    for pass in passes {
        match pass.body {
            Body::Pipeline(inner) => flatten(inner, steps),
            _ => steps.push(*pass),
        }
    }
}
