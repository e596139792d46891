//! Which ops of a block must stay before which, kept true while passes gather ops into new ones.

use tf_dialect::prelude::*;
use tf_transforms::side_effects::SideEffects;

pub struct Dependencies<'a, 's> {
    block: Block<'s>,
    /// `None` where no op that might move has any.
    effects: Option<&'a SideEffects<'s>>,
    /// The op that now holds an op that the analysis knows.
    holder: Map<Op<'s>, Op<'s>>,
    /// The predecessors, through side effects, of each new op.
    inherited: Map<Op<'s>, Vec<Op<'s>>>,
}

impl<'a, 's> Dependencies<'a, 's> {
    pub fn new(block: Block<'s>, effects: Option<&'a SideEffects<'s>>) -> Dependencies<'a, 's> {
        Dependencies { block, effects, holder: Map::default(), inherited: Map::default() }
    }

    /// The ops of the block that `op` directly follows, for their results or for their effects.
    pub fn of(&self, op: Op<'s>) -> Few<Op<'s>> {
        let mut found: Few<Op> = self.by_effects(op).iter().map(|&earlier| self.current(earlier)).collect();
        op.walk(|inner| {
            found.extend(inner.operands().filter_map(Value::def).filter(|def| def.parent_block() == Some(self.block)))
        });
        found
    }

    /// The other ops between the first and the last of `members` that depend on one, directly or not.
    pub fn dependents_between(&self, members: &[Op<'s>]) -> IndexSet<Op<'s>> {
        let (is_member, mut dependents) = (Set::from_iter(members), IndexSet::default());
        for op in ops_between(members[0], members[members.len() - 1]).filter(|op| !is_member.contains(op)) {
            if self.of(op).iter().any(|earlier| is_member.contains(earlier) || dependents.contains(earlier)) {
                dependents.insert(op);
            }
        }
        dependents
    }

    /// Records that `holder` has taken the place of `members`.
    pub fn merge(&mut self, members: &[Op<'s>], holder: Op<'s>) {
        if self.effects.is_none() {
            return;
        }
        let earlier: Vec<Op> = members.iter().flat_map(|&member| self.by_effects(member)).copied().collect();
        self.holder.extend(members.iter().map(|&member| (member, holder)));
        let earlier = earlier.into_iter().filter(|&op| self.current(op) != holder).collect();
        self.inherited.insert(holder, earlier);
    }

    fn by_effects(&self, op: Op<'s>) -> &[Op<'s>] {
        let Some(effects) = self.effects else { return &[] };
        self.inherited.get(&op).map_or_else(|| effects.predecessors(op), Vec::as_slice)
    }

    fn current(&self, mut op: Op<'s>) -> Op<'s> {
        while let Some(&holder) = self.holder.get(&op) {
            op = holder;
        }
        op
    }
}

/// The ops from `first` to `last` of one block, both included.
pub fn ops_between<'s>(first: Op<'s>, last: Op<'s>) -> impl Iterator<Item = Op<'s>> {
    std::iter::successors(Some(first), move |&op| if op == last { None } else { op.next() })
}

/// Moves `ops` to just after `anchor`, in order.
pub fn move_all_after<'s>(anchor: Op<'s>, ops: impl IntoIterator<Item = Op<'s>>) {
    let mut previous = anchor;
    for op in ops {
        op.move_after(previous);
        previous = op;
    }
}
