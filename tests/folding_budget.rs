//! Folding stops when its budget is spent, at the same op for any number of threads.

use std::process::Command;

const FUNCTIONS: usize = 512;
const CHAIN: usize = 40;

/// A function that subtracts a large constant from one, again and again.
fn chain(name: &str) -> String {
    let ty = "tensor<10000xi32>";
    let mut text = format!("func.func @{name}() -> {ty} {{\n");
    for (value, number) in [("start", 0), ("limit", 10000), ("one", 1)] {
        text += &format!("%{value} = \"tf.Const\"() {{value = dense<{number}> : tensor<i32>}} : () -> tensor<i32>\n");
    }
    text += &format!("%0 = \"tf.Range\"(%start, %limit, %one) : (tensor<i32>, tensor<i32>, tensor<i32>) -> {ty}\n");
    for step in 0..CHAIN {
        text += &format!("%{} = \"tf.Sub\"(%one, %{step}) : (tensor<i32>, {ty}) -> {ty}\n", step + 1);
    }
    text + &format!("return %{CHAIN} : {ty}\n}}\n")
}

fn canonicalized(program: &str, threads: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, program).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_bridge"));
    let output = command.env("RAYON_NUM_THREADS", threads).args(["opt", "-canonicalize"]).arg(file.path()).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
fn the_functions_of_a_module_share_one_budget() {
    let alone = canonicalized(&chain("first"), "1");
    assert!(alone.contains("tf.Const") && !alone.contains("tf.Sub"));

    let idle: String = (2..FUNCTIONS).map(|index| format!("func.func @idle{index}() {{ return }}\n")).collect();
    let program = chain("first") + &chain("second") + &idle;
    let shared = canonicalized(&program, "1");
    assert!((1..2 * CHAIN).contains(&shared.matches("tf.Sub").count()));
    assert_eq!(shared, canonicalized(&program, "4"));
}
