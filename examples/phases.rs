//! Runs the phases one by one: `cargo run --example phases -- examples/training_step.mlir`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use bridge::{Cluster, Driver, LoweringOptions, ModelOptions, Optimizations, Pipeline, PrintOptions, TfProgram};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("name a file that has clusters")?);
    let mut input = bridge::load(&path, &ModelOptions::default())?;
    let (host, clusters) = input.program.enter(run_phases)?;
    stdout().write_all(&host)?;
    for cluster in clusters {
        println!("// The cluster {}", cluster.name);
        cluster.program.write_stablehlo(&mut stdout())?;
    }
    Ok(())
}

/// The text of the host program, and the clusters.
fn run_phases(program: TfProgram) -> bridge::Result<(Vec<u8>, Vec<Cluster>)> {
    let (driver, pipeline) = (Driver::default(), Pipeline::of(program.module));
    let optimizations = Optimizations::default();

    // Phase 1 turns the module into the host program.
    pipeline.cluster(&driver, program, optimizations)?;
    let device = pipeline.lower_to_runtime(&driver, program.module, optimizations)?;
    pipeline.export(&driver, program.module, optimizations)?;
    let host = bridge::print(program.module.op(), PrintOptions::default());

    // Phase 2 lowers what it runs on devices.
    Ok((host, bridge::lower_clusters(&driver, device, &LoweringOptions::default())?))
}
