"""Traces a step to a GraphDef that has what `as_graph_def` leaves out: its variables' names, and its Python lines."""

import gc
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.python.distribute.packed_distributed_variable import PackedDistributedVariable
from tensorflow.python.eager import context
from tensorflow.python.util import tf_stack

from ._saving import is_traced


def traced(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[str, bytes]:
    """The function's name, and its serialized graph."""
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        concrete = function
    elif is_traced(function):
        concrete = function.get_concrete_function(*arguments, **keywords)  # type: ignore[attr-defined]
    elif getattr(function, "__name__", "").isidentifier():
        concrete = tf.function(function).get_concrete_function(*arguments, **keywords)
    else:
        # A TPU cluster is named after its function, and TensorFlow refuses a name such as `<lambda>`.
        def step(*inputs: Any, **named: Any) -> Any:
            return function(*inputs, **named)

        if inspect.isfunction(function):
            step.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        concrete = tf.function(step).get_concrete_function(*arguments, **keywords)
    graph = concrete.graph.as_graph_def(add_shapes=True)
    describe_variables(graph, concrete.graph.captures)
    add_python_lines(graph, concrete)
    return concrete.graph.name, graph.SerializeToString()


def describe_variables(graph: GraphDef, captures: Sequence[tuple[tf.Tensor, tf.Tensor]]) -> None:
    """Gives the placeholder of each captured variable that variable's type and name."""
    nodes = {node.name: node for node in graph.node}
    packed = packed_names() if any(getattr(handle, "is_packed", False) for handle, _ in captures) else {}
    taken, renamed = set(nodes), {}
    for handle, placeholder in captures:
        node, held = nodes[placeholder.op.name], getattr(handle, "_handle_data", None)
        if handle.dtype != tf.resource or held is None:
            continue
        node.attr["_handle_data"].s = held.SerializeToString()
        if name := packed.get(id(handle)) or getattr(handle, "_name", None):
            # Under SPMD, the copies of `w` are `w/r:0`, `w/r:1` and so on.
            renamed[node.name] = node.name = free_name(name.partition("/r:")[0].removesuffix(":0"), taken)
    for node in graph.node:
        for index, operand in enumerate(node.input):
            if (old := operand.removeprefix("^")) in renamed:
                node.input[index] = operand.replace(old, renamed[old])
        for index, group in enumerate(node.attr["_class"].list.s if "_class" in node.attr else []):
            if (old := group.decode().removeprefix("loc:@")) in renamed:
                node.attr["_class"].list.s[index] = f"loc:@{renamed[old]}".encode()


def packed_names() -> dict[int, str]:
    """By the identity of the handle. A variable on several TPU cores knows its handle, and not the other way round."""
    variables = (found for found in gc.get_objects() if type(found) is PackedDistributedVariable)
    return {id(variable.packed_handle): variable._distributed_variables[0].name for variable in variables}


def free_name(wanted: str, taken: set[str]) -> str:
    """A valid name for a node, which is then taken too."""
    stem = re.sub(r"[^\w./-]", "_", wanted, flags=re.ASCII)
    name, count = stem, 0
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    taken.add(name)
    return name


def add_python_lines(graph: GraphDef, concrete: Any) -> None:
    lines = tf_stack.GraphDebugInfoBuilder()
    lines.AppendGraphDebugInfo("", concrete.inference_fn.graph_debug_info)
    for function in graph.library.function:
        name = function.signature.name
        if context.context().has_function(name):
            lines.AppendGraphDebugInfo(name, context.context().get_graph_debug_info(name))
    graph.debug_info.CopyFrom(lines.Build())
