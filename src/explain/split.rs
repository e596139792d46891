//! What the automatic split has decided.

use phase1_clustering::split::Split;
use phase2_lowering::Options;
use tf_dialect::calls::CallGraph;
use tf_dialect::prelude::*;

use super::{ClusterReport, Cost, LeftOp, OpReference, Report, host_loop, values};
use crate::{LoweringOptions, OpMetrics};

impl Report {
    /// Adds the clusters of the signatures that share one function, while each is still a call. Given the options that
    /// they were lowered with, it lowers them again to find their costs.
    pub(crate) fn add_split(
        &mut self,
        module: Module,
        parts: &Split,
        signatures: &[String],
        lowering: Option<&LoweringOptions>,
    ) -> Result<()> {
        let (symbols, mut names) = (SymbolTable::new(module), values::Names::default());
        let calls = CallGraph::new(&symbols);
        let options = lowering.map(|chosen| Options { chosen: chosen.clone(), ..Options::default() });
        for cluster in &parts.clusters {
            let mut report = ClusterReport {
                name: cluster.func.symbol().to_owned(),
                replicas: 1,
                cores_per_replica: 1,
                host_loops: host_loop::around(&symbols, &calls, cluster.call),
                metrics: OpMetrics::of(&symbols, cluster.func.op()),
                ..ClusterReport::default()
            };
            values::describe(&mut report, &mut names, (cluster.call, cluster.func), None);
            if let Some(options) = &options {
                let mut cost = Cost::of(&report, &phase2_lowering::measure(&symbols, cluster.func, options)?);
                // A served model keeps its signatures, so no flag can fix a size.
                cost.open_sizes.iter_mut().for_each(|size| size.flag = None);
                report.cost = Some(cost);
            }
            self.clusters.push(report);
        }
        self.host_ops.extend(left_ops(parts, signatures));
        Ok(())
    }
}

pub fn left_ops(parts: &Split, signatures: &[String]) -> Vec<LeftOp> {
    let left = |(op, reason): &(Op, _)| LeftOp {
        op: OpReference::of(*op),
        reason: ToString::to_string(reason),
        signatures: signatures.to_vec(),
    };
    parts.host_ops.iter().map(left).collect()
}
