"""Writes proto/protos/*.proto: the messages below, with every field that TensorFlow gives them.

Names, numbers and types come from the descriptors compiled into the TensorFlow package, so that
whatever TensorFlow writes, in binary or text, parses. Run it where TensorFlow is installed:

    python proto/generate.py
"""

import importlib.util
import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

Definition = DescriptorProto | EnumDescriptorProto


@dataclass
class File:
    """One of our files: its `roots`, each with a comment, and what they need that no earlier file has."""

    name: str
    package: str
    purpose: str
    roots: dict[str, str]


FILES = [
    File("tensor", "tensorflow", "Tensors and their types.", {
        "TensorProto": "A constant: raw `tensor_content`, or typed values whose last one repeats.",
        "TensorShapeProto": "A shape; a size of -1 is unknown.",
        "TensorSliceProto": "A box within a tensor; an extent without a length is a whole axis.",
        "VersionDef": "Which versions wrote some data and may read it.",
    }),
    File("graph", "tensorflow", "Graphs, functions and op signatures.", {
        "GraphDef": "A graph and the functions that it calls.",
        "NodeDef": "One op. An input reads `node`, `node:port` or, for a control edge, `^node`.",
        "AttrValue": "The value of one attribute of a node or function.",
        "FunctionDef": "A function. Inside it, an input reads `node:output_name:index`.",
        "OpDef": "The signature of an op or function.",
        "OpList": "A set of op signatures.",
        "UniformQuantizedConvolutionDimensionNumbersAttr": "The role of each dimension of a quantized convolution.",
    }),
    File("checkpoint", "tensorflow", "The index of a checkpoint and its object graph.", {
        "BundleHeaderProto": "The index entry under the empty key.",
        "BundleEntryProto": "Where the bytes of one tensor are, or which slices make it up.",
        "TrackableObjectGraph": "The saved Python objects, with the checkpoint key of each value.",
    }),
    File("saved_model", "tensorflow", "The contents of `saved_model.pb`.", {
        "SavedModel": "One meta graph for each set of tags.",
        "MetaGraphDef": "A graph with its signatures and the way to restore its variables.",
        "SignatureDef": "The named inputs and outputs of one entry point.",
        "SaverDef": "The nodes that save and restore a checkpoint.",
        "SavedObjectGraph": "The Python objects of a TF2 model.",
        "VariableDef": "A variable, as the collections of a TF1 model list it.",
    }),
    File("xla_data", "xla", "XLA's shapes, constants, shardings and op parameters.", {
        "ShapeProto": "The type of an array, tuple or token.",
        "LiteralProto": "A constant.",
        "OpSharding": "How a value is spread over devices.",
        "DeviceAssignmentProto": "For each logical core, the device of each replica.",
        "Window": "The window of a convolution or pooling.",
        "PaddingConfig": "The padding of each dimension.",
        "PrecisionConfig": "The precision of each operand of a product.",
        "ConvolutionDimensionNumbers": "The role of each dimension of a convolution.",
        "DotDimensionNumbers": "The batch and contracting dimensions of a product.",
        "GatherDimensionNumbers": "The role of each dimension of a gather.",
        "ScatterDimensionNumbers": "The role of each dimension of a scatter.",
        "DebugOptions": "Only the scope of `StepMarkerLocation`: XLA's flags are left out.",
    }),
    File("hlo", "xla", "XLA programs.", {
        "HloModuleProto": "A program: computations, callees first.",
    }),
    File("tpu", "tensorflow.tpu", "TPU systems and what their compiler is told.", {
        "TopologyProto": "The mesh of a TPU system, and the coordinates of each core of each host.",
        "TPUCompileMetadataProto": "The arguments, results, shardings and devices of one cluster.",
        "TPUCompileOptions": "The user's options for the TPU compiler.",
    }),
]  # fmt: skip

# Of these messages we keep no field, only the listed enums.
SCOPES = {".xla.DebugOptions": ["StepMarkerLocation"]}
WELL_KNOWN = {
    ".google.protobuf.Any": "google/protobuf/any.proto",
    ".google.protobuf.BoolValue": "google/protobuf/wrappers.proto",
}
SOURCES = [
    "tensorflow/core/protobuf/saved_model.proto",
    "tensorflow/core/protobuf/tensor_bundle.proto",
    "tensorflow/core/protobuf/tpu/topology.proto",
    "tensorflow/core/protobuf/tpu/compile_metadata.proto",
    "tensorflow/core/util/quantization/uniform_quant_ops_attr.proto",
    "xla/service/hlo.proto",
]
FOLDER = Path(__file__).with_name("protos")


