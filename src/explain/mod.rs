//! What the bridge decided for a program, and why.
//!
//! `gather` runs the phases and fills in a [`Report`]; `advice` finds what costs most; `text` and `html` show it.

mod advice;
mod gather;
mod html;
mod pictures;
mod text;
mod values;

use serde::Serialize;
use tf_dialect::prelude::*;

use crate::{OpMetrics, Pipeline};
pub use gather::explain;

/// `docs/explain.md` describes the JSON form.
#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub input: String,
    /// `None` if the input could not be read.
    pub pipeline: Option<Pipeline>,
    /// Why the program does not compile; empty if it does.
    pub blockers: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub clusters: Vec<ClusterReport>,
    /// The same blockers, for a terminal.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct Finding {
    pub message: String,
    #[serde(flatten)]
    pub place: Place,
    pub help: Option<String>,
}

/// Where an op is from.
#[derive(Serialize, Clone, PartialEq, Eq, Hash, Default)]
pub struct Place {
    /// `FILE:LINE:COL` in the input, if that is text.
    pub position: Option<String>,
    /// `FILE:LINE` in the user's Python, if the input tells.
    pub python_line: Option<String>,
}

#[derive(Serialize, Default)]
pub struct ClusterReport {
    pub name: String,
    /// `TPU`, `CPU` or `GPU`; empty if TensorFlow's runtime is to choose.
    pub device_type: String,
    pub replicas: usize,
    pub cores_per_replica: usize,
    pub spmd: bool,
    /// For each replica, the device of each logical core.
    pub devices: Vec<Vec<String>>,
    pub arguments: Vec<ValueReport>,
    pub results: Vec<ValueReport>,
    pub host_ops: Vec<HostOp>,
    pub transfers: Vec<Transfer>,
    #[serde(flatten)]
    pub metrics: OpMetrics,
}

/// An argument or a result.
#[derive(Serialize)]
pub struct ValueReport {
    pub name: Option<String>,
    pub is_variable: bool,
    #[serde(rename = "type")]
    pub ty: String,
    /// In XLA's text form.
    pub sharding: Option<String>,
    /// Why it has that sharding.
    pub sharding_reason: String,
    pub sharding_op: Option<OpReference>,
    /// `None` if the shape is not static.
    pub bytes: Option<u64>,
    pub bytes_per_core: Option<u64>,
    /// What an uneven split adds, over all tiles.
    pub padding_bytes: u64,
    #[serde(skip)]
    layout: Option<(Vec<i64>, xla_sharding::Sharding)>,
}

#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct OpReference {
    pub op: String,
    pub node: Option<String>,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Serialize)]
pub struct HostOp {
    #[serde(flatten)]
    pub op: OpReference,
    pub reason: String,
    pub runs: HostTiming,
}

/// When a host op runs, relative to its cluster.
#[derive(Serialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum HostTiming {
    Before,
    During,
    After,
}

#[derive(Serialize)]
pub struct Transfer {
    pub key: String,
    pub to_host: bool,
    pub types: Vec<String>,
    pub bytes: Option<u64>,
    pub in_loop: bool,
    #[serde(flatten)]
    pub place: Place,
}

impl OpReference {
    fn of(op: Op) -> OpReference {
        OpReference {
            op: op.name().to_string(),
            node: op.loc().node_name().map(String::from),
            place: Place::of(&op.place()),
        }
    }
}

impl std::fmt::Display for OpReference {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.op)?;
        self.node.iter().try_for_each(|node| write!(f, " '{node}'"))?;
        self.place.shown().iter().try_for_each(|place| write!(f, " at {place}"))
    }
}

impl HostTiming {
    fn word(self) -> &'static str {
        match self {
            HostTiming::Before => "before",
            HostTiming::During => "during",
            HostTiming::After => "after",
        }
    }
}

impl ClusterReport {
    /// `2 replicas of 4 TPU cores, SPMD`
    fn summary(&self) -> String {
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

    fn op_count(&self) -> usize {
        self.metrics.op_counts.values().sum()
    }

    /// The most frequent first.
    fn ops_by_count(&self) -> Vec<(&str, usize)> {
        let mut counts: Vec<_> = self.metrics.op_counts.iter().map(|(name, &count)| (name.as_str(), count)).collect();
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        counts
    }
}

impl ValueReport {
    fn source(&self) -> String {
        self.sharding_op
            .as_ref()
            .map_or_else(|| self.sharding_reason.clone(), |op| format!("{} {op}", self.sharding_reason))
    }
}

impl Transfer {
    fn direction(&self) -> &'static str {
        if self.to_host { "to host" } else { "to device" }
    }
}

impl Place {
    fn of(place: &ir::Place) -> Place {
        let text = |position: &Option<ir::Position>| position.as_ref().map(ToString::to_string);
        Place { position: text(&place.position), python_line: text(&place.python_line) }
    }

    /// The one that tells a reader more.
    fn shown(&self) -> Option<&str> {
        self.python_line.as_deref().or(self.position.as_deref())
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn size(bytes: Option<u64>) -> String {
    bytes.map_or_else(|| "?".to_owned(), |bytes| bytesize::ByteSize(bytes).display().iec().to_string())
}
