//! No command loses a file, or leaves output that does not belong together.

mod desk;

use std::fs;
use std::io::Read;
use std::process::Stdio;

use desk::Desk;

const TRAINING_STEP: &str = include_str!("../examples/training_step.mlir");
const LOWER: &str = "bridge lower m --input features=[2,4] --variables-as-parameters";
const SHARD: &str = "m/variables/variables.data-00000-of-00001";

/// The example model is in `m`.
fn desk() -> Desk {
    let desk = Desk::with(TRAINING_STEP);
    desk.succeed(&format!("cp -r '{}/examples/classifier' m && chmod -R u+w m", env!("CARGO_MANIFEST_DIR")));
    desk
}

#[test]
fn no_output_replaces_an_input() {
    let desk = desk();
    desk.succeed("ln -s m/saved_model.pb soft && ln in.mlir hard && ln -s m alias && bridge compile in.mlir -o out");
    desk.succeed("mkdir m/assets dumps && echo a > m/assets/words && cp in.mlir dumps/000-cse.mlir");
    let before = desk.contents("");
    for line in [
        "bridge import m -o m/saved_model.pb",
        "bridge import m -o soft",
        "bridge import m/saved_model.pb -o alias/variables/../variables/variables.index",
        "bridge import m -o m/assets/words",
        &format!("bridge import --list m -o {SHARD}"),
        &format!("{LOWER} -o p.mlir --saved-values {SHARD}"),
        "bridge explain in.mlir -o ./in.mlir",
        "bridge cluster in.mlir -o hard",
        "bridge opt - -o in.mlir < in.mlir",
        "bridge opt in.mlir >> in.mlir",
        "bridge opt -cse dumps/000-cse.mlir --dump-dir dumps",
        "bridge metadata out/*.metadata.pb -o out/*.metadata.pb",
    ] {
        desk.fail(line, 1, "it is part of the input");
    }
    assert!(desk.contents("") == before);

    desk.succeed("bridge compile m --input features=[2,4] -o m && cp in.mlir out/host.mlir");
    desk.fail("bridge compile out/host.mlir -o out", 1, "it is part of the input");
}

#[test]
fn a_program_and_its_values_are_written_together_or_not_at_all() {
    let desk = desk();
    desk.succeed("echo old > p.mlir && echo old > values && mkdir p.variables.safetensors");
    let before = desk.contents("");
    desk.fail(&format!("{LOWER} -o p.mlir"), 1, "p.variables.safetensors");
    desk.fail(&format!("{LOWER} -o p.mlir --saved-values /dev/full"), 1, "/dev/full");
    for command in ["lower", "import", "cluster"] {
        let line = LOWER.replace("lower", command);
        desk.fail(&format!("{line} -o /dev/full --saved-values values"), 1, "/dev/full");
    }
    assert!(desk.contents("") == before);
}

#[test]
fn one_output_never_replaces_another() {
    let desk = desk();
    desk.succeed(&format!("mkdir o && {LOWER} -o o/model.serve && {LOWER} --signature count -o o/model.count"));
    let names = "model.count model.count.variables.safetensors model.serve model.serve.variables.safetensors";
    assert_eq!(desk.names("o"), names);

    desk.succeed(&format!("ln -s q link && {LOWER} -o p.mlir && {LOWER} --emit hlo -o p.pb"));
    let before = desk.contents("");
    for flags in ["-o q --saved-values q", "-o link --saved-values o/../q", "--saved-values -"] {
        desk.fail(&format!("{LOWER} {flags}"), 1, "two outputs");
    }
    desk.fail(&format!("{LOWER} --signature count -o p.pb"), 1, "which p.mlir may need");
    assert!(desk.contents("") == before);
}

#[test]
fn runs_that_share_a_folder_leave_one_whole_result() {
    let desk = desk();
    desk.write("other.mlir", TRAINING_STEP.replace("cluster_mlp_momentum", "other"));
    desk.succeed("bridge compile in.mlir -o one && bridge compile other.mlir -o other");
    for round in 0..40 {
        if round % 4 == 0 {
            desk.succeed("rm -rf out");
        }
        desk.succeed("bridge compile in.mlir -o out & bridge compile other.mlir -o out && wait $!");
        assert!([desk.contents("one"), desk.contents("other")].contains(&desk.contents("out")));
    }
}

