//! Connectionist temporal classification: sequences of labels, spread over more steps with blanks and repeats.

use super::prelude::*;
use crate::math::indexed::{added_at, element, with_element};

family! { "audio":
    CTCGreedyDecoder => Many(decode_greedily),
    CTCLoss => Many(loss),
}

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

/// The operand that gives the number of steps of each sequence.
fn lengths(op: Node, index: usize, batch: Dim) -> Result<Value> {
    let lengths = op.input(index)?.conformed(&[batch]);
    require!(lengths.dims() == [batch], "needs one length for each of {batch} sequences");
    Ok(lengths)
}

/// Moves the elements of each row to the right, or for a negative count to the left.
fn shifted(rows: Value, count: i64, fill: f64) -> Value {
    let width = rows.dim(1);
    let padded = rows.pad_axis(rows.scalar_like(fill), 1, count.max(0), (-count).max(0));
    padded.slice_axis(1, Span::new((-count).max(0), width + (-count).max(0)))
}

/// How many are true in each row, up to and with each position.
fn running_count(rows: Value) -> Value {
    rows.convert(S32).scan(1, false, 0.0, |x, y| x + y)
}

/// The likeliest class at each step, without blanks, as a sparse tensor; and minus the sum of those classes' scores.
fn decode_greedily(op: Node) -> Result<Vec<Value>> {
    let (b, (logits, [steps, batch, classes])) = (op.b, op.with_dims(0)?);
    let lengths = lengths(op, 1, batch)?;
    let stated = op.int_attr("blank_index")?;
    let blank = if stated < 0 { classes + stated } else { stated.into() };
    require!(b.at_most(0, blank) && b.at_most(blank + 1, classes), "has no class {stated} to take as 'blank_index'");

    let labels = first_extreme(logits, 2, Binary::Max).matrix_transpose();
    let is_step = labels.indices(1).lt(lengths.expand(&[1]));
    let mut is_emitted = is_step & labels.ne(blank);
    if op.flag("merge_repeated") {
        is_emitted = is_emitted & labels.ne(shifted(labels, 1, -1.0));
    }
    let emitted_so_far = running_count(is_emitted);
    let chosen = is_emitted.flatten().true_positions();
    let indices = b.stack(&[chosen / steps.max(1), emitted_so_far.flatten().take(chosen, 0, 0) - 1], 1);
    // The minimum changes nothing, but bounds the size of a dense tensor that is made from this one.
    let longest = emitted_so_far.reduce_max(&[0, 1]).max(0).min(steps);
    Ok(vec![
        indices.convert(S64),
        labels.flatten().take(chosen, 0, 0).convert(S64),
        b.stack(&[b.size(S32, batch), longest], 0).convert(S64),
        is_step.select(-logits.reduce_max(&[2]).matrix_transpose(), 0).sum(&[1]).expand(&[1]),
    ])
}

/// The labels of each sequence in a row of `width`, and how many they are.
fn label_rows<'a>(op: Node<'a>, batch: Dim, width: Dim) -> Result<[Value<'a>; 2]> {
    let (b, (indices, [count, _])) = (op.b, op.with_dims(1)?);
    let (sequence, labels) = (indices.at(1, 0).convert(S32), op.input(2)?.conformed(&[count]));
    require!(labels.dims() == [count], "needs one label for each of {count} indices");
    let mut is_kept = b.full(Pred, &[count], true);
    if op.flag("preprocess_collapse_repeated") {
        let differs = |x: Value<'a>| x.ne(shifted(x.expand(&[0]), 1, -1.0).squeeze(&[0]));
        is_kept = differs(sequence) | differs(labels);
    }
    let counts = added_at(b.zeros(S32, &[batch]), [sequence], is_kept.convert(S32));
    let starts = counts.scan(0, false, 0.0, |x, y| x + y) - counts;
    let place = running_count(is_kept.expand(&[0])).squeeze(&[0]) - 1 - starts.take(sequence, 0, 0);
    Ok([added_at(b.zeros(S32, &[batch, width]), [sequence, is_kept.select(place, -1)], labels), counts])
}

