//! Non-max suppression of boxes. The methods work on the storage of their operands, where padding is no candidate.

use super::prelude::*;
use crate::math::indexed::{element, with_element};
use crate::math::suppression::{self, Boxes, GONE, Limit, Picked};

family! { "images":
    NonMaxSuppression | NonMaxSuppressionV2 | NonMaxSuppressionV3 | NonMaxSuppressionV4 | NonMaxSuppressionV5
        => Many(of_boxes),
    NonMaxSuppressionWithOverlaps => Many(of_overlaps),
    CombinedNonMaxSuppression => Many(combined),
}

/// The storage, with `fill` as its padding and at least one position along each axis.
fn readable(x: Value, fill: f64) -> Value {
    let stored = x.padded_with(x.scalar_like(fill));
    stored.resize(x.scalar_like(fill), &stored.dims().iter().map(|dim| dim.max(1)).collect_vec())
}

fn candidates<'a>(scores: Value<'a>, min_score: Value<'a>) -> Value<'a> {
    readable(scores.gt(min_score).select(scores, GONE), GONE)
}

fn limit(op: Node, count: Dim) -> Result<Limit> {
    Ok(Limit { count: op.b.size(S32, count), room: count.bound().ok_or(hlo::Error::Unbounded)? })
}

/// How many of `count` boxes may be picked.
fn wanted(op: Node, count: Dim) -> Result<Dim> {
    let most = op.size(2)?;
    require!(!most.known_le(-1), "cannot pick {most} boxes");
    Ok(most.clamp(0, count))
}

fn one_score_each(op: Node, count: Dim) -> Result<Value> {
    let scores = op.input(1)?.conformed(&[count]);
    require!(scores.dims() == [count], "needs one score for each of {count} boxes, but gets a {}", scores.shape());
    Ok(scores.convert(F32))
}

fn known_number<'a>(op: Node<'a>, scalar: Value<'a>) -> Option<f64> {
    Some(op.try_constant(scalar)?.get(0).float())
}

fn check_overlap_threshold<'a>(op: Node<'a>, threshold: Value<'a>) -> Result<()> {
    match known_number(op, threshold) {
        Some(number) if !(0.0..=1.0).contains(&number) => {
            op.always_fails(format!("its 'iou_threshold' is {number}, which is not from 0 to 1"))
        }
        _ => Ok(()),
    }
}

fn of_boxes<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    let (corners, [count, width]) = op.with_dims(0)?;
    require!(op.b.equal(width, 4), "needs four coordinates for each box, but gets {width}");
    let boxes = Boxes::new(readable(corners.conformed(&dims![count, 4]).convert(F32), 0.0));
    // Each version of the op adds an operand. All are compared in the type of the boxes.
    let setting = |index: usize, absent: f64| -> Result<Value<'a>> {
        let given = if index < op.arity() { op.scalar(index)? } else { op.b.scalar(F32, absent) };
        Ok(given.convert(corners.element()).convert(F32))
    };
    let stated_overlap = if op.kind() == Kind::NonMaxSuppression { op.float_attr("iou_threshold")? } else { 0.0 };
    let (max_overlap, min_score, sigma) = (setting(3, stated_overlap)?, setting(4, GONE)?, setting(5, 0.0)?);
    check_overlap_threshold(op, max_overlap)?;
    let (scores, wanted) = (candidates(one_score_each(op, count)?, min_score), wanted(op, count)?);

    let picked = match known_number(op, sigma) {
        Some(0.0) => suppression::hard(scores, limit(op, wanted)?, |these, those| {
            let these = boxes.map(|coordinate| coordinate.take(these, 0, 0).expand(&[1]));
            these.overlap(boxes.map(|coordinate| coordinate.take(those, 0, 0))).gt(max_overlap)
        }),
        Some(negative) if negative < 0.0 => refuse!("has the negative 'soft_nms_sigma' {negative}"),
        _ => suppression::soft(boxes, scores, limit(op, wanted)?, |scores, overlap| {
            let softened = scores * (-0.5 / sigma * overlap * overlap).exp();
            let scores = sigma.gt(0).select(softened, scores.unless(overlap.gt(max_overlap), GONE));
            scores.gt(min_score).select(scores, GONE)
        }),
    };
    results(op, &picked, wanted)
}

