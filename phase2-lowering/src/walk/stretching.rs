//! Finds room for a tensor whose size changes from one iteration of a loop to the next.
//!
//! Its form has a size that is given at run time, up to a bound. If the body exceeds that bound twice, it is taken to
//! add as much in each iteration, and is traced again with room for all of them, where it must add just that much. In a
//! loop with no known count, `--max-size` gives the room, and the body checks that it is enough.

use super::loops::Slot;
use super::{Item, Walk};
use crate::fault::Fault;
use crate::node::Node;
use hlo::{Dim, Value};
use itertools::{Itertools, izip};

/// A size that follows another's may need a second guess. One that needs more grows too fast.
const MOST_GUESSES: usize = 3;

/// How the room for a tensor has changed from trace to trace.
#[derive(Clone, Default)]
pub struct Stretch {
    has_grown: bool,
    guesses: usize,
    /// What each iteration is taken to add along each axis, and how many there are.
    steps: Option<(Vec<Dim>, Dim)>,
    /// The axes whose room is `--max-size`.
    pub capped: Vec<usize>,
}

impl<'a> Node<'a> {
    /// The next form of a slot that holds a tensor, given one that also fits what the body gives.
    pub(super) fn stretched(
        self,
        slot: &mut Slot<'a>,
        form: Value<'a>,
        wider: Value<'a>,
        iterations: Option<Dim>,
    ) -> Item<'a> {
        let (stretch, before) = (&mut slot.stretch, form.stored().dims());
        let mut rooms = wider.stored().dims().to_vec();
        for &axis in &stretch.capped {
            rooms[axis] = before[axis];
        }
        let added = izip!(&rooms, before).map(|(&after, &before)| after - before).collect_vec();
        let growing = added.iter().positions(|&step| step != 0).collect_vec();
        if growing.is_empty()
            || stretch.steps.as_ref().is_some_and(|(steps, count)| *steps == added && iterations == Some(*count))
        {
            rooms = before.to_vec();
        } else if !stretch.has_grown || stretch.steps.is_some() {
            (stretch.has_grown, stretch.steps) = (true, None);
        } else if let Some(count) = iterations
            && stretch.guesses < MOST_GUESSES
        {
            for &axis in &growing {
                rooms[axis] = before[axis] + added[axis] * (count.max(1) - 1);
            }
            (stretch.guesses, stretch.steps) = (stretch.guesses + 1, Some((added, count)));
        } else if let (Some(limit), Some(initial), None) =
            (self.walk.options.max_size(), slot.initial.tensor(), slot.cell)
        {
            for &axis in &growing {
                rooms[axis] = initial.stored().dim(axis).max(limit);
            }
            stretch.capped.extend(growing);
        } else {
            let fault = Fault::Cause(
                format!("turns a {} into a larger one in each iteration, with no bound", form.shape()),
                Some(
                    "give the loop `maximum_iterations`, or off the TPU give the most that a size can be with --max-size",
                ),
            );
            return Item::Failed(self.walk.failures.borrow_mut().add(
                Some((self.op, fault.at(self.op))),
                vec![],
                false,
            ));
        }
        let next = self.with_rooms(wider, &rooms);
        Item::Tensor(if next.shape() == form.shape() { form } else { next })
    }

    fn with_rooms(self, form: Value<'a>, rooms: &[Dim]) -> Value<'a> {
        let size = |(&dim, &room): (&Dim, &Dim)| if dim.is_pending() { Dim::pending(self.b, room) } else { dim };
        self.b.zeros(form.element(), &izip!(form.dims(), rooms).map(size).collect_vec())
    }
}

impl<'a> Slot<'a> {
    /// What the body gives for this slot, as the loop takes it.
    pub(super) fn accept(&self, walk: &Walk<'a>, leaving: Item<'a>) -> Item<'a> {
        let (Some(Item::Tensor(form)), Item::Tensor(value)) = (self.form, leaving) else { return leaving };
        if form.is_static() || form.rank() != value.rank() {
            return leaving;
        }
        for &axis in &self.stretch.capped {
            walk.cut(value.dim(axis), form.stored().dim(axis));
        }
        // Two inputs whose sizes meet in a loop's state are taken to agree, which spares the state its padding.
        let size = |(&own, &entering): (&Dim, &Dim)| {
            if own.is_made_of_plain_symbols() && entering.is_made_of_plain_symbols() { entering } else { own }
        };
        Item::Tensor(value.conformed(&izip!(value.dims(), form.dims()).map(size).collect_vec()))
    }
}
