"""Writes tf-dialect/src/table/ops.rs from the installed TensorFlow package.

usage: python tools/generate_op_table.py

Signatures and defaults come from the op registry. Which ops the MLIR dialect knows, their inherent attributes and
their traits come from the dialect's headers, which the package ships. op_shapes.py finds the shapes of results, and
xla_kernels.py what the runtime can compile. What none of these shows is listed in this file.
tf-dialect/src/table/spec.rs describes the format of a line. A run takes some minutes.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorflow as tf
from op_shapes import arg_types, candidates, shape_formulas
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import test_ops
from xla_kernels import Runtime

OUTPUT = Path(__file__).resolve().parent.parent / "tf-dialect/src/table/ops.rs"
HEADERS = Path(tf.__file__).parent / "include/tensorflow/compiler/mlir/tensorflow/ir"

# Ops of other dialects: variant, name, traits and inherent attributes (I inherent, R required).
OTHER_OPS = [
    ("Module", "builtin.module", "ISOLATED", "sym_name:String:I;sym_visibility:String:I"),
    ("UnrealizedCast", "builtin.unrealized_conversion_cast", "PURE", ""),
    (
        "Func",
        "func.func",
        "ISOLATED",
        "arg_attrs:Other:I;function_type:Type:IR;no_inline:Other:I;res_attrs:Other:I;sym_name:String:IR;"
        "sym_visibility:String:I",
    ),
    ("Return", "func.return", "PURE TERMINATOR", ""),
    ("Call", "func.call", "CALL", "arg_attrs:Other:I;callee:Func:IR;no_inline:Other:I;res_attrs:Other:I"),
    ("CallIndirect", "func.call_indirect", "", "arg_attrs:Other:I;res_attrs:Other:I"),
    ("FuncConstant", "func.constant", "PURE", "value:Func:IR"),
    ("ArithConstant", "arith.constant", "PURE CONSTANT", "value:Other:IR"),
    ("TensorCast", "tensor.cast", "PURE", ""),
    ("Branch", "cf.br", "PURE TERMINATOR", ""),
    (
        "CondBranch",
        "cf.cond_br",
        "PURE TERMINATOR OPERAND_SEGMENTS",
        "branch_weights:Other:I;operandSegmentSizes:Other:IR",
    ),
    ("Graph", "tf_executor.graph", "", ""),
    ("Island", "tf_executor.island", "", ""),
    ("Fetch", "tf_executor.fetch", "TERMINATOR", ""),
    ("IslandYield", "tf_executor.yield", "TERMINATOR", ""),
    ("ExecSwitch", "tf_executor.Switch", "", ""),
    ("ExecSwitchN", "tf_executor._SwitchN", "", "num_outs:Int:IR"),
    ("ExecMerge", "tf_executor.Merge", "", ""),
    ("ExecEnter", "tf_executor.Enter", "", "frame_name:String:IR;is_constant:Bool:I;parallel_iterations:Int:I"),
    ("ExecExit", "tf_executor.Exit", "", ""),
    ("ExecLoopCond", "tf_executor.LoopCond", "", ""),
    ("ExecControlTrigger", "tf_executor.ControlTrigger", "", ""),
    ("NextIterationSource", "tf_executor.NextIteration.Source", "", ""),
    ("NextIterationSink", "tf_executor.NextIteration.Sink", "", ""),
    ("Cluster", "tf_device.cluster", "", "policy:String:I"),
    ("ClusterFunc", "tf_device.cluster_func", "CALL", "func:Func:IR"),
    ("Launch", "tf_device.launch", "", "device:String:IR"),
    ("LaunchFunc", "tf_device.launch_func", "", "device:String:IR;func:Func:IR"),
    ("Replicate", "tf_device.replicate", "OPERAND_SEGMENTS", "devices:Other:I;n:Int:IR;operandSegmentSizes:Other:IR"),
    ("ParallelExecute", "tf_device.parallel_execute", "", ""),
    ("DeviceReturn", "tf_device.return", "PURE TERMINATOR", ""),
    ("DeviceSend", "tf_device.send", "", "dst_host:String:IR;key:String:IR"),
    ("DeviceReceive", "tf_device.receive", "", "key:String:IR;src_host:String:IR"),
    ("RemoteRun", "tf_device.remote_run", "", "callee:Func:IR;host:String:IR"),
]

# Our name for each C++ trait that a pass asks about.
TRAITS = {
    "AlwaysSpeculatableImplTrait": "PURE",
    "MemoryEffectOpInterface": "KNOWN_EFFECTS",
    "IsCommutative": "COMMUTATIVE",
    "IsIdempotent": "IDEMPOTENT",
    "IsInvolution": "INVOLUTION",
    "SameOperandsAndResultTypeResolveRef": "SAME_OPERANDS_AND_RESULT_TYPE",
    "OperandsSameAsResultsTypeOrRef": "SAME_OPERANDS_AND_RESULT_TYPE",
    "SameOperandsAndResultShape": "SAME_OPERANDS_AND_RESULT_SHAPE",
    "SameOperandsAndResultElementTypeResolveRef": "SAME_OPERANDS_AND_RESULT_ELEMENT",
    "ResultsBroadcastableShape": "BROADCASTS",
    "CannotDuplicate": "CANNOT_DUPLICATE",
    "NoConstantFold": "NO_CONSTANT_FOLD",
    "AttrSizedOperandSegments": "OPERAND_SEGMENTS",
    "AttrSizedResultSegments": "RESULT_SEGMENTS",
    "IsTerminator": "TERMINATOR",
    "ConstantLike": "CONSTANT",
    "CallOpInterface": "CALL",
    "CwiseBinary": "CWISE_BINARY",
    "CwiseUnary": "CWISE_UNARY",
    "UniqueResourceAllocation": "UNIQUE_ALLOCATION",
    "ResourceHandleAllocatorInterface": "NAMED_ALLOCATION",
}

# What an op with known effects does to the handles that it takes (r read, w write, f free), first match first.
OPERAND_EFFECTS = [
    (r"Delete.*|CloseSummaryWriter|StackCloseV2|TensorArrayCloseV3", "f"),
    (r".*IteratorToStringHandle|SerializeIterator|LookupTable(Export|Find|Size).*", "r"),
    (r"TensorArray(Concat|Gather|Read|Size)V3|ReadVariableOp|ResourceGather.*|VarIsInitializedOp|VariableShape", "r"),
    (r"DeserializeIterator|MakeIterator|MultiDeviceIteratorInit|InitializeTable.*|LookupTable.*", "w"),
    (r".*Summary.*|ImportEvent|AssignVariableOp", "w"),
    (r".*", "rw"),
]

# State that an op touches without being given a handle to it.
OP_EFFECTS = [
    (r"Collective(AllToAll|Gather|ReduceScatter|Reduce)V2", "CollectiveOrder:w"),
    (r"GeneratorDataset(Region)?", "Generator:w"),
    (r"GlobalIterId", "GlobalIterId:r"),
    (r"CheckNumerics|TPUCompilationResult|TPUCompileSucceededAssert|_InternalTestMustExecuteTrait_", "MustExecute:w"),
    (r"_TPUCompileMlir|_XlaCompileMlirPlaceholderProgramKey", "MustExecute:w"),
    (r"(Load|Retrieve|(Xla)?Send)TPUEmbedding.*|(Xla)?RecvTPUEmbeddingActivations", "MustExecute:w;TpuEmbedding:r"),
    (r"(Dynamic)?EnqueueTPUEmbedding.*", "TpuEmbedding:w"),
    (r"NcclAllReduce", "NcclOrder:w"),
    (r"Random.*", "RandomGenerator:w"),
    (r"RecordEventMetricForTensor", "EventMetric:r"),
    (r"WriteTrainingPredictions", "TrainingPredictions:w"),
    (r"_?Recv|XlaRecv(FromHost)?|_HostRecv|_XlaRecvAtHost(V2)?", "Recv:w"),
    (r"_?Send|XlaSend(ToHost)?|_HostSend|_XlaSendFromHost(V2)?", "Send:w"),
    (r"XlaHostCompute|_XlaHostComputeMlir", "Send:w;Recv:w;HostCompute:w"),
    (r"TPUExecute(AndUpdateVariables)?", "TpuExecute:w"),
    (r"XlaLaunch", "XlaLaunch:w"),
    (r"_XlaRun", "XlaRun:w"),
    (r"(InitializeTable(FromTextFile)?|LookupTableImport)", "LookupTableByName:w"),
    (r"LookupTable(Find|Size)", "LookupTableByName:r"),
    (r"_InternalTestNonResourceValueSideEffects_", "IteratorByName:rw"),
]

# Compiled for a TPU, by kernels that the package for CPUs lacks or by the bridge, though its soft placement does not
# say so.
ALSO_FOR_TPU = (
    r"(Case|If|While)Region|Yield|LegacyCall|SetStaticDimensionBounds|InfeedDequeue|TPUDummyInput|"
    r"XlaRecvFromHost|XlaSendToHost|_XlaHostComputeMlir|Xla(Recv|Send)TPUEmbedding.*|Xla(Local)?Sparse.*|"
    r"(Merge|Split|Compute)DedupData.*|TPUAnnotateTensorsWithDynamicShape|TPUCopyWithDynamicShape"
)
# Soft placement keeps every op that has a canonical form. For these that form cannot be compiled either.
NOT_FOR_TPU = r"Risc.*|Variable"
# Soft placement would move these to the host, where they mean something else or nothing.
BOUND_TO_DEVICE = r"Xla.*|_.*|CollectiveAssignGroupV2|ControlTrigger|DeviceIndex|NoOp|Snapshot|Stateless(Case|If|While)"

# Traits that neither the registry nor the headers show, with the ops that have them.
FAMILIES = {
    "XLA_PRIMITIVE": r"Xla.*",
    "LEFT_TO_RUN_TIME": r"(Stateless|TPU|Xla|_).*",
    "LOCAL_HANDLE": r"(TensorArray|Stack).*",
}

# Defaults that MLIR writes into the op as it is parsed or built.
POPULATED = {
    "VarHandleOp": {"container": '""', "shared_name": '""'},
    "XlaSharding": {"sharding": '""'},
    "StringFormat": {"placeholder": '"%s"', "strtemplate": '"%s"'},
    "XlaHostCompute": {"recv_key": '""', "send_key": '""'},
    "IfrtLoadVariable": {"used_by_host": "false"},
    "TPUCompileMlirAndExecute": {"mlir_module": '""'},
}

ELEMENT_TYPES = {
    "DT_FLOAT": "f32",
    "DT_DOUBLE": "f64",
    "DT_HALF": "f16",
    "DT_BFLOAT16": "bf16",
    "DT_BOOL": "i1",
    "DT_COMPLEX64": "complex<f32>",
    "DT_COMPLEX128": "complex<f64>",
    **{f"DT_INT{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"DT_UINT{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
}
KINDS_OF_PROPERTIES = {
    "BoolAttr": "Bool",
    "ElementsAttr": "Tensor",
    "FlatSymbolRefAttr": "Func",
    "SymbolRefAttr": "Func",
    "FloatAttr": "Float",
    "IntegerAttr": "Int",
    "StringAttr": "String",
    "TypeAttr": "Type",
}
FIELDS_OF_VALUES = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape"}


@dataclass
class Declaration:
    """What the dialect's headers say of one op."""

    traits: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    attributes: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def read_registry() -> dict[str, Any]:
    ops = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())).op
    for_tests = set(re.findall(r'_ctx, "([^"]+)", name', Path(test_ops.__file__).read_text()))
    return {op.name: op for op in ops if op.name not in for_tests and op.name.isidentifier()}


