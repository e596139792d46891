//! What one run of a program computes and moves, by the node that each instruction was made for.
//!
//! A loop's body counts as often as the loop may run, or once if nothing bounds that. Of the branches of a choice, the
//! costliest counts. A tensor counts at the size that it is stored in, with every symbol at 1.

mod flops;

use super::{Builder, Region};
use crate::dim::Sample;
use crate::program::{Graph, MAIN, RegionId};
use crate::{Dim, Groups, Id, Op, Origin, Shape, Sharding, Symbol, TensorType};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What [`Builder::costs`] finds, for one replica.
#[derive(Default)]
pub struct Costs {
    /// One for each instruction that costs anything, in the order of the program.
    pub charges: Vec<Charge>,
    /// All FLOPs in terms of the symbols, if there are symbols and the expression is short.
    pub flops_formula: Option<String>,
    /// Inner loops come before the loops that hold them.
    pub loops: Vec<Loop>,
    /// The values between parameters and results that have a sharding.
    pub sharded: Vec<Sharded>,
    /// The type of each parameter.
    pub parameters: Vec<TensorType>,
    /// The type of each result.
    pub results: Vec<TensorType>,
    /// Each symbol, with the parameter and the axis that have it; a symbol may recur.
    pub symbols: Vec<(Symbol, usize, usize)>,
    /// What the constants take as they are stored, in which a repeated number takes its room once.
    pub constant_bytes: u64,
}

/// What one instruction costs in one run of the program.
pub struct Charge {
    /// The node that it was made for.
    pub origin: Origin,
    /// What `amount` is of.
    pub work: Work,
    /// FLOPs or bytes, over all `times`.
    pub amount: u64,
    /// How often it runs.
    pub times: u64,
    exact: Dim,
}

/// What an instruction does at a cost.
pub enum Work {
    /// The FLOPs of a matrix product or a convolution of such operands.
    Product(Box<[TensorType; 2]>),
    /// Any other FLOPs.
    Arithmetic,
    /// Bytes that replicas exchange.
    Collective {
        /// As HLO calls it.
        name: &'static str,
        /// How many replicas take part in each exchange; `None` if all do.
        group_size: Option<usize>,
    },
    /// Bytes from the host's queue.
    Infeed,
    /// Bytes to the host's queue.
    Outfeed,
    /// Bytes from an op on the host.
    FromHostOp,
    /// Bytes to an op on the host.
    ToHostOp,
}

/// What adds up. Another branch may be the costliest for each.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Flops,
    Exchanged,
    FromHost,
    ToHost,
}

impl Work {
    /// If not, it is bytes.
    pub fn is_flops(&self) -> bool {
        self.measure() == Measure::Flops
    }

    fn measure(&self) -> Measure {
        match self {
            Work::Product(_) | Work::Arithmetic => Measure::Flops,
            Work::Collective { .. } => Measure::Exchanged,
            Work::Infeed | Work::FromHostOp => Measure::FromHost,
            Work::Outfeed | Work::ToHostOp => Measure::ToHost,
        }
    }
}

/// A loop of the program.
pub struct Loop {
    /// The node that it was made for.
    pub origin: Origin,
    /// The most that it can run, if anything bounds that.
    pub iterations: Option<u64>,
    /// Its share of the program's FLOPs.
    pub flops: u64,
}

/// A value with a sharding.
pub struct Sharded {
    /// The node that states the sharding.
    pub origin: Origin,
    /// The node that computes the value; the default for a parameter.
    pub producer: Origin,
    /// Of the whole value.
    pub ty: TensorType,
    /// How it lies on the cores.
    pub sharding: Arc<Sharding>,
}

impl Region<'_> {
    /// Notes for [`Builder::costs`] that this body of a loop runs at most `count` times.
    pub fn runs_at_most(self, count: Dim) {
        self.b.graph.borrow_mut().regions[self.id].iterations = Some(count);
    }
}