fn log_sum<'a>(terms: [Value<'a>; 3]) -> Value<'a> {
    let peak = terms[0].max(terms[1]).max(terms[2]);
    let [x, y, z] = terms.map(|term| (term - peak).exp());
    (peak + (x + y + z).log()).unless(peak.eq(IMPOSSIBLE), IMPOSSIBLE)
}

/// Minus the log of the probability of all paths that spell the labels, and its gradient for the logits.
///
/// A path's states are the labels with a blank before, between and after them. Each step stays, moves on by one, or
/// skips a blank. The last class is the blank.
fn loss<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    let (b, (logits, [steps, batch, classes])) = (op.b, op.with_dims(0)?);
    require!(b.at_most(1, steps) && b.at_most(1, classes), "needs a step and a class, but gets a {}", logits.shape());
    let (lengths, merges) = (lengths(op, 3, batch)?.expand(&[1]), op.flag("ctc_merge_repeated"));
    // No path spells more labels than there are steps.
    let [labels, counts] = label_rows(op, batch, steps)?;
    let (state, last) = (b.iota(S32, &[batch, steps * 2 + 1], 1), counts.expand(&[1]) * 2);
    let is_label = (state % 2).eq(1);
    let class = is_label.select(labels.take(state / 2, 1, 1), classes - 1);
    let (may_stay, may_skip_to) = if merges {
        (is_label.full_like(true), is_label & class.ne(shifted(class, 2, -1.0)))
    } else {
        (!is_label, is_label)
    };

    let centered = logits - logits.reduce_max(&[2]).expand(&[2]);
    let log_probabilities = centered - centered.exp().sum(&[2]).log().expand(&[2]);
    let only = |is_possible: Value<'a>, x: Value<'a>| is_possible.select(x, IMPOSSIBLE);
    let emitted = |step| only(state.le(last), element(log_probabilities, step).take(class, 1, 1));
    let certain = b.zeros(logits.element(), state.dims());

    // Before the first step a path may enter either of the first two states.
    let start = [only(state.le(1), certain), b.zeros(logits.element(), &[steps, batch, state.dim(1)])];
    let [_, forward] = b.for_loop(steps, start, |step, [reached, all]| {
        let here = reached + emitted(step);
        let skipping = only(may_skip_to, shifted(here, 2, IMPOSSIBLE));
        [log_sum([only(may_stay, here), shifted(here, 1, IMPOSSIBLE), skipping]), with_element(all, step, here)]
    });
    let ends = only(state.ge(last - 1) & state.le(last), certain);
    let [_, through] = b.for_loop(steps, [ends, forward], |back, [onward, all]| {
        let step = steps - 1 - back;
        let onward = onward.unless(step.ge(lengths - 1), ends);
        let here = onward + emitted(step);
        let skipping = shifted(only(may_skip_to, here), -2, IMPOSSIBLE);
        let before = log_sum([only(may_stay, here), shifted(here, -1, IMPOSSIBLE), skipping]);
        [before, with_element(all, step, element(all, step) + onward)]
    });

    // Every path is in the first or the second state at the first step.
    let first = through.at(0, 0);
    let total = log_sum([first.at(1, 0), first.at(1, 1), b.scalar(logits.element(), IMPOSSIBLE)]).expand(&[1]);
    let shares = (through - total).exp().unless(total.eq(IMPOSSIBLE), 0);
    let expected = added_at(logits.full_like(0), [shares.indices(0), shares.indices(1), class], shares);
    let mut is_scored = lengths.gt(0);
    if op.flag("ignore_longer_outputs_than_inputs") {
        is_scored = is_scored & counts.expand(&[1]).le(lengths);
    }
    let gradient = (is_scored & logits.indices(0).lt(lengths)).select(log_probabilities.exp() - expected, 0);
    Ok(vec![is_scored.select(-total, 0).squeeze(&[1]), gradient])
}
