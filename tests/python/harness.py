"""Runs the bridge, and runs what it writes on XLA."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import jax
import jax.extend
import numpy as np
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

ROOT = Path(__file__).resolve().parents[2]
BRIDGE = Path(os.environ.get("BRIDGE", ROOT / "target/release/bridge")).resolve()
os.environ["BRIDGE_COMMAND"] = str(BRIDGE)

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 8)


def start(*arguments, **options):
    return subprocess.run([BRIDGE, *map(str, arguments)], capture_output=True, timeout=120, check=False, **options)


def bridge(*arguments, **options):
    """The standard output of a command that must succeed."""
    done = start(*arguments, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def refusal(*arguments, **options):
    """The message of a command that must refuse its input."""
    done = start(*arguments, **options)
    assert (done.returncode, done.stdout) == (1, b""), done.stderr.decode()
    return done.stderr.decode()


def piped(source, *arguments):
    """The bytes that a command writes for an input in memory."""
    done = start(*arguments, "-", input=source)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def lowered(source, *flags):
    return piped(source, "lower", *flags)


def compiled(source, *flags):
    """The program that `bridge compile` writes for an input with one cluster."""
    with tempfile.TemporaryDirectory() as folder:
        piped(source, "compile", "-o", folder, *flags)
        (cluster,) = json.loads(Path(folder, "manifest.json").read_text())["clusters"]
        return Path(folder, cluster["program"]).read_bytes()


def retyped(text, argument, new_type):
    """Gives an argument of the first function a more precise type, which its uses do not see."""
    old_type = "tensor<*x!tf_type.resource>"
    cast = f'{argument} = "tf.Identity"({argument}_) : ({new_type}) -> {old_type}'
    text = text.replace(f"{argument}: {old_type}", f"{argument}_: {new_type}", 1)
    return re.sub(r"(func.func @main.*\n)", lambda line: f"{line[1]}{cast}\n", text, count=1)


def traced_module(function, *examples):
    """TF-dialect MLIR for a function of arrays like the examples. The variables that it uses follow as parameters."""
    import tensorflow as tf

    flattened = lambda *parameters: [x for x in tf.nest.flatten(function(*parameters)) if tf.is_tensor(x)]
    specs = [tf.TensorSpec(example.shape, example.dtype) for example in examples]
    traced = tf.function(flattened, autograph=False, jit_compile=True).get_concrete_function(*specs)
    text = re.sub(r"func.func @\S+?\(", "func.func @main(", tf.mlir.experimental.convert_function(traced, ""), count=1)
    # The conversion does not say what the variables hold.
    for index, handle in enumerate(traced.captured_inputs, len(examples)):
        (held,) = handle._handle_data.shape_and_type
        dtype = tf.as_dtype(held.dtype)
        held = "x".join([*(str(dim.size) for dim in held.shape.dim), dtype.name[0] + str(8 * dtype.size)])
        text = retyped(text, f"%arg{index}", f"tensor<*x!tf_type.resource<tensor<{held}>>>")
    return text.encode()


def execute(program, *inputs):
    """The results of a StableHLO module on one CPU device."""
    backend = jax.extend.backend.get_backend("cpu")
    module = ir.Module.parse(program, mlir.make_ir_context())
    options = xla_client.CompileOptions()
    # By default, XLA's CPU backend lets a maximum or a minimum lose a NaN.
    options.env_option_overrides = [("xla_cpu_enable_fast_min_max", False)]
    executable = backend.compile_and_load(module, xla_client.DeviceList(tuple(backend.devices()[:1])), options)
    return [np.asarray(result) for result in executable.execute(jax.device_put(list(inputs)))]


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for one, wanted in zip(actual, expected):
        np.testing.assert_allclose(one, np.asarray(wanted), rtol=1e-4, atol=1e-5, strict=True)
