//! Non-max suppression: take the best box that is left, discard those that overlap it, and repeat.
//!
//! No method here compares all boxes with each other, and each stops once it has enough. Sizes must not depend on
//! data. A score of [`GONE`] marks a box that is no candidate, and of equal scores the first wins.

use super::indexed::{element, with_element, with_elements};
use hlo::Element::{F32, Pred, S32};
use hlo::{Dim, Direction, Order, Span, Value, dims};

/// The score of a box that cannot be picked.
pub const GONE: f64 = f64::NEG_INFINITY;

/// How many candidates [`hard`] settles at once.
const BLOCK: i64 = 128;

/// Boxes, as the least and the greatest coordinate along each of two axes.
#[derive(Clone, Copy)]
pub struct Boxes<'a> {
    low: [Value<'a>; 2],
    high: [Value<'a>; 2],
}

impl<'a> Boxes<'a> {
    /// From any two opposite corners, in a last axis of size four.
    pub fn new(corners: Value<'a>) -> Self {
        let [y1, x1, y2, x2] = [0, 1, 2, 3].map(|i| corners.at(corners.rank() - 1, i));
        Self { low: [y1.min(y2), x1.min(x2)], high: [y1.max(y2), x1.max(x2)] }
    }

    /// Rearranges all coordinates alike.
    pub fn map(self, rearrange: impl Fn(Value<'a>) -> Value<'a>) -> Self {
        Self { low: self.low.map(&rearrange), high: self.high.map(&rearrange) }
    }

    fn area(self) -> Value<'a> {
        (self.high[0] - self.low[0]) * (self.high[1] - self.low[1])
    }

    /// The area of the intersection over that of the union, and 0 for an empty box.
    pub fn overlap(self, other: Self) -> Value<'a> {
        let [height, width] = [0, 1].map(|i| (self.high[i].min(other.high[i]) - self.low[i].max(other.low[i])).max(0));
        let shared = height * width;
        shared.gt(0).select(shared / (self.area() + other.area() - shared), 0)
    }

    /// How much each of a vector of boxes overlaps one of them.
    fn overlap_with(self, position: Value<'a>) -> Value<'a> {
        self.overlap(self.map(|coordinate| element(coordinate, position)))
    }
}

/// The boxes that were picked, best first. The vectors hold zeros from `count` on.
pub struct Picked<'a> {
    pub positions: Value<'a>,
    pub scores: Value<'a>,
    pub count: Value<'a>,
}

/// How many boxes to pick.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub count: Value<'a>,
    /// The most that `count` can be.
    pub room: Dim,
}

/// Two plain reductions, which XLA runs faster than one over pairs.
fn first_position_of<'a>(x: Value<'a>, wanted: Value<'a>) -> Value<'a> {
    x.eq(wanted).select(x.indices(0), i64::from(i32::MAX)).reduce_min(&[0])
}

/// The `count` best scores and their positions, in the form that XLA replaces by a partial sort.
fn best_few(scores: Value, count: i64) -> [Value; 2] {
    let b = scores.builder();
    let is_better = b.computation(&[F32, F32, S32, S32], |p| vec![p[0].compare_in(Order::Total, Direction::Gt, p[1])]);
    let sorted = b.sort(&[scores, scores.indices(0)], 0, is_better);
    [sorted[0], sorted[1]].map(|x| x.slice_axis(0, Span::new(0, count)))
}

/// Picks each box that no better picked box suppresses. For two vectors of positions, `suppressed_by` gives a matrix
/// that says whether each of the first is suppressed by each of the second.
///
/// A round takes the best block of candidates, compares it with the boxes picked so far, and then with itself.
pub fn hard<'a>(
    scores: Value<'a>,
    limit: Limit<'a>,
    suppressed_by: impl Fn(Value<'a>, Value<'a>) -> Value<'a>,
) -> Picked<'a> {
    let b = scores.builder();
    let block = scores.dim(0).number().map_or(BLOCK, |count| count.min(BLOCK));
    // The sort would tell the two zeros apart.
    let left = scores.unless(scores.eq(0), 0).resize(b.scalar(F32, GONE), &[scores.dim(0).max(block)]);
    let round = |[left, picked, count]: [Value<'a>; 3]| {
        let [best, candidates] = best_few(left, block);
        let against_picked = |[survives, start]: [Value<'a>; 2]| {
            let hits = suppressed_by(candidates, picked.dynamic_slice_axis(0, start, block));
            [survives & !(hits & hits.indices(1).lt(count - start)).reduce_max(&[1]), start + block]
        };
        let [survives, _] =
            b.while_loop([best.gt(GONE), b.scalar(S32, 0)], |[_, start]| start.lt(count), against_picked);
        let is_kept = kept_within_block(survives, suppressed_by(candidates, candidates));
        let slots = count + is_kept.convert(S32).scan(0, false, 0.0, |x, y| x + y) - 1;
        let is_kept = is_kept & slots.lt(limit.count);
        [
            with_elements(left, candidates, best.full_like(GONE)),
            with_elements(picked, is_kept.select(slots, -1), candidates),
            count + is_kept.convert(S32).sum(&[0]),
        ]
    };
    let start = [left, b.zeros(S32, &[limit.room + block]), b.scalar(S32, 0)];
    let goes_on = |[left, _, count]: [Value<'a>; 3]| count.lt(limit.count) & left.reduce_max(&[0]).gt(GONE);
    let [_, positions, count] = b.while_loop(start, goes_on, round);
    Picked { positions, scores: positions.indices(0).lt(count).select(scores.take(positions, 0, 0), 0), count }
}

