"""Runs a single op of a module on TensorFlow's CPU kernel."""

import re
from typing import Any

from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_registry

from .mlir_text import DTYPES, Op, tensor_type


def kernel(op: Op, operands: list) -> list:
    """Runs an ordinary op eagerly, recovering the attributes that MLIR leaves implicit in types."""
    definition = op_def_registry.get(op.name.removeprefix("tf."))
    assert definition, f"{op.name} is not a TensorFlow op"
    implied: dict[str, Any] = {}
    for declared, dtypes, sizes in (
        (definition.input_arg, [x.dtype for x in operands], op.attributes.get("operandSegmentSizes")),
        (definition.output_arg, [tensor_type(t).dtype for t in op.types], op.attributes.get("resultSegmentSizes")),
    ):
        variadic = [bool(arg.number_attr or arg.type_list_attr) for arg in declared]
        share = (len(dtypes) - variadic.count(False)) // max(1, variadic.count(True))
        for arg, size in zip(declared, sizes or [share if many else 1 for many in variadic]):
            own, dtypes = [dtype.as_datatype_enum for dtype in dtypes[:size]], dtypes[size:]
            implied = {arg.number_attr: size, arg.type_list_attr: own, arg.type_attr: own and own[0]} | implied

    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [convert(item) for item in value]
        if isinstance(value, str) and value.startswith("#tf_type.shape<"):
            return tensor_type(f"tensor<{value[15:-1]}xf32>".replace("<x", "<")).shape
        return DTYPES[value].as_datatype_enum if isinstance(value, str) else value

    if element := re.search(r"variant<(tensor<.*>)>>", "".join(op.types[:1])):
        implied.setdefault("element_dtype", tensor_type(element[1]).dtype.as_datatype_enum)
    if op.name == "tf.IteratorGetNext":
        implied["output_shapes"] = [tensor_type(text).shape for text in op.types]
    attributes = []
    for name in (attribute.name for attribute in definition.attr):
        if name in implied or name in op.attributes:
            attributes += [name, implied[name] if name in implied else convert(op.attributes[name])]
    return execute.execute(definition.name, len(op.types), operands, tuple(attributes), context.context()) or []
