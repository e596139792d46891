//! Traces loops.
//!
//! What a loop must carry shows only in its body: which cells it writes, which lists get their shape there, and which
//! operands it passes on unchanged and so may be constants inside. The body is therefore traced under a guess, and
//! again until the guess holds. Each slot changes its mind a bounded number of times, and a loop's last guess seeds
//! its next trace, so that nested loops do not multiply the retries.

use super::counters::{Carried, most_iterations};
use super::state::{Changes, TOKEN, WITHIN_BOUNDS};
use super::stretching::Stretch;
use super::widening::Trend;
use super::{CellId, Interval, Item, Length, List, Walk};
use crate::fault::{Result, refuse, require};
use crate::node::Node;
use hlo::{Dim, Region, Value};
use itertools::Itertools;

/// After this many traces of a loop, bounds that still move are given up.
const PATIENCE: usize = 12;

#[derive(Clone, Default)]
pub struct Guess {
    /// The operands that the body passes on unchanged.
    invariant: Vec<usize>,
    written: Vec<CellId>,
}

/// An operand of the loop, or a cell that the loop writes.
pub(super) struct Slot<'a> {
    pub cell: Option<CellId>,
    pub initial: Item<'a>,
    /// `None` while the slot is taken to be invariant.
    pub form: Option<Item<'a>>,
    has_been_seen_to_vary: bool,
    /// For a counter, its values inside the body.
    bounds: Option<Interval>,
    /// The same in sizes, which may be symbolic.
    sizes: Option<(Dim, Dim)>,
    pub trend: Trend,
    pub stretch: Stretch,
}

impl<'a> Slot<'a> {
    /// The form before any iteration and also after the last, when a list may be longer than the body finds it.
    fn outer_form(&self, walk: &'a Walk<'a>) -> Option<Item<'a>> {
        Some(self.form?.map_lists(walk, &|list| List { most: list.most + self.trend.step(), ..list }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Condition,
    Body,
}

/// One trace of a condition or a body.
struct Trace<'a> {
    region: Region<'a>,
    /// One per slot.
    entering: Vec<Item<'a>>,
    results: Vec<Item<'a>>,
    changes: Changes<'a>,
}

type Body<'a, 'f> = &'f dyn Fn(&[Item<'a>]) -> Result<Vec<Item<'a>>>;

