//! Times each phase on its own, on the examples and on whatever `workloads.py` has written.

use std::hint::black_box;
use std::io::sink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bridge::emit::{Emit, write_program};
use bridge::{Driver, Input, ModelOptions, Pipeline, PrintOptions, Stage};
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, criterion_group, criterion_main};
use tf_dialect::prelude::*;
use tpu_metadata::{Devices, TpuCluster};

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PIPELINE: Pipeline = Pipeline::Replicated;

fn phases(criterion: &mut Criterion) {
    let driver = &Driver::default();
    for path in programs() {
        let group = &mut criterion.benchmark_group(path.file_stem().unwrap().to_string_lossy());
        group.sampling_mode(SamplingMode::Flat);
        let load = || bridge::load(&path, &ModelOptions::default()).unwrap();
        let after = |stage| {
            let input = load();
            PIPELINE.run(driver, &input, stage).unwrap();
            input
        };
        let clustered = || after(Stage::Clustering);
        let to_runtime = |input: Input| PIPELINE.lower_to_runtime(driver, input.module).unwrap();
        let lower = |programs| bridge::lower_clusters(driver, programs).unwrap();

        time(group, "reading", || (), |()| load());
        time(group, "clustering", load, |input| PIPELINE.cluster(driver, &input).unwrap());
        time(group, "sharding inference", clustered, |input| {
            driver.run(input.module, &[xla_sharding::inference::PASS]).unwrap()
        });
        time(group, "metadata", clustered, metadata);
        time(group, "runtime lowering", clustered, to_runtime);
        time(group, "export", || after(Stage::Runtime), |input| PIPELINE.export(driver, input.module).unwrap());
        time(group, "lowering", || to_runtime(clustered()), lower);

        let exported = || after(Stage::Export);
        time(group, "printing", exported, |input| bridge::print(input.module.op(), PrintOptions::default()));
        time(group, "graphdef", exported, |input| tf_graph::export(input.module, input.entry.unwrap()).unwrap());
        for emit in [Emit::Stablehlo, Emit::Bytecode, Emit::Hlo] {
            let write = |cluster: &bridge::Cluster| write_program(&mut sink(), &cluster.program, emit).unwrap();
            let name = format!("emit {emit:?}").to_lowercase();
            time(group, &name, || lower(to_runtime(clustered())), |clusters| clusters.iter().for_each(write));
        }
    }
}

fn metadata(input: Input) -> Vec<TpuCluster> {
    let (devices, symbols) = (Devices::of(input.module).unwrap(), SymbolTable::new(input.module));
    let read = |cluster| TpuCluster::read(&devices, &symbols, cluster).unwrap();
    input.module.ops_of(Kind::ClusterFunc).into_iter().map(read).collect()
}

/// Times `work` on a fresh result of `prepare`. The IR of each is never freed, so a sample stands for any number of
/// iterations that criterion asks for with only a few.
fn time<T, R>(group: &mut BenchmarkGroup<WallTime>, name: &str, prepare: impl Fn() -> T, work: impl Fn(T) -> R) {
    const RUNS: u32 = 2;
    let once = |_| {
        let (prepared, start) = (prepare(), Instant::now());
        let result = black_box(work(prepared));
        (start.elapsed(), result).0
    };
    group.bench_function(name, |bencher| {
        bencher.iter_custom(|count| (0..RUNS).map(once).sum::<Duration>().mul_f64(count as f64 / f64::from(RUNS)))
    });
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
