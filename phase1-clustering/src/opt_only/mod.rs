//! The passes that only `bridge opt` runs. No pipeline of `compile` has them.

mod group_launches;
mod inline_clusters;
mod prune_identities;

use tf_dialect::prelude::*;

use crate::{outline, resources};

/// The passes that only `bridge opt` runs.
pub const OPT_ONLY: &[ir::Pass] =
    &[DECOMPOSE_EVERYWHERE, OUTLINE_LAUNCHES, group_launches::PASS, inline_clusters::PASS, prune_identities::PASS];

const DECOMPOSE_EVERYWHERE: Pass = Pass::per_function(
    "tf-device-decompose-resource-ops",
    "Rewrites updates of variables as reads, arithmetic and writes",
    |func| resources::decompose::decompose_all(func.op()).map(drop),
);

const OUTLINE_LAUNCHES: Pass = Pass::module("tf-device-launch-outlining", "Makes each launch a function", |module| {
    outline::functions::run(module, Kind::Launch, Kind::LaunchFunc)
});
