//! The builder, through its public interface.

use bytes::Bytes;
use hlo::Element::{F32, Pred, S8, S32, U8};
use hlo::{Builder, Interface, Literal, Obstacle, Shape, TensorType, Value};

const LIMIT: usize = 1 << 10;

fn ints(value: Value) -> Vec<i64> {
    value.evaluate(LIMIT).unwrap().ints()
}

#[test]
fn the_first_type_error_is_reported_instead_of_a_program() {
    let b = Builder::new();
    let x = b.parameter(&Shape::new(F32, &[2, 3]));
    let result = (x + x.matrix_transpose()).reshape(&[7]).id();
    let error = b.finish(&[result], Interface::default()).unwrap_err();
    assert_eq!(error.to_string(), "the shapes of tensor<2x3xf32> and tensor<3x2xf32> do not broadcast together");
}

#[test]
fn dead_instructions_go_but_side_effects_stay() {
    let b = Builder::new();
    let x = b.parameter(&Shape::scalar(F32));
    b.for_loop(3, [x], |_, [y]| [y.exp()]);
    b.for_loop(3, [x], |_, [y]| {
        b.outfeed(&[y.sin()], b.after_all(&[]));
        [y]
    });
    let text = b.finish(&[], Interface::default()).unwrap().to_stablehlo();
    assert!(text.contains("stablehlo.sine") && !text.contains("stablehlo.exponential"), "{text}");
}

#[test]
fn constants_are_shared_and_splats_stay_small() {
    let b = Builder::new();
    let weights = Literal::new(TensorType::new(U8, &[1000]), Bytes::from(vec![7; 1000])).unwrap();
    assert_eq!(b.constant(&weights).id(), b.constant(&weights).id());
    let huge = b.scalar(F32, 2).broadcast_to(&[1 << 20, 1 << 20]) * 1.5;
    assert_eq!(huge.evaluate(LIMIT).unwrap().data()[..], 3f32.to_le_bytes());
}

#[test]
fn evaluation_has_xlas_corner_cases() {
    let b = Builder::new();
    let x = b.vector(S8, &[-128i64, 7, -7]);
    assert_eq!(ints(x / b.vector(S8, &[-1i64, 0, 2])), [-128, -1, -3]);
    assert_eq!(ints(x.shift_right_arithmetic(9)), [-1, 0, -1]);
    assert_eq!(ints(x >> 1), [64, 3, 124]);
    assert_eq!(ints(b.vector(F32, &[f64::NAN, 1e9, -2.9]).convert(S8)), [0, 127, -2]);
    assert_eq!(ints(x.take(b.vector(S32, &[9i64, -1]), 0, 0)), [-7, -128]);
}

#[test]
fn a_counter_is_constant_beside_data_that_is_not() {
    let b = Builder::new();
    let data = b.parameter(&Shape::scalar(S32));
    let [doubled, mixed] = b.for_loop(5, [b.scalar(S32, 1), data], |i, [doubled, mixed]| [doubled * 2, mixed + i]);
    assert_eq!(ints(doubled), [32]);
    let reason = mixed.evaluate(LIMIT).unwrap_err();
    assert_eq!((reason.obstacle, reason.chain.last().unwrap().0), (Obstacle::RunTimeData, data.id()));
}

#[test]
fn evaluation_gives_up_on_an_endless_loop_but_not_on_a_long_chain() {
    let b = Builder::new();
    let [endless] = b.while_loop([b.scalar(S32, 0)], |_| b.scalar(Pred, true), |[i]| [i + 1]);
    assert_eq!(endless.evaluate(LIMIT).unwrap_err().obstacle, Obstacle::TooLarge);
    let chain = (0..50_000).fold(b.scalar(S32, 0), |sum, _| sum + 1);
    assert_eq!(chain.evaluate(LIMIT).unwrap_err().obstacle, Obstacle::TooLarge);
    assert_eq!(chain.evaluate(1 << 20).unwrap().ints(), [50_000]);
}