def embedded_descriptor(library: mmap.mmap, name: str) -> FileDescriptorProto | None:
    """The descriptor of file `name` in a shared library. Some have no Python module."""
    start = library.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12")
    if start < 0:
        return None
    end = start
    while tag := library[end]:  # the descriptor is a C string of tagged varints and byte strings
        value = shift = 0
        while True:
            end += 1
            value |= (library[end] & 0x7F) << shift
            shift += 7
            if library[end] < 0x80:
                break
        end += 1 + (value if tag & 7 == 2 else 0)
        if tag >> 3 in (12, 14) and library[end] >> 3 != 14:  # `syntax` and `edition` come last
            break
    return FileDescriptorProto.FromString(library[start:end])


def tensorflow_definitions() -> dict[str, Definition]:
    """The top-level messages and enums of `SOURCES` and their imports, by full name."""
    package = importlib.util.find_spec("tensorflow")
    if not package or not package.origin:
        raise SystemExit("TensorFlow is not installed")
    libraries = []
    for library in ("libtensorflow_framework.so.2", "libtensorflow_cc.so.2"):
        with Path(package.origin).with_name(library).open("rb") as stream:
            libraries.append(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    definitions: dict[str, Definition] = {}
    names = list(SOURCES)
    for name in names:
        file = next(found for library in libraries if (found := embedded_descriptor(library, name)))
        names += [needed for needed in file.dependency if needed not in names and not needed.startswith("google/")]
        definitions |= {f".{file.package}.{message.name}": message for message in file.message_type}
        definitions |= {f".{file.package}.{enum.name}": enum for enum in file.enum_type}
    for scope, kept in SCOPES.items():
        whole = definitions[scope]
        assert isinstance(whole, DescriptorProto)
        definitions[scope] = DescriptorProto(name=whole.name, enum_type=[e for e in whole.enum_type if e.name in kept])
    return definitions


def types_used(definition: Definition) -> Iterator[str]:
    if isinstance(definition, DescriptorProto):
        yield from (field.type_name for field in definition.field if field.type_name)
        for nested in definition.nested_type:
            yield from types_used(nested)


def type_name(field: FieldDescriptorProto) -> str:
    return str(field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower())


def field_line(message: DescriptorProto, field: FieldDescriptorProto) -> str:
    maps = {nested.name: nested for nested in message.nested_type if nested.options.map_entry}
    kind = type_name(field)
    if entry := maps.get(kind.rpartition(".")[2]):
        kind = f"map<{type_name(entry.field[0])}, {type_name(entry.field[1])}>"
    elif field.label == field.LABEL_REPEATED:
        kind = f"repeated {kind}"
    elif field.proto3_optional:
        kind = f"optional {kind}"
    return f"{kind} {field.name} = {field.number};"


def block(head: str, body: list[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), "}"]


def lines_of(definition: Definition) -> list[str]:
    if isinstance(definition, EnumDescriptorProto):
        aliases = ["option allow_alias = true;"] if definition.options.allow_alias else []
        return block(f"enum {definition.name}", aliases + [f"{v.name} = {v.number};" for v in definition.value])
    body = [line for enum in definition.enum_type for line in lines_of(enum)]
    body += [line for nested in definition.nested_type if not nested.options.map_entry for line in lines_of(nested)]
    choices: dict[str, list[str]] = {}
    for field in definition.field:
        if field.HasField("oneof_index") and not field.proto3_optional:
            choices.setdefault(definition.oneof_decl[field.oneof_index].name, []).append(field_line(definition, field))
        else:
            body.append(field_line(definition, field))
    body += [line for name, fields in choices.items() for line in block(f"oneof {name}", fields)]
    return block(f"message {definition.name}", body)


def render(definitions: dict[str, Definition]) -> dict[str, str]:
    """The text of each of our files, by file name."""
    homes = dict(WELL_KNOWN)
    texts = {}
    for file in FILES:
        path = f"{file.name}.proto"
        members = [f".{file.package}.{root}" for root in file.roots]
        imports, body = set(), []
        for member in members:
            for used in types_used(definitions[member]):
                nested = used
                while used not in definitions and used not in homes:
                    used = used.rpartition(".")[0]
                    assert used, f"{nested} is not defined"
                if used in homes:
                    imports.add(homes[used])
                elif used not in members:
                    assert used.rpartition(".")[0] == f".{file.package}", f"{used} needs a file"
                    members.append(used)
            comment = file.roots.get(definitions[member].name)
            body += ["", *([f"// {comment}"] if comment else []), *lines_of(definitions[member])]
        homes |= dict.fromkeys(members, path)
        head = [f"// {file.purpose}", "// Written by proto/generate.py.", "", 'syntax = "proto3";', ""]
        head += [f"package {file.package};", *([""] if imports else []), *(f'import "{i}";' for i in sorted(imports))]
        texts[path] = "\n".join(head + body) + "\n"
    return texts


if __name__ == "__main__":
    for file_name, text in render(tensorflow_definitions()).items():
        (FOLDER / file_name).write_text(text)
