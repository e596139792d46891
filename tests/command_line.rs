//! What the command line promises about files, threads and exit codes.

mod desk;

use std::fs;
use std::io::Read;
use std::process::Stdio;

use desk::Desk;
use itertools::Itertools;

const TRAINING_STEP: &str = include_str!("../examples/training_step.mlir");
const SHARDED: &str = include_str!("../examples/sharded_with_host_ops.mlir");

/// A CPU graph that calls `count` compiled functions, each a chain of `length` ops.
fn compiled_calls(count: usize, length: usize) -> String {
    let call = |n: usize| {
        format!(
            "%{} = \"tf.StatefulPartitionedCall\"(%{n}) {{_XlaMustCompile = true, config = \"\", config_proto = \"\", \
             executor_type = \"\", f = @f{n}}} : (!t) -> !t\n",
            n + 1
        )
    };
    let chain: String = (0..length).map(|n| format!("%{} = \"tf.Tanh\"(%{n}) : (!t) -> !t\n", n + 1)).collect();
    let function = |n| format!("func.func private @f{n}(%0: !t) -> !t {{\n{chain}return %{length} : !t\n}}\n");
    format!(
        "!t = tensor<4xf32>\nfunc.func @main(%0: !t) -> !t {{\n{}return %{count} : !t\n}}\n{}",
        (0..count).map(call).join(""),
        (0..count).map(function).join("")
    )
}

#[test]
fn output_is_the_same_for_any_number_of_threads() {
    for program in [TRAINING_STEP, SHARDED, &compiled_calls(40, 50)] {
        let desk = Desk::with(program);
        let outputs = [1, 2, 8].map(|threads| {
            let run = |command| desk.succeed(&format!("RAYON_NUM_THREADS={threads} bridge {command}"));
            run(format!("compile in.mlir -o out{threads}"));
            (desk.contents(&format!("out{threads}")), run("explain --json in.mlir".to_owned()))
        });
        assert!(outputs.iter().all_equal());
    }
}

#[test]
fn the_way_a_file_was_saved_does_not_matter() {
    let desk = Desk::with(TRAINING_STEP);
    let expected = desk.succeed("bridge cluster in.mlir");
    desk.write("crlf", TRAINING_STEP.replace('\n', "\r\n"));
    desk.write("a bom.pb", format!("\u{feff}{}", TRAINING_STEP.trim_end()));
    for input in ["crlf", "'a bom.pb'", "- < in.mlir", "<(cat in.mlir)"] {
        assert!(desk.succeed(&format!("bridge cluster {input}")) == expected, "{input}");
    }
}

#[test]
fn bad_input_leaves_no_folder_and_keeps_an_earlier_one() {
    let desk = Desk::with(TRAINING_STEP);
    desk.write("bad.mlir", TRAINING_STEP.replace("tf.Relu\"", "tf.Mystery\""));
    desk.fail("bridge compile bad.mlir -o new/out", 1, "tf.Mystery");
    assert_eq!(desk.names(""), "bad.mlir in.mlir");

    desk.succeed("bridge compile in.mlir -o out");
    let before = desk.contents("");
    desk.fail("bridge compile bad.mlir -o out", 1, "tf.Mystery");
    assert!(desk.contents("") == before);
}

#[test]
fn a_second_run_replaces_only_the_files_of_the_first() {
    let desk = Desk::with(TRAINING_STEP);
    desk.write("other.mlir", compiled_calls(1, 1));
    desk.succeed("bridge compile in.mlir -o out && touch out/mine.stablehlo.mlir && bridge compile other.mlir -o out");
    assert_eq!(desk.names("out"), "f0.stablehlo.mlir host.mlir host.pb manifest.json mine.stablehlo.mlir");
}

#[test]
fn a_foreign_file_is_never_replaced() {
    for name in ["host.mlir", "manifest.json"] {
        let desk = Desk::with(TRAINING_STEP);
        desk.write(name, "{\"files\": [\"in.mlir\"]}");
        let before = desk.contents("");
        desk.fail("bridge compile in.mlir -o .", 1, &format!("{name} is in the way"));
        assert!(desk.contents("") == before);
    }
}

