"""Runs the bridge, and runs what it writes on XLA."""

import os
import subprocess
from pathlib import Path

import jax
import jax.extend
import numpy as np
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

ROOT = Path(__file__).resolve().parents[2]
BRIDGE = Path(os.environ.get("BRIDGE", ROOT / "target/release/bridge")).resolve()

jax.config.update("jax_enable_x64", True)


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


def execute(program, *inputs):
    """The results of a StableHLO module on one CPU device."""
    backend = jax.extend.backend.get_backend("cpu")
    module = ir.Module.parse(program, mlir.make_ir_context())
    executable = backend.compile_and_load(module, xla_client.DeviceList(tuple(backend.devices()[:1])))
    return [np.asarray(result) for result in executable.execute(jax.device_put(list(inputs)))]


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for one, wanted in zip(actual, expected):
        np.testing.assert_allclose(one, np.asarray(wanted), rtol=1e-4, atol=1e-5, strict=True)
