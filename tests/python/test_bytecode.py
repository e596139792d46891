"""MLIR bytecode reads as the text that it was written from."""

import io
import random
import subprocess

import pytest
import tensorflow as tf
from harness import BRIDGE, ROOT, bridge, piped, refusal, start
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext

ELEMENTS = ["f16", "bf16", "f32", "f64", "f8E5M2", "f8E4M3FN", "f8E4M3FNUZ", "f8E4M3B11FNUZ", "f8E5M2FNUZ", "f4E2M1FN"]
CONSTANTS = [f"dense<[1.0, -2.0]> : tensor<2x{element}>" for element in ELEMENTS] + [
    "dense<[-1, 2]> : tensor<2xi4>",
    "dense<[200, 2]> : tensor<2xui8>",
    "dense<-7> : tensor<3x2xi64>",
    "dense<(1.0, -2.0)> : tensor<2xcomplex<f32>>",
    "dense<> : tensor<0x2xf32>",
    "dense<true> : tensor<20xi1>",
    "dense<false> : tensor<20xi1>",
    "dense<[true, false]> : tensor<2xi1>",
    "dense<[true, false, true, true, false, false, false, true, false, true]> : tensor<10xi1>",
    'dense<["a", "\\FF\\00"]> : tensor<2x!tf_type.string>',
    'dense<"same"> : tensor<3x!tf_type.string>',
]
ATTRIBUTES = """_a = -3 : i64, _b = -3 : i32, _c = -3 : i8, _d = 0.1 : f32, _e = -0.1, _f = true, _g, _h = [f32, @main],
    _i = {j = "k"}, _l = array<i32: 1, -2>, _m = array<i64: 3>, _n = #tf_type.shape<2x?>, _o = @a::@b,
    _p = #tf_type.func<@main, {q = 1}>, _r = tensor<?x2xf32>, _s = 1.5 : f16, _t = 4000000000 : ui32"""


def module_of_constants():
    lines = [f'"tf.NoOp"() {{_value = {constant}}} : () -> ()' for constant in CONSTANTS]
    location = 'loc(fused["NoOp:", callsite("name"("a.py":1:2) at "b.py":3:4)])'
    lines.append(f'"tf.NoOp"() {{{ATTRIBUTES}}} : () -> () {location}')
    return "func.func private @declared(tensor<*xf32>)\nfunc.func @main() {\n" + "\n".join(lines) + "\nreturn\n}"


TEXTS = {"constants": module_of_constants(), "step": (ROOT / "examples/training_step.mlir").read_text()}


@pytest.fixture(params=[*TEXTS, "clustered"])
def text(request):
    if request.param == "clustered":
        return bridge("cluster", ROOT / "examples/sharded_with_host_ops.mlir", "--until", "runtime")
    return TEXTS[request.param]


def test_what_tensorflow_writes(text, tmp_path):
    tf.mlir.experimental.write_bytecode(str(tmp_path / "module"), text)
    assert bridge("opt", tmp_path / "module") == piped(text.encode(), "opt").decode()


@pytest.mark.parametrize("version", [5, 6])
def test_versions_with_properties(text, version):
    registry, written = ir.DialectRegistry(), io.BytesIO()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context:
        context.append_dialect_registry(registry)
        context.allow_unregistered_dialects = True
        generic = piped(text.encode(), "opt", "--mlir-print-op-generic").decode()
        ir.Module.parse(generic).operation.write_bytecode(written, desired_version=version)
    assert piped(written.getvalue(), "opt", "--mlir-print-op-generic").decode() == generic


def test_weights_are_not_copied(tmp_path):
    def peak_megabytes(size):
        digits, ty = random.Random(0).randbytes(size).hex(), f"tensor<{size}xi8>"
        constant = f'%0 = "tf.Const"() {{value = dense<"0x{digits}"> : {ty}}} : () -> {ty}'
        tf.mlir.experimental.write_bytecode(
            str(tmp_path / "module"), f"func.func @main() -> {ty} {{\n{constant}\nreturn %0 : {ty}\n}}"
        )
        command = ["/usr/bin/time", "-f", "%M", BRIDGE, "lower", tmp_path / "module", "-o", tmp_path / "out"]
        kilobytes = int(subprocess.run(command, capture_output=True, check=True).stderr)
        assert digits.upper() in (tmp_path / "out").read_text()
        return kilobytes >> 10

    assert peak_megabytes(32 << 20) < peak_megabytes(8192) + 48


def test_damage_is_refused_or_read(tmp_path):
    tf.mlir.experimental.write_bytecode(str(tmp_path / "module"), TEXTS["constants"])
    whole, chance = (tmp_path / "module").read_bytes(), random.Random(0)
    assert "corrupt" in refusal("opt", "-", input=whole[: len(whole) // 2])
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[chance.randrange(4, len(whole))] = chance.randrange(256)
        assert start("opt", "-", input=bytes(damaged)).returncode in [0, 1]


def test_stablehlo_is_refused(tmp_path):
    flags = ["--input", "features=f32[2,4]", "--emit", "bytecode"]
    bridge("lower", ROOT / "examples/classifier", *flags, "-o", tmp_path / "program")
    assert "XLA's input" in refusal("explain", tmp_path / "program", "-o", tmp_path / "report")
