//! Runs the phases one step at a time, and goes on past errors where it can, to find every blocker.

use ir::Driver;
use phase1_clustering::{EXTRACT_AND_OUTLINE, FORM, HostReason, MARK_HOST_OPS, SOFT_PLACEMENT, host_reason};
use phase2_lowering::Options;
use tf_dialect::calls::CallGraph;
use tf_dialect::prelude::*;
use tf_dialect::source::Sources;
use tpu_metadata::{Devices, TpuCluster};

use super::{ClusterReport, Cost, Finding, HostOp, HostTiming, LeftOp, OpReference, Place, Report, Transfer};
use super::{advice, host_loop, values};
use crate::{Input, LoweringOptions, OpMetrics, Optimizations, Pipeline, TfProgram};

/// Explains an input, or why it could not be loaded.
pub fn explain(driver: &Driver, name: &str, input: Result<Input>, pipeline: Option<Pipeline>) -> Report {
    let (mut report, warnings) = match input {
        Err(error) => {
            let warnings = error.warnings().to_vec();
            (Report { errors: vec![error], ..Report::new(name, None) }, warnings)
        }
        Ok(Input { mut program, lowering, optimizations, .. }) => {
            let report = program.enter(|program| {
                let pipeline = pipeline.unwrap_or_else(|| Pipeline::of(program.module));
                let (errors, said, moved_to_host, host_ops, left_ops) = Default::default();
                let mut run = Run { driver, errors, said, moved_to_host, host_ops, left_ops, lowering, optimizations };
                let clusters = run.all_phases(program, pipeline);
                Report { clusters, host_ops: run.left_ops, errors: run.errors, ..Report::new(name, Some(pipeline)) }
            });
            (report, program.take_warnings())
        }
    };
    let blockers: IndexSet<Finding> = report.errors.iter().flat_map(Error::diagnostics).map(Finding::of).collect();
    report.blockers = Vec::from_iter(blockers);
    report.add_warnings(&warnings);
    report.warnings.extend(report.clusters.iter().flat_map(advice::warnings));
    report
}

struct Run<'a, 's> {
    driver: &'a Driver,
    errors: Vec<Error>,
    /// The text of each of `errors`.
    said: Set<String>,
    /// The ops that were moved to the host only to go on. What follows from that is no fault of the program.
    moved_to_host: Set<ir::Place>,
    lowering: LoweringOptions,
    optimizations: Optimizations,
    /// The marked ops of each cluster.
    host_ops: Map<Identity<'s>, Vec<(Op<'s>, HostReason)>>,
    left_ops: Vec<LeftOp>,
}

/// What the clusters of one module share.
struct Host<'s> {
    symbols: SymbolTable<'s>,
    calls: CallGraph<'s>,
    sources: Sources<'s>,
    names: values::Names<'s>,
}

/// The name of a cluster's function, and how to lower it.
type Job = (String, Options);

/// The location and the name of a cluster, which outlast its op.
type Identity<'s> = (Loc<'s>, Option<Attr<'s>>);

fn identity(cluster: Op) -> Identity {
    (cluster.loc(), cluster.attr(names::REPLICATION_INFO))
}