#[test]
fn a_run_waits_for_the_one_that_is_filling_its_folder() {
    let desk = desk();
    desk.succeed("mkdir out");
    let folder = fs::File::open(desk.path("out")).unwrap();
    folder.lock().unwrap();
    desk.fail("timeout -s KILL 1 bridge compile in.mlir -o out; test -e out/manifest.json", 1, "");
}

#[test]
fn an_input_that_changes_while_in_use_is_an_error() {
    // The program is larger than a pipe holds, so the command waits with most of it unwritten.
    let values = "\\001\\002\\003\\004\\005\\006\\007\\010".repeat(1 << 16);
    let tensor = format!("dtype: DT_FLOAT tensor_shape {{ dim {{ size: 131072 }} }} tensor_content: \"{values}\"");
    let attrs = format!(
        "attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }} attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }}"
    );
    let desk = desk();
    for change in [&format!(": > {SHARD}"), "echo >> m/variables/variables.index", ": > m/saved_model.pb"] {
        desk.write(
            "m/saved_model.pb",
            format!("meta_graphs {{ graph_def {{ node {{ name: 'c' op: 'Const' {attrs} }} }} }}"),
        );
        let mut command = desk.command("bridge lower m --output c");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        desk.succeed(change);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("changed while it was in use"));
    }
}

#[test]
fn an_output_keeps_its_mode_and_its_link() {
    let desk = desk();
    let program = desk.succeed("bridge cluster in.mlir");
    let modes = desk.succeed(
        "touch private && bridge compile in.mlir -o out && chmod 600 private out/host.pb \
         && bridge cluster in.mlir -o private && bridge compile in.mlir -o out && ls -l private out/host.pb | cut -c-10",
    );
    assert_eq!(modes, b"-rw-------\n-rw-------\n");

    desk.succeed("echo kept > locked && chmod 444 locked out/host.pb");
    desk.fail("bridge cluster in.mlir -o locked", 1, "read-only");
    desk.fail("bridge compile in.mlir -o out", 1, "read-only");
    assert_eq!(desk.succeed("cat locked"), b"kept\n");

    assert!(
        desk.succeed("ln -s out/new link && bridge cluster in.mlir -o link && test -L link && cat out/new") == program
    );
    desk.succeed("ln -s made folder && bridge compile in.mlir -o folder && test -L folder -a -f made/manifest.json");
    desk.fail("ln -s cycle cycle && bridge cluster in.mlir -o cycle", 1, "cannot write cycle");
}

#[test]
fn an_open_file_is_written_where_it_stands() {
    let desk = desk();
    let expected = [&b"a\n"[..], &desk.succeed("bridge cluster in.mlir"), b"b\n"].concat();
    for line in [
        "echo a > log; bridge cluster in.mlir -o /dev/stdout >> log; echo b >> log",
        "echo a > log; bridge cluster in.mlir -o /dev/fd/3 3>> log; echo b >> log",
        "(echo a; bridge cluster in.mlir -o /dev/stdout; echo b) > log",
    ] {
        assert!(desk.succeed(&format!("{line}; cat log")) == expected, "{line}");
    }
}

#[test]
fn a_serving_folder_stands_for_its_highest_version() {
    let desk = desk();
    desk.succeed("mkdir -p s/9 s/tmp && echo broken > s/9/saved_model.pb && cp -r m s/10");
    assert!(desk.succeed("bridge import s") == desk.succeed("bridge import m"));
    desk.fail("mkdir s/011 && bridge import s", 1, "s/011 is a folder with no saved_model.pb");
}

#[test]
fn a_file_that_is_not_what_it_seems_is_named_for_what_it_is() {
    for name in [SHARD, "m/variables/variables.index"] {
        let desk = desk();
        desk.write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 400\n");
        desk.fail("bridge import m", 1, &format!("{name} is a Git LFS pointer"));
    }
    let desk = desk();
    desk.succeed("rm m/saved_model.pb");
    desk.write("m/saved_model.cpb", b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f\0\0\0\0\0\0\0\0\x40\0");
    desk.fail("bridge import m", 1, "a chunked SavedModel");
}
