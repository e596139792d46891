//! What each op of a block must follow: the makers of its inputs, and the ops whose effects it could notice.
//!
//! The general analysis of side effects takes an assertion to touch every variable, and would cut a cluster at each.
//! Here an op with an effect on the world, such as failing or printing, keeps its place among others like it and among
//! the writes to variables, while reads pass it freely.

use tf_dialect::prelude::*;
use tf_dialect::table::State;
use tf_transforms::aliases::{Aliases, HandleId};
use tf_transforms::effects;

/// The ops of one block. Each is known by its position.
pub struct Order<'s> {
    pub block: Block<'s>,
    pub ops: Vec<Op<'s>>,
    pub positions: Map<Op<'s>, usize>,
    /// The operands of each op, and what its regions capture.
    pub inputs: Vec<Few<Value<'s>>>,
    /// For each op, the earlier ones that it must follow.
    pub earlier: Vec<Few<usize>>,
}

impl<'s> Order<'s> {
    pub fn of(block: Block<'s>, aliases: &Aliases<'s>) -> Order<'s> {
        let ops: Vec<Op> = block.ops_without_terminator().collect();
        let positions = ops.iter().copied().zip(0..).collect();
        let inputs = ops.iter().map(|op| op.operands().chain(op.captured_values()).collect()).collect();
        let mut order = Order { block, ops, positions, inputs, earlier: Vec::new() };
        let mut history = Map::<Touched, History>::default();
        for (index, &op) in order.ops.iter().enumerate() {
            let mut earlier: Few<usize> = order.inputs[index].iter().filter_map(|&input| order.maker(input)).collect();
            for (touched, writes) in accesses(op, aliases) {
                let History { write, reads } = history.entry(touched).or_default();
                earlier.extend(*write);
                if writes {
                    earlier.extend(reads.drain(..));
                    *write = Some(index);
                } else {
                    reads.push(index);
                }
            }
            order.earlier.push(earlier);
        }
        order
    }

    /// The op of this block that gives a value.
    pub fn maker(&self, value: Value<'s>) -> Option<usize> {
        self.positions.get(&value.def()?).copied()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Touched {
    World,
    Resource(HandleId),
    /// Read by each op with a handle, and written by one whose handle could be any.
    AnyResource,
}

/// The last write to something, and the reads since.
#[derive(Default)]
struct History {
    write: Option<usize>,
    reads: Vec<usize>,
}

/// What an op and those in its regions touch, each with whether it is written.
fn accesses<'s>(op: Op<'s>, aliases: &Aliases<'s>) -> IndexMap<Touched, bool> {
    let mut found = IndexMap::default();
    let mut add = |touched, writes: bool| *found.entry(touched).or_default() |= writes;
    op.walk(|inner| {
        if inner.num_regions() > 0 || inner.kind().has(Traits::TERMINATOR) || effects::is_pure(inner) {
            return;
        }
        let has_shared_state = inner.kind().def().state.iter().any(|&(state, _)| state != State::RandomGenerator);
        let writes = effects::may_write(inner);
        let handles: Few<Value> = inner.operands().filter(|operand| operand.is_resource()).collect();
        if has_shared_state
            || handles.is_empty() && !effects::has_known_effects(inner) && effects::may_have_effects(inner)
        {
            add(Touched::World, true);
        }
        for handle in handles {
            let ids = aliases.ids(handle);
            add(Touched::AnyResource, ids.is_none());
            ids.unwrap_or_default().iter().for_each(|&id| add(Touched::Resource(id), writes));
            if writes && ids.is_none_or(|ids| ids.iter().any(|&id| !aliases.is_fresh(id))) {
                add(Touched::World, false);
            }
        }
    });
    found
}
