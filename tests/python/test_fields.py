"""docs/fields.md accounts for every field that a model can hold, and what it calls refused is refused."""

import re

import pytest
import tensorflow as tf
from graphs import v1, v1_session, write
from harness import ROOT, bridge, refusal
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2

ROOTS = [saved_model_pb2.SavedModel, tensor_bundle_pb2.BundleHeaderProto, tensor_bundle_pb2.BundleEntryProto]


def listed_treatments():
    table = (ROOT / "docs/fields.md").read_text().split("## Fields")[1].split("## Attributes")[0]
    treatments = {}
    for message, fields, treatment in re.findall(r"^\| `(\w+)` \| (.*?) \| (.*?) \|", table, re.MULTILINE):
        assert treatment in ("honoured", "no bearing", "refused")
        for field in re.findall(r"`(\w+)`", fields):
            assert (message, field) not in treatments
            treatments[message, field] = treatment
    return treatments


def test_the_page_lists_exactly_tensorflows_fields():
    treatments, found = listed_treatments(), set()
    messages = [root.DESCRIPTOR for root in ROOTS]
    for message in messages:
        for field in message.fields:
            found.add((message.name, field.name))
            inner = field.message_type
            if inner and inner.GetOptions().map_entry:
                inner = inner.fields_by_name["value"].message_type
            if inner and inner not in messages and treatments.get((message.name, field.name)) == "honoured":
                messages.append(inner)
    assert found == treatments.keys()


def calling(function):
    with v1_session() as session:
        tf.identity(function(v1.placeholder(tf.float32, [2], "x")), "y")
        return session.graph.as_graph_def()


@pytest.mark.parametrize("field", ["type_attr", "number_attr", "type_list_attr"])
@pytest.mark.parametrize("side", ["input_arg", "output_arg"])
def test_a_generic_function(tmp_path, side, field):
    graph = calling(tf.function(lambda x: -x))
    setattr(getattr(graph.library.function[0].signature, side)[0], field, "N")
    assert "generic" in refusal("import", write(tmp_path / "graph.pb", graph))


def test_a_gradient_that_the_library_overrides(tmp_path):
    def differentiate(x):
        square = tf.function(lambda x: x * x).get_concrete_function(x)
        square.add_to_graph()
        return tf.raw_ops.SymbolicGradient(input=[x, x], Tout=[tf.float32], f=square)[0]

    graph = calling(differentiate)
    bridge("import", write(tmp_path / "graph.pb", graph))
    graph.library.gradient.add(function_name=graph.library.function[0].signature.name, gradient_func="other")
    assert "gradient of its own" in refusal("import", write(tmp_path / "graph.pb", graph))


@pytest.mark.parametrize("dtype", [tf.variant, tf.resource])
def test_a_constant_handle_or_variant(tmp_path, dtype):
    graph = calling(lambda _: tf.constant(1.0, name="c"))
    constant = graph.node[1]
    constant.attr["dtype"].type = constant.attr["value"].tensor.dtype = dtype.as_datatype_enum
    assert "not supported" in refusal("import", write(tmp_path / "graph.pb", graph), "--output=c")


def test_a_constant_of_another_type_than_its_node(tmp_path):
    graph = calling(lambda _: tf.constant(1.0, name="c"))
    graph.node[1].attr["dtype"].type = tf.int32.as_datatype_enum
    assert "'c'" in refusal("lower", write(tmp_path / "graph.pb", graph), "--output=c")


def test_a_host_function_keeps_what_the_runtime_reads(tmp_path):
    attrs = ["shared_rendezvous", "experimental_ints_on_device", "_OutputsOnOpDevice"]
    graph = calling(tf.function(lambda x: -x))
    for name in attrs:
        graph.library.function[0].attr[name].b = True
    bridge("cluster", write(tmp_path / "graph.pb", graph), "--emit=graphdef", "-o", tmp_path / "host.pb")
    (function,) = v1.GraphDef.FromString((tmp_path / "host.pb").read_bytes()).library.function
    assert all(function.attr[name].b for name in attrs)