impl<'s> Run<'_, 's> {
    fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let is_our_doing = error.diagnostics().iter().all(|each| self.moved_to_host.contains(&each.place));
        if !is_our_doing && self.said.insert(error.to_string()) {
            self.errors.push(error);
        }
        None
    }

    fn all_phases(&mut self, program: TfProgram<'s>, pipeline: Pipeline) -> Vec<ClusterReport> {
        let (driver, module) = (self.driver, program.module);
        let clustered = self.cluster(program, pipeline);
        let symbols = SymbolTable::new(module);
        let mut host =
            Host { calls: CallGraph::new(&symbols), symbols, sources: Sources::new(None), names: <_>::default() };
        let found = module.find_all(|op| matches!(op.kind(), Kind::Cluster | Kind::ClusterFunc));
        let (mut clusters, jobs): (Vec<_>, Vec<_>) =
            found.into_iter().map(|cluster| self.describe(&mut host, cluster)).unzip();
        self.add_costs(&host.symbols, &mut clusters, &jobs);
        if clustered.is_some() && self.errors.is_empty() {
            self.check(
                pipeline
                    .lower_to_runtime(driver, module, self.optimizations)
                    .and_then(|device| crate::compile::require_any(&device.programs))
                    .and_then(|()| pipeline.export(driver, module, self.optimizations)),
            );
        }
        clusters
    }

    fn cluster(&mut self, program: TfProgram<'s>, pipeline: Pipeline) -> Option<()> {
        let (driver, module) = (self.driver, program.module);
        self.check(program.require_variable_shapes())?;
        if pipeline != Pipeline::Replicated {
            let parts = self.check(crate::automatic::mark_if_unmarked(driver, program, pipeline, &self.lowering))?;
            self.left_ops = super::split::left_ops(&parts, &[]);
            self.check(pipeline.cluster(driver, program, self.optimizations))?;
            if let (Pipeline::NonReplicated, Some(entry)) = (pipeline, program.entry) {
                crate::port_names::assign(module, entry);
            }
            return Some(());
        }
        self.check(program.require_outputs())?;
        self.check(driver.run(module, &[FORM]))?;
        // With these ops on the host, whatever else is wrong can show.
        for func in module.funcs() {
            if let Err(error) = MARK_HOST_OPS.run_on(func) {
                let places = error.diagnostics().iter().map(|each| each.place.clone());
                self.moved_to_host.extend(places.filter(|place| *place != ir::Place::default()));
                self.errors.push(error);
                for cluster in func.ops_of(Kind::Cluster) {
                    cluster.set_attr(SOFT_PLACEMENT, true);
                }
                self.check(MARK_HOST_OPS.run_on(func))?;
            }
        }
        for cluster in module.ops_of(Kind::Cluster) {
            let marked = cluster.find_all(|op| host_reason(op).is_some());
            self.host_ops
                .insert(identity(cluster), marked.into_iter().filter_map(|op| Some((op, host_reason(op)?))).collect());
        }
        self.check(driver.run(module, &[EXTRACT_AND_OUTLINE]))?;
        self.check(driver.run(module, &[xla_sharding::inference::CHECK]));
        self.check(crate::phase1::optimize_clusters(driver, module, self.optimizations));
        Some(())
    }

    /// Lowers the clusters, in parallel.
    fn add_costs(&mut self, symbols: &SymbolTable<'s>, clusters: &mut [ClusterReport], jobs: &[Option<Job>]) {
        let driver = self.driver;
        let measure = |(func, options): &Job| {
            let func = symbols.get(func).expect("the cluster's function was found in this table");
            driver.time("lower", || phase2_lowering::measure(symbols, func, options))
        };
        let measured = ir::parallel::read_each(symbols.module().cx(), jobs, |job| Ok(job.as_ref().map(measure)));
        for (cluster, measured) in clusters.iter_mut().zip(self.check(measured).unwrap_or_default()) {
            cluster.cost = measured.and_then(|result| self.check(result)).map(|measured| Cost::of(cluster, &measured));
        }
    }

    /// `cluster` is not outlined yet if clustering failed, and then has no arguments to report.
    fn describe(&mut self, host: &mut Host<'s>, cluster: Op<'s>) -> (ClusterReport, Option<Job>) {
        let symbols = &host.symbols;
        let func = symbols.callee(cluster, "func");
        let body = func.map_or(cluster, Func::op);
        let is_tpu = cluster.has_attr(names::REPLICATION_INFO);
        let mut report = ClusterReport {
            name: cluster.str_attr(names::REPLICATION_INFO).or(func.map(Func::symbol)).unwrap_or("cluster").to_owned(),
            device_type: cluster.str_attr(names::COMPILE_DEVICE_TYPE).unwrap_or_default().to_owned(),
            replicas: tpu_metadata::num_replicas(cluster),
            cores_per_replica: tpu_metadata::num_cores(cluster),
            spmd: cluster.flag(names::USE_SPMD),
            devices: cluster.device().map(|device| vec![vec![device.to_owned()]]).unwrap_or_default(),
            host_ops: self
                .host_ops
                .get(&identity(cluster))
                .into_iter()
                .flatten()
                .map(|&(op, reason)| host_op(cluster, op, reason))
                .collect(),
            host_loops: host_loop::around(symbols, &host.calls, cluster),
            transfers: body.find_all(|op| op.is_tf()).into_iter().flat_map(transfers).collect(),
            metrics: OpMetrics::of(symbols, body),
            ..ClusterReport::default()
        };
        let devices = self.check(Devices::around(cluster));
        let placement = match &devices {
            Some(devices) if is_tpu => self.check(tpu_metadata::placement_of(devices, cluster)),
            _ => None,
        };
        if let Some(placement) = &placement {
            report.devices = placement.device_names();
        }
        let Some(func) = func else { return (report, None) };
        let shardings = if is_tpu { self.check(xla_sharding::inference::explain(symbols, cluster)) } else { None };
        values::describe(&mut report, &mut host.names, (cluster, func), shardings.as_ref());
        let tpu = match devices {
            Some(devices) if placement.is_some() => self.check(TpuCluster::read(&devices, symbols, cluster)),
            _ => None,
        };
        let (metadata, sources) = (tpu.map(|tpu| tpu.metadata), host.sources.of_operands(cluster));
        (report, Some((func.symbol().to_owned(), Options { metadata, chosen: self.lowering.clone(), sources })))
    }
}

fn host_op(cluster: Op, op: Op, reason: HostReason) -> HostOp {
    let outer = cluster.parent().filter(|parent| parent.is(Kind::ParallelExecute)).unwrap_or(cluster);
    let runs = match op.ancestor_in(outer.block()) {
        Some(holder) if holder.is_before(outer) => HostTiming::Before,
        Some(holder) if holder != outer => HostTiming::After,
        _ => HostTiming::During,
    };
    HostOp { op: OpReference::of(op), reason: reason.to_string(), runs }
}

fn transfers(op: Op) -> Vec<Transfer> {
    let keys = match op.kind() {
        Kind::_XlaHostComputeMlir | Kind::XlaHostCompute => ["send_key", "recv_key"],
        Kind::XlaSendToHost | Kind::XlaRecvFromHost => ["key", "key"],
        _ => return Vec::new(),
    };
    let transfer = |to_host: bool, types: Vec<Type>| Transfer {
        key: op.str_attr(keys[usize::from(!to_host)]).unwrap_or_default().to_owned(),
        to_host,
        bytes: types
            .iter()
            .map(|&ty| values::bytes_of(ty.dtype().bytes()?, ty.static_shape()?))
            .try_fold(0u64, |sum, bytes| sum.checked_add(bytes?)),
        types: types.into_iter().map(values::type_text).collect(),
        in_loop: op.enclosing(Kind::WhileRegion).is_some(),
        place: Place::of(&op.place()),
    };
    let both = [transfer(true, op.operand_types().collect()), transfer(false, op.result_types().collect())];
    both.into_iter().filter(|transfer| !transfer.types.is_empty()).collect()
}
