//! Before clusters are formed: checks of the graph, and one form for what the front end writes in several.

pub mod canonicalize_attributes;
pub mod decompose_reduce_dataset;
pub mod partitioned_ops_to_v2;
pub mod reorder_partitioned_inputs;
pub mod validate_tpu_inputs;
pub mod validate_xla_inputs;

use tf_dialect::prelude::*;
use tf_dialect::source::Source;

/// The cores of each replica, as a `TPUReplicateMetadata` or a cluster states them.
pub fn cores_per_replica(op: Op) -> i64 {
    op.int_attr(names::NUM_CORES_PER_REPLICA).unwrap_or(1)
}

/// Checks that a `TPUReplicatedInput` or a `TPUPartitionedInputV2` has one operand for each of `count`
/// `units`, or one for all if it is packed.
pub fn check_input_count(input: Op, count: i64, units: &str) -> Result<()> {
    let found = input.num_operands();
    let source = || Source::of(input.result(0));
    if input.flag("is_packed") {
        ensure!(found == 1, input, "is packed, but has {found} parts of {}", source();
            "pass one value for all {units}, or set is_packed to false");
    } else {
        ensure!(found as i64 == count, input, "has {found} operands for {count} {units}, starting with {}", source();
            "pass one value for each, or correct the TPUReplicateMetadata");
    }
    Ok(())
}

/// Checks that a `TPUReplicatedOutput` or a `TPUPartitionedOutputV2` has one result for each of `count` `units`.
pub fn check_output_count(output: Op, count: i64, units: &str) -> Result<()> {
    let found = output.num_results();
    ensure!(found as i64 == count, output, "has {found} results for {count} {units}";
        "give it one result for each, or correct the TPUReplicateMetadata");
    Ok(())
}
