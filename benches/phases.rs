//! Times each phase on its own, on the examples and on whatever `workloads.py` has written.

#![allow(missing_docs, reason = "criterion generates a public function")]

use std::hint::black_box;
use std::io::sink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bridge::emit::{Emit, write_program};
use bridge::{Driver, LoweringOptions, ModelOptions, Pipeline, PrintOptions, Stage, TfProgram};
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, criterion_group, criterion_main};
use tf_dialect::prelude::*;
use tpu_metadata::{Devices, TpuCluster};

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PIPELINE: Pipeline = Pipeline::Replicated;

fn phases(criterion: &mut Criterion) {
    let (driver, plain) = (&Driver::default(), bridge::Optimizations::default());
    for path in programs() {
        let group = &mut criterion.benchmark_group(path.file_stem().unwrap().to_string_lossy());
        group.sampling_mode(SamplingMode::Flat);
        let load = || bridge::load(&path, &ModelOptions::default()).unwrap();
        let compile = || bridge::compile(driver, load(), Some(PIPELINE)).unwrap();
        bench(group, "library", || timed(|| drop(compile())));
        bench(group, "reading", || timed(load));

        let mut after = |stage: Option<Stage>, name: &str, work: &(dyn Fn(TfProgram) -> Duration + Sync)| {
            let once = |program: TfProgram| {
                if let Some(stage) = stage {
                    PIPELINE.run(driver, program, stage, plain).unwrap();
                }
                work(program)
            };
            bench(group, name, || load().program.enter(once));
        };
        after(None, "clustering", &|program| timed(|| PIPELINE.cluster(driver, program, plain).unwrap()));
        after(Some(Stage::Clustering), "sharding inference", &|program| {
            timed(|| driver.run(program.module, &[xla_sharding::inference::PASS]).unwrap())
        });
        after(Some(Stage::Clustering), "metadata", &|program| timed(|| metadata(program.module)));
        after(Some(Stage::Clustering), "runtime lowering", &|program| {
            timed(|| PIPELINE.lower_to_runtime(driver, program.module, plain).unwrap())
        });
        after(Some(Stage::Clustering), "lowering", &|program| {
            let device = PIPELINE.lower_to_runtime(driver, program.module, plain).unwrap();
            timed(|| bridge::lower_clusters(driver, device, &LoweringOptions::default()).unwrap())
        });
        after(Some(Stage::Runtime), "export", &|program| {
            timed(|| PIPELINE.export(driver, program.module, plain).unwrap())
        });
        after(Some(Stage::Export), "printing", &|program| {
            timed(|| bridge::print(program.module.op(), PrintOptions::default()))
        });
        after(Some(Stage::Export), "graphdef", &|program| {
            timed(|| tf_graph::export(program.module, program.entry.unwrap()).unwrap())
        });

        for emit in [Emit::Stablehlo, Emit::Bytecode, Emit::Portable, Emit::Hlo] {
            let write = |cluster: &bridge::Cluster| write_program(&mut sink(), &cluster.program, emit).unwrap();
            bench(group, &format!("emit {emit:?}").to_lowercase(), || {
                let clusters = compile().clusters;
                timed(|| clusters.iter().for_each(write))
            });
        }
    }
}

fn metadata(module: Module) -> Vec<TpuCluster> {
    let (devices, symbols) = (Devices::of(module).unwrap(), SymbolTable::new(module));
    let read = |cluster| TpuCluster::read(&devices, &symbols, cluster).unwrap();
    module.ops_of(Kind::ClusterFunc).into_iter().map(read).collect()
}

/// The time of `work`, less that of dropping its result.
fn timed<R>(work: impl FnOnce() -> R) -> Duration {
    let start = Instant::now();
    let _result = black_box(work());
    start.elapsed()
}

/// `once` prepares a fresh program and times one step on it. Preparing takes far longer than most steps, so a few runs
/// stand for as many as criterion asks for.
fn bench(group: &mut BenchmarkGroup<WallTime>, name: &str, once: impl Fn() -> Duration) {
    const RUNS: u32 = 2;
    let sample = |count: u64| (0..RUNS).map(|_| once()).sum::<Duration>().mul_f64(count as f64 / f64::from(RUNS));
    group.bench_function(name, |bencher| bencher.iter_custom(sample));
}

fn programs() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = ["examples", "target/workloads"].into_iter().flat_map(|folder| root.join(folder).read_dir()).flatten();
    let mut programs: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    programs.retain(|path| path.extension().is_some_and(|extension| extension == "mlir"));
    programs.sort();
    programs
}

fn few_samples() -> Criterion {
    Criterion::default().sample_size(10).warm_up_time(Duration::from_nanos(1)).measurement_time(Duration::from_secs(2))
}

criterion_group! { name = benches; config = few_samples(); targets = phases }
criterion_main!(benches);
