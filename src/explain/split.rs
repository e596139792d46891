//! What the automatic split has decided.

use phase1_clustering::split::Split;
use tf_dialect::prelude::*;

use super::{ClusterReport, LeftOp, OpReference, Report, values};
use crate::OpMetrics;

impl Report {
    /// Adds the clusters of the signatures that share one function, while each is still a call.
    pub(crate) fn add_split(&mut self, module: Module, parts: &Split, signatures: &[String]) {
        let symbols = SymbolTable::new(module);
        for cluster in &parts.clusters {
            let (arguments, results) = values::describe(cluster.call, cluster.func, None);
            self.clusters.push(ClusterReport {
                name: cluster.func.symbol().to_owned(),
                replicas: 1,
                cores_per_replica: 1,
                arguments,
                results,
                metrics: OpMetrics::of(&symbols, cluster.func.op()),
                ..ClusterReport::default()
            });
        }
        self.host_ops.extend(left_ops(parts, signatures));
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
