//! Bounds the number of a loop's iterations.
//!
//! A counter is an integer to which each iteration adds the same constant. If the loop goes on only while a counter is
//! short of a limit, then its start, its step and the limit bound the iterations, whatever else the condition asks.
//! That number in turn bounds every counter.

use super::Walk;
use super::intervals::{Interval, MAX_BOUND, is_integer_scalar, known_integer};
use hlo::{Binary, Definition, Dim, Direction, Value};

/// The most parts of a condition, and terms of a sum, that are looked at.
const MAX_TERMS: usize = 32;

/// A tensor that a loop carries.
#[derive(Clone, Copy)]
pub struct Carried<'a> {
    pub initial: Value<'a>,
    /// As the condition sees it.
    pub tested: Value<'a>,
    pub entering: Value<'a>,
    pub leaving: Value<'a>,
}

impl<'a> Carried<'a> {
    /// What each iteration adds, if this is a counter.
    fn step(self) -> Option<i128> {
        if is_integer_scalar(self.entering) { offset(self.leaving, self.entering) } else { None }
    }

    /// The least and the greatest value of a counter that rises, after at most `iterations`.
    pub fn sizes_after(self, iterations: Dim) -> Option<(Dim, Dim)> {
        let (step, start) = (i64::try_from(self.step()?).ok().filter(|&step| step > 0)?, self.initial.as_sizes()?[0]);
        Some((start, start.bound()? + iterations * step))
    }

    /// The values of a counter after at most `iterations`.
    pub fn after(self, walk: &Walk<'a>, iterations: i64) -> Option<Interval> {
        let added = Interval::new(0, iterations).times(self.step()?);
        let values = walk.interval(self.initial).plus(added);
        if values.fits(self.initial.element()) { Some(values) } else { None }
    }

    /// The values that an integer has in the body, wherever it starts, if the condition keeps it below a constant.
    pub fn admitted_by(self, predicate: Value<'a>) -> Option<Interval> {
        let limit = |Below { low, high, gap }: Below<'a>| {
            if is_integer_scalar(low) && low.id() == self.tested.id() { Some(known_integer(high)? - gap) } else { None }
        };
        let most = requirements(predicate).into_iter().filter_map(limit).min()?;
        Some(Interval { most, ..Interval::of_type(self.tested.element()) })
    }
}

/// The most iterations of a loop that goes on while `predicate` holds.
pub fn most_iterations<'a>(walk: &Walk<'a>, predicate: Value<'a>, carried: &[Carried<'a>]) -> Option<Dim> {
    let (mut bounds, mut symbolic) = (vec![], vec![]);
    for Below { low, high, gap } in requirements(predicate) {
        let outside = |value: Value<'a>| {
            let unchanged = carried.iter().find(|each| each.tested.id() == value.id() && each.step() == Some(0));
            unchanged.map_or(value, |each| each.initial)
        };
        for counter in carried.iter().filter(|each| is_integer_scalar(each.tested)) {
            let Some(step) = counter.step().filter(|&step| step != 0) else { continue };
            let (moving, fixed) = if step > 0 { (low, high) } else { (high, low) };
            let Some(offset) = offset(moving, counter.tested) else { continue };
            let start = walk.interval(counter.initial).plus(Interval::new(offset, offset));
            let limit = walk.interval(outside(fixed));
            if walk.b.has_open_sizes() {
                symbolic.extend(symbolic_count(counter.initial, outside(fixed), [offset, gap, step]));
            }
            let distance = if step > 0 { limit.most - start.least } else { start.most - limit.least };
            let iterations = (distance - gap).div_euclid(step.abs()) + 1;
            // A counter that wraps around may never get to its limit.
            let past_limit = if step > 0 { limit.most - gap + step } else { limit.least + gap + step };
            if start.union(Interval::new(past_limit, past_limit)).fits(moving.element()) {
                bounds.extend(Interval::new(0, iterations).as_bound());
            }
        }
    }
    bounds.into_iter().min().map(Dim::from).or_else(|| symbolic.into_iter().reduce(Dim::min))
}

/// The most steps from a start to a limit, either of which may be computed from the sizes of tensors.
fn symbolic_count(start: Value, limit: Value, numbers: [i128; 3]) -> Option<Dim> {
    let [offset, gap, step] = numbers.map(|number| i32::try_from(number).ok().map(i64::from));
    let (start, limit, step) = (start.as_sizes()?[0] + offset?, limit.as_sizes()?[0], step?);
    let distance = (limit - start) * step.signum();
    let count = ((distance - gap?) / step.abs() + 1).max(0);
    count.bound().filter(|count| !count.known_ge(MAX_BOUND + 1))
}

/// Says that `low + gap <= high`.
struct Below<'a> {
    low: Value<'a>,
    high: Value<'a>,
    gap: i128,
}

/// Comparisons that all hold if `predicate` does.
fn requirements(predicate: Value) -> Vec<Below> {
    let (mut found, mut pending) = (vec![], vec![(predicate, true)]);
    for _ in 0..MAX_TERMS {
        let Some((value, holds)) = pending.pop() else { break };
        match (value.definition(), holds) {
            (Definition::Binary(Binary::And, x, y), true) | (Definition::Binary(Binary::Or, x, y), false) => {
                pending.extend([(x, holds), (y, holds)]);
            }
            (Definition::Not(x), _) => pending.push((x, !holds)),
            // AutoGraph writes the condition of a loop with a `break` as a conditional.
            (Definition::OnlyIfZero(index), true) => {
                if let Definition::Convert(x) = index.definition()
                    && x.element() == hlo::Element::Pred
                {
                    pending.push((x, false));
                }
            }
            (Definition::Compare(direction, x, y), _) => match (direction, holds) {
                (Direction::Lt, true) | (Direction::Ge, false) => found.push(Below { low: x, high: y, gap: 1 }),
                (Direction::Le, true) | (Direction::Gt, false) => found.push(Below { low: x, high: y, gap: 0 }),
                (Direction::Gt, true) | (Direction::Le, false) => found.push(Below { low: y, high: x, gap: 1 }),
                (Direction::Ge, true) | (Direction::Lt, false) => found.push(Below { low: y, high: x, gap: 0 }),
                _ => {}
            },
            _ => {}
        }
    }
    found
}

/// `value - base`, if the value is made by adding constants to the base.
fn offset<'a>(mut value: Value<'a>, base: Value<'a>) -> Option<i128> {
    let mut total = 0;
    for _ in 0..MAX_TERMS {
        if value.id() == base.id() {
            return Some(total);
        }
        let (rest, term) = match value.definition() {
            _ if !is_integer_scalar(value) => return None,
            Definition::Binary(Binary::Add, x, y) => match known_integer(y) {
                Some(term) => (x, term),
                None => (y, known_integer(x)?),
            },
            Definition::Binary(Binary::Sub, x, y) => (x, -known_integer(y)?),
            _ => return None,
        };
        (value, total) = (rest, total + term);
    }
    None
}
