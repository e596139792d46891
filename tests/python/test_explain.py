"""`bridge explain` as JSON, and its page as a browser shows it."""

import json
import os
import re
import subprocess
from html import escape, unescape

import pytest
from harness import ROOT, bridge, refusal, start

SHARDED = (ROOT / "examples/sharded_with_host_ops.mlir").read_text()
SPLIT_ROWS = r"\08\03\1A\02\02\01\22\02\00\01"


def report(program):
    return json.loads(bridge("explain", "--json", "-", input=program.encode()))


def on_two_cores(parameters, body, name="w"):
    """A TPU program for one replica. `IN` in the body marks an op as the cluster's."""
    metadata = re.search(r'"tf.TPUReplicateMetadata".*', SHARDED)[0]
    metadata = metadata.replace("num_replicas = 2", "num_replicas = 1").replace(", 1, 0, 0, 0, 1, 0, 0, 1]", "]")
    header = re.search(r"^module.*", SHARDED, re.MULTILINE)[0]
    body = body.replace("IN", '_tpu_replicate = "cluster_outside_spmd"')
    names = ",".join(f"{name}{n}" for n in range(len(parameters)))
    entry = f'attributes {{tf.entry_function = {{inputs = "{names}"}}}}'
    return f"{header}\nfunc.func @main({', '.join(parameters)}) {entry} {{\n{metadata}\n{body}\nreturn\n}}\n}}"


def doubling(shapes, name="w"):
    """A program that doubles a variable of each shape, and splits every other one by rows."""
    parameters, body = [], []
    for n, shape in enumerate(shapes):
        tensor = f"tensor<{shape}xf32>"
        handle = f"tensor<!tf_type.resource<{tensor}>>"
        parameters.append(f"%v{n}: {handle}")
        through = f'"tf.XlaSharding"(%r{n}) {{IN, _XlaSharding = "{SPLIT_ROWS}", sharding = "{SPLIT_ROWS}"}}'
        body += [
            f'%r{n} = "tf.ReadVariableOp"(%v{n}) {{IN}} : ({handle}) -> {tensor}',
            f"""%s{n} = {through if n % 2 else f'"tf.Neg"(%r{n}) {{IN}}'} : ({tensor}) -> {tensor}""",
            f'"tf.AssignAddVariableOp"(%v{n}, %s{n}) {{IN}} : ({handle}, {tensor}) -> ()',
        ]
    return on_two_cores(parameters, "\n".join(body), name)


def test_a_sharding_has_its_source_and_its_size():
    (cluster,) = report(SHARDED)["clusters"]
    assert (cluster["replicas"], cluster["cores_per_replica"], cluster["spmd"]) == (2, 2, True)
    assert cluster["arguments"] == [
        {
            "name": "arguments_0",
            "label": "arguments_0",
            "is_variable": False,
            "crosses": True,
            "type": "f32[4,2]",
            "sharding": "{devices=[2,1]0,1}",
            "sharding_reason": "annotated by",
            "sharding_op": {"op": "tf.XlaSharding", "node": None, "position": "<stdin>:12:33", "python_line": None},
            "bytes": 32,
            "bytes_per_core": 16,
            "padding_bytes": 0,
        }
    ]
    assert [(op["op"], op["runs"]) for op in cluster["host_ops"]] == [
        ("tf.AsString", "during"),
        ("tf.StringToNumber", "during"),
    ]
    assert [(each["to_host"], each["bytes"]) for each in cluster["transfers"]] == [(True, 64), (False, 64)]


LOOP = """
%zero = "tf.Const"() {IN, value = dense<0> : tensor<i32>} : () -> tensor<i32>
%end = "tf.WhileRegion"(%zero) ({
^bb0(%i: tensor<i32>):
  %more = "tf.Less"(%i, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  "tf.Yield"(%more) : (tensor<i1>) -> ()
}, {
^bb0(%i: tensor<i32>):
  %next = "tf.AddV2"(%i, %n) {_xla_outside_compilation = "0"} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  "tf.Yield"(%next) : (tensor<i32>) -> ()
}) {IN, is_stateless = false} : (tensor<i32>) -> tensor<i32>
"""


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (doubling(["8x8", "4096x1024"]), []),
        (doubling(["4096x1024"]), ["each of the 2 cores holds all of 'w0' (f32[4096,1024]), 16.0 MiB a core"]),
        (doubling(["8x8", "5x100"]), ["the split of 'w1' (f32[5,100]) and 1 other is uneven, which adds 800 B"]),
        (on_two_cores(["%n: tensor<i32>"], LOOP), ["a loop waits for the host in every iteration"]),
    ],
    ids=["none", "replicated", "uneven", "loop"],
)
def test_warnings(program, expected):
    messages = [warning["message"] for warning in report(program)["warnings"]]
    assert len(messages) == len(expected)
    for message, part in zip(messages, expected):
        assert part in message


