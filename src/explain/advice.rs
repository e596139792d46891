//! Warnings about what costs most at run time.

use xla_sharding::Sharding;

use super::{ClusterReport, Finding, Place, ValueReport, counted, size, sum};

/// Smaller variables are not worth splitting.
const LARGE_BYTES: u64 = 8 << 20;

pub fn warnings(cluster: &ClusterReport) -> Vec<Finding> {
    [replicated_variables(cluster), padding(cluster), transfers_in_loops(cluster)].into_iter().flatten().collect()
}

/// `'name' (f32[8,128])`, and how many more there are.
fn example(values: &[&ValueReport], worst: &ValueReport) -> String {
    let others = if values.len() > 1 { format!(" and {}", counted(values.len() - 1, "other")) } else { String::new() };
    format!("'{}' ({}){others}", worst.label, worst.ty)
}

fn replicated_variables(cluster: &ClusterReport) -> Option<Finding> {
    let is_copied = |value: &&ValueReport| {
        value.is_variable && value.bytes >= Some(LARGE_BYTES) && matches!(value.layout, Some((_, Sharding::Replicated)))
    };
    let copied: Vec<_> = cluster.arguments.iter().filter(is_copied).collect();
    if cluster.cores_per_replica <= 1 {
        return None;
    }
    let largest = copied.iter().rev().max_by_key(|value| value.bytes)?;
    let total = size(Some(sum(copied.iter().filter_map(|value| value.bytes))));
    Some(Finding {
        message: format!(
            "{}: each of the {} cores holds all of {}, {total} a core",
            cluster.name,
            cluster.cores_per_replica,
            example(&copied, largest)
        ),
        place: Place::default(),
        notes: Vec::new(),
        help: Some("split large variables over the cores, with xla_sharding.split or TPUPartitionedInput".to_owned()),
    })
}

fn padding(cluster: &ClusterReport) -> Option<Finding> {
    let padded: Vec<_> =
        cluster.arguments.iter().chain(&cluster.results).filter(|value| value.padding_bytes > 0).collect();
    let worst = padded.iter().max_by_key(|value| value.padding_bytes)?;
    let total = size(Some(sum(padded.iter().map(|value| value.padding_bytes))));
    Some(Finding {
        message: format!(
            "{}: the split of {} is uneven, which adds {total} of padding and a copy on the host",
            cluster.name,
            example(&padded, worst)
        ),
        place: worst.sharding_op.as_ref().map(|op| op.place.clone()).unwrap_or_default(),
        notes: Vec::new(),
        help: Some("make each split dimension a multiple of its number of tiles".to_owned()),
    })
}

fn transfers_in_loops(cluster: &ClusterReport) -> Option<Finding> {
    let looped: Vec<_> = cluster.transfers.iter().filter(|transfer| transfer.in_loop).collect();
    let first = looped.iter().find(|transfer| !transfer.to_host).or(looped.first())?;
    Some(Finding {
        message: format!(
            "{}: a loop waits for the host in every iteration, with {}",
            cluster.name,
            counted(looped.len(), "transfer")
        ),
        place: first.place.clone(),
        notes: Vec::new(),
        help: Some("collect the values in the loop, and use them on the host after it".to_owned()),
    })
}
