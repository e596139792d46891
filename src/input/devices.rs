//! The devices of the system that a program will run on.

use proto::Message;
use proto::tensorflow::tpu::TopologyProto;
use tf_dialect::limits;
use tf_dialect::prelude::*;

const LOCAL_JOB: &str = "localhost";

/// Sets the module's devices to those given. With none given or stated, a TPU program gets those that it implies.
pub fn assign(module: Module, given: &[String]) -> Result<()> {
    let cx = module.cx();
    let mut devices = IndexSet::default();
    for item in given {
        devices.extend(parse(item)?);
    }
    if given.is_empty() && !module.has_attr(names::DEVICES) {
        devices.extend(implied(module)?);
    }
    if !devices.is_empty() {
        module.set_attr(names::DEVICES, Attr::dict(cx, devices.iter().map(|name| (name.as_str(), Attr::unit(cx)))));
    }
    Ok(())
}

fn parse(item: &str) -> Result<Vec<String>> {
    if item.starts_with("/job:") {
        return Ok(vec![item.to_owned()]);
    }
    let counted = item.split_once('x').and_then(|(count, kind)| Some((count.parse().ok()?, kind.to_uppercase())));
    match counted {
        Some((count @ 1..=limits::REPLICAS, kind)) if ["CPU", "GPU", "TPU"].contains(&kind.as_str()) => {
            Ok(of_task(LOCAL_JOB, 0, &kind, count).collect())
        }
        _ => Err(Error::new(format_args!("--devices cannot read '{item}'"))
            .help("write a count, as in 8xTPU, or full names, as in /job:worker/replica:0/task:0/device:TPU:0")),
    }
}

/// `count` devices of a kind, with those that every such task has.
fn of_task(job: &str, task: usize, kind: &str, count: usize) -> impl Iterator<Item = String> {
    let mut always = vec![("CPU", 0)];
    if kind == "TPU" {
        always.push(("TPU_SYSTEM", 0));
    }
    let all = always.into_iter().chain((0..count).map(move |index| (kind, index)));
    all.map(move |(kind, index)| format!("/job:{job}/replica:0/task:{task}/device:{kind}:{index}"))
}

/// The system of the program's TPU topology or, with none, one host with just enough cores.
fn implied<'s>(module: Module<'s>) -> Result<Vec<String>> {
    let (mut metadata, mut job) = (Vec::new(), None);
    let job_of = |device: &'s str| device.strip_prefix("/job:")?.split('/').next().filter(|job| *job != LOCAL_JOB);
    module.walk(|op| {
        if op.is(Kind::TPUReplicateMetadata) {
            metadata.push(op);
        }
        job = job.or_else(|| job_of(op.device()?));
    });
    let mut largest = (0, 0);
    for op in metadata {
        let count = |name| op.int_attr(name).unwrap_or(1).max(1) as usize;
        let topology = op.attr("topology").and_then(Attr::as_bytes).and_then(|bytes| TopologyProto::decode(bytes).ok());
        let (tasks, cores) = match topology.filter(|topology| topology.num_tasks > 0) {
            Some(topology) => (topology.num_tasks as usize, topology.num_tpu_devices_per_task.max(0) as usize),
            None => (1, count("num_replicas").saturating_mul(count(names::NUM_CORES_PER_REPLICA))),
        };
        let limit = limits::REPLICAS;
        ensure!(tasks.saturating_mul(cores.max(1)) <= limit, op, "needs more than {limit} cores, which is the limit");
        largest = largest.max((tasks, cores));
    }
    let (tasks, cores) = largest;
    if tasks == 0 {
        return Ok(Vec::new());
    }
    let client = of_task(LOCAL_JOB, 0, "CPU", 0);
    Ok((0..tasks).flat_map(|task| of_task(job.unwrap_or(LOCAL_JOB), task, "TPU", cores)).chain(client).collect())
}