def declared_values(bases: str, body: str, group: str) -> list[str]:
    getters = re.findall(rf"(\S+) get(\w+)\(\) \{{\n[^\n]*getODS{group}\(\d+\)", body)
    if not getters and f"Zero{group}" not in bases:
        return [f"{group.lower()}:*"]
    snake_case = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
    return [f"{snake_case.sub('_', name).lower()}:{'*' * kind.endswith('_range')}" for kind, name in getters]


def read_declarations() -> dict[str, Declaration]:
    text = (HEADERS / "tf_all_ops.h.inc").read_text() + (HEADERS / "host_runtime/tfrt_ops.h.inc").read_text()
    adaptors = dict(re.findall(r"^class (\w+)GenericAdaptorBase \{$(.*?)^\};", text, re.DOTALL | re.MULTILINE))
    classes = re.findall(r"^class (\w+) : public ::mlir::Op<(.*?)\{$(.*?)^\};", text, re.DOTALL | re.MULTILINE)
    declarations = {}
    for name, bases, body in classes:
        adaptor = adaptors[name]
        names = "".join(re.findall(r"attrNames\[\] = (.*)", body))
        declarations[re.findall(r'StringLiteral\("tf\.(\w+)"\)', body)[0]] = Declaration(
            traits=[ours for theirs, ours in TRAITS.items() if re.search(rf"\b{theirs}\b", bases)],
            properties=dict(re.findall(r"using (\w+)Ty = (?:::mlir::)?(.*);", adaptor)),
            required=set(re.findall(r"this->(\w+);\n\s*return (?:::llvm::cast<|propStorage)", adaptor)),
            attributes=re.findall(r'StringRef\("(\w+)"\)', names),
            inputs=declared_values(bases, body, "Operands"),
            outputs=declared_values(bases, body, "Results"),
        )
    return declarations


