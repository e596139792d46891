//! Runs the part of a loop that one result depends on, so that a counter is constant even if the loop's data is not.

use super::{Evaluated, Evaluator};
use crate::{Id, Literal, Op};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use std::rc::Rc;

pub(super) struct Slice {
    pub owner: Id,
    /// Positions in the loop's state, beginning with that of the result.
    pub slots: Vec<usize>,
}

impl Evaluator<'_> {
    /// `None` unless `id` is a result of a loop.
    pub(super) fn loop_slice(&mut self, id: Id) -> Option<Rc<Slice>> {
        let graph = self.graph;
        let owner = if let Op::ExtraResult = graph[id].op { graph[id].operands[0] } else { id };
        let Op::While(regions) = graph[owner].op else { return None };
        let [condition, body] = regions.map(|region| &graph.regions[region]);
        let slice = || {
            let mut slots = vec![];
            // Whatever was made before the first parameter is outside the loop.
            let first = condition.parameters[0].min(body.parameters[0]);
            let (mut seen, mut pending) =
                (FxHashSet::default(), vec![condition.results[0], body.parameters[id.index() - owner.index()]]);
            while let Some(value) = pending.pop() {
                if value < first || !seen.insert(value) {
                    continue;
                }
                if let Some(slot) =
                    [condition, body].iter().find_map(|region| region.parameters.binary_search(&value).ok())
                {
                    slots.push(slot);
                    pending.push(body.results[slot]);
                }
                pending.extend(&graph[value].operands);
                pending.extend(graph[value].op.regions().iter().flat_map(|&region| &graph.regions[region].results));
            }
            Rc::new(Slice { owner, slots: slots.into_iter().unique().collect() })
        };
        Some(self.known.loop_slices.entry(id).or_insert_with(slice).clone())
    }

    pub(super) fn run_loop(&mut self, slice: &Slice, initial: &[Literal]) -> Evaluated<Literal> {
        let (regions, mut state) = (self.graph[slice.owner].op.regions(), initial.to_vec());
        let [condition, body] = [0, 1].map(|i| &self.graph.regions[regions[i]]);
        let pick = |ids: &[Id]| slice.slots.iter().map(|&slot| ids[slot]).collect_vec();
        let (tested, entering, leaving) = (pick(&condition.parameters), pick(&body.parameters), pick(&body.results));
        while self.run_region(regions[0], tested.iter().copied().zip(state.clone()), &condition.results)?[0]
            .get(0)
            .int()
            != 0
        {
            state = self.run_region(regions[1], entering.iter().copied().zip(state), &leaving)?;
        }
        Ok(state.swap_remove(0))
    }
}
