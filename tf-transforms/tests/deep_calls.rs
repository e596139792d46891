//! Calls that nest deeply are handled without deep recursion, and those that expand without bound are refused.

use ir::Driver;
use tf_dialect::prelude::*;
use tf_transforms::{control_flow, inline, one_use, shapes};

const ANY: &str = "tensor<*xf32>";

/// `@main` of a vector, which calls `@f0`. Each `@fN` but the last computes `%y` by `step` from the name of the next.
fn chain(cx: Context<'_>, length: usize, step: impl Fn(&str) -> String) -> Module<'_> {
    let mut text = format!(
        "func.func @main(%x: tensor<4xf32>) -> {ANY} {{
           %y = \"tf.PartitionedCall\"(%x) {{f = @f0}} : (tensor<4xf32>) -> {ANY}
           return %y : {ANY}
         }}
         func.func private @go_on({ANY}) -> tensor<i1>
         func.func private @f{length}(%x: {ANY}) -> {ANY} {{ return %x : {ANY} }}\n"
    );
    for index in 0..length {
        let body = step(&format!("@f{}", index + 1));
        text += &format!("func.func private @f{index}(%x: {ANY}) -> {ANY} {{ {body} \n return %y : {ANY} }}\n");
    }
    tf_dialect::read(cx, tf_dialect::Source::new(text.as_bytes(), "chain")).unwrap()
}

fn call(result: &str, callee: &str, operand: &str) -> String {
    format!("{result} = \"tf.PartitionedCall\"({operand}) {{f = {callee}}} : ({ANY}) -> {ANY}\n")
}

#[test]
fn shapes_and_bodies_come_up_from_any_depth() {
    tf_dialect::new_session().enter(|cx| {
        let module =
            chain(cx, 1000, |next| call("%z", next, "%x") + &format!("%y = \"tf.Exp\"(%z) : ({ANY}) -> {ANY}"));
        Driver::default().run(module, &[shapes::PASS, inline::PASS]).unwrap();
        let [main] = module.funcs()[..] else { panic!("a callee is left") };
        assert_eq!(main.output_types(), [DType::F32.tensor(cx, &[4])]);
        assert_eq!(main.ops_of(Kind::Exp).len(), 1000);
    });
}

#[test]
fn inlined_loops_stay_within_the_nesting_limit() {
    tf_dialect::new_session().enter(|cx| {
        let attrs = |body: &str| format!("{{cond = @go_on, body = {body}, is_stateless = true}}");
        let module = chain(cx, 1000, |next| format!("%y = \"tf.While\"(%x) {} : ({ANY}) -> {ANY}", attrs(next)));
        Driver::default().run(module, &[control_flow::to_regions::PASS, inline::PASS, shapes::PASS]).unwrap();
        let loops = module.ops_of(Kind::WhileRegion);
        assert_eq!(loops.len(), 1000);
        assert!(loops.iter().all(|op| op.ancestors().count() < tf_dialect::limits::NESTING));
    });
}

#[test]
fn exponential_expansion_is_refused() {
    tf_dialect::new_session().enter(|cx| {
        for pass in [one_use::PASS, inline::PASS] {
            let module = chain(cx, 100, |next| call("%z", next, "%x") + &call("%y", next, "%z"));
            let error = Driver::default().run(module, &[pass]).unwrap_err();
            assert!(error.to_string().contains("paths of calls"), "{error}");
        }
    });
}
