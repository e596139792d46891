"""Builds and saves models the ways that users do."""

import contextlib
import json
import re

import numpy as np
import tensorflow as tf
from harness import piped

v1 = tf.compat.v1
TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "int64": "i64", "bool": "i1"}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


@contextlib.contextmanager
def v1_session():
    """A graph with Switch, Merge and Enter in place of If and While."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            yield session
    finally:
        v1.enable_control_flow_v2()


def reference_variable(value, name=None):
    return v1.Variable(value, name=name, use_resource=False)


def write(path, graph):
    path.write_bytes(graph.SerializeToString())
    return path


def save_v1(session, path, inputs, outputs):
    v1.saved_model.simple_save(session, str(path), inputs, outputs)
    return path


def save(path, state, function, *specs, options=None):
    root = tf.Module()
    root.state, root.serve = state, tf.function(function)
    tf.saved_model.save(root, str(path), root.serve.get_concrete_function(*specs), options)
    return path


def flags(feeds, outputs=()):
    """The --input flag of each named array, and the --output flag of each name."""
    typed = [f"{name}={TYPES[x.dtype.name]}[{','.join(map(str, x.shape))}]" for name, x in feeds.items()]
    return [f"--input={flag}" for flag in typed] + [f"--output={name}" for name in outputs]


def read_safetensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    types = {"F32": np.float32, "I32": np.int32, "I64": np.int64}
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], types[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
    }


def inferred_shapes(graph, results):
    """The shapes that phase 1 finds for tensors of a graph, once the graph notes none."""
    noted = graph.as_graph_def()
    for node in noted.node:
        node.attr.pop("_output_shapes", None)
    module = piped(noted.SerializeToString(), "import", *(f"--output={result.name}" for result in results))
    types = re.search(r"return .* : (.*)", piped(module, "opt", "-tf-shape-inference").decode())[1]
    return [
        tf.TensorShape(None if "*" in sizes else [None if n == "?" else int(n) for n in sizes.split("x")[:-1]])
        for sizes in re.findall(r"tensor<((?:[\d?*]+x)*)", types)
    ]
