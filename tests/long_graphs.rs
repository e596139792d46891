//! The short cuts for long graphs change nothing: reading without islands and in batches, and sharing one block among
//! threads.

mod compile_op;
#[allow(dead_code, reason = "other tests use the rest")]
mod desk;

use desk::Desk;
use ir::Session;
use itertools::Itertools;
use tf_dialect::{PrintOptions, Source};

/// The name of the value or the control with some number.
type Naming = fn(&str, usize) -> String;

const AS_TENSORFLOW: Naming = |kind, number| format!("%{kind}_{number}");
/// Enough for threads to share the device function.
const SHARED_STEPS: usize = 2 * ir::parallel::FEWEST_SHARED_OPS + 100;

fn with_graph(nodes: &str, fetched: &str) -> String {
    let devices = ["CPU:0", "TPU:0", "TPU_SYSTEM:0"].map(|name| format!("\"/job:w/replica:0/task:0/device:{name}\""));
    format!(
        r#"!t = tensor<4xf32>
module attributes {{tf.devices = {{{}}}, tf.versions = {{producer = 2474 : i32}}}} {{
func.func @main(%x: !t) -> !t attributes {{tf.entry_function = {{control_outputs = "", inputs = "x", outputs = "y"}}}} {{
%y = tf_executor.graph {{
{nodes}tf_executor.fetch {fetched} : !t
}}
return %y : !t
}}
}}
"#,
        devices.join(", ")
    )
}

/// A TPU cluster that adds one of seven constants to its input at each step. Each step has a node that nothing needs.
fn chain(steps: usize, name: Naming) -> String {
    let mut nodes = format!(
        "%pivot = tf_executor.island wraps \"tf.TPUReplicateMetadata\"() {{_tpu_replicate = \"c\", \
         allow_soft_placement = false, device_assignment = [], num_cores_per_replica = 1 : i64, num_replicas = 1 : i64, \
         step_marker_location = \"STEP_MARK_AT_ENTRY\", topology = \"\", use_spmd_for_xla_partitioning = false}} : () -> ()\n\
         {}, %c = tf_executor.island wraps \"tf.Identity\"(%x) {{_tpu_replicate = \"c\"}} : (!t) -> !t\n",
        name("outputs", 0)
    );
    for step in 0..steps {
        let [last, constant, unused, sum] = [0, 2, 4, 6].map(|offset| name("outputs", 6 * step + offset));
        let [first, second, third] = [3, 5, 7].map(|offset| name("control", 6 * step + offset));
        let value = step % 7 + 1;
        nodes += &format!(
            r#"{constant}, {first} = tf_executor.island(%pivot) wraps "tf.Const"() {{_tpu_replicate = "c", value = dense<{value}.0> : !t}} : () -> !t
{unused}, {second} = tf_executor.island wraps "tf.Neg"({last}) {{_tpu_replicate = "c"}} : (!t) -> !t
{sum}, {third} = tf_executor.island({first}) wraps "tf.AddV2"({last}, {constant}) {{_tpu_replicate = "c"}} : (!t, !t) -> !t
"#
        );
    }
    with_graph(&nodes, &name("outputs", 6 * steps))
}

fn flattened(text: &str) -> ir::Result<String> {
    Session::new().enter(|cx| {
        let source = Source::new(text.as_bytes(), "in.mlir");
        let module = tf_dialect::read_flattened(cx, source, |_| false)?;
        Ok(String::from_utf8(tf_dialect::print(module.op(), PrintOptions::default())).unwrap())
    })
}

#[test]
fn the_names_of_values_do_not_matter() {
    const STEPS: usize = 400;
    let expected = flattened(&chain(STEPS, AS_TENSORFLOW)).unwrap();
    let counts = ["tf_executor", "tf.Neg", "tf.Const", "tf.AddV2"].map(|part| expected.matches(part).count());
    assert_eq!(counts, [0, 0, 7, STEPS]);

    let namings: [Naming; 6] = [
        |kind, number| format!("%{}{number}", &kind[..1]),
        |kind, number| format!("%{kind}_{}", 3000 - number),
        |kind, number| format!("%{kind}_{}", number / 2),
        |kind, number| format!("%{kind}_{}{}", "0".repeat(number % 3), number / 3),
        |kind, number| format!("%{kind}_{number}{}", "0".repeat(number % 2 * 30)),
        |kind, number| format!("%{kind}_{}{}", number / 4, ["", "_", "-1", "a"][number % 4]),
    ];
    for name in namings {
        assert!(flattened(&chain(STEPS, name)).unwrap() == expected, "{}", name("outputs", 7));
    }
}

