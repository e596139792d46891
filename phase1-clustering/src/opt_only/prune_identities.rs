//! Drops `Identity` and `IdentityN` from clusters and from the functions that they call.

use tf_dialect::prelude::*;
use tf_transforms::calls::functions_reached_from;
use tf_transforms::edit::bypass;

pub const PASS: Pass =
    Pass::module("tf-tpu-identity-pruning", "Drops Identity ops from clusters and what they call", run);

fn run(module: Module) -> Result<()> {
    let symbols = SymbolTable::new(module);
    for cluster in module.ops_of(Kind::Cluster) {
        for root in functions_reached_from(&symbols, cluster).into_iter().map(Func::op).chain([cluster]) {
            root.ops_of_any([Kind::Identity, Kind::IdentityN]).into_iter().for_each(bypass);
        }
    }
    Ok(())
}
