"""Writes Keras models, modules and functions as SavedModels, by the means that their own libraries give."""

import contextlib
import importlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from ._source import is_keras_model, is_path


def save(model: Any, folder: Path, input_signature: Any, method: str | None) -> None:
    """`method` names a signature or a function of the model. It becomes the only signature."""
    if is_path(model):
        model = read_keras_file(model)
    if isinstance(input_signature, tf.TypeSpec | dict):
        input_signature = [input_signature]
    if not is_keras_model(model) or method is not None:
        function = concrete_function(chosen_function(model, method), input_signature)
    elif hasattr(model, "serving") and hasattr(model, "input_signature"):
        # A model of Hugging Face's states its inputs, and the names of its outputs, in this way.
        function = concrete_function(lambda x: dict(model.serving(x)), input_signature or [model.input_signature])
    elif input_signature is not None:
        function = concrete_function(lambda *inputs: model(*inputs), input_signature)
    else:
        # Keras knows its model's inputs, and tf-keras prints them whatever it is told.
        with contextlib.redirect_stdout(io.StringIO()):
            model.export(str(folder))
        return
    # Saving the model itself would trace all its other functions too.
    holder = tf.Module()
    holder.state = [owner for owner in map(owner_of, function.captured_inputs) if owner is not None]
    holder.weights = list(function.variables)
    tf.saved_model.save(holder, str(folder), function, tf.saved_model.SaveOptions(save_debug_info=True))


def read_keras_file(path: Path) -> Any:
    """Keras 3 reads the `.h5` files of Keras 2, but not its `.keras` files."""
    library = "keras"
    if zipfile.is_zipfile(path):
        metadata = zipfile.Path(path, "metadata.json")
        if metadata.exists() and json.loads(metadata.read_bytes()).get("keras_version", "").startswith("2."):
            library = "tf_keras"
    return importlib.import_module(library).models.load_model(str(path), compile=False)


def chosen_function(model: Any, method: str | None) -> Any:
    signatures = getattr(model, "signatures", {})
    if (method or "serving_default") in signatures:
        return signatures[method or "serving_default"]
    if method is not None:
        if not callable(getattr(model, method, None)):
            raise ValueError(f"this {type(model).__name__} has no signature or method '{method}'")
        return getattr(model, method)
    if is_traced(model):
        return model
    if callable(model):
        return model.__call__ if is_traced(model.__call__) else model
    if not isinstance(model, tf.Module) and not signatures:
        raise TypeError(f"a model is a path, a Keras model, a tf.Module or a function, not {type(model).__name__}")
    members = {name: getattr(model, name) for name in [*vars(type(model)), *vars(model)]}
    functions = dict(signatures) or {name: member for name, member in members.items() if is_traced(member)}
    if len(functions) != 1:
        raise ValueError(f"choose a method of the module with `signature`; its tf.functions are {sorted(functions)}")
    return next(iter(functions.values()))


def concrete_function(function: Any, input_signature: Any) -> Any:
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        if input_signature is not None:
            raise TypeError("a concrete function has its signature already; narrow it with `input_types`")
        return function
    if not is_traced(function):
        function = tf.function(function)
    if input_signature is not None:
        return function.get_concrete_function(*with_keys_as_names(input_signature))
    if function.input_signature is None and len(traces := function._list_all_concrete_functions()) == 1:
        return traces[0]
    try:
        return function.get_concrete_function()
    except TypeError as error:
        error.add_note("if the function takes arguments, pass their tf.TensorSpecs as `input_signature`")
        raise


def with_keys_as_names(specs: Any, key: str | None = None) -> Any:
    """TensorFlow would number the tensors of a dictionary."""
    if type(specs) is dict:
        return {name: with_keys_as_names(spec, name) for name, spec in specs.items()}
    if type(specs) in (list, tuple):
        return type(specs)(map(with_keys_as_names, specs))
    if isinstance(specs, tf.TensorSpec) and specs.name is None and isinstance(key, str):
        return tf.TensorSpec.from_spec(specs, key)
    return specs


def is_traced(function: Any) -> bool:
    return isinstance(function, tf.types.experimental.ConcreteFunction) or hasattr(function, "get_concrete_function")


def owner_of(handle: tf.Tensor) -> Any:
    """The variable or the table behind a captured handle. TensorFlow has no public way to it."""
    reference = getattr(handle, "_parent_trackable", None)
    return reference() if reference else None
