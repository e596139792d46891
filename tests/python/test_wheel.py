"""The wheel works with no checkout and no TensorFlow. `tools/test` builds it, and names it in $BRIDGE_WHEEL."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, assert_close

WITHOUT_JAX = """
import bridge
model = bridge.load("examples/classifier")
assert "stablehlo.dot_general" in model.stablehlo and model.variables["head"].shape == (8, 3)
assert "compiles to 1 cluster" in bridge.explain("examples/training_step.mlir").text
"""
WITH_JAX = """
import json, bridge, jax, numpy as np
model = bridge.load("examples/classifier")
results = [call(features=np.eye(rows, 4)) for call, rows in [(model, 1), (model, 3), (jax.jit(model), 3)]]
assert bridge.explain("examples/training_step.mlir").xla[0]["temporary_bytes"] > 0
print(json.dumps([result["probabilities"].tolist() for result in results]))
"""


@pytest.mark.skipif("BRIDGE_WHEEL" not in os.environ, reason="$BRIDGE_WHEEL names no wheel")
def test_the_wheel_in_a_new_environment(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "BRIDGE_COMMAND")}
    python = tmp_path / "venv/bin/python"

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    install = [sys.executable, "-m", "uv", "pip", "install", "--python", python]
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*install, os.path.abspath(os.environ["BRIDGE_WHEEL"]))
    assert run(tmp_path / "venv/bin/bridge", "--version").startswith("bridge ")
    run(python, "-c", WITHOUT_JAX)
    run(*install, f"jax=={version('jax')}")
    actual = map(np.float32, json.loads(run(python, "-c", WITH_JAX)))

    original = tf.saved_model.load(ROOT / "examples/classifier")
    expected = [original.signatures["serving_default"](tf.eye(rows, 4))["probabilities"] for rows in (1, 3, 3)]
    assert_close(list(actual), expected)