def test_a_program_that_does_not_compile_has_a_report_with_every_blocker():
    program = SHARDED.replace("tf.MatMul", "tf.Mystery").replace("tf.Mul", "tf.Riddle")
    program = program.replace("*xf32", "4x2xf32")
    done = start("explain", "--json", "-", input=program.encode())
    found = json.loads(done.stdout)
    assert done.returncode == 1
    assert [re.search(r"tf\.\w+", blocker["message"])[0] for blocker in found["blockers"]] == [
        "tf.Mystery",
        "tf.Riddle",
    ]
    assert found["clusters"][0]["replicas"] == 2


@pytest.mark.parametrize(
    "program",
    [SHARDED.replace("tf.MatMul", "tf.Mystery").replace("*xf32", "4x2xf32"), on_two_cores([], ""), "no program"],
    ids=["unknown op", "no cluster", "unreadable"],
)
def test_blockers_are_the_errors_of_compile_with_their_help(program, tmp_path):
    message = refusal("compile", "-", "-o", tmp_path / "out", input=program.encode())
    (help_line,) = re.findall("^help: .*", message, re.MULTILINE)
    for form in [[], ["--html"]]:
        done = start("explain", "-", *form, input=program.encode())
        assert done.returncode == 1 and unescape(done.stdout.decode()).count(help_line) == 1


def test_the_summary_fits_one_screen_and_all_has_the_rest():
    program = doubling([f"{2 + n}x8" for n in range(300)]).encode()
    assert len(bridge("explain", "-", input=program).splitlines()) <= 40
    everything = bridge("explain", "-", "--all", input=program)
    assert all(f" w{n} (variable) " in everything for n in range(300))


def in_browser(folder, program, expression):
    """The value of a JavaScript expression, in which `page` is the document of the program's report."""
    page = bridge("explain", "--html", "-", input=program.encode())
    probe = f"const page = this.contentDocument; document.body.textContent = JSON.stringify({expression})"
    (folder / "probe.html").write_text(
        f'<meta charset="utf-8"><iframe width="1000" onload="{escape(probe)}" srcdoc="{escape(page)}"></iframe>'
    )
    flags = "--headless --dump-dom --disable-gpu --disable-quic --no-first-run --disable-background-networking".split()
    flags += ["--disable-component-update", "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *flags, f"--user-data-dir={folder}/profile", (folder / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return json.loads(re.search("<body>(.*)</body>", shown, re.DOTALL)[1])


def test_names_stay_text_and_the_page_needs_no_other_file(tmp_path):
    name = "</svg></td><img src=x><script>1</script>&amp;"
    program = doubling(["8x8", "8x8"], name).replace("cluster_outside_spmd", name)
    probe = f"""{{
        foreign: page.querySelectorAll('img, script, link, iframe, [src]').length,
        heading: page.querySelector('section h2').textContent.startsWith({json.dumps(name)}),
        argument: page.querySelector('section td [title]').textContent.startsWith({json.dumps(name)}),
        pictures: page.querySelectorAll('svg').length > 1,
    }}"""
    assert in_browser(tmp_path, program, probe) == {"foreign": 0, "heading": True, "argument": True, "pictures": True}


def test_the_page_shows_what_crosses_and_what_one_value_takes(tmp_path):
    probe = """{
        arrows: [...page.querySelectorAll('.overview .label')].map(label => label.textContent),
        rows: [...page.querySelectorAll('section > table tr:has([title])')].map(
            row => [...row.cells].slice(2, 5).map(cell => cell.textContent)),
    }"""
    found = in_browser(tmp_path, doubling(["32x8"] * 6), probe)
    assert found["arrows"] == ["0 B", "0 B"]
    assert found["rows"][:2] == [["1.0 KiB", "3", "3.0 KiB"], ["512 B", "3", "1.5 KiB"]]


def test_the_page_stays_short_with_10000_arguments(tmp_path):
    program = doubling([f"{2 + n // 2 % 100 * 2}x8" for n in range(10_000)])
    probe = "[page.body.scrollWidth, page.body.scrollHeight, page.querySelectorAll('tr').length]"
    width, height, rows = in_browser(tmp_path, program, probe)
    assert width <= 1000 and height < 5000 and rows > 20_000
