//! Replaces each cluster with its ops.

use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function("tf-xla-inline-device-ops", "Replaces each cluster with its ops", run);

fn run(func: Func) -> Result<()> {
    for cluster in func.ops_of(Kind::Cluster) {
        cluster.replace_with(cluster.body().inline_at(Builder::before(cluster), []));
    }
    Ok(())
}
