"""Export in one step writes what TensorFlow's separate stages write."""

import re

import pytest
from harness import piped
from test_tpu_programs import built
from tpu import programs

STAGES = [
    "-tf-functional-to-executor-conversion",
    "-tf-executor-split-into-island-per-op",
    "-tf-replicate-to-island=legacy-graph-export=false",
    "-tf-parallel-execute-to-islands=legacy-graph-export=false",
    "-tf-launch-to-device-attribute=legacy-graph-export=false",
    "-tf-executor-update-control-dependencies",
]


def exported(host, *passes):
    """The text of each function."""
    text = piped(host, "opt", "--mlir-print-op-generic", "-tf-region-control-flow-to-functional", *passes).decode()
    # The stages also note the branch on each yield, which is no node of the graph.
    text = re.sub(r'("tf_executor.yield"\(.*?\)) \{.*?\}', r"\1", text)
    # One step gives all replicas of a parallel_execute the same number, and the stages give each its own.
    return re.sub(r'(?<=[",])p\d+:', "p:", text).split('"func.func"')[1:]


@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_both_ways_agree(name):
    host = piped(built(name).mlir.encode(), "cluster", "--until", "runtime")
    pairs = zip(exported(host, "-tf-export-to-graph"), exported(host, *STAGES), strict=True)
    # In a function with no ops, the stages put a NoOp or an Identity.
    at_once, in_stages = zip(*(pair for pair in pairs if "tf_executor.island" in pair[0]))
    assert at_once == in_stages
