"""The commands and the snippet of docs/models.md work as the page says."""

import re
import shlex

import tensorflow as tf
from harness import ROOT, assert_close, bridge


def block(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)[1]


def test_the_listing():
    command, shown = block("console").split("\n", 1)
    assert bridge(*shlex.split(command)[2:], cwd=ROOT) == shown


def test_the_snippet(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    bridge(*shlex.split(block("sh"))[1:])
    names = {}
    exec(block("python"), names)  # noqa: S102
    model = tf.saved_model.load("examples/classifier")
    expected = model.signatures["serving_default"](features=names["features"])
    assert_close([names["label"], names["probabilities"]], [expected["label"], expected["probabilities"]])
