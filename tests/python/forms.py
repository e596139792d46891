"""Compares our bytecode and portable artifacts with what MLIR and StableHLO make of our text."""

import re

from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo


def printed(module):
    return module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True, use_local_scope=True)


def meaning(module):
    """Text names the values' places in it, which bytecode leaves unknown."""
    text = re.sub(r' loc\((unknown|"-":\d+:\d+)\)', "", printed(module))
    return re.sub(r"(arg|res)_attrs = \[(\{\}(, )?)*\](, )?", "", text)


def versioned_ops(artifact):
    with mlir.make_ir_context():
        return set(re.findall(r'"(vhlo\.\w+)"', printed(ir.Module.parse(artifact))))


def assert_forms_agree(form, version):
    text, bytecode, portable = (
        form("--emit", emit, "--target-version", version) for emit in ("stablehlo", "bytecode", "portable")
    )
    with mlir.make_ir_context() as context:
        assert meaning(ir.Module.parse(bytecode)) == meaning(ir.Module.parse(text))
        theirs = stablehlo.serialize_portable_artifact(ir.Module.parse(text), version)
        ours_read, theirs_read = (stablehlo.deserialize_portable_artifact(context, x) for x in (portable, theirs))
        assert meaning(ours_read) == meaning(theirs_read)
    assert portable[5:].startswith(f"StableHLO_v{version}\0".encode())
    assert versioned_ops(portable) == versioned_ops(theirs)