impl Builder {
    /// What the program would cost if it ended now, with these results.
    pub fn costs(&self, results: &[Id]) -> Costs {
        self.graph.borrow_mut().regions[MAIN].results = results.to_vec();
        let graph = &*self.graph.borrow();
        let (sample, shards, costs) = Default::default();
        let mut counter = Counter { b: self, graph, is_live: graph.live_instructions(), sample, shards, costs };
        counter.costs.charges = counter.region(MAIN, Dim::ONE, 1);
        let parameters = &graph.regions[MAIN].parameters;
        for (parameter, &id) in parameters.iter().enumerate() {
            let dims = counter.shape(id).dims.iter().enumerate();
            counter.costs.symbols.extend(dims.filter_map(|(axis, dim)| Some((dim.as_symbol()?, parameter, axis))));
        }
        Costs {
            parameters: parameters.iter().map(|&id| counter.sampled_type(id)).collect(),
            results: results.iter().map(|&id| counter.sampled_type(id)).collect(),
            flops_formula: formula(&counter.costs.charges),
            ..counter.costs
        }
    }
}

fn formula(charges: &[Charge]) -> Option<String> {
    let mut flops = charges.iter().filter(|charge| charge.work.is_flops());
    let sum = flops.try_fold(Dim::ZERO, |sum, charge| Some(sum + charge.exact).filter(|sum| sum.is_short()))?;
    if sum.is_static() { None } else { Some(sum.to_string()) }
}

fn total(charges: &[Charge], measure: Measure) -> u64 {
    let counted = charges.iter().filter(|charge| charge.work.measure() == measure);
    counted.fold(0, |sum, charge| sum.saturating_add(charge.amount))
}

struct Counter<'a> {
    b: &'a Builder,
    graph: &'a Graph,
    is_live: Vec<bool>,
    sample: Sample,
    /// For a value of a manually partitioned part, which has the shape of one shard: how many shards there are.
    shards: FxHashMap<Id, i64>,
    costs: Costs,
}

impl<'a> Counter<'a> {
    /// The charges of a region that runs `times` times, on each of `shards`.
    fn region(&mut self, region: RegionId, times: Dim, shards: i64) -> Vec<Charge> {
        let (graph, mut charges) = (self.graph, Vec::new());
        for &id in &graph.regions[region].instructions {
            if !self.is_live[id.index()] {
                continue;
            }
            let shards = self.follow_shards(id).max(shards);
            self.note_sharding(id);
            match &graph[id].op {
                Op::Constant(data) => self.costs.constant_bytes += data.len() as u64,
                Op::While(regions) => charges.extend(self.repeated(id, *regions, times, shards)),
                Op::Case(branches) => charges.extend(self.costliest(branches, times, shards)),
                _ => {
                    let Some((work, once)) = self.work(id) else { continue };
                    let exact = once * times * shards;
                    let (amount, times) = (self.sample.of(exact), self.sample.of(times));
                    charges.push(Charge { origin: graph[id].origin, work, amount, times, exact });
                }
            }
        }
        charges
    }

    fn repeated(&mut self, id: Id, [condition, body]: [RegionId; 2], times: Dim, shards: i64) -> Vec<Charge> {
        let iterations = self.graph.regions[body].iterations.and_then(Dim::bound);
        let times = times * iterations.unwrap_or(Dim::ONE);
        let mut charges = self.region(body, times, shards);
        charges.extend(self.region(condition, times, shards));
        self.costs.loops.push(Loop {
            origin: self.graph[id].origin,
            iterations: iterations.map(|count| self.sample.of(count)),
            flops: total(&charges, Measure::Flops),
        });
        charges
    }

    fn costliest(&mut self, branches: &[RegionId], times: Dim, shards: i64) -> Vec<Charge> {
        let mut branches: Vec<_> = branches.iter().map(|&branch| self.region(branch, times, shards)).collect();
        let mut charges = Vec::new();
        for measure in [Measure::Flops, Measure::Exchanged, Measure::FromHost, Measure::ToHost] {
            if let Some(branch) = branches.iter_mut().max_by_key(|branch| total(branch, measure)) {
                charges.extend(branch.extract_if(.., |charge| charge.work.measure() == measure));
            }
        }
        charges
    }

