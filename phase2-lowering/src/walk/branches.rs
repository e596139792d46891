//! Traces the branches of an `If` or a `Case`.

use super::{Item, Pushed, Walk};
use crate::fault::{Result, require};
use crate::node::Node;
use hlo::Value;
use ir::IndexSet;
use itertools::Itertools;

/// A predicate is evaluated only if that is cheap.
const MAX_PREDICATE_ELEMENTS: usize = 1 << 12;

/// The innermost branch being traced.
#[derive(Clone, Copy)]
pub struct Branch {
    pub index: usize,
    pub count: usize,
    /// Whether a constant selects it.
    pub is_certain: bool,
}

impl Walk<'_> {
    pub fn current_branch(&self) -> Option<Branch> {
        self.branch.get()
    }
}

impl<'a> Node<'a> {
    /// Runs the branch that `index` selects, or the last one if it is out of range. If `index` is constant, no other
    /// branch is looked at.
    pub fn choose(
        self,
        index: Value<'a>,
        count: usize,
        branch: impl Fn(usize) -> Result<Vec<Item<'a>>>,
    ) -> Result<Vec<Item<'a>>> {
        let (walk, b) = (self.walk, self.b);
        require!(count > 0 && index.rank() == 0, "needs at least one branch and a scalar index");
        b.take_error()?;
        let branch = |index, is_certain| {
            let outer = walk.branch.replace(Some(Branch { index, count, is_certain }));
            let results = branch(index);
            walk.branch.set(outer);
            results
        };
        if let Ok(index) = index.evaluate(MAX_PREDICATE_ELEMENTS) {
            return branch(usize::try_from(index.get(0).int()).unwrap_or(usize::MAX).min(count - 1), true);
        }

        let regions = (0..count).map(|_| b.region()).collect_vec();
        let trace = |i: usize| walk.perhaps(|| walk.undoing(|| regions[i].build(|| branch(i, false))));
        let (traces, errors_if_run): (Vec<_>, Vec<_>) = (0..count).map(trace).unzip();
        b.resume_node(self.origin);
        if let Some(mut in_every_branch) = errors_if_run.into_iter().collect::<Option<Vec<_>>>() {
            walk.fail_if_run(in_every_branch.swap_remove(0))?;
        }
        let cells: IndexSet<_> = traces.iter().flat_map(|(_, changes)| changes.keys().copied()).collect();
        // What each branch gives: its results, then the cells that any branch writes.
        let mut outcomes = vec![];
        for (results, changes) in traces {
            let last_contents = cells.iter().map(|cell| changes.get(cell).copied().unwrap_or_else(|| walk.read(*cell)));
            outcomes.push(results?.into_iter().chain(last_contents).collect_vec());
        }
        require!(outcomes.iter().map(Vec::len).all_equal(), "has branches with different numbers of results");

        walk.separate_optionals(self.op.cx(), &mut outcomes);
        self.hoist_lone_constants(&mut outcomes, cells.len());

        // An item that is the same in all branches need not pass through them.
        let mut merged = outcomes[0].clone();
        let varying =
            (0..merged.len()).filter(|&i| outcomes.iter().any(|outcome| !outcome[i].is(merged[i]))).collect_vec();
        for &i in &varying {
            merged[i] = self.common_form(outcomes.iter().map(|outcome| outcome[i]));
        }
        for (region, outcome) in regions.iter().zip(&outcomes) {
            region.set_results(
                &region.build(|| varying.iter().flat_map(|&i| outcome[i].parts_in(merged[i], walk)).collect_vec()),
            );
        }
        let mut chosen = b.case(index, &regions).into_iter();
        for &i in &varying {
            merged[i] = merged[i].filled(walk, &mut |_| chosen.next().unwrap_or(index));
        }
        let contents = merged.split_off(merged.len() - cells.len());
        for (cell, item) in cells.into_iter().zip(contents) {
            walk.write(cell, item);
        }
        Ok(merged)
    }

    /// A shape that one branch gives for its gradient, where the others give a placeholder, stays a constant.
    fn hoist_lone_constants(self, outcomes: &mut [Vec<Item<'a>>], cells: usize) {
        for position in 0..outcomes[0].len() - cells {
            let given = outcomes.iter().map(|outcome| outcome[position]).filter(|item| !matches!(item, Item::Nothing));
            if let Ok(Item::Tensor(value)) = given.exactly_one()
                && let Some(constant) = Pushed::of(self.walk, value).constant_like(value)
            {
                for outcome in outcomes.iter_mut() {
                    outcome[position] = Item::Tensor(constant);
                }
            }
        }
    }

    /// The form that can stand for all the items; a failure of this op's if there is none.
    pub(super) fn common_form(self, items: impl Iterator<Item = Item<'a>> + Clone) -> Item<'a> {
        let causes = super::failures_in(items.clone());
        if !items.clone().filter_map(Item::tensor).map(Value::shape).all_equal() {
            self.walk.defer_size();
        }
        let error = match items.into_iter().try_fold(Item::Nothing, |form, item| form.common_form(item, self.walk)) {
            Ok(form) if causes.len() < 2 => return form,
            Ok(_) => None,
            Err(fault) => Some((self.op, fault.at(self.op))),
        };
        Item::Failed(self.walk.failures.borrow_mut().add(error, causes, false))
    }
}
