//! The limits of `docs/limits.md`: input within them compiles, and input past them is refused.

use std::process::{Command, Output};

use itertools::Itertools;

const T: &str = "tensor<4xf32>";

/// Runs a command on a program with 1 GB to work in.
fn bridge(command: &str, program: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.mlir"), program).unwrap();
    let script = format!("ulimit -d 1000000; RAYON_NUM_THREADS=2 exec \"$0\" {command} in.mlir");
    Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_bridge")]).current_dir(&folder).output().unwrap()
}

#[track_caller]
fn assert_compiles(program: &str) {
    let output = bridge("compile -o out", program);
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
}

/// Returns all that is said.
#[track_caller]
fn assert_refused(program: &str, cause: &str) -> String {
    let refusal = |command| {
        let output = bridge(command, program);
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{command}: {said}");
        assert!(said.starts_with("in.mlir:") && said.contains(cause), "{command}: {said}");
        said
    };
    ["compile -o out", "lower"].map(refusal).concat()
}

/// A function whose body computes `%y` from `%x`.
fn function(name: &str, body: &str) -> String {
    let visibility = if name == "main" { "" } else { "private" };
    format!("func.func {visibility} @{name}(%x: {T}) -> {T} {{\n{body}\nreturn %y : {T}\n}}\n")
}

fn op(result: &str, name: &str, operand: &str, attrs: &str) -> String {
    format!("{result} = \"tf.{name}\"({operand}) {{{attrs}}} : ({T}) -> {T}\n")
}

fn call(result: &str, callee: &str, operand: &str) -> String {
    op(result, "PartitionedCall", operand, &format!("f = @{callee}"))
}

fn chain(length: usize, name: &str, attrs: &str) -> String {
    let values = ["%x".into()].into_iter().chain((1..length).map(|index| format!("%{index}"))).chain(["%y".into()]);
    values.tuple_windows().map(|(operand, result)| op(&result, name, &operand, attrs)).collect()
}

/// `@main` and the functions below it, each with the body that `step` makes from the name of the next.
fn nested_functions(depth: usize, step: impl Fn(&str) -> String) -> String {
    let names = ["main".into()].into_iter().chain((1..=depth).map(|index| format!("f{index}")));
    let callers: String = names.tuple_windows().map(|(name, next)| function(&name, &step(&next))).collect();
    callers + &function(&format!("f{depth}"), &chain(1, "Sin", ""))
}

const PREDICATE: &str = "%axis = \"tf.Const\"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
    %sum = \"tf.Sum\"(%x, %axis) : (tensor<4xf32>, tensor<i32>) -> tensor<f32>
    %p = \"tf.Cast\"(%sum) : (tensor<f32>) -> tensor<i1>\n";

fn branch(then: &str, otherwise: &str) -> String {
    let attrs = format!("then_branch = @{then}, else_branch = @{otherwise}, is_stateless = true");
    format!("{PREDICATE}%y = \"tf.If\"(%p, %x) {{{attrs}}} : (tensor<i1>, {T}) -> {T}")
}

fn nested_regions(depth: usize) -> String {
    let wrap = |inner: String, level: usize| {
        let otherwise = format!("\"tf.Yield\"(%x) : ({T}) -> ()");
        let then = format!("{inner}\"tf.Yield\"(%{}) : ({T}) -> ()", level - 1);
        format!(
            "%{level} = \"tf.IfRegion\"(%p) ({{{then}}}, {{{otherwise}}}) {{is_stateless = true}} : (tensor<i1>) -> {T}\n"
        )
    };
    let regions = (1..=depth).fold(op("%0", "Sin", "%x", ""), wrap);
    function("main", &[PREDICATE, &regions, &op("%y", "Sin", &format!("%{depth}"), "")].concat())
}

#[test]
fn a_long_chain_compiles() {
    assert_compiles(&function("main", &chain(100_000, "Sin", "")));
}

#[test]
fn one_fault_in_many_ops_is_reported_briefly() {
    let said = assert_refused(&function("main", &chain(1000, "Custom", "")), "980 more like these");
    assert!(said.lines().count() < 400);
}

#[test]
fn nesting_in_a_text() {
    assert_compiles(&nested_regions(250));
    assert_refused(&nested_regions(260), "more than 256 levels");
    for opening in ["[", "{a = ", "tensor<!tf_type.variant<", "dense<[", "(", "#tf_type.func<@f, {a = "] {
        let rest = if opening.ends_with('[') { "[" } else { opening }.repeat(100_000);
        assert_refused(&format!("\"a.b\"() {{a = {opening}{rest}"), "more than 256 levels");
    }
}