fn of_overlaps<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    let (overlaps, [count, _]) = op.with_dims(0)?;
    let overlaps = overlaps.conformed(&[count, count]);
    require!(overlaps.dims() == [count, count], "needs a square matrix of overlaps, but gets a {}", overlaps.shape());
    let (overlaps, max_overlap) = (readable(overlaps, 0.0), op.scalar(3)?);
    let (scores, wanted) = (candidates(one_score_each(op, count)?, op.scalar(4)?), wanted(op, count)?);
    let suppressed_by = |these, those| overlaps.take(these, 0, 0).take(those, 1, 0).gt(max_overlap);
    results(op, &suppression::hard(scores, limit(op, wanted)?, suppressed_by), wanted)
}

fn results<'a>(op: Node<'a>, picked: &Picked<'a>, wanted: Dim) -> Result<Vec<Value<'a>>> {
    let length = if op.flag("pad_to_max_output_size") { op.count(2)? } else { picked.count.as_size_up_to(wanted) };
    let positions = picked.positions.with_sizes(&[length]);
    Ok(match op.kind() {
        Kind::NonMaxSuppressionV4 => vec![positions, picked.count],
        Kind::NonMaxSuppressionV5 => {
            vec![positions, picked.scores.with_sizes(&[length]).convert(op.result_element(1)?), picked.count]
        }
        _ => vec![positions],
    })
}

/// Suppression within each class, for one image of the batch after another.
fn combined<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    let (b, (corners, [batch, count, variants, width])) = (op.b, op.with_dims(0)?);
    let (scores, [_, _, classes]) = op.with_dims(1)?;
    let scores = scores.conformed(&[batch, count, classes]);
    let fits = b.equal(width, 4) && b.broadcasts(variants, classes) && scores.dims() == [batch, count, classes];
    require!(fits, "cannot pair the boxes of a {} with the scores of a {}", corners.shape(), scores.shape());
    let (per_class, max_overlap) = (op.scalar(2)?, op.scalar(4)?);
    check_overlap_threshold(op, max_overlap)?;
    let most = if op.flag("pad_per_class") { op.size(3)?.min(op.size(2)? * classes) } else { op.size(3)? };
    require!(!most.known_le(-1), "cannot pick {most} boxes");
    let most = op.bounded(most, 3)?;
    let limit = limit(op, most)?;

    let corners = corners.conformed(&dims![batch, count, variants, 4]);
    // In the storage a box of all classes must not be mistaken for the box of the first.
    let corners =
        if variants.depends_on_data() { corners.broadcast_to(&dims![batch, count, classes, 4]) } else { corners };
    let (corners, scores) = (readable(corners, 0.0), candidates(scores, op.scalar(5)?));
    let (images, room) = (scores.dim(0), limit.room.max(1));
    let start = [
        b.zeros(F32, &dims![images, room, 4]),
        b.zeros(F32, &[images, room]),
        b.zeros(S32, &[images, room]),
        b.zeros(S32, &[images]),
    ];
    let [boxes, scores, classes, counts] = b.for_loop(batch, start, |image, all| {
        let (corners, scores) = (element(corners, image), element(scores, image).matrix_transpose());
        let boxes = Boxes::new(corners).map(Value::matrix_transpose);
        let (picked, classes) = suppression::by_class(boxes, scores, max_overlap, per_class, limit);
        let boxes = corners.take(picked.positions, 0, 0).take(classes, 1, 1);
        let own = [boxes.indices(0).lt(picked.count).select(boxes, 0), picked.scores, classes, picked.count];
        std::array::from_fn(|i| with_element(all[i], image, own[i]))
    });
    let boxes = if op.flag("clip_boxes") { boxes.clamp(0, 1) } else { boxes };
    Ok(vec![
        boxes.with_sizes(&dims![batch, most, 4]),
        scores.with_sizes(&[batch, most]),
        classes.convert(F32).with_sizes(&[batch, most]),
        counts.with_sizes(&[batch]),
    ])
}
