//! The manual's split of the passes into those that `compile` runs and those that only `opt` has is true.

use std::collections::BTreeSet;

use bridge::passes;
use ir::Pass;

fn add_names(pass: &Pass, names: &mut BTreeSet<&'static str>) {
    names.insert(pass.name);
    pass.steps().unwrap_or_default().iter().for_each(|step| add_names(step, names));
}

#[test]
fn a_pass_is_listed_as_only_in_opt_if_no_pipeline_runs_it() {
    let pipelines = [
        phase1_clustering::REPLICATED,
        phase1_clustering::NON_REPLICATED,
        phase1_clustering::SESSION,
        xla_sharding::inference::CHECK,
        host_runtime::SPACE_TO_DEPTH,
        host_runtime::TPU_RUNTIME,
        host_runtime::XLA_RUNTIME,
        host_runtime::DYNAMIC_LAYOUT,
        host_runtime::EXPORT,
        host_runtime::EXPORT_V1,
        host_runtime::CHAIN_LOOPS,
    ];
    let mut run = BTreeSet::new();
    pipelines.iter().for_each(|pipeline| add_names(pipeline, &mut run));
    let not_run: Vec<&str> = passes::all().map(|pass| pass.name).filter(|name| !run.contains(name)).collect();
    assert_eq!(not_run, Vec::from_iter(passes::opt_only().map(|pass| pass.name)));
}