#[test]
fn nesting_of_calls() {
    let through = |next: &str| branch(next, "other");
    let other = function("other", &chain(1, "Cos", ""));
    assert_compiles(&(nested_functions(250, through) + &other));
    assert_refused(&(nested_functions(500, through) + &other), "nested in more than");
}

#[test]
fn calls_that_expand_exponentially() {
    let twice = |next: &str| call("%z", next, "%x") + &call("%y", next, "%z");
    assert_compiles(&nested_functions(8, twice));
    assert_refused(&nested_functions(64, twice), "paths of calls");
    assert_refused(&nested_functions(64, |next| branch(next, next)), "paths of calls");
}

#[test]
fn recursion() {
    let program = function("main", &call("%y", "f", "%x")) + &function("f", &branch("f", "f"));
    assert_refused(&program, "recursi");
}

#[test]
fn a_cycle_in_a_graph() {
    let node = |name, operand| {
        op(&format!("{name}, {name}_done"), "Sin", operand, "").replace("= ", "= tf_executor.island wraps ")
    };
    let graph =
        format!("%y = tf_executor.graph {{\n{}{}tf_executor.fetch %b : {T}\n}}", node("%a", "%b"), node("%b", "%a"));
    assert_refused(&function("main", &graph), "%b");
}

#[test]
fn aliases_that_expand() {
    let doubling = |levels: usize| {
        let aliases = (0..levels).map(|level| format!("#a{} = [#a{level}, #a{level}]\n", level + 1));
        format!("#a0 = \"{}\"\n{}", "x".repeat(4096), aliases.collect::<String>())
    };
    assert_compiles(&(doubling(4) + &function("main", &chain(10, "Sin", "_a = #a1"))));
    assert_refused(&doubling(64), "aliases expand");
    assert_refused(&(doubling(10) + &function("main", &chain(1000, "Sin", "_a = #a10"))), "aliases expand");
}

#[test]
fn sizes_of_tensors() {
    let splat = |sizes: &str| {
        let constant = format!("%c = \"tf.Const\"() {{value = dense<1.0> : {T}}} : () -> {T}\n");
        function("main", &(constant + &op("%y", "Sin", "%c", ""))).replace("4x", sizes)
    };
    assert_compiles(&splat("1000000000x1000000x"));
    assert_compiles(&splat(&"1x".repeat(254)));
    assert_refused(&splat(&"1x".repeat(255)), "at most 254 dimensions");
    assert_refused(&splat("4294967296x4294967296x"), "does not fit in 63 bits");
    assert_refused(&splat("1073741824x1073741824x"), "too large");
}

#[test]
fn a_rank_that_grows() {
    let program = function("main", &chain(1000, "Pack", "")).replace(T, "tensor<*xf32>");
    let program =
        program.replacen("%x: tensor<*xf32>", "%x: tensor<f32>", 1).replacen("(tensor<*xf32>)", "(tensor<f32>)", 1);
    assert_refused(&program, "more than 254 dimensions");
}

#[test]
fn results_that_are_only_counted() {
    let switches = format!("tf_executor._SwitchN %x, %x of 400000 : {T}\n").repeat(1000);
    assert_refused(&function("main", &format!("tf_executor.graph {{\n{switches}}}")), "types are not listed");
}

#[test]
fn host_ops_of_many_replicas() {
    let replicate =
        format!("tf_device.replicate {{n = 65536 : i32}} {{\n{}tf_device.return\n}}\n", chain(200, "Custom", ""));
    let output = bridge(
        "opt -tf-dialect-to-executor-v2",
        &function("main", &(replicate.replace("%y", "%z") + &chain(1, "Sin", ""))),
    );
    assert!(String::from_utf8(output.stderr).unwrap().contains("host ops for its 65536 replicas"));
}

#[test]
fn replicas_and_cores() {
    let example = include_str!("../examples/sharded_with_host_ops.mlir");
    for stated in ["num_replicas = 2", "num_cores_per_replica = 2"] {
        for count in ["65537", "2147483647", "9223372036854775807"] {
            let output = bridge("compile -o out", &example.replace(stated, &stated.replace('2', count)));
            let said = String::from_utf8(output.stderr).unwrap();
            assert!(output.status.code() == Some(1) && said.contains("65536"), "{stated} as {count}: {said}");
        }
    }
}