def scalar_text(kind: str, value: Any) -> str:
    match kind:
        case "int":
            return f"{value} : i64"
        case "float":
            return {"inf": "0x7F800000", "-inf": "0xFF800000"}.get(str(value), f"{value:.8e}") + " : f32"
        case "bool":
            return str(value).lower()
        case "string":
            plain = set(range(32, 127)) - set(b'"\\;|')
            return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:02X}" for byte in value) + '"'
        case "type":
            name = types_pb2.DataType.Name(value)
            return ELEMENT_TYPES.get(name, "!tf_type." + name.removeprefix("DT_").lower())
    sizes = "x".join("?" if dim.size < 0 else str(dim.size) for dim in value.dim)
    return f"#tf_type.shape<{'*' if value.unknown_rank else sizes}>"


def default_text(attr: Any) -> str | None:
    kind = attr.type.removeprefix("list(").removesuffix(")")
    if not attr.HasField("default_value"):
        return None
    if kind != attr.type:
        items = getattr(attr.default_value.list, FIELDS_OF_VALUES.get(kind, kind))
        return "[" + ", ".join(scalar_text(kind, item).removesuffix(" : i64") for item in items) + "]"
    if kind not in FIELDS_OF_VALUES or (kind == "type" and not attr.default_value.type):
        return None
    return scalar_text(kind, getattr(attr.default_value, FIELDS_OF_VALUES[kind]))


