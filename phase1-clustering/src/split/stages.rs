//! Gives each op of a block a stage. The host runs the even ones, and each odd one is a cluster.
//!
//! No op has an earlier stage than one that it must follow, so there is no cycle through the host. The host's ops run
//! as early as they can, which gives the fewest stages. The device's run as late as they can, so that they join the
//! cluster that uses their results.

use tf_dialect::prelude::*;

use super::Reason;
use super::order::Order;

pub struct Stages(Vec<usize>);

/// How much there is to gain from compiling an op.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// It passes values on.
    None,
    /// It computes integers or truth values, as between the ops that take text apart.
    Counting,
    /// It computes with floats.
    Arithmetic,
}

impl Work {
    pub fn of(op: Op) -> Work {
        use Kind::*;
        match op.kind() {
            _ if op.num_regions() > 0 => op.blocks().flat_map(Block::ops).map(Work::of).max().unwrap_or(Work::None),
            Const | Identity | IdentityN | StopGradient | EnsureShape | Reshape | Squeeze | ExpandDims | Shape
            | ReadVariableOp | AssignVariableOp => Work::None,
            kind if kind.has(Traits::TERMINATOR) || !phase2_lowering::has_rule(kind) => Work::None,
            kind if kind.has(Traits::NAMES_FUNCTIONS) => Work::Arithmetic,
            _ if op.results().any(|result| result.dtype().is_float() || result.dtype().is_complex()) => {
                Work::Arithmetic
            }
            _ => Work::Counting,
        }
    }
}

impl Stages {
    /// The ops with a reason are the host's. More get one if they share a list with an op of another stage.
    pub fn assign(order: &Order, reasons: &mut [Option<Reason>], least_work: Work) -> Stages {
        let sharers = Sharers::of(order);
        let mut stages = loop {
            sharers.follow_the_host(reasons);
            let stages = Stages::schedule(order, reasons);
            if !sharers.refuse_if_apart(&stages, reasons) {
                break stages;
            }
        };
        stages.drop_small_parts(order, least_work);
        stages
    }

    pub fn of(&self, op: usize) -> usize {
        self.0[op]
    }

    pub fn is_on_device(&self, op: usize) -> bool {
        self.0[op] % 2 == 1
    }

    fn schedule(order: &Order, reasons: &[Option<Reason>]) -> Stages {
        let mut stages: Vec<usize> = Vec::with_capacity(reasons.len());
        for (earlier, reason) in order.earlier.iter().zip(reasons) {
            let ready = earlier.iter().map(|&other| stages[other]).max().unwrap_or(0);
            stages.push(if reason.is_some() { ready.next_multiple_of(2) } else { ready | 1 });
        }
        let last_cluster = stages.iter().copied().filter(|stage| stage % 2 == 1).max().unwrap_or(1);
        let mut latest = vec![last_cluster; stages.len()];
        for op in (0..stages.len()).rev() {
            // An op that is given a list stays with the one that made it.
            if reasons[op].is_none() && !order.inputs[op].iter().any(|&input| is_tied_to_its_maker(input)) {
                stages[op] = latest[op];
            }
            let cluster_before = if stages[op] % 2 == 1 { stages[op] } else { stages[op].saturating_sub(1) };
            for &other in &order.earlier[op] {
                latest[other] = latest[other].min(cluster_before);
            }
        }
        Stages(stages)
    }

    /// Hands to the host each connected part of a cluster that does less than `least_work`.
    fn drop_small_parts(&mut self, order: &Order, least_work: Work) {
        let mut parts = Groups::new(self.0.len());
        for (op, earlier) in order.earlier.iter().enumerate().filter(|&(op, _)| self.is_on_device(op)) {
            earlier.iter().filter(|&&other| self.0[other] == self.0[op]).for_each(|&other| parts.join(op, other));
        }
        for part in parts.lists() {
            if self.is_on_device(part[0]) && part.iter().all(|&op| Work::of(order.ops[op]) < least_work) {
                part.into_iter().for_each(|op| self.0[op] -= 1);
            }
        }
    }
}

/// Whether a value is a list, an array or the like, which cannot pass between the host and a cluster.
fn is_tied_to_its_maker(value: Value) -> bool {
    value.is_variant() || value.is_resource() && value.def().is_some_and(|maker| !maker.is(Kind::VarHandleOp))
}

/// The groups of ops that pass each other such values, each with whether one comes into the block or leaves it.
struct Sharers(Vec<(Vec<usize>, bool)>);

impl Sharers {
    fn of(order: &Order) -> Sharers {
        let (mut groups, mut escaping) = (Groups::new(order.ops.len()), Set::default());
        for (op, inputs) in order.inputs.iter().enumerate() {
            for &input in inputs.iter().filter(|&&input| is_tied_to_its_maker(input)) {
                match order.maker(input) {
                    Some(maker) => groups.join(op, maker),
                    None => _ = escaping.insert(op),
                }
            }
        }
        let returned = order.block.terminator().operands().filter(|&value| is_tied_to_its_maker(value));
        escaping.extend(returned.filter_map(|value| order.maker(value)));
        let with_escape = |group: Vec<usize>| {
            let escapes = group.iter().any(|op| escaping.contains(op));
            (escapes || group.len() > 1).then_some((group, escapes))
        };
        Sharers(groups.lists().filter_map(with_escape).collect())
    }

    fn follow_the_host(&self, reasons: &mut [Option<Reason>]) {
        for (group, escapes) in &self.0 {
            if *escapes || group.iter().any(|&op| reasons[op].is_some()) {
                refuse(group, reasons);
            }
        }
    }

    /// Says whether any group was spread over several clusters.
    fn refuse_if_apart(&self, stages: &Stages, reasons: &mut [Option<Reason>]) -> bool {
        let mut any = false;
        for (group, _) in &self.0 {
            if stages.is_on_device(group[0]) && group.iter().any(|&op| stages.of(op) != stages.of(group[0])) {
                refuse(group, reasons);
                any = true;
            }
        }
        any
    }
}

fn refuse(group: &[usize], reasons: &mut [Option<Reason>]) {
    for &op in group {
        reasons[op].get_or_insert(Reason::SharesList);
    }
}

/// Disjoint sets of ops. Each op leads to an earlier one of its set, or is the first.
struct Groups(Vec<usize>);

impl Groups {
    fn new(count: usize) -> Groups {
        Groups((0..count).collect())
    }

    fn first(&mut self, mut op: usize) -> usize {
        while self.0[op] != op {
            self.0[op] = self.0[self.0[op]];
            op = self.0[op];
        }
        op
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.first(a), self.first(b));
        self.0[a.max(b)] = a.min(b);
    }

    fn lists(mut self) -> impl Iterator<Item = Vec<usize>> {
        let mut lists = vec![Vec::new(); self.0.len()];
        for op in 0..self.0.len() {
            lists[self.first(op)].push(op);
        }
        lists.into_iter().filter(|list| !list.is_empty())
    }
}
