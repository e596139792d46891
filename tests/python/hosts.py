"""Runs an output folder's host program in TensorFlow, as the manual says to."""

import contextlib
import json
import re

import numpy as np
import tensorflow as tf
from graphs import read_safetensors, v1
from harness import bridge


class Host:
    def __init__(self, folder):
        self.folder = folder
        self.manifest = json.loads((folder / "manifest.json").read_text())
        self.entry = self.manifest["host"]
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(v1.GraphDef.FromString((folder / self.entry["graphdef"]).read_bytes()), name="")
        self.session = v1.Session(graph=graph)
        if self.entry["variables"]:
            self.assign(read_safetensors(folder / self.entry["variables"]))
        if self.entry.get("initializer"):
            self.session.run(self.entry["initializer"])

    def assign(self, values):
        with self.session.graph.as_default():
            for op in self.session.graph.get_operations():
                if op.type == "VarHandleOp" and (name := op.get_attr("shared_name").decode()) in values:
                    self.session.run(tf.raw_ops.AssignVariableOp(resource=op.outputs[0], value=values[name]))
                elif op.type == "VariableV2" and op.name in values:
                    self.session.run(v1.assign(op.outputs[0], values[op.name]))

    def run(self, outputs, feeds):
        fetches = {name: self.tensor("renamed_outputs", name) for name in outputs}
        return self.session.run(fetches, {self.tensor("renamed_inputs", name): x for name, x in feeds.items()})

    def tensor(self, renamed, name):
        return self.entry.get(renamed, {}).get(name, name if ":" in name else f"{name}:0")

    def program(self):
        (cluster,) = self.manifest["clusters"]
        return (self.folder / cluster["program"]).read_text()


def compiled(model, *options):
    folder = model.parent / "out"
    bridge("compile", model, "-o", folder, *options)
    return Host(folder)


@contextlib.contextmanager
def loaded(model):
    """The serving signature of a SavedModel, as a function of named arrays, loaded as TensorFlow Serving would."""
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], str(model)).signature_def["serving_default"]
        fetches = {name: info.name for name, info in signature.outputs.items()}
        yield lambda feeds: session.run(fetches, {signature.inputs[name].name: x for name, x in feeds.items()})


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(actual[name], wanted, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], wanted, strict=True)


def assert_runs_alike(host, model, *runs):
    """Each run follows the one before it, on both sides."""
    with loaded(model) as original:
        for feeds in runs:
            expected = original(feeds)
            assert_same(host.run(expected, feeds), expected)


def port_names(program):
    """The names of a StableHLO program's parameters and results."""
    parameters, results = re.search(r"func.func (?:public )?@main\((.*?)\) -> (.*)", program).groups()
    return [re.findall(r'bridge.name = "(.*?)"', ports) for ports in (parameters, results)]
