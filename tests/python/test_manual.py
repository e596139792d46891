"""The commands and snippets of the README and the manual work as they say.

The `sh` blocks of a page run in order, in one folder that has the examples. A `console` block is a command and its
output. Blocks without a language, which build or install, are not run.
"""

import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf
from harness import BRIDGE, ROOT, assert_close

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def shell(script):
    environment = os.environ | {"PATH": f"{BRIDGE.parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, script + done.stderr
    return done.stdout


def follow(page):
    for language, text in blocks(page, "sh", "console"):
        if language == "sh":
            shell(text)
        else:
            command, shown = text.removeprefix("$ ").split("\n", 1)
            assert shell(command) == shown


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "console")], ids=lambda page: page.name)
def test_commands(page):
    follow(page)


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(((?!https?:)[^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (target or page.name)).read_text()
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], f"{page.name} links to {target}#{anchor}"


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_snippets_of_the_package(page):
    # TensorFlow reads the source of the functions that it traces.
    Path("snippets.py").write_text("\n".join(text for _, text in blocks(ROOT / page, "python")))
    names = runpy.run_path("snippets.py")
    model = tf.saved_model.load("examples/classifier")
    expected = model.signatures["serving_default"](features=tf.constant(names["features"]))
    assert_close([names["model"](names["features"])["probabilities"]], [expected["probabilities"]])


def test_the_snippet_serves_a_compiled_model():
    page = ROOT / "docs/serving.md"
    follow(page)
    names = {}
    exec(blocks(page, "python")[0][1], names)
    model = tf.saved_model.load("examples/classifier")
    expected = model.signatures["serving_default"](features=tf.constant([[5.1, 3.5, 1.4, 0.2]]))
    assert_close([names["result"]["probabilities"]], [expected["probabilities"]])
