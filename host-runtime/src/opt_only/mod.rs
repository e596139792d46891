//! The passes that only `bridge opt` runs. No pipeline of `compile` has them.

mod colocate_copies;
mod compile_early;
mod control_edges;
mod legacy_attributes;
mod sink_writes;
mod split_island;

/// The passes that only `bridge opt` runs.
pub const OPT_ONLY: &[ir::Pass] = &[
    colocate_copies::PASS,
    compile_early::PASS,
    control_edges::PASS,
    legacy_attributes::PASS,
    sink_writes::PASS,
    split_island::PASS,
];
