//! `RngReadAndSkip` as arithmetic on a generator's state: a counter of one or two 64-bit words, then a key.

use tf_dialect::prelude::*;
use tf_transforms::edit::assign;

const THREE_FRY: i64 = 2;
/// The result has room for the state of any algorithm.
const RESULT_WORDS: i64 = 3;
/// The counter advances by this much for each number skipped.
const STEP: i64 = 256;

/// Returns the old state; `None`, having made nothing, if the algorithm or the state's type is not known.
pub fn decompose<'s>(b: Builder<'s>, op: Op<'s>) -> Option<Value<'s>> {
    let cx = b.cx();
    let algorithm = op.input("alg").constant()?.only_int().filter(|algorithm| (1..=3).contains(algorithm))?;
    let (handle, counter_words) = (op.input("resource"), if algorithm == THREE_FRY { 1 } else { 2 });
    let ty = handle.subtype().filter(|ty| ty.dtype() == DType::I64)?;
    let &[words] = ty.static_shape()? else { return None };
    if !(counter_words as i64 + 1..=RESULT_WORDS).contains(&words) {
        return None;
    }
    let (signed, unsigned) = (DType::I64.scalar(cx), DType::U64.scalar(cx));
    let old = b.simple(Kind::ReadVariableOp, [handle], ty);
    let unpacked = b.op(Kind::Unpack).operand(old).results(vec![signed; words as usize]).attr("axis", 0i64).build();
    let mut state: Vec<Value> = unpacked.results().collect();
    let mut carry = b.simple(Kind::Mul, [op.input("delta"), b.scalar(DType::U64, STEP)], unsigned);
    for (index, word) in state.iter_mut().take(counter_words).enumerate() {
        let before = b.cast(*word, unsigned);
        let after = b.simple(Kind::AddV2, [before, carry], unsigned);
        *word = b.cast(after, signed);
        if index + 1 < counter_words {
            carry = b.cast(b.simple(Kind::Less, [after, before], DType::Bool.scalar(cx)), unsigned);
        }
    }
    assign(b, handle, b.op(Kind::Pack).operands(state).result(ty).attr("axis", 0i64).value()).build();
    let padding = b.constant(&Tensor::from_ints(cx, DType::I64, &[1, 2], &[0, RESULT_WORDS - words]));
    Some(b.simple(Kind::Pad, [old, padding], op.result(0).ty()))
}
