//! What a program costs, what the bridge decided for it, and why.
//!
//! `gather` runs the phases and fills in a [`Report`], from what `values`, `cost` and `host_loop` find of each cluster.
//! `advice` warns of what costs most. `summary` puts the figures in words, and `text` and `html` show them.

mod advice;
mod cost;
mod gather;
mod host_flow;
mod host_loop;
mod html;
mod labels;
mod layers;
mod pictures;
mod scopes;
mod split;
mod summary;
mod text;
mod values;
mod weights;

use phase2_lowering::Measured;
use serde::Serialize;
use tf_dialect::prelude::*;

use crate::{OpMetrics, Pipeline};
pub use cost::{Collectives, Cost, DeviceLoop, Memory, OpenSize, Traffic};
pub use gather::explain;
pub use host_loop::HostLoop;
pub use layers::{Grouping, Layer};

/// `docs/explain.md` describes the JSON form.
#[derive(Serialize)]
pub struct Report {
    /// Of the JSON form. It rises when a field goes or changes its meaning.
    pub version: u32,
    /// The name by which the user gave the program.
    pub input: String,
    /// `None` if the input could not be read.
    pub pipeline: Option<Pipeline>,
    /// Why the program does not compile; empty if it does.
    pub blockers: Vec<Finding>,
    /// What would not stop a compilation.
    pub warnings: Vec<Finding>,
    /// Those that could be formed, even if there are blockers.
    pub clusters: Vec<ClusterReport>,
    /// What the automatic split has left to the host.
    pub host_ops: Vec<LeftOp>,
    /// The same blockers, for a terminal.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

/// An op of a graph with no marks that is in no cluster.
#[derive(Serialize)]
pub struct LeftOp {
    /// Which op it is.
    #[serde(flatten)]
    pub op: OpReference,
    /// Why it stays on the host.
    pub reason: String,
    /// The signatures that run it, if a SavedModel is being made.
    pub signatures: Vec<String>,
}

/// A blocker or a warning.
#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct Finding {
    /// What is wrong, in one sentence.
    pub message: String,
    /// Of the op at fault.
    #[serde(flatten)]
    pub place: Place,
    /// What else bears on it, each with its place if it has one.
    pub notes: Vec<String>,
    /// A way out, if one is known.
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

/// One cluster: where it runs, what it takes and gives, and what it leaves to the host.
#[derive(Serialize, Default)]
pub struct ClusterReport {
    /// As in the graph; two clusters may have the same.
    pub name: String,
    /// `TPU`, `CPU` or `GPU`; empty if TensorFlow's runtime is to choose.
    pub device_type: String,
    /// How many copies run side by side, each on its own data.
    pub replicas: usize,
    /// More than 1 under model parallelism.
    pub cores_per_replica: usize,
    /// Whether XLA splits one program among the cores of a replica.
    pub spmd: bool,
    /// For each replica, the device of each logical core.
    pub devices: Vec<Vec<String>>,
    /// What one step costs; `None` if the cluster could not be lowered.
    pub cost: Option<Cost>,
    /// The loops on the host that run it, the innermost first.
    pub host_loops: Vec<HostLoop>,
    /// In the order of the device program's parameters.
    pub arguments: Vec<ValueReport>,
    /// In the order of the device program's results.
    pub results: Vec<ValueReport>,
    /// The ops that were moved out of the cluster.
    pub host_ops: Vec<HostOp>,
    /// What goes between the device and the host while the cluster runs.
    pub transfers: Vec<Transfer>,
    /// Counts of the ops that stay on the device.
    #[serde(flatten)]
    pub metrics: OpMetrics,
    /// For the id of a product that takes a weight or gives its gradient: which argument that weight is.
    #[serde(skip)]
    weight_of: Map<usize, usize>,
}

/// An argument, a result, or a value between them that has a sharding.
#[derive(Serialize, Default)]
pub struct ValueReport {
    /// What the user's program calls it, if that is known.
    pub name: Option<String>,
    /// For a reader: the name less what TensorFlow has added to it, or else a description.
    pub label: String,
    /// Whether it stands for a variable's value.
    pub is_variable: bool,
    /// Whether it passes between host and device in each step.
    pub crosses: bool,
    /// The element type and the shape.
    #[serde(rename = "type")]
    pub ty: String,
    /// In XLA's text form.
    pub sharding: Option<String>,
    /// Why it has that sharding.
    pub sharding_reason: String,
    /// The op that the sharding was taken from.
    pub sharding_op: Option<OpReference>,
    /// `None` if the shape is not static.
    pub bytes: Option<u64>,
    /// What one core holds; `None` if the shape is not static.
    pub bytes_per_core: Option<u64>,
    /// What an uneven split adds, over all tiles.
    pub padding_bytes: u64,
    /// Whether it is the new value of a variable among the arguments, whose memory it takes.
    #[serde(skip)]
    replaces_argument: bool,
    #[serde(skip)]
    layout: Option<(Vec<i64>, xla_sharding::Sharding)>,
}

/// Enough to find an op in the user's program.
#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct OpReference {
    /// Its kind, such as `MatMul`.
    pub op: String,
    /// The name of its node in the graph.
    pub node: Option<String>,
    /// Its line in the input and in Python.
    #[serde(flatten)]
    pub place: Place,
}

