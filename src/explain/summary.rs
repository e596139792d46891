//! The answers that the text and the page both give, in words, and the rows that stand for many alike.

use std::cmp::Reverse;

use itertools::Itertools;
use tf_dialect::prelude::IndexMap;

use super::cost::{Cost, OpenSize, Traffic};
use super::layers::Grouping;
use super::{ClusterReport, Report, ValueReport, counted, size, sum};

/// One answer lists no more things than this.
const MOST_LISTED: usize = 3;

/// A question, its answer, and what qualifies that.
pub struct Answer {
    pub question: &'static str,
    pub figure: String,
    pub detail: String,
}

impl Report {
    /// `compiles to 2 clusters`
    pub(super) fn verdict(&self) -> String {
        match self.blockers.len() {
            0 => format!("compiles to {}", counted(self.clusters.len(), "cluster")),
            blockers => format!("does not compile: {}", counted(blockers, "blocker")),
        }
    }

    /// Each with its index.
    pub(super) fn clusters_by_flops(&self) -> Vec<(usize, &ClusterReport)> {
        let flops = |cluster: &ClusterReport| cluster.cost.as_ref().map(|cost| cost.flops);
        self.clusters.iter().enumerate().sorted_by_key(|(_, cluster)| Reverse(flops(cluster))).collect()
    }
}

impl ClusterReport {
    /// `2 replicas of 4 TPU cores, SPMD`
    pub(super) fn summary(&self) -> String {
        let unit = if self.device_type == "TPU" {
            "TPU core".to_owned()
        } else {
            format!("{} device", self.device_type).trim().to_owned()
        };
        format!(
            "{} of {}{}",
            counted(self.replicas, "replica"),
            counted(self.cores_per_replica, &unit),
            if self.spmd { ", SPMD" } else { "" }
        )
    }

    /// What one step of one replica costs. A cluster that could not be lowered has no figures.
    pub(super) fn answers(&self) -> Vec<Answer> {
        let Some(cost) = &self.cost else { return vec![self.host_loop()] };
        let mut answers = vec![self.compute(cost), memory(cost)];
        if self.device_type == "TPU" || !cost.collectives.is_empty() {
            answers.push(self.collectives(cost));
        }
        answers.push(traffic("From the host", &cost.from_host, ["arguments", "infeed"]));
        answers.push(traffic("To the host", &cost.to_host, ["results", "outfeed"]));
        answers.push(self.host_loop());
        answers.extend(device_loops(cost));
        answers.push(self.open_sizes(cost));
        answers
    }

    /// What the figures of [`ClusterReport::answers`] are for.
    pub(super) fn basis(&self) -> String {
        let has_open_sizes = self.cost.as_ref().is_some_and(|cost| !cost.open_sizes.is_empty());
        format!(
            "One step{}{}",
            if self.replicas > 1 { " of one replica" } else { "" },
            if has_open_sizes { ", with each open size at 1" } else { "" }
        )
    }

    fn compute(&self, cost: &Cost) -> Answer {
        let mut parts = Vec::from_iter(cost.flops_formula.as_ref().map(|formula| format!("from {formula}")));
        if self.replicas > 1 {
            parts.push(format!("{} in all replicas", flops(cost.flops.saturating_mul(self.replicas as u64))));
        }
        parts.push(format!("{} in products and convolutions", share(cost.product_flops, cost.flops)));
        if cost.loops.iter().any(|each| each.iterations.is_none()) {
            parts.push("a loop of unknown length counts once".to_owned());
        }
        Answer { question: "Compute", figure: flops(cost.flops), detail: parts.join("; ") }
    }

    fn collectives(&self, cost: &Cost) -> Answer {
        let kinds = cost
            .collectives
            .iter()
            .map(|each| format!("{} among {} replicas", counted(each.count as usize, each.kind), each.group_size));
        let mut detail = if cost.collectives.is_empty() { "none in the program".to_owned() } else { listed(kinds) };
        if self.cores_per_replica > 1 {
            detail += "; partitioning may add more";
        }
        let figure = size(Some(sum(cost.collectives.iter().map(|each| each.bytes))));
        Answer { question: "Collectives", figure, detail }
    }

    fn host_loop(&self) -> Answer {
        let steps = self.host_loops.iter().try_fold(1u64, |steps, each| steps.checked_mul(each.iterations?));
        let loops = listed(self.host_loops.iter().map(|each| each.op.brief()));
        let (figure, detail) = match steps {
            _ if self.host_loops.is_empty() => ("none".to_owned(), "each step takes a call of the program".to_owned()),
            Some(steps) => (counted(steps as usize, "step"), format!("at most, in one call: {loops}")),
            None => ("yes".to_owned(), format!("with a count that only a run tells: {loops}")),
        };
        Answer { question: "Host loop", figure, detail }
    }