def attr_specs(name: str, op: Any, declared: Declaration) -> list[str]:
    registered = {attr.name: attr for attr in op.attr}
    specs = []
    for key in sorted({*registered, *declared.attributes, *declared.properties}):
        attr = registered.get(key)
        kind, default, allowed = KINDS_OF_PROPERTIES.get(declared.properties.get(key, ""), "Other"), None, 0
        if attr is not None:
            kind = re.sub(r"list\((\w+)\)", r"\1List", attr.type)
            kind, default = kind[0].upper() + kind[1:], default_text(attr)
            allowed = sum(1 << dtype for dtype in set(attr.allowed_values.list.type))
        populated = POPULATED.get(name, {}).get(key)
        flags = {
            "I": key in declared.properties,
            "D": key in declared.attributes and key not in declared.properties,
            "R": key in declared.required and not populated,
            "P": populated,
        }
        spec = f"{key}:{kind}:{''.join(flag for flag, on in flags.items() if on)}:{f'{allowed:x}' if allowed else ''}"
        default = populated or default
        specs.append(spec.rstrip(":") + (f"={default}" if default else ""))
    return specs


def arg_spec(arg: Any, effects: str, is_constant: bool = False) -> str:
    count = f"{arg.number_attr}*" if arg.number_attr else "*" if arg.type_list_attr else ""
    spec = f"{arg.name}:{'&' * arg.is_ref}{count}{arg.type_attr or arg.type_list_attr or arg.type}"
    letters = effects * (arg.type == types_pb2.DT_RESOURCE) + "c" * is_constant
    return f"{spec}:{letters}" if letters else spec


def sample(op: Any, declared: Declaration) -> tuple[list[str], list[str], str]:
    """The operand types, the result types and the attributes of an op that is likely to be valid, as MLIR text."""
    values: dict[str, Any] = {attr.name: next(iter(candidates(op, attr)), None) for attr in op.attr}
    attrs = []
    for attr in op.attr:
        kind = attr.type.removeprefix("list(").removesuffix(")")
        if attr.type == "type" and types_pb2.DT_FLOAT in (attr.allowed_values.list.type or [types_pb2.DT_FLOAT]):
            values[attr.name] = types_pb2.DT_FLOAT
        if attr.type == "list(int)" and not attr.HasField("default_value"):
            values[attr.name] = [1] * (5 if "3D" in op.name else 4)
        if attr.name in declared.required or attr.name not in declared.attributes:
            fixed = {"func": "@f", "tensor": "dense<0> : tensor<i32>"}.get(kind)
            items = [values[attr.name]] if kind == attr.type else values[attr.name]
            text = ", ".join(fixed or scalar_text(kind, item) for item in items)
            attrs.append(f"{attr.name} = {text if kind == attr.type else f'[{text}]'}")

    def types(args: Any, trait: str, sizes_attr: str) -> list[str]:
        lists = [arg_types(arg, values) for arg in args]
        if trait in declared.traits:
            attrs.append(f"{sizes_attr} = array<i32: {', '.join(str(len(each)) for each in lists)}>")
        return [f"tensor<*x{scalar_text('type', dtype)}>" for each in lists for dtype in each]

    operands = types(op.input_arg, "OPERAND_SEGMENTS", "operandSegmentSizes")
    return operands, types(op.output_arg, "RESULT_SEGMENTS", "resultSegmentSizes"), ", ".join(attrs)