impl<'a> Node<'a> {
    /// `condition` gives a boolean scalar, followed by what the body and the loop's results are to see.
    pub fn repeat(self, initial: &[Item<'a>], condition: Body<'a, '_>, body: Body<'a, '_>) -> Result<Vec<Item<'a>>> {
        let runs_at_all = || self.holds_at_first(|| condition(initial));
        let mark = self.walk.failures.borrow().mark();
        // The test must see the cells as they are before the loop.
        let ((results, changes), error_if_run) =
            self.walk.perhaps(|| self.walk.undoing(|| self.build_loop(initial, condition, body)));
        let has_failures = results.is_err() || self.walk.failures.borrow().any_since(mark);
        if has_failures && runs_at_all() == Some(false) {
            // A body that never runs need not make sense.
            self.walk.failures.borrow_mut().forgive_since(mark);
            return Ok(condition(initial)?.split_off(1));
        }
        if let Some(error) = error_if_run
            && runs_at_all() == Some(true)
        {
            self.walk.fail_if_run(error)?;
        }
        for (cell, item) in changes {
            self.walk.write(cell, item);
        }
        results
    }

    fn build_loop(self, initial: &[Item<'a>], condition: Body<'a, '_>, body: Body<'a, '_>) -> Result<Vec<Item<'a>>> {
        if let Some(results) = self.settle(initial, condition, body)? {
            return Ok(results);
        }
        // XLA's conditions can only give a boolean. One that does more runs before the loop and after each iteration.
        let carried_test = |state: &[Item<'a>]| Ok([&state[..1], state].concat());
        match self.settle(&condition(initial)?, &carried_test, &|state| condition(&body(&state[1..])?))? {
            Some(results) => Ok(results[1..].to_vec()),
            None => refuse!("has a condition that cannot be lowered"),
        }
    }

    /// `None` if the condition does more than test.
    fn settle(
        self,
        initial: &[Item<'a>],
        condition: Body<'a, '_>,
        body: Body<'a, '_>,
    ) -> Result<Option<Vec<Item<'a>>>> {
        let walk = self.walk;
        let guess = walk.loop_guesses.borrow().get(&self.op).cloned().unwrap_or_default();
        let slot = |cell, initial| {
            let needs_token = cell == Some(TOKEN) && matches!(initial, Item::Nothing);
            let initial = if needs_token { Item::Tensor(self.b.after_all(&[])) } else { initial };
            Slot {
                cell,
                initial,
                form: Some(initial),
                has_been_seen_to_vary: false,
                bounds: None,
                sizes: None,
                trend: Trend::Steady,
                stretch: Stretch::default(),
            }
        };
        let mut slots = initial.iter().map(|&item| slot(None, item)).collect_vec();
        for &i in guess.invariant.iter().filter(|&&i| i < initial.len()) {
            slots[i].form = None;
        }
        slots.extend(
            guess.written.iter().filter(|&&cell| walk.is_alive(cell)).map(|&cell| slot(Some(cell), walk.read(cell))),
        );
        let mut traces = 0;
        loop {
            traces += 1;
            let deferred_sizes = walk.deferred_sizes.get();
            let mark = walk.failures.borrow().mark();
            let test = self.trace(&slots, Part::Condition, condition)?;
            let forwards = test.results.len() == initial.len() + 1
                && test.results[1..].iter().zip(&test.entering).all(|(x, y)| x.is(*y));
            if !forwards || test.changes.keys().any(|&cell| cell != TOKEN) {
                walk.failures.borrow_mut().forgive_since(mark);
                return Ok(None);
            }
            let step = self.trace(&slots, Part::Body, body)?;
            require!(
                step.results.len() == initial.len(),
                "has {} operands, but its body gives {} values",
                initial.len(),
                step.results.len()
            );
            let after = |slot: &Slot, i: usize| {
                slot.cell.map_or_else(
                    || step.results[i],
                    |cell| step.changes.get(&cell).copied().unwrap_or(step.entering[i]),
                )
            };
            let leaving = slots.iter().enumerate().map(|(i, slot)| after(slot, i)).collect_vec();

            let known: ir::Set<_> = slots.iter().filter_map(|slot| slot.cell).collect();
            let written = test.changes.keys().chain(step.changes.keys()).unique().filter(|cell| !known.contains(cell));
            let new_slots = written.map(|&cell| slot(Some(cell), walk.read(cell))).collect_vec();
            let has_failures = walk.failures.borrow().any_since(mark);
            let resizes = step.entering.iter().zip(&leaving).any(changes_length);
            walk.needs_bounds.set(walk.needs_bounds.get() || resizes);
            let wants_facts = has_failures
                || resizes
                || walk.deferred_sizes.get() > deferred_sizes
                || step.entering.iter().zip(&leaving).any(changes_shape);
            let carried = carried_tensors(&slots, &test, &step, &leaving);
            let iterations = self.iterations(&carried, &test);
            let is_patient = traces < PATIENCE;
            let mut revised = revise_invariants(&mut slots, &step.entering, &leaving, wants_facts);
            if (wants_facts && walk.needs_bounds.get())
                || slots.iter().any(|slot| slot.bounds.is_some() || slot.sizes.is_some())
            {
                let (count, predicate) = if is_patient { (iterations, test.results[0].tensor()) } else { (None, None) };
                revised |= self.revise_counters(&mut slots, &carried, count, predicate);
            }
            if revised {
                self.forget_steps(&mut slots);
            }
            // A failure may be due to the guess, so forms take none on until the rest has settled.
            if !revised && new_slots.is_empty() && !self.widen_forms(&mut slots, &leaving, iterations, is_patient) {
                let invariant = slots[..initial.len()].iter().positions(|slot| slot.form.is_none()).collect();
                let written = slots.iter().filter_map(|slot| slot.cell).collect();
                walk.loop_guesses.borrow_mut().insert(self.op, Guess { invariant, written });
                if let Some(count) = iterations {
                    step.region.runs_at_most(count);
                }
                let results = self.emit(&slots, &test, &step, &leaving)?;
                // A counter may be the limit of a later loop, as it is of this one's gradient.
                for (result, counter) in results.iter().zip(carried) {
                    if let (Item::Tensor(last), Some(counter), Some(count)) = (*result, counter, iterations)
                        && last.id() != counter.initial.id()
                    {
                        if let Some(bounds) = count.number().and_then(|count| counter.after(walk, count)) {
                            walk.assume(last, bounds);
                        }
                        if walk.b.has_open_sizes()
                            && let Some((least, most)) = counter.sizes_after(count)
                        {
                            last.assume_within(least, most);
                        }
                    }
                }
                return Ok(Some(results));
            }
            slots.extend(new_slots);
            walk.failures.borrow_mut().forgive_since(mark);
        }
    }

    fn trace(self, slots: &[Slot<'a>], part: Part, run: Body<'a, '_>) -> Result<Trace<'a>> {
        let (walk, region) = (self.walk, self.b.region());
        let enter = |slot: &Slot<'a>| {
            let form = if part == Part::Body { slot.form } else { slot.outer_form(walk) };
            let Some(form) = form else { return slot.initial };
            let item = form.filled(walk, &mut |shape| self.b.parameter(shape));
            if let (Part::Body, Item::Tensor(counter), Some(bounds)) = (part, item, slot.bounds) {
                walk.assume(counter, bounds);
            }
            if let (Part::Body, Item::Tensor(counter), Some((least, most))) = (part, item, slot.sizes) {
                counter.assume_within(least, most);
            }
            item
        };
        let entering = region.build(|| slots.iter().map(enter).collect_vec());
        let ((results, changes), _) = walk.undoing(|| {
            for (slot, &item) in slots.iter().zip(&entering) {
                if let Some(cell) = slot.cell {
                    walk.write(cell, item);
                }
            }
            let operands = slots.partition_point(|slot| slot.cell.is_none());
            let run = || {
                let mut results = run(&entering[..operands])?;
                if part == Part::Body {
                    for (result, slot) in results.iter_mut().zip(slots) {
                        *result = slot.accept(walk, *result);
                    }
                } else if let Some(Item::Tensor(goes_on)) = results.first_mut()
                    && slots.iter().any(|slot| slot.cell == Some(WITHIN_BOUNDS))
                {
                    // Once a size has been cut, the loop's own condition may never end it.
                    *goes_on = *goes_on & walk.within_bounds();
                }
                Ok::<_, crate::fault::Fault>(results)
            };
            walk.undoing(|| region.build(run))
        });
        self.b.resume_node(self.origin);
        Ok(Trace { region, entering, results: results?, changes })
    }

    /// The most iterations that the counters allow.
    fn iterations(self, carried: &[Option<Carried<'a>>], test: &Trace<'a>) -> Option<Dim> {
        let carried = carried.iter().flatten().copied().collect_vec();
        most_iterations(self.walk, test.results[0].tensor()?, &carried)
    }

    /// Updates the bounds of the counters inside the body, and says whether any changed.
    fn revise_counters(
        self,
        slots: &mut [Slot<'a>],
        carried: &[Option<Carried<'a>>],
        iterations: Option<Dim>,
        predicate: Option<Value<'a>>,
    ) -> bool {
        let mut changed = false;
        for (slot, carried) in slots.iter_mut().zip(carried) {
            let counted = carried.zip(iterations.map(|count| count.max(1) - 1));
            let bounds = counted.and_then(|(counter, count)| counter.after(self.walk, count.number()?));
            let sizes = counted.and_then(|(counter, count)| counter.sizes_after(count));
            let sizes = if bounds.is_some() || self.b.has_open_sizes() { sizes } else { None };
            let bounds = bounds.or_else(|| (*carried)?.admitted_by(predicate?));
            changed |= std::mem::replace(&mut slot.sizes, sizes) != sizes;
            changed |= std::mem::replace(&mut slot.bounds, bounds) != bounds;
        }
        changed
    }

    fn emit(
        self,
        slots: &[Slot<'a>],
        test: &Trace<'a>,
        step: &Trace<'a>,
        leaving: &[Item<'a>],
    ) -> Result<Vec<Item<'a>>> {
        let (walk, b) = (self.walk, self.b);
        walk.require_lowered(&test.results[..1])?;
        let Item::Tensor(predicate) = test.results[0] else { refuse!("has a condition that gives no tensor") };
        let parts = |items: &mut dyn Iterator<Item = Item<'a>>| -> Vec<Value<'a>> {
            slots
                .iter()
                .zip(items)
                .flat_map(|(slot, item)| slot.form.map_or(vec![], |form| item.parts_in(form, walk)))
                .collect()
        };
        test.region.set_results(&[predicate]);
        step.region.set_results(&step.region.build(|| parts(&mut leaving.iter().copied())));
        let mut finals =
            b.while_regions(&parts(&mut slots.iter().map(|slot| slot.initial)), test.region, step.region).into_iter();

        let mut results = vec![];
        for ((slot, entering), leaving) in slots.iter().zip(&step.entering).zip(leaving) {
            let last = slot
                .outer_form(walk)
                .map_or(slot.initial, |form| form.filled(walk, &mut |_| finals.next().unwrap_or(predicate)));
            match (slot.cell, leaving.is(*entering) && !matches!(last, Item::Failed(_))) {
                (None, is_unchanged) => {
                    results.push(if is_unchanged { slot.initial } else { with_known_length(walk, last)? })
                }
                (Some(cell), false) => walk.write(cell, with_known_length(walk, last)?),
                // Later transfers must wait for those of the condition.
                (Some(TOKEN), true) if test.changes.contains_key(&TOKEN) => walk.write(TOKEN, last),
                (Some(_), true) => {}
            }
        }
        Ok(results)
    }
}

fn changes_length<'a>((entering, leaving): (&Item<'a>, &Item<'a>)) -> bool {
    entering.lists().iter().zip(leaving.lists()).any(|(before, after)| !before.length.is(after.length))
}

fn changes_shape<'a>((entering, leaving): (&Item<'a>, &Item<'a>)) -> bool {
    entering.tensor().zip(leaving.tensor()).is_some_and(|(before, after)| before.shape() != after.shape())
}

/// For each slot, the tensor that it carries, if it does.
fn carried_tensors<'a>(
    slots: &[Slot<'a>],
    test: &Trace<'a>,
    step: &Trace<'a>,
    leaving: &[Item<'a>],
) -> Vec<Option<Carried<'a>>> {
    let carried = |(i, slot): (usize, &Slot<'a>)| {
        slot.form?;
        Some(Carried {
            initial: slot.initial.tensor()?,
            tested: test.entering[i].tensor()?,
            entering: step.entering[i].tensor()?,
            leaving: leaving[i].tensor()?,
        })
    };
    slots.iter().enumerate().map(carried).collect()
}

/// Updates which slots are taken to be invariant, and says whether any changed. A slot that turns out to be invariant
/// is worth another trace only if constants are wanted: something failed, or a list needs a bound.
fn revise_invariants<'a>(
    slots: &mut [Slot<'a>],
    entering: &[Item<'a>],
    leaving: &[Item<'a>],
    wants_constants: bool,
) -> bool {
    let mut changed = false;
    for ((slot, entering), leaving) in slots.iter_mut().zip(entering).zip(leaving) {
        match (slot.form, leaving.is(*entering)) {
            (None, false) => (slot.form, slot.has_been_seen_to_vary) = (Some(slot.initial), true),
            (Some(Item::Tensor(_) | Item::List(_) | Item::Alternatives(_)), true)
                if wants_constants && !slot.has_been_seen_to_vary =>
            {
                slot.form = None
            }
            _ => continue,
        }
        changed = true;
    }
    changed
}

/// A list that a loop has filled keeps a static length if the loop's trip count is constant.
fn with_known_length<'a>(walk: &'a Walk<'a>, mut item: Item<'a>) -> Result<Item<'a>> {
    const MAX_ELEMENTS: usize = 1 << 14;
    if let Item::Alternatives(each) = item {
        return Ok(each.with_items(walk, each.items.iter().map(|&item| with_known_length(walk, item)).try_collect()?));
    }
    if let Item::List(list) = &mut item
        && let Length::Dynamic(length) = list.length
        && let Ok(length) = length.evaluate(MAX_ELEMENTS)
    {
        let length = length.get(0).int() as i64;
        require!(
            length >= 0 && walk.b.at_most(length, list.slots),
            "leaves {length} elements in a list that has room for {}",
            list.slots;
            "give the list a larger maximum size"
        );
        list.length = Length::Static(length.into());
    }
    Ok(item)
}
