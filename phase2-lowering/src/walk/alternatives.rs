//! Optionals whose content depends on the branch that made them.
//!
//! The gradient of a conditional has each branch give its intermediate values as optionals, and the branches share
//! positions: one result may be a matrix from one branch and a shape from the other. So each branch gets a list of its
//! own, which is empty unless the branch was taken. Ops that only move such an optional act on each of the lists.

use super::{Item, List, Walk};
use crate::fault::Result;
use crate::node::Node;
use ir::Context;
use itertools::Itertools;

#[derive(Clone, Copy)]
pub struct Alternatives<'a> {
    /// One for each branch.
    pub items: &'a [Item<'a>],
    /// How many lists or optionals have been put around the optional since.
    pub depth: usize,
}

impl<'a> Alternatives<'a> {
    pub(super) fn with_items(self, walk: &'a Walk<'a>, items: Vec<Item<'a>>) -> Item<'a> {
        Item::Alternatives(Self { items: walk.alternatives.push_get(items), ..self })
    }

    /// The alternatives made of the `contents` of these, which are optionals.
    pub fn unwrapped(self, walk: &'a Walk<'a>, contents: Vec<Item<'a>>) -> Item<'a> {
        Self { depth: self.depth - 1, ..self }.with_items(walk, contents)
    }

    /// The part of another item that goes with one of these. A plain list goes with all.
    pub(super) fn counterpart(self, other: Item<'a>, index: usize) -> Item<'a> {
        match other {
            Item::Alternatives(other) if other.items.len() == self.items.len() && other.depth >= self.depth => {
                other.items[index]
            }
            _ => other,
        }
    }
}

impl<'a> Item<'a> {
    /// The list, or those of all the alternatives.
    pub fn lists(self) -> Vec<List<'a>> {
        match self {
            Self::List(list) => vec![list],
            Self::Alternatives(each) => each.items.iter().flat_map(|item| item.lists()).collect(),
            _ => vec![],
        }
    }

    /// Changes each of [`lists`](Self::lists).
    pub(super) fn map_lists(self, walk: &'a Walk<'a>, change: &dyn Fn(List<'a>) -> List<'a>) -> Self {
        match self {
            Self::List(list) => Self::List(change(list)),
            Self::Alternatives(each) => {
                each.with_items(walk, each.items.iter().map(|item| item.map_lists(walk, change)).collect())
            }
            _ => self,
        }
    }

    /// A branch of a gradient may pass on a gradient that has alternatives already. Only its own can be present.
    pub fn without_repeated_choices(self, walk: &'a Walk<'a>) -> Self {
        let Self::Alternatives(each) = self else { return self };
        let own = |(index, item): (usize, &Self)| match item.without_repeated_choices(walk) {
            Self::Alternatives(inner) if inner.depth == each.depth && inner.items.len() == each.items.len() => {
                inner.items[index]
            }
            other => other,
        };
        each.with_items(walk, each.items.iter().enumerate().map(own).collect())
    }

    fn is_filled_optional(self) -> bool {
        let is_filled = |list: &List| list.is_optional() && list.buffer.is_some();
        self.lists().iter().any(is_filled)
    }
}

impl<'a> Walk<'a> {
    /// Where branches give optionals at one position, gives each branch its own alternative.
    pub(super) fn separate_optionals(&'a self, cx: Context<'a>, outcomes: &mut [Vec<Item<'a>>]) {
        let count = outcomes.len();
        for position in 0..outcomes[0].len() {
            let column = outcomes.iter().map(|outcome| outcome[position]).collect_vec();
            if !column.iter().any(|item| item.is_filled_optional()) || column.iter().all(|item| item.is(column[0])) {
                continue;
            }
            for (branch, outcome) in outcomes.iter_mut().enumerate() {
                let mut items = vec![Item::List(List::none(cx)); count];
                items[branch] = column[branch];
                outcome[position] = Alternatives { items: &[], depth: 0 }.with_items(self, items);
            }
        }
    }
}

impl<'a> List<'a> {
    pub fn is_optional(self) -> bool {
        self.optional_levels & 1 == 1
    }

    /// An optional with no value.
    pub fn none(cx: Context<'a>) -> Self {
        let no_type = tf_dialect::DType::Variant.unranked(cx);
        Self { optional_levels: 1, ..Self::empty(Some(hlo::Dim::ONE), no_type) }
    }
}

impl<'a> Node<'a> {
    /// Applies a rule to each alternative of the operand `leader`, if it has any. `deeper` has, for each result, how
    /// many more lists are around the optional there than in that operand.
    pub fn for_each_alternative(
        self,
        leader: usize,
        deeper: &[isize],
        rule: fn(Self) -> Result<Vec<Item<'a>>>,
    ) -> Result<Vec<Item<'a>>> {
        let Item::Alternatives(each) = self.item(leader)? else { return rule(self) };
        let operands = self.items();
        let bind_all = |part: &dyn Fn(Item<'a>) -> Item<'a>| {
            for (operand, &item) in self.op.operands().zip(&operands) {
                self.walk.bind(operand, part(item));
            }
        };
        let apply = |index| {
            bind_all(&|item| each.counterpart(item, index));
            self.for_each_alternative(leader, deeper, rule)
        };
        let results: Result<Vec<_>> = (0..each.items.len()).map(apply).collect();
        bind_all(&|item| item);
        let results = results?;
        let gather = |(position, &deeper): (usize, &isize)| {
            let depth = each.depth.saturating_add_signed(deeper);
            Alternatives { depth, ..each }.with_items(self.walk, results.iter().map(|items| items[position]).collect())
        };
        Ok(deeper.iter().enumerate().map(gather).collect())
    }
}
