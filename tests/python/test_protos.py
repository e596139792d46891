"""Our .proto files agree with the descriptors in the TensorFlow package."""

import runpy
from pathlib import Path

PROTO = Path(__file__).parents[2] / "proto"


def test_every_field_has_tensorflows_name_number_and_type():
    generator = runpy.run_path(str(PROTO / "generate.py"))
    committed = {path.name: path.read_text() for path in (PROTO / "protos").glob("*.proto")}
    assert committed == generator["render"](generator["tensorflow_definitions"]())