def runtime_traits(runtime: Runtime, name: str, op: Any, declared: Declaration | None) -> list[str]:
    has_kernel = runtime.has_kernel(name, "XLA_CPU_JIT")
    kept = runtime.bridge_keeps(name, *sample(op, declared)) if declared and op.name else False
    handles = {types_pb2.DT_RESOURCE, types_pb2.DT_VARIANT}
    has_state = op.is_stateful or any(arg.type in handles for arg in [*op.input_arg, *op.output_arg])
    runs_on_host = runtime.has_kernel(name, "CPU", "DEFAULT")
    can_move = runs_on_host and not has_state and not re.fullmatch(BOUND_TO_DEVICE, name)
    is_for_tpu = (kept and not re.fullmatch(NOT_FOR_TPU, name)) or re.fullmatch(ALSO_FOR_TPU, name)
    traits = {
        "XLA_KERNEL": has_kernel,
        "ONLY_FOR_TPU": is_for_tpu and not has_kernel,
        "SOFT_PLACED_ON_HOST": has_kernel and kept is False and can_move,
        "NEEDS_XLA": (has_kernel or is_for_tpu) and op.name and not runs_on_host,
        "READS_ONLY_SHAPES": runtime.reads_only_shapes(name),
    }
    return [trait for trait, holds in traits.items() if holds]


def first_match(rules: list[tuple[str, str]], name: str) -> str:
    return next((value for pattern, value in rules if re.fullmatch(pattern, name)), "")


def tf_line(runtime: Runtime, name: str, op: Any, declared: Declaration | None) -> str:
    traits = ["REGISTERED", *declared.traits] if declared else []
    traits += runtime_traits(runtime, name, op, declared)
    if op.is_stateful:
        traits.append("STATEFUL")
    elif not declared and not any(arg.is_ref for arg in op.input_arg):
        traits += ["PURE", "KNOWN_EFFECTS"]
    traits += [trait for trait, pattern in FAMILIES.items() if re.fullmatch(pattern, name)]
    declared = declared or Declaration()
    effectful = "KNOWN_EFFECTS" in traits and "PURE" not in traits
    effects = first_match(OPERAND_EFFECTS, name) * effectful
    inputs = [arg_spec(arg, effects, runtime.needs_constant(name, arg.name)) for arg in op.input_arg]
    outputs = [arg_spec(arg, "a" * effectful) for arg in op.output_arg]
    if not op.name:
        inputs = declared.inputs
        outputs = [spec + ":a" * (effectful and spec == "resource:") for spec in declared.outputs]
    state = first_match(OP_EFFECTS, name) * effectful
    sections = [";".join(inputs), ";".join(outputs), ";".join(attr_specs(name, op, declared)), state]
    sections += [";".join(runtime.type_limits(op)), shape_formulas(op)]
    return line(name, f"tf.{name}", traits, "|".join(sections))


def line(variant: str, name: str, traits: list[str], spec: str) -> str:
    traits = traits + ["NAMES_FUNCTIONS"] * (":Func" in spec)
    escaped = spec.rstrip("|").replace("\\", "\\\\").replace('"', '\\"')
    return f'    {variant} "{name}" [{" ".join(traits)}] "{escaped}"\n'


def main() -> None:
    registry, declarations, runtime = read_registry(), read_declarations(), Runtime()
    lines = {
        f"tf.{name}": tf_line(runtime, name, registry.get(name, op_def_pb2.OpDef()), declarations.get(name))
        for name in {*registry, *declarations}
    }
    for variant, name, traits, attrs in OTHER_OPS:
        known = ["KNOWN_EFFECTS"] * ("PURE" in traits)
        lines[name] = line(variant, name, ["REGISTERED", *traits.split(), *known], f"||{attrs}")
    header = f"// Generated by tools/generate_op_table.py from TensorFlow {tf.__version__}. Do not edit.\n"
    OUTPUT.write_text(header + "ops! {\n" + "".join(lines[name] for name in sorted(lines)) + "}\n")


if __name__ == "__main__":
    main()
