//! Copies each stage of the device into a function's body, and at last puts calls in the place of the originals.

use std::collections::BTreeMap;

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_transforms::effects;

use super::Runner;
use super::order::Order;
use super::stages::Stages;

/// A larger constant is an operand of an `XlaCallModule`, so that it is stored once, and not compiled for each size.
const LARGEST_COPIED_CONSTANT: usize = 1024;
const LONGEST_SIZE_VECTOR: i64 = 64;
/// Longer chains are not copied, so that the cost stays linear.
const LONGEST_SIZE_CHAIN: usize = 24;

/// The ops that compute from constants and shapes alone, each with the length of the chain that it ends.
///
/// A cluster gets its own copy of those that it needs. As operands they would be run-time data, and bound no size.
#[derive(Default)]
pub struct Sizes<'s>(Map<Op<'s>, usize>);

impl<'s> Sizes<'s> {
    /// Looks at an op, after those that it takes its operands from.
    pub fn note(&mut self, op: Op<'s>, runner: Runner) {
        self.0.extend(self.chain_length(op, runner).map(|length| (op, length)));
    }

    pub fn include(&self, value: Value<'s>) -> bool {
        value.def().is_some_and(|op| self.0.contains_key(&op))
    }

    pub fn forget(&mut self, op: Op<'s>) {
        self.0.remove(&op);
    }

    fn chain_length(&self, op: Op<'s>, runner: Runner) -> Option<usize> {
        match op.kind() {
            Kind::Const => {
                let is_small = |value: Tensor| value.is_splat() || value.len() <= LARGEST_COPIED_CONSTANT;
                (runner != Runner::XlaCallModule || op.result(0).constant().is_some_and(is_small)).then_some(0)
            }
            Kind::Shape | Kind::ShapeN | Kind::Size | Kind::Rank => {
                op.operand_types().all(|ty| ty.rank().is_some() && ty.dtype().bytes().is_some()).then_some(0)
            }
            kind => {
                let is_short = |ty: Type| ty.num_elements().is_some_and(|count| count <= LONGEST_SIZE_VECTOR);
                let is_size = |ty: Type| is_short(ty) && (ty.dtype().is_integer() || ty.dtype() == DType::Bool);
                let is_plain = effects::is_pure(op) && op.num_regions() == 0 && !kind.has(Traits::NAMES_FUNCTIONS);
                if !is_plain || !op.result_types().all(is_size) || super::obstacles::own_reason(op, runner).is_some() {
                    return None;
                }
                let longest =
                    op.operands().try_fold(0, |longest, operand| Some(longest.max(*self.0.get(&operand.def()?)?)));
                longest.filter(|&length| length < LONGEST_SIZE_CHAIN).map(|length| length + 1)
            }
        }
    }
}

/// What an op of an outlined body is a copy of.
#[derive(Clone, Copy)]
pub enum Original<'s> {
    /// The op of the block at this position.
    Member(usize),
    /// One of the [`Sizes`].
    Size(Op<'s>),
}

/// A cluster as a function's body.
pub struct Outlined<'s> {
    pub members: Vec<usize>,
    pub body: Block<'s>,
    /// For each op of the body.
    pub originals: Vec<Original<'s>>,
    inputs: Vec<Value<'s>>,
    outputs: Vec<Value<'s>>,
    copies: Mapping<'s>,
}

/// The clusters, in the order in which they run. The block stays as it is.
pub fn all<'s>(order: &Order<'s>, stages: &Stages, sizes: &Sizes<'s>) -> Vec<Outlined<'s>> {
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    let mut used_outside: Set<Value> = order.block.terminator().operands().collect();
    for op in 0..order.ops.len() {
        if stages.is_on_device(op) {
            members.entry(stages.of(op)).or_default().push(op);
        } else {
            used_outside.extend(&order.inputs[op]);
        }
    }
    let mut clusters = members.into_values().map(|members| Outlined::new(order, members, sizes)).collect_vec();
    used_outside.extend(clusters.iter().flat_map(|cluster| &cluster.inputs));
    for cluster in &mut clusters {
        let results = cluster.members.iter().flat_map(|&op| order.ops[op].results());
        cluster.outputs = results.filter(|result| used_outside.contains(result)).collect();
        let returned = cluster.outputs.iter().map(|output| cluster.copies[output]);
        Builder::at_end(cluster.body).effect(Kind::Return, returned);
    }
    clusters
}

impl<'s> Outlined<'s> {
    fn new(order: &Order<'s>, members: Vec<usize>, sizes: &Sizes<'s>) -> Outlined<'s> {
        let body = Block::new(order.block.terminator().cx(), []);
        let (originals, inputs, outputs, copies) = Default::default();
        let mut cluster = Outlined { members: Vec::new(), body, originals, inputs, outputs, copies };
        for &op in &members {
            order.inputs[op].iter().for_each(|&input| cluster.bring_in(input, sizes));
            cluster.copy(order.ops[op], Original::Member(op));
        }
        Outlined { members, ..cluster }
    }

    fn bring_in(&mut self, value: Value<'s>, sizes: &Sizes<'s>) {
        if self.copies.contains_key(&value) {
            return;
        }
        if let Some(op) = value.def().filter(|_| sizes.include(value)) {
            op.operands().for_each(|operand| self.bring_in(operand, sizes));
            self.copy(op, Original::Size(op));
        } else {
            self.copies.insert(value, self.body.add_arg(value.ty()));
            self.inputs.push(value);
        }
    }

    fn copy(&mut self, op: Op<'s>, original: Original<'s>) {
        Builder::at_end(self.body).copy_mapped(op, &mut self.copies);
        self.originals.push(original);
    }

    pub fn loc(&self, order: &Order<'s>) -> Loc<'s> {
        order.ops[self.members[0]].loc()
    }

    /// Adds a call of `func`, which has this body, at the end of the block.
    pub fn call(&self, block: Block<'s>, func: Func<'s>) -> Op<'s> {
        let call = Builder::before(block.terminator()).at(Loc::node(func.cx(), func.symbol())).stateful_call(func);
        call.operands(self.inputs.iter().copied()).results(self.outputs.iter().map(|output| output.ty())).build()
    }
}

/// Sorts the block by stage, with each cluster's call in the place of its members.
pub fn replace<'s>(order: &Order<'s>, stages: &Stages, calls: &[(Outlined<'s>, Op<'s>)]) {
    let on_host = (0..order.ops.len()).filter(|&op| !stages.is_on_device(op)).map(|op| (stages.of(op), order.ops[op]));
    let on_device = calls.iter().map(|(cluster, call)| (stages.of(cluster.members[0]), *call));
    for (_, op) in on_host.chain(on_device).sorted_by_key(|&(stage, _)| stage) {
        op.move_before(order.block.terminator());
    }
    for (cluster, call) in calls {
        cluster.outputs.iter().zip(call.results()).for_each(|(output, result)| output.replace_all_uses(result));
    }
    (0..order.ops.len()).rev().filter(|&op| stages.is_on_device(op)).for_each(|op| order.ops[op].erase());
}
