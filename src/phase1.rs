//! Phase 1: from a graph to a host program and the functions of its clusters.

use host_runtime::{DevicePrograms, Optimizations, Target};
use ir::Driver;
use tf_dialect::prelude::*;

use crate::TfProgram;
use crate::input::Form;

/// Which of the three bridges a graph takes.
#[derive(Clone, Copy, PartialEq, Eq, Debug, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pipeline {
    /// For TPU graphs
    Replicated,
    /// For CPU and GPU graphs with `jit_compile` functions
    NonReplicated,
    /// For TPU graphs with V1 control flow or reference variables, and for dumps of a session's whole graph
    V1,
}

/// How far to take a graph.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Debug, clap::ValueEnum)]
pub enum Stage {
    /// Outlined clusters with their shardings
    Clustering,
    /// Ops that compile and run the clusters
    Runtime,
    /// Graphs of single ops with control edges
    Export,
}

impl Pipeline {
    /// The pipeline that a module's marks call for.
    pub fn of(module: Module) -> Pipeline {
        match module.find(is_for_tpu) {
            None => Pipeline::NonReplicated,
            Some(_) if phase1_clustering::is_session_graph(module) => Pipeline::V1,
            Some(_) => Pipeline::Replicated,
        }
    }

    /// How to load a program for a chosen pipeline, or for whichever it calls for.
    pub fn form(chosen: Option<Pipeline>) -> Form {
        if chosen == Some(Pipeline::V1) { Form::Session } else { Form::Host }
    }

    /// Takes the program, in place, through the stages up to `until`.
    pub fn run(self, driver: &Driver, program: TfProgram, until: Stage, optimizations: Optimizations) -> Result<()> {
        self.cluster(driver, program, optimizations)?;
        if until >= Stage::Runtime {
            self.lower_to_runtime(driver, program.module, optimizations)?;
        }
        if until >= Stage::Export { self.export(driver, program.module, optimizations) } else { Ok(()) }
    }

    /// Forms and outlines the clusters.
    pub fn cluster(self, driver: &Driver, program: TfProgram, optimizations: Optimizations) -> Result<()> {
        if self == Pipeline::NonReplicated && (optimizations.space_to_depth || optimizations.dynamic_layout) {
            let flag = if optimizations.space_to_depth { "--space-to-depth" } else { "--dynamic-layout" };
            bail!(Loc::unknown(), "{flag} is for TPU clusters, and this program has none"; "leave it out");
        }
        if self != Pipeline::V1 {
            program.require_outputs()?;
        }
        let pipeline = match self {
            Pipeline::Replicated => {
                name_formed_clusters(program.module);
                phase1_clustering::REPLICATED
            }
            Pipeline::V1 => phase1_clustering::SESSION,
            Pipeline::NonReplicated => {
                let entries = program.entry.map_or_else(|| program.module.funcs(), |entry| vec![entry]);
                let unmarked =
                    entries.into_iter().filter(|func| func.is_public() && !func.has_attr(names::ENTRY_FUNCTION));
                for func in unmarked {
                    func.set_attr(names::ENTRY_FUNCTION, Attr::empty_dict(func.cx()));
                }
                phase1_clustering::NON_REPLICATED
            }
        };
        driver.run(program.module, &[pipeline, xla_sharding::inference::CHECK])?;
        optimize_clusters(driver, program.module, optimizations)
    }

    /// Replaces each cluster with the ops that run it, and returns what they run.
    pub fn lower_to_runtime<'s>(
        self,
        driver: &Driver,
        module: Module<'s>,
        optimizations: Optimizations,
    ) -> Result<DevicePrograms<'s>> {
        let target = if self == Pipeline::NonReplicated { Target::Xla } else { Target::Tpu };
        host_runtime::lower_clusters(driver, module, target, optimizations)
    }

    /// Turns each function into a graph of single ops.
    pub fn export(self, driver: &Driver, module: Module, optimizations: Optimizations) -> Result<()> {
        driver.run(module, &[if self == Pipeline::V1 { host_runtime::EXPORT_V1 } else { host_runtime::EXPORT }])?;
        if optimizations.loop_chains {
            driver.run(module, &[host_runtime::CHAIN_LOOPS])?;
        }
        host_runtime::partitioned_calls::restore(driver, module)
    }
}

/// The last step of clustering.
pub(crate) fn optimize_clusters(driver: &Driver, module: Module, optimizations: Optimizations) -> Result<()> {
    if optimizations.space_to_depth { driver.run(module, &[host_runtime::SPACE_TO_DEPTH]) } else { Ok(()) }
}

fn is_for_tpu(op: Op) -> bool {
    op.is(Kind::TPUReplicateMetadata)
        || op.has_attr(names::TPU_REPLICATE)
        || op.has_attr(names::REPLICATION_INFO)
        || op.str_attr(names::COMPILE_DEVICE_TYPE) == Some("TPU")
        || is_unnamed_tpu_cluster(op)
}

/// A cluster that MLIR written by hand has ready-made, and that only its topology shows to be a TPU's.
fn is_unnamed_tpu_cluster(op: Op) -> bool {
    op.is(Kind::Cluster) && op.has_attr("topology") && !op.has_attr(names::REPLICATION_INFO)
}

/// Gives such clusters the marks, and the defaults, of those that phase 1 forms.
fn name_formed_clusters(module: Module) {
    // A graph from a front end shows its first mark early, which saves the walk.
    if !module.find(is_for_tpu).is_some_and(is_unnamed_tpu_cluster) {
        return;
    }
    for (index, cluster) in module.find_all(is_unnamed_tpu_cluster).into_iter().enumerate() {
        cluster.set_attr(names::REPLICATION_INFO, format!("formed_cluster_{index}"));
        cluster.set_attr(names::COMPILE_DEVICE_TYPE, "TPU");
        for name in ["step_marker_location", names::USE_SPMD] {
            if let Some(value) =
                cluster.attr(name).or_else(|| Kind::TPUReplicateMetadata.default_attr(module.cx(), name))
            {
                cluster.set_attr(name, value);
            }
        }
    }
}
