//! Runs the phases one by one: `cargo run --example phases -- examples/training_step.mlir`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use bridge::{Driver, ModelOptions, Pipeline, PrintOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("name a file that has clusters")?);
    let input = bridge::load(&path, &ModelOptions::default())?;
    let (driver, pipeline) = (Driver::default(), Pipeline::of(input.module));

    // Phase 1 turns the module into the host program.
    pipeline.cluster(&driver, &input)?;
    let device_functions = pipeline.lower_to_runtime(&driver, input.module)?;
    pipeline.export(&driver, input.module)?;
    stdout().write_all(&bridge::print(input.module.op(), PrintOptions::default()))?;

    // Phase 2 lowers what it runs on devices.
    for cluster in bridge::lower_clusters(&driver, device_functions)? {
        println!("// The cluster {}", cluster.name);
        cluster.program.write_stablehlo(&mut stdout())?;
    }
    Ok(())
}