    fn work(&self, id: Id) -> Option<(Work, Dim)> {
        let operands = &self.graph[id].operands;
        let given = || operands.iter().map(|&operand| self.bytes(operand)).fold(Dim::ZERO, |sum, bytes| sum + bytes);
        let taken =
            || self.graph.results(id).map(|result| self.bytes(result)).fold(Dim::ZERO, |sum, bytes| sum + bytes);
        let among =
            |name, groups: &Groups| Work::Collective { name, group_size: groups.replicas.first().map(Vec::len) };
        let pairwise = |name| Work::Collective { name, group_size: Some(2) };
        Some(match &self.graph[id].op {
            Op::AllReduce(groups, _) => (among("all-reduce", groups), given()),
            Op::ReduceScatter(groups, ..) => (among("reduce-scatter", groups), given()),
            Op::AllGather(groups, _) => (among("all-gather", groups), taken()),
            Op::AllToAll(groups, _) => (among("all-to-all", groups), given()),
            Op::CollectivePermute(_) => (pairwise("collective-permute"), given()),
            Op::Send(channel) if channel.is_host_transfer => (Work::ToHostOp, given()),
            Op::Recv(channel) if channel.is_host_transfer => (Work::FromHostOp, taken()),
            Op::Send(_) => (pairwise("send"), given()),
            Op::Infeed => (Work::Infeed, taken()),
            Op::Outfeed => (Work::Outfeed, given()),
            Op::Dot(_) | Op::Convolution(_) => {
                (Work::Product(Box::new([0, 1].map(|index| self.sampled_type(operands[index])))), self.flops(id))
            }
            _ => (Work::Arithmetic, Some(self.flops(id)).filter(|&flops| flops != 0)?),
        })
    }

    /// How many shards an instruction runs on, which its results pass on.
    fn follow_shards(&mut self, id: Id) -> i64 {
        let instruction = &self.graph[id];
        let shards = match (&instruction.op, &instruction.operands[..]) {
            (Op::CustomCall(call), &[whole]) if call.target == "SPMDFullToShardShape" => {
                let [whole, shard] = [whole, id].map(|value| self.sample.of(self.shape(value).size()));
                (whole.div_ceil(shard.max(1)) as i64).max(1)
            }
            (Op::CustomCall(call), _) if call.target == "SPMDShardToFullShape" => 1,
            (_, operands) => operands.iter().filter_map(|operand| self.shards.get(operand)).copied().max().unwrap_or(1),
        };
        if shards > 1 {
            self.shards.extend(self.graph.results(id).map(|result| (result, shards)));
        }
        shards
    }

    /// Keeps, of the instructions that one node has annotated in a row, the last.
    fn note_sharding(&mut self, id: Id) {
        let (graph, instruction) = (self.graph, &self.graph[id]);
        let Some(sharding) = graph.annotations.get(&id).and_then(|annotation| annotation.sharding.clone()) else {
            return;
        };
        if instruction.op.has_effect() || instruction.results != 1 {
            return;
        }
        let producer = match (&instruction.op, &instruction.operands[..]) {
            (Op::CustomCall(_), &[operand]) => graph[operand].origin,
            _ => instruction.origin,
        };
        let ty = self.sampled_type(id);
        self.costs.sharded.pop_if(|last| last.origin == instruction.origin && last.producer == last.origin);
        self.costs.sharded.push(Sharded { origin: instruction.origin, producer, ty, sharding });
    }

    fn shape(&self, id: Id) -> &'a Shape {
        &self.b.shapes[self.graph[id].shape as usize].shape
    }

    fn bytes(&self, id: Id) -> Dim {
        self.shape(id).size() * self.shape(id).element.bytes() as i64
    }

    fn sampled_type(&self, id: Id) -> TensorType {
        let Shape { element, dims } = self.shape(id);
        TensorType { element: *element, dims: dims.iter().map(|&dim| self.sample.of(dim) as i64).collect() }
    }
}
