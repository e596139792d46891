//! Runs the stages of a training step one after another, each as a function with a cluster of its own.
//! ```text
//! @step { ... }  =>  @step { call @_func_non_tpu; call @_func_sc_forward; call @_func_core_tpu; call @_func_sc_backward }
//! ```

use tf_dialect::prelude::*;

use super::stages::{Stage, Step, outline};

pub const PASS: Pass = Pass::module("tf-embedding-sequencing", "Splits a step into embedding and dense programs", run);

const FUNCTIONS: [(Stage, &str); 4] = [
    (Stage::Host, "_func_non_tpu"),
    (Stage::Forward, "_func_sc_forward"),
    (Stage::Core, "_func_core_tpu"),
    (Stage::Backward, "_func_sc_backward"),
];

fn run(module: Module) -> Result<()> {
    let Some(step) = Step::split(module)? else { return Ok(()) };
    let mut symbols = SymbolTable::new(module);
    for (stage, name) in FUNCTIONS {
        let ops = match stage {
            Stage::Host => step.ops(stage).to_vec(),
            _ => step.as_cluster(step.ops(stage), &format!("{}{name}", step.cluster_name())),
        };
        outline(&mut symbols, Builder::before(step.func.terminator()), &ops, name);
    }
    Ok(())
}
