//! Device names, such as `/job:worker/replica:0/task:1/device:TPU:3`.

use std::fmt;

/// The parts of a device name; each may be left open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceName<'a> {
    /// The group of processes, such as `worker`.
    pub job: Option<&'a str>,
    /// The copy of that job. It is unrelated to the replicas of a cluster.
    pub replica: Option<u32>,
    /// The process within the job.
    pub task: Option<u32>,
    /// `CPU`, `TPU`, `TPU_SYSTEM`...
    pub kind: Option<&'a str>,
    /// The number among the task's devices of that kind.
    pub id: Option<u32>,
}

impl<'a> DeviceName<'a> {
    /// Also reads the short forms `/cpu:0` and `/GPU:0`. A part given as `*` is open.
    pub fn parse(text: &'a str) -> Option<Self> {
        let word = |part: &'a str| match part {
            "*" => Some(None),
            _ if part.starts_with(|c: char| c.is_ascii_alphabetic()) => Some(Some(part)),
            _ => None,
        };
        let number = |part: &str| if part == "*" { Some(None) } else { part.parse().ok().map(Some) };
        let mut name = Self::default();
        if text.is_empty() || text == "/" {
            return Some(name);
        }
        for part in text.strip_prefix('/')?.split('/') {
            match part.split_once(':')? {
                ("job", job) => name.job = word(job)?,
                ("replica", replica) => name.replica = number(replica)?,
                ("task", task) => name.task = number(task)?,
                ("device", device) => {
                    let (kind, id) = device.split_once(':').unwrap_or((device, "*"));
                    (name.kind, name.id) = (word(kind)?, number(id)?);
                }
                ("cpu" | "CPU", id) => (name.kind, name.id) = (Some("CPU"), number(id)?),
                ("gpu" | "GPU", id) => (name.kind, name.id) = (Some("GPU"), number(id)?),
                _ => return None,
            }
        }
        Some(name)
    }

    /// Whether the device is of a kind such as `TPU`. False if the kind is left open.
    pub fn is(self, kind: &str) -> bool {
        self.kind == Some(kind)
    }

    /// Whether a text is the name of a device of that kind. It is faster than parsing, where most are not.
    pub fn is_of_kind(text: &str, kind: &str) -> bool {
        let may_be = matches!(kind, "CPU" | "GPU") || text.contains(kind);
        may_be && DeviceName::parse(text).is_some_and(|device| device.is(kind))
    }

    /// The first CPU of the same task.
    pub fn host(self) -> Self {
        Self { kind: Some("CPU"), id: Some(0), ..self }
    }
}

impl fmt::Display for DeviceName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.job.iter().try_for_each(|job| write!(f, "/job:{job}"))?;
        self.replica.iter().try_for_each(|replica| write!(f, "/replica:{replica}"))?;
        self.task.iter().try_for_each(|task| write!(f, "/task:{task}"))?;
        match (self.kind, self.id) {
            (Some(kind), Some(id)) => write!(f, "/device:{kind}:{id}"),
            (Some(kind), None) => write!(f, "/device:{kind}:*"),
            (None, _) => Ok(()),
        }
    }
}
