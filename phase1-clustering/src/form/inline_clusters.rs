//! Replaces each cluster with its ops.

use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function("tf-xla-inline-device-ops", "Replaces each cluster with its ops", run);

fn run(func: Func) -> Result<()> {
    for cluster in func.ops_of(Kind::Cluster) {
        ensure!(
            cluster.body().terminator().num_operands() == cluster.num_results(),
            cluster,
            "does not return one value for each result"
        );
        cluster.replace_with(cluster.body().inline_at(Builder::before(cluster), []));
    }
    Ok(())
}
