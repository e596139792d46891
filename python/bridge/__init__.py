"""Compiles TensorFlow models for XLA.

`load` makes a model a function that runs on JAX, `check` compares that with TensorFlow, and `explain` reports how a
training step compiles. All compiling is done by the `bridge` command, which this package holds and runs. TensorFlow
and JAX are imported only by the calls that need them.
"""

from ._check import Comparison, Difference, check
from ._command import BridgeError, BridgeWarning, Options
from ._explain import Report, explain
from ._model import Model, load
from ._program import Port

__all__ = [
    "BridgeError",
    "BridgeWarning",
    "Comparison",
    "Difference",
    "Model",
    "Options",
    "Port",
    "Report",
    "check",
    "explain",
    "load",
]