/// An op of a cluster that runs on the host.
#[derive(Serialize)]
pub struct HostOp {
    /// Which op it is.
    #[serde(flatten)]
    pub op: OpReference,
    /// Why it left the device.
    pub reason: String,
    /// Only an op that runs during the cluster makes the device wait.
    pub runs: HostTiming,
}

/// When a host op runs, relative to its cluster.
#[derive(Serialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum HostTiming {
    /// It needs nothing from the device.
    Before,
    /// The device sends to it, or waits for its results.
    During,
    /// The device needs nothing from it.
    After,
}

/// Values that go one way between a running cluster and its host.
#[derive(Serialize)]
pub struct Transfer {
    /// The name of the channel, which both ends state.
    pub key: String,
    /// False for values that the device receives.
    pub to_host: bool,
    /// One for each value.
    pub types: Vec<String>,
    /// Of all values, each time; `None` if a shape is not static.
    pub bytes: Option<u64>,
    /// Whether it is inside a loop, and so may happen many times in a step.
    pub in_loop: bool,
    /// Of the op on the device.
    #[serde(flatten)]
    pub place: Place,
}

impl Report {
    /// A report with nothing in it yet.
    pub(crate) fn new(input: &str, pipeline: Option<Pipeline>) -> Report {
        let (blockers, warnings, clusters, host_ops, errors) = Default::default();
        Report { version: 1, input: input.to_owned(), pipeline, blockers, warnings, clusters, host_ops, errors }
    }

    pub(crate) fn add_warnings(&mut self, warnings: &[ir::Diagnostic]) {
        self.warnings.extend(warnings.iter().map(Finding::of));
    }
}

impl Finding {
    fn of(diagnostic: &ir::Diagnostic) -> Finding {
        let note = |(place, note): &(ir::Place, String)| match Place::of(place).shown() {
            Some(place) => format!("{place}: {note}"),
            None => note.clone(),
        };
        Finding {
            message: diagnostic.sentence(),
            place: Place::of(&diagnostic.place),
            notes: diagnostic.notes.iter().map(note).collect(),
            help: diagnostic.help.clone(),
        }
    }
}

impl OpReference {
    fn of(op: Op) -> OpReference {
        OpReference::at(op.name().as_str(), &op.place())
    }

    fn of_origin(measured: &Measured, origin: hlo::Origin) -> Option<OpReference> {
        measured.op_of(origin).map(|op| OpReference::at(op.kind.name(), &op.place))
    }

    fn at(op: &str, place: &ir::Place) -> OpReference {
        OpReference { op: op.to_owned(), node: place.node.clone(), place: Place::of(place) }
    }

    /// As it prints, but without the folders of its file.
    fn brief(&self) -> String {
        self.shown_at(self.place.brief())
    }

    fn shown_at(&self, place: Option<&str>) -> String {
        let node = self.node.as_ref().map(|node| format!(" '{node}'")).unwrap_or_default();
        format!("{}{node}{}", self.op, place.map(|place| format!(" at {place}")).unwrap_or_default())
    }
}

impl std::fmt::Display for OpReference {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.shown_at(self.place.shown()))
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

impl ValueReport {
    /// `dense/kernel (variable)`
    fn label_with_role(&self) -> String {
        format!("{}{}", self.label, if self.is_variable { " (variable)" } else { "" })
    }

    fn source(&self) -> String {
        self.sharding_op
            .as_ref()
            .map_or_else(|| self.sharding_reason.clone(), |op| format!("{} {}", self.sharding_reason, op.brief()))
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

    /// The same without the folders of its file, for the rows of a table.
    fn brief(&self) -> Option<&str> {
        self.shown()?.rsplit(['/', '\\']).next()
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

fn size(bytes: Option<u64>) -> String {
    bytes.map_or_else(|| "?".to_owned(), |bytes| bytesize::ByteSize(bytes).display().iec().to_string())
}