    fn open_sizes(&self, cost: &Cost) -> Answer {
        let question = "Open sizes";
        if cost.open_sizes.is_empty() {
            return Answer {
                question,
                figure: "none".to_owned(),
                detail: "one compilation serves every step".to_owned(),
            };
        }
        let describe = |open: &OpenSize| {
            let (argument, axis) = open.axes[0];
            let argument = self.arguments.get(argument).map_or("an argument", |value| &value.label);
            if open.name == format!("{argument}.shape[{axis}]") {
                open.name.clone()
            } else {
                format!("{} (axis {axis} of {argument})", open.name)
            }
        };
        let mut detail = format!("TensorFlow recompiles for each new {}", listed(cost.open_sizes.iter().map(describe)));
        if let Some(flag) = cost.open_sizes.iter().find_map(|open| open.flag.as_ref()) {
            detail += &format!("; for other figures, give {flag}");
        }
        Answer { question, figure: cost.open_sizes.len().to_string(), detail }
    }

    pub(super) fn op_count(&self) -> usize {
        self.metrics.op_counts.values().sum()
    }

    /// The most frequent first.
    pub(super) fn ops_by_count(&self) -> Vec<(&str, usize)> {
        let counts = self.metrics.op_counts.iter().map(|(name, &count)| (name.as_str(), count));
        counts.sorted_by_key(|&(_, count)| Reverse(count)).collect()
    }
}

impl Cost {
    /// Says what the layers are.
    pub(super) fn layers_title(&self) -> &'static str {
        let has = |grouping| self.layers.iter().any(|layer| layer.grouped_by == grouping);
        if has(Grouping::Scope) || has(Grouping::Line) {
            "FLOPs by layer"
        } else if has(Grouping::Weight) {
            "FLOPs by weight and by op"
        } else {
            "FLOPs by op"
        }
    }
}

fn memory(cost: &Cost) -> Answer {
    let memory = &cost.memory_per_core;
    let parts = [
        (memory.variables, "variables"),
        (memory.inputs, "inputs"),
        (memory.results, "results"),
        (memory.constants, "constants"),
    ];
    let detail = parts_of(parts).chain(["without XLA's temporaries".to_owned()]).join(", ");
    Answer { question: "Memory a core", figure: size(Some(memory.total)), detail }
}

fn traffic(question: &'static str, traffic: &Traffic, [values, queue]: [&'static str; 2]) -> Answer {
    let parts = [
        (traffic.values, values),
        (traffic.variables, "variables on the host"),
        (traffic.queue, queue),
        (traffic.host_ops, "outside compilation"),
    ];
    let detail = if traffic.total == 0 { "nothing crosses".to_owned() } else { parts_of(parts).join(", ") };
    Answer { question, figure: size(Some(traffic.total)), detail }
}

fn device_loops(cost: &Cost) -> Option<Answer> {
    let costliest = cost.loops.first()?;
    let count = costliest.iterations.map_or("an unknown number of".to_owned(), |count| format!("up to {count}"));
    let detail = format!(
        "{} of the FLOPs in {count} iterations of {}",
        share(costliest.flops, cost.flops),
        costliest.op.brief()
    );
    Some(Answer { question: "Device loops", figure: cost.loops.len().to_string(), detail })
}

fn parts_of(parts: [(u64, &str); 4]) -> impl Iterator<Item = String> {
    parts.into_iter().filter(|&(bytes, _)| bytes > 0).map(|(bytes, what)| format!("{what} {}", size(Some(bytes))))
}

fn listed(things: impl ExactSizeIterator<Item = String>) -> String {
    let left_out = things.len().saturating_sub(MOST_LISTED);
    let shown = things.take(MOST_LISTED).join(", ");
    if left_out == 0 { shown } else { format!("{shown} and {left_out} more") }
}

/// Values of one type and one sharding.
pub struct Alike<'a> {
    pub first: &'a ValueReport,
    pub count: usize,
    /// What one core holds of all of them.
    pub bytes_per_core: Option<u64>,
}

/// The heaviest group first.
pub fn alike(values: &[ValueReport]) -> Vec<Alike<'_>> {
    let mut groups = IndexMap::default();
    for value in values {
        let key = (&value.ty, &value.sharding, value.is_variable);
        let group = groups.entry(key).or_insert(Alike { first: value, count: 0, bytes_per_core: None });
        group.count += 1;
        group.bytes_per_core = value.bytes_per_core.and_then(|bytes| bytes.checked_mul(group.count as u64));
    }
    groups.into_values().sorted_by_key(|group| Reverse(group.bytes_per_core)).collect()
}

/// `12.3 GFLOP`
pub fn flops(count: u64) -> String {
    let mut scaled = count as f64;
    for prefix in ["k", "M", "G", "T", "P", "E"].into_iter().filter(|_| count >= 1000) {
        scaled /= 1000.0;
        if scaled < 999.95 {
            return format!("{scaled:.1} {prefix}FLOP");
        }
    }
    format!("{count} FLOP")
}

pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// `12%`
pub fn share(part: u64, whole: u64) -> String {
    format!("{:.0}%", percent(part, whole))
}
