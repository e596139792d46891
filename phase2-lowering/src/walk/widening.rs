//! Makes the forms of a loop's slots fit what its body gives.
//!
//! A list's greatest length may grow once, as when the body writes at a counter. If it grows again, the body is taken
//! to add that much in each iteration, and is traced once more as the last iteration. A body's effect on greatest
//! lengths is made of sums with constants and of maxima, so it is convex: if the first and the last iteration add no
//! more than the step, none does.

use super::intervals::MAX_BOUND;
use super::loops::Slot;
use super::{Growth, Item, List, Pushed};
use crate::fault::Fault;
use crate::node::Node;
use hlo::Dim;

/// How the greatest length of a list has changed from trace to trace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trend {
    Steady,
    GrewOnce,
    /// The form is that of the last iteration.
    Linear {
        after_first: Dim,
        step: Dim,
    },
}

impl Trend {
    /// What the last iteration may add to the form's greatest length.
    pub fn step(self) -> Dim {
        if let Self::Linear { step, .. } = self { step } else { Dim::ZERO }
    }
}

impl<'a> Node<'a> {
    /// Says whether any form had to change. Unless `is_patient`, gives up on bounds that keep moving.
    pub(super) fn widen_forms(
        self,
        slots: &mut [Slot<'a>],
        leaving: &[Item<'a>],
        iterations: Option<Dim>,
        is_patient: bool,
    ) -> bool {
        let (mut changed, mut changed_room) = (false, false);
        let mut growing = vec![];
        for (index, (slot, &item)) in slots.iter_mut().zip(leaving).enumerate() {
            let Some(form) = slot.form else { continue };
            let mut wider = self.common_form([form, item].into_iter());
            if let (Some(before), Some(after)) = (greatest_length(form), greatest_length(wider)) {
                let is_free = form.lists().iter().all(|list| list.growth == Growth::Free);
                if !after.known_le(before) && slot.trend == Trend::Steady {
                    slot.trend = Trend::GrewOnce;
                } else if !after.known_le(before) && is_free {
                    wider = wider.map_lists(self.walk, &|list| List { most: before, ..list });
                    growing.push((index, after - before));
                }
                if !is_patient && !have_same_facts(form, wider) {
                    let vague = |list| List { pushed: Pushed::Anything, pushed_lengths: Pushed::Anything, ..list };
                    wider = wider.map_lists(self.walk, &vague);
                }
                changed |= !have_same_facts(form, wider);
                changed_room |= !wider.is(form);
            } else {
                if let (Item::Tensor(form), Item::Tensor(fitting)) = (form, wider)
                    && !fitting.is(form)
                {
                    let was_capped = slot.stretch.capped.len();
                    wider = self.stretched(slot, form, fitting, iterations);
                    changed |= slot.stretch.capped.len() > was_capped;
                }
                changed |= !matches!(form, Item::Failed(_)) && !wider.is(form);
            }
            slot.form = Some(wider);
        }
        if changed {
            self.forget_steps(slots);
            return true;
        }
        for (index, added) in growing {
            if !added.known_le(slots[index].trend.step()) {
                self.extrapolate(&mut slots[index], added, iterations);
                changed_room = true;
            }
        }
        changed_room
    }

    /// Gives a list room to grow by `step` in each iteration.
    fn extrapolate(self, slot: &mut Slot<'a>, step: Dim, iterations: Option<Dim>) {
        let Some((form, most)) = slot.form.zip(slot.form.and_then(greatest_length)) else { return };
        // With no count, `push` checks that the room is enough.
        let allowed = self.walk.options.max_size().map(|limit| (most + step).max(limit));
        let room = iterations.map(|count| step * (count.max(2) - 1) + most).or(allowed);
        slot.form = Some(match room {
            Some(room) if !room.known_ge(MAX_BOUND + 1) && slot.trend == Trend::GrewOnce => {
                slot.trend = Trend::Linear { after_first: most, step };
                form.map_lists(self.walk, &|list| List { most: room - step, ..list.with_room(room) })
            }
            _ => {
                let fault = Fault::Cause(
                    format!(
                        "grows a list, and nothing known at compile time keeps it to {MAX_BOUND} elements or fewer"
                    ),
                    Some(
                        "give the loop `maximum_iterations`, or the list a fixed size, or off the TPU its greatest length with --max-size",
                    ),
                );
                Item::Failed(self.walk.failures.borrow_mut().add(Some((self.op, fault.at(self.op))), vec![], false))
            }
        });
    }

    /// Steps hold only for the facts that they were measured under.
    pub(super) fn forget_steps(self, slots: &mut [Slot<'a>]) {
        for slot in slots {
            if let Trend::Linear { after_first, .. } = slot.trend {
                slot.form = slot.form.map(|form| form.map_lists(self.walk, &|list| List { most: after_first, ..list }));
                slot.trend = Trend::GrewOnce;
            }
        }
    }
}

fn greatest_length(item: Item) -> Option<Dim> {
    item.lists().into_iter().map(List::greatest_length).reduce(Dim::max)
}

fn have_same_facts<'a>(a: Item<'a>, b: Item<'a>) -> bool {
    let (a, b) = (a.lists(), b.lists());
    a.len() == b.len() && a.into_iter().zip(b).all(|(a, b)| a.has_facts_of(b))
}