/// A candidate is kept unless a kept one before it suppresses it. Each pass gets at least one more candidate right,
/// and a few passes usually get all.
fn kept_within_block<'a>(survives: Value<'a>, hits: Value<'a>) -> Value<'a> {
    let b = survives.builder();
    let hits = hits & hits.indices(1).lt(hits.indices(0));
    let pass = |[is_kept, _]: [Value<'a>; 2]| {
        let next = survives & !(hits & is_kept).reduce_max(&[1]);
        [next, next.ne(is_kept).reduce_max(&[0])]
    };
    b.while_loop([survives, b.scalar(Pred, true)], |[_, has_changed]| has_changed, pass)[0]
}

/// Picks one box at a time, and lets `decayed` give new scores to the others from their overlap with it.
pub fn soft<'a>(
    boxes: Boxes<'a>,
    scores: Value<'a>,
    limit: Limit<'a>,
    decayed: impl FnOnce(Value<'a>, Value<'a>) -> Value<'a>,
) -> Picked<'a> {
    let b = scores.builder();
    let pick = |[left, positions, picked_scores, count]: [Value<'a>; 4]| {
        // Decay raises a negative score, but does not move its box up the queue.
        let ranks = left.min(scores);
        let best = first_position_of(ranks, ranks.reduce_max(&[0]));
        [
            decayed(left, boxes.overlap_with(best)).unless(left.indices(0).eq(best), GONE),
            with_element(positions, count, best),
            with_element(picked_scores, count, element(left, best)),
            count + 1,
        ]
    };
    let room = [limit.room.max(1)];
    let start = [scores, b.zeros(S32, &room), b.zeros(F32, &room), b.scalar(S32, 0)];
    let goes_on = |[left, _, _, count]: [Value<'a>; 4]| count.lt(limit.count) & left.reduce_max(&[0]).gt(GONE);
    let [_, positions, scores, count] = b.while_loop(start, goes_on, pick);
    Picked { positions, scores, count }
}

/// Suppresses within each row of `scores`, which is a class, and gives the best boxes of all with their classes.
/// `boxes` have one row, or one for each class.
///
/// Picks are made in their final order, and each touches only its own class. So no work goes into the many boxes that
/// would survive in their class and miss the final cut.
pub fn by_class<'a>(
    boxes: Boxes<'a>,
    scores: Value<'a>,
    max_overlap: Value<'a>,
    most_per_class: Value<'a>,
    limit: Limit<'a>,
) -> (Picked<'a>, Value<'a>) {
    let b = scores.builder();
    let pick = |[left, leaders, taken, positions, picked_scores, classes, count]: [Value<'a>; 7]| {
        let score = leaders.reduce_max(&[0]);
        let class = first_position_of(leaders, score);
        let row = element(left, class);
        let best = first_position_of(row, score);
        let overlap = boxes.map(|coordinate| element(coordinate, class)).overlap_with(best);
        let left = with_element(left, class, row.unless(overlap.gt(max_overlap) | row.indices(0).eq(best), GONE));
        let is_class = leaders.indices(0).eq(class);
        let taken = taken + is_class.convert(S32);
        // Reading the row back, rather than the value written, lets XLA update the matrix in place.
        let leaders = leaders.unless(is_class, element(left, class).reduce_max(&[0]));
        [
            left,
            leaders.unless(taken.ge(most_per_class), GONE),
            taken,
            with_element(positions, count, best),
            with_element(picked_scores, count, score),
            with_element(classes, count, class),
            count + 1,
        ]
    };
    let leaders = scores.reduce_max(&[1]).unless(most_per_class.le(0), GONE);
    let [positions, picked_scores, classes] = [S32, F32, S32].map(|ty| b.zeros(ty, &dims![limit.room.max(1)]));
    let start = [scores, leaders, b.zeros(S32, leaders.dims()), positions, picked_scores, classes, b.scalar(S32, 0)];
    let goes_on = |[_, leaders, .., count]: [Value<'a>; 7]| count.lt(limit.count) & leaders.reduce_max(&[0]).gt(GONE);
    let [.., positions, scores, classes, count] = b.while_loop(start, goes_on, pick);
    (Picked { positions, scores, count }, classes)
}