#[test]
fn spacing_and_comments_change_neither_the_program_nor_its_positions() {
    let plain = chain(200, AS_TENSORFLOW);
    let expected = Desk::with(&plain).succeed("bridge cluster in.mlir");
    for (old, new, stays_flat) in [
        ("\n", "\r\n", true),
        ("\n", " // %a, %b\n\n\t// )\r\n  ", true),
        (") {_tpu", ")   {_tpu", true),
        (", %", " ,%", false),
        (" wraps ", "\nwraps ", false),
        ("} : (", "}\n: (", false),
    ] {
        let text = plain.replace(old, new);
        assert_eq!(flattened(&text).unwrap().contains("tf_executor"), !stays_flat, "{new:?}");
        assert!(Desk::with(&text).succeed("bridge cluster in.mlir") == expected, "{new:?}");

        let (before, after) = text.rsplit_once("\"tf.AddV2\"").unwrap();
        let island = &before[..before.rfind("tf_executor.island").unwrap()];
        let (line, column) = (island.matches('\n').count() + 1, island.len() - island.rfind('\n').unwrap());
        let desk = Desk::with(&format!("{before}\"tf.Mystery\"{after}"));
        desk.fail("bridge compile in.mlir -o out", 1, &format!("in.mlir:{line}:{column}"));
    }
}

#[test]
fn a_wrong_name_is_reported_at_its_line_in_any_batch() {
    let good = chain(400, AS_TENSORFLOW);
    for number in [6, 1020, 2394] {
        let definition = format!("%outputs_{}, ", number + 4);
        let line = good.lines().position(|line| line.starts_with(&definition)).unwrap() + 1;
        let operand = format!("\"tf.Neg\"(%outputs_{number})");
        for bad in [
            good.replace(&definition, "%outputs_2, "),
            good.replace(&operand, &format!("\"tf.Neg\"(%outputs_{})", number + 1)),
            good.replace(&operand, &format!("\"tf.Neg\"(%outputs_{number}#1)")),
            good.replace(&operand, &format!("\"tf.Neg\"(%outputs_{})", number + 4)),
            good.replace(&operand, "\"tf.Neg\"(%control_3)"),
        ] {
            Desk::with(&bad).fail("RAYON_NUM_THREADS=2 bridge cluster in.mlir", 1, &format!("in.mlir:{line}:"));
        }
    }
}

#[test]
fn equal_constants_keep_what_each_waits_for() {
    let nodes = r#"%a, %after_a = tf_executor.island wraps "tf.Sin"(%x) : (!t) -> !t
%b, %after_b = tf_executor.island wraps "tf.Cos"(%x) : (!t) -> !t
%unused, %c1 = tf_executor.island(%after_a) wraps "tf.Const"() {value = dense<1.0> : !t} : () -> !t
%used, %c2 = tf_executor.island(%after_b) wraps "tf.Const"() {value = dense<1.0> : !t} : () -> !t
"#;
    let printed = flattened(&with_graph(nodes, "%used")).unwrap();
    assert_eq!(["tf.Sin", "tf.Cos", "tf.Const"].map(|op| printed.matches(op).count()), [0, 1, 1]);
}

#[test]
fn clustering_gives_the_same_with_and_without_islands() {
    let desk = Desk::with(&chain(400, AS_TENSORFLOW));
    let with_islands = desk.succeed("bridge opt -tf-replicated-clustering-bridge-v2 in.mlir");
    assert!(
        desk.succeed("bridge cluster --until clustering in.mlir").trim_ascii_end() == with_islands.trim_ascii_end()
    );
}

#[test]
fn one_long_cluster_compiles_alike_on_any_number_of_threads() {
    let desk = Desk::with(&chain(SHARED_STEPS, AS_TENSORFLOW));
    let outputs = [1, 3].map(|threads| {
        desk.succeed(&format!("RAYON_NUM_THREADS={threads} bridge compile in.mlir -o out{threads}"));
        desk.contents(&format!("out{threads}"))
    });
    assert!(outputs.iter().all_equal());

    // A long device function is held in pieces, and both forms of the host program must have them all.
    desk.write("device.mlir", compile_op::device_module(&desk, "out3"));
    let lowered = String::from_utf8(desk.succeed("bridge lower device.mlir")).unwrap();
    assert_eq!(lowered.matches("stablehlo.add").count(), SHARED_STEPS);
}

#[test]
fn threads_that_share_a_block_report_its_first_fault() {
    let is_bad = |step: usize| [SHARED_STEPS - 200, SHARED_STEPS - 1].contains(&step);
    let op = |step: usize| {
        let name = if is_bad(step) { "tf.AddV2" } else { "tf.Tanh" };
        format!("%{} = \"{name}\"(%{step}) : (!t) -> !t\n", step + 1)
    };
    let body = (0..SHARED_STEPS).map(op).join("");
    let desk = Desk::with(&format!("!t = tensor<4xf32>\nfunc.func @main(%0: !t) -> !t {{\n{body}return %0 : !t\n}}\n"));
    for threads in [1, 3] {
        let place = format!("in.mlir:{}:", SHARED_STEPS - 200 + 3);
        desk.fail(&format!("RAYON_NUM_THREADS={threads} bridge opt in.mlir"), 1, &place);
    }
}