#[test]
fn a_manifest_cannot_have_files_outside_its_folder_removed() {
    let desk = Desk::with(TRAINING_STEP);
    desk.succeed("mkdir out");
    desk.write("out/manifest.json", r#"{"format": "bridge-manifest", "files": ["../in.mlir"]}"#);
    desk.succeed("bridge compile in.mlir -o out");
    assert!(desk.path("in.mlir").exists());
}

#[test]
fn the_name_of_a_cluster_stays_inside_the_folder() {
    let desk = Desk::with(&TRAINING_STEP.replace("cluster_mlp_momentum", "../up"));
    desk.succeed("bridge compile in.mlir -o out");
    let files = "out/___up.metadata.pb out/___up.stablehlo.mlir out/host.mlir out/host.pb out/manifest.json";
    assert_eq!(desk.names(""), format!("in.mlir out {files}"));
}

#[test]
fn a_failed_write_leaves_earlier_output_whole() {
    let desk = Desk::with(TRAINING_STEP);
    desk.succeed("bridge compile in.mlir -o out && echo earlier > host.mlir");
    let before = desk.contents("");
    // A limit on the size of files stands in for a full disk.
    desk.fail("trap '' XFSZ; ulimit -f 4; bridge compile in.mlir -o out", 1, "cannot write");
    desk.fail("trap '' XFSZ; ulimit -f 4; bridge cluster in.mlir -o host.mlir", 1, "cannot write host.mlir");
    assert!(desk.contents("") == before);
    desk.fail("bridge cluster in.mlir > /dev/full", 1, "cannot write standard output");
}

#[test]
fn a_closed_pipe_is_an_error() {
    let desk = Desk::with(&compiled_calls(10, 1000));
    let mut child = desk.command("bridge opt in.mlir").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("broken pipe"));
}

#[test]
fn an_interrupt_while_writing_leaves_the_old_output_or_the_new() {
    let desk = Desk::with(&compiled_calls(300, 20));
    desk.write("old.mlir", TRAINING_STEP);
    desk.succeed("bridge compile old.mlir -o old && cp -r old out && bridge compile in.mlir -o new");
    let mut child = desk.command("exec bridge compile in.mlir -o out").spawn().unwrap();
    let count = || fs::read_dir(desk.path("out")).unwrap().count();
    let files_before = desk.contents("old").len();
    while count() == files_before && child.try_wait().unwrap().is_none() {}
    desk.command(&format!("kill -TERM {}", child.id())).output().unwrap();
    child.wait().unwrap();
    assert!([desk.contents("old"), desk.contents("new")].contains(&desk.contents("out")), "{}", desk.names("out"));
}

#[test]
fn wrong_flags_exit_with_2_and_wrong_files_with_1() {
    let desk = Desk::with(TRAINING_STEP);
    desk.fail("bridge compile in.mlir", 2, "-o <DIR>");
    desk.fail("bridge opt -tf-shape-inferense in.mlir", 2, "the closest is 'tf-shape-inference'");
    desk.fail("bridge cluster in.mlir --until runtime --emit graphdef", 2, "leave out --until");
    desk.fail("bridge compile absent.mlir -o out", 1, "absent.mlir");
    desk.fail("bridge compile in.mlir -o in.mlir", 1, "is not a folder");
    desk.fail("bridge metadata in.mlir", 1, "TPUCompileMetadataProto");
}

#[test]
fn timing_and_dumps_name_each_pass() {
    let desk = Desk::with(TRAINING_STEP);
    let timing =
        desk.succeed("bridge opt -tf-shape-inference -cse --timing --dump-dir dumps in.mlir -o /dev/null 2>&1");
    assert!(String::from_utf8_lossy(&timing).contains(" ms  tf-shape-inference\n"));
    assert_eq!(desk.names("dumps"), "000-tf-shape-inference.mlir 001-cse.mlir");
}
