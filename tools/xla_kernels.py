"""What TensorFlow's runtime can compile, from its kernel registry and from its bridge. Needs g++."""

import ctypes
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import types_pb2
from tensorflow.python.framework import kernels

PACKAGE = Path(tf.__file__).parent
# In the order of `Backend` in tf-dialect/src/table/kernels.rs, each with the header and the name of its types.
BACKENDS = {
    "XLA_CPU_JIT": ("compiler/tf2xla/xla_op_registry.h", "kCpuAllTypes"),
    "XLA_GPU_JIT": ("compiler/tf2xla/xla_op_registry.h", "kGpuAllTypes"),
    "XLA_TPU_JIT": ("core/tpu/tpu_defs.h", "kTpuAllTypes"),
}
MARK_HOST_OPS = "tf-mark-ops-for-outside-compilation"


class Runtime:
    """TensorFlow's kernels, with the backends that the package for CPUs leaves out."""

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            library, source = Path(folder) / "xla_registry.so", Path(__file__).with_name("xla_registry.cc")
            linked = [PACKAGE / f"libtensorflow_{part}.so.2" for part in ("cc", "framework")]
            flags = ["-std=c++17", "-shared", "-fPIC", f"-I{PACKAGE / 'include'}"]
            subprocess.run(["g++", *flags, source, "-o", library, *linked], check=True)
            self.library = ctypes.CDLL(str(library))
        self.library.needs_constant.restype = self.library.reads_only_shapes.restype = ctypes.c_bool
        for device in list(BACKENDS)[1:]:
            dtypes = backend_types(device)
            self.library.register_backend(device.encode(), (ctypes.c_int * len(dtypes))(*dtypes), len(dtypes))
        self.library.register_kernels_and_pass()
        self.kernels = defaultdict(list)
        for kernel in kernels.get_all_registered_kernels().kernel:
            self.kernels[kernel.op, kernel.device_type].append(kernel)

    def has_kernel(self, name: str, *devices: str) -> bool:
        return any((name, device) in self.kernels for device in devices)

    def type_limits(self, op: Any) -> list[str]:
        """For each type attribute that the XLA kernels restrict, the types of each backend as bits."""
        limits = []
        for attr in op.attr:
            masks = [self.allowed(op.name, device, attr.name) for device in BACKENDS]
            declared = sum(1 << dtype for dtype in set(attr.allowed_values.list.type))
            if all(masks) and not (declared and all(declared & ~mask == 0 for mask in masks)):
                limits.append(":".join([attr.name, *(f"{mask:x}" for mask in masks)]))
        return limits

    def allowed(self, name: str, device: str, attr: str) -> int:
        constraints = [each for kernel in self.kernels.get((name, device), []) for each in kernel.constraint]
        dtypes = {dtype for each in constraints if each.name == attr for dtype in each.allowed_values.list.type}
        return sum(1 << dtype for dtype in dtypes)

    def needs_constant(self, name: str, operand: str) -> bool:
        return self.library.needs_constant(name.encode(), operand.encode())

    def reads_only_shapes(self, name: str) -> bool:
        return self.library.reads_only_shapes(name.encode())

    def bridge_keeps(self, name: str, operands: list[str], results: list[str], attrs: str) -> bool | None:
        """Whether soft placement leaves such an op in a TPU cluster; None if the op is not valid like this."""
        arguments = ", ".join(f"%x{index}: {ty}" for index, ty in enumerate(operands))
        uses = ", ".join(f"%x{index}" for index in range(len(operands)))
        module = f"""
            func.func private @f()
            func.func @main({arguments}) {{
              "tf_device.cluster"() ({{
                "tf.{name}"({uses}) {{{attrs}}} : ({", ".join(operands)}) -> ({", ".join(results)})
                tf_device.return
              }}) {{allow_soft_placement = true}} : () -> ()
              return
            }}"""
        try:
            return "_xla_outside_compilation" not in tf.mlir.experimental.run_pass_pipeline(module, MARK_HOST_OPS)
        except tf.errors.OpError:
            return None


def backend_types(device: str) -> list[int]:
    header, name = BACKENDS[device]
    (listed,) = re.findall(rf"{name} = (.*?);", (PACKAGE / "include/tensorflow" / header).read_text(), re.DOTALL)
    return [types_pb2.DataType.Value(dtype) for dtype in re.findall(r"DT_\w+", listed)]
