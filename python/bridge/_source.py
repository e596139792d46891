"""What a user passes as a model, as files that the command reads."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from ._command import BridgeError, Options

KERAS_SUFFIXES = (".keras", ".h5")


class Source:
    """A path, or a SavedModel that was written for an object and lasts as long as this does."""

    def __init__(self, model: Any, input_signature: Any, options: Options) -> None:
        self.options = options.copy()
        if is_path(model) and not (Path(model).suffix in KERAS_SUFFIXES and Path(model).is_file()):
            if input_signature is not None:
                raise TypeError("a saved model has its signatures already; narrow one with `input_types`")
            self.path = Path(model).absolute()
        else:
            from . import _saving

            folder = tempfile.mkdtemp(prefix="bridge-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self.path = Path(folder, Path(model).stem if is_path(model) else type(model).__name__)
            _saving.save(model, self.path, input_signature, self.options.pop("signature", None))
        self._versions = self._current_versions()

    @property
    def is_graph(self) -> bool:
        """Whether the inputs and outputs are named as tensors are, and not by a SavedModel's signature."""
        return self.path.is_file() and self.path.stem != "saved_model"

    def require_unchanged(self) -> None:
        if self._current_versions() != self._versions:
            raise BridgeError(f"{self.path} has changed since it was loaded, and this call needs it; load it again")

    def _current_versions(self) -> dict[Path, tuple[int, int]]:
        # The last pattern is for a folder of numbered versions.
        patterns = ["saved_model.pb*", "variables/*.index", "*/saved_model.pb*"]
        files = [self.path, *(file for pattern in patterns for file in self.path.glob(pattern))]
        return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file()}


def is_path(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def is_keras_model(model: Any) -> bool:
    """Of Keras 3 or of tf-keras, neither of which is imported for the question."""
    return hasattr(model, "export") and hasattr(model, "layers")
