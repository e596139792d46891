//! Regions, and the loops and branches that own them.

use super::{Builder, Value, shapes_of};
use crate::error::ensure;
use crate::program::{Body, RegionId};
use crate::{Element, Id, Op, Result, Shape, Size};
use itertools::Itertools;

/// The body of a loop, a branch or a reduction.
#[derive(Clone, Copy)]
pub struct Region<'b> {
    pub(super) b: &'b Builder,
    pub(super) id: RegionId,
}

impl Builder {
    /// A region that may read any value made before it in the enclosing regions.
    pub fn region(&self) -> Region<'_> {
        self.new_region(false)
    }

    /// A region from scalars to scalars, for a reduction, a sort or a scatter.
    pub fn computation<'b>(
        &'b self,
        parameters: &[Element],
        body: impl FnOnce(&[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Region<'b> {
        let region = self.new_region(true);
        region.set_results(
            &region.build(|| {
                body(&parameters.iter().map(|&element| self.parameter(&Shape::scalar(element))).collect_vec())
            }),
        );
        region
    }

    /// Runs `body` on the state for as long as `condition` holds.
    pub fn while_loop<'b, const N: usize>(
        &'b self,
        initial: [Value<'b>; N],
        condition: impl FnOnce([Value<'b>; N]) -> Value<'b>,
        body: impl FnOnce([Value<'b>; N]) -> [Value<'b>; N],
    ) -> [Value<'b>; N] {
        let results =
            self.while_loop_of(&initial, |state| condition(leading(state)), |state| body(leading(state)).into());
        leading(&results)
    }

    /// [`while_loop`](Self::while_loop) over any number of values.
    pub fn while_loop_of<'b>(
        &'b self,
        initial: &[Value<'b>],
        condition: impl FnOnce(&[Value<'b>]) -> Value<'b>,
        body: impl FnOnce(&[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let [condition, body] = self.loop_regions(initial, condition, body);
        self.while_regions(initial, condition, body)
    }

    fn loop_regions<'b>(
        &'b self,
        initial: &[Value<'b>],
        condition: impl FnOnce(&[Value<'b>]) -> Value<'b>,
        body: impl FnOnce(&[Value<'b>]) -> Vec<Value<'b>>,
    ) -> [Region<'b>; 2] {
        let state = || initial.iter().map(|value| self.parameter(value.shape())).collect_vec();
        let regions = [self.region(), self.region()];
        regions[0].set_results(&[regions[0].build(|| condition(&state()))]);
        regions[1].set_results(&regions[1].build(|| Self::conformed_to(&body(&state()), initial)));
        regions
    }

    /// Each value in the shape of its counterpart, which the program assumes that it has.
    pub fn conformed_to<'b>(values: &[Value<'b>], counterparts: &[Value<'b>]) -> Vec<Value<'b>> {
        let mut values = values.to_vec();
        for (value, like) in values.iter_mut().zip(counterparts) {
            *value = value.conformed(like.dims());
        }
        values
    }

    /// Runs `body` for each 32-bit index below `count`.
    pub fn for_loop<'b, const N: usize>(
        &'b self,
        count: impl Size,
        initial: [Value<'b>; N],
        body: impl FnOnce(Value<'b>, [Value<'b>; N]) -> [Value<'b>; N],
    ) -> [Value<'b>; N] {
        let count = count.dim();
        if count.known_le(0) {
            return initial;
        }
        let all = [&initial[..], &[self.scalar(Element::S32, 0)]].concat();
        let step = |state: &[Value<'b>]| [&body(state[N], leading(state))[..], &[state[N] + 1]].concat();
        let [condition, body] = self.loop_regions(&all, |state| state[N].lt(count), step);
        body.runs_at_most(count);
        leading(&self.while_regions(&all, condition, body))
    }

    /// A loop from regions that are already built. Both take the carried values, which the body also gives.
    pub fn while_regions<'b>(
        &'b self,
        initial: &[Value<'b>],
        condition: Region<'b>,
        body: Region<'b>,
    ) -> Vec<Value<'b>> {
        self.checked_many(initial.len(), || {
            let state = initial.iter().map(|value| value.stored().shape().clone()).collect_vec();
            condition.check("loop condition", &state, &[Shape::scalar(Element::Pred)])?;
            body.check("loop body", &state, &state)?;
            self.push_many(Op::While([condition.id, body.id]), initial, &shapes_of(initial))
        })
    }

    /// Runs the branch that `index` selects, or the last one if it is out of range. Gives its results as they are stored.
    pub fn case<'b>(&'b self, index: Value<'b>, branches: &[Region<'b>]) -> Vec<Value<'b>> {
        let results = branches.first().map_or(vec![], |branch| branch.signature().1);
        self.checked_many(results.len(), || {
            ensure!(!branches.is_empty(), "a choice needs at least one branch");
            let is_index = index.shape() == &Shape::scalar(Element::S32);
            ensure!(is_index, "a branch index must be a tensor<i32>, not {}", index.shape());
            branches.iter().try_for_each(|branch| branch.check("branch", &[], &results))?;
            self.push_many(Op::Case(branches.iter().map(|branch| branch.id).collect()), &[index], &results)
        })
    }

    /// The same values, but XLA moves no computation across this point.
    pub fn optimization_barrier<'b>(&'b self, values: &[Value<'b>]) -> Vec<Value<'b>> {
        self.checked_many(values.len(), || self.push_many(Op::OptimizationBarrier, values, &shapes_of(values)))
    }

    fn new_region(&self, isolated: bool) -> Region<'_> {
        let regions = &mut self.graph.borrow_mut().regions;
        regions.push(Body {
            isolated: isolated || regions[self.region.get()].isolated,
            outer: self.region.get(),
            ..Body::default()
        });
        Region { b: self, id: regions.len() - 1 }
    }
}

impl<'b> Region<'b> {
    /// Directs what `build` makes into this region. May be repeated until an instruction owns the region.
    pub fn build<T>(self, build: impl FnOnce() -> T) -> T {
        let outer = self.b.region.replace(self.id);
        let built = build();
        self.b.region.set(outer);
        built
    }

    /// Ends the region with the values that it gives.
    pub fn set_results(self, results: &[Value<'b>]) {
        match self.build(|| self.b.reach(results)) {
            Ok(results) => self.b.graph.borrow_mut().regions[self.id].results = results.to_vec(),
            Err(error) => {
                self.b.fail(error);
            }
        }
    }

    pub(super) fn results(self) -> Vec<Value<'b>> {
        self.b.graph.borrow().regions[self.id].results.iter().map(|&id| self.b.value(id)).collect()
    }

    fn signature(self) -> (Vec<Shape>, Vec<Shape>) {
        let body = &self.b.graph.borrow().regions[self.id];
        let shapes = |ids: &[Id]| ids.iter().map(|&id| self.b.value(id).shape().clone()).collect();
        (shapes(&body.parameters), shapes(&body.results))
    }

    pub(super) fn check(self, role: &str, parameters: &[Shape], results: &[Shape]) -> Result<()> {
        let (taken, given) = self.signature();
        for (verb, actual, expected) in [("takes", &taken, parameters), ("gives", &given, results)] {
            let list = |shapes: &[Shape]| shapes.iter().join(", ");
            ensure!(actual == expected, "the {role} {verb} ({}) where ({}) is needed", list(actual), list(expected));
        }
        Ok(())
    }
}

fn leading<'b, const N: usize>(values: &[Value<'b>]) -> [Value<'b>; N] {
    std::array::from_fn(|i| values[i])
}
