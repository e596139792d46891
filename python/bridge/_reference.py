"""A saved model or graph in TensorFlow's own session, for `check`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
from google.protobuf import message, text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from ._command import BridgeError, Options
from ._model import Arrays

# Attributes with which TensorFlow would keep a call, or take a branch or a loop apart.
AGAINST_INLINING = ["_noinline", "api_implements", "_XlaMustCompile", "_lower_using_switch_merge"]


@dataclass(frozen=True)
class Reference:
    """`path` is a SavedModel's folder, a checkpoint's `.meta` file or a GraphDef."""

    path: Path
    meta: v1.MetaGraphDef
    signature: str | None = None

    @classmethod
    def read(cls, path: Path, options: Options) -> "Reference":
        if path.stem == "saved_model" and path.is_file():
            path = path.parent
        if path.is_file():
            is_checkpoint = path.suffix == ".meta"
            graph = parsed(path, v1.MetaGraphDef() if is_checkpoint else v1.GraphDef())
            return cls(path, graph if is_checkpoint else v1.MetaGraphDef(graph_def=graph))
        files = sorted(path.glob("saved_model.pb*")) or sorted(path.glob("[0-9]*/saved_model.pb*"), key=newest_first)
        if not files:
            raise BridgeError(f"TensorFlow cannot run {path}; check a SavedModel or a GraphDef")
        metas = parsed(files[0], SavedModel()).meta_graphs
        tags = options.get("tags", ["serve"])
        wanted = set(tags.split(",") if isinstance(tags, str) else tags)
        meta = next((meta for meta in metas if set(meta.meta_info_def.tags) == wanted), metas[0])
        keys = [key for key in meta.signature_def if not key.startswith("__saved_model")]
        default = "serving_default" if "serving_default" in keys else next(iter(keys), None)
        return cls(files[0].parent, meta, options.get("signature", default))

    def run(self, runs: list[Arrays], outputs: list[str]) -> list[Arrays]:
        """Starts from the saved state. Each run sees what those before it wrote."""
        fetches = {name: self._tensor(name, "outputs") for name in outputs}
        feeds = [{self._tensor(name, "inputs"): np.asarray(x) for name, x in inputs.items()} for inputs in runs]
        try:
            with self._session() as session:
                results = [session.run(fetches, feed) for feed in feeds]
        except (tf.errors.OpError, ValueError, TypeError) as error:
            raise BridgeError(f"TensorFlow cannot run the model on these inputs: {error}") from error
        return [{name: np.asarray(x) for name, x in result.items()} for result in results]

    def inlined(self, folder: Path, inputs: list[str], outputs: list[str]) -> "Reference":
        """The same model, written into `folder` with the calls before its outputs inlined."""
        meta = v1.MetaGraphDef()
        meta.CopyFrom(self.meta)
        kept = [self._tensor(name, "inputs") for name in inputs] + [self._tensor(name, "outputs") for name in outputs]
        flat = inline_calls(meta.graph_def, kept)
        # The saver and the init op are not among what the outputs need.
        names = {node.name for node in flat.node}
        flat.node.extend(node for node in meta.graph_def.node if node.name not in names)
        names = {function.signature.name for function in flat.library.function}
        flat.library.function.extend(f for f in meta.graph_def.library.function if f.signature.name not in names)
        meta.graph_def.CopyFrom(flat)

        path = folder / self.path.name
        if self.path.is_dir():
            path.mkdir()
            model = SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
            (path / "saved_model.pb").write_bytes(model.SerializeToString())
            for part in ("variables", "assets"):
                if (self.path / part).exists():
                    (path / part).symlink_to(self.path / part)
        elif self.path.suffix == ".meta":
            path.write_bytes(meta.SerializeToString())
            for file in self.path.parent.iterdir():
                if file.stem == self.path.stem and file != self.path:
                    (folder / file.name).symlink_to(file)
        else:
            path.write_bytes(flat.SerializeToString())
        return replace(self, path=path, meta=meta)

    def tensors_before(self, output: str, inputs: list[str]) -> dict[str, str]:
        """The numeric tensors from the inputs to an output, with their ops, each after those that it needs."""
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(self.meta.graph_def, name="")
        seen = {self._tensor(name, "inputs") for name in inputs}
        pending = [(graph.get_tensor_by_name(self._tensor(output, "outputs")), False)]
        ordered = []
        while pending:
            tensor, has_operands_listed = pending.pop()
            if has_operands_listed:
                ordered.append(tensor)
            elif tensor.name not in seen and tensor.op.type != "Const":
                seen.add(tensor.name)
                pending += [(tensor, True), *((operand, False) for operand in reversed(tensor.op.inputs))]
        numeric = (tensor for tensor in ordered if tensor.dtype.is_numeric or tensor.dtype.is_bool)
        return {tensor.name: tensor.op.type for tensor in numeric if tensor.op.type not in ("Identity", "IdentityN")}

    def _tensor(self, name: str, side: str) -> str:
        """For a key of the signature's `inputs` or `outputs`, or a name in the graph."""
        if self.signature and name in (ports := getattr(self.meta.signature_def[self.signature], side)):
            name = ports[name].name
        return name if ":" in name else f"{name}:0"

    @contextlib.contextmanager
    def _session(self) -> Iterator[v1.Session]:
        with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
            if self.path.is_dir():
                SavedModelLoader(str(self.path)).load(session, list(self.meta.meta_info_def.tags))
            elif self.path.suffix == ".meta":
                v1.train.import_meta_graph(self.meta).restore(session, str(self.path.with_suffix("")))
            else:
                tf.import_graph_def(self.meta.graph_def, name="")
            yield session


def inline_calls(graph: v1.GraphDef, kept_tensors: list[str]) -> v1.GraphDef:
    meta = v1.MetaGraphDef(graph_def=graph)
    functions = meta.graph_def.library.function
    for holder in [*meta.graph_def.node, *functions, *(node for function in functions for node in function.node_def)]:
        for name in AGAINST_INLINING:
            holder.attr.pop(name, None)
    # Grappler keeps what this collection names.
    meta.collection_def["train_op"].node_list.value.extend(kept_tensors)
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    config.graph_options.rewrite_options.min_graph_nodes = -1
    return tf_optimizer.OptimizeGraph(config, meta)


def parsed(path: Path, proto: message.Message) -> message.Message:
    contents = path.read_bytes()
    with contextlib.suppress(message.DecodeError):
        return type(proto).FromString(contents)
    try:
        return text_format.Parse(contents.decode("utf-8-sig"), proto)
    except (text_format.ParseError, UnicodeDecodeError):
        raise BridgeError(f"TensorFlow cannot run {path}; check a SavedModel or a GraphDef") from None


def newest_first(file: Path) -> int:
    return -int(file.parent.name) if file.parent.name.isdigit() else 1
