"""The report of `bridge explain`, with XLA's own figures beside it."""

import html
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _command
from ._command import Options
from ._source import Source, is_keras_model, is_path

XLA_TITLE = "From XLA's CPU backend"


@dataclass(frozen=True, repr=False)
class Report:
    """What `explain` returns. It prints as text, and shows as a page in a notebook."""

    text: str
    """The summary, which fits one screen."""
    full_text: str
    html: str
    data: dict[str, Any]
    """The JSON report."""
    xla: list[dict[str, Any]]
    """For each cluster its `name`, and `temporary_bytes` and `collectives` or else why they are `unavailable`."""

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles from the notebook.
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:48rem;border:0"></iframe>'


def explain(
    function: Any, /, *arguments: Any, xla: bool = True, options: Options | None = None, **named: Any
) -> Report:
    """Traces a step for these arguments, without running it, and reports how it compiles and what it costs.

    The path of a model, or a Keras model with no arguments, may stand for the step. With JAX installed XLA compiles
    each cluster too, unless `xla` is false.
    """
    if is_path(function) or (is_keras_model(function) and not arguments and not named):
        if arguments or named:
            raise TypeError("a path takes no arguments; give the command's flags as `options`")
        source = Source(function, None, options or {})
        return report_on(source.path, source.options, xla)
    from ._tracing import traced

    name, graph = traced(function, arguments, named)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name.replace(os.sep, "_"))
        path.write_bytes(graph)
        return report_on(path, options or {}, xla)


def report_on(path: Path, options: Options, with_xla: bool) -> Report:
    # The report is titled with its input as given, and a temporary folder would tell the reader nothing.
    folder, arguments = path.parent, [*_command.flags(options), "--", path.name]
    as_json = _command.start("explain", "--json", *arguments, folder=folder)
    if not as_json.stdout or (data := json.loads(as_json.stdout))["pipeline"] is None:
        raise _command.failure(as_json)
    forms: list[list[str]] = [[], ["--all"], ["--html"]]
    text, full_text, page = (_command.start("explain", *form, *arguments, folder=folder).stdout for form in forms)
    if data["blockers"]:
        _command.warn(f"this does not compile:\n{as_json.stderr.strip()}")
    for warning in data["warnings"]:
        _command.warn("; ".join(filter(None, [warning["message"], warning["help"]])))
    if data["blockers"] or not data["clusters"] or not with_xla or not importlib.util.find_spec("jax"):
        return Report(text, full_text, page, data, [])

    with tempfile.TemporaryDirectory() as programs:
        compiled = _command.start("compile", f"-o={programs}", *arguments, folder=folder)
        if compiled.returncode != 0:
            raise _command.failure(compiled)
        clusters = json.loads(Path(programs, "manifest.json").read_bytes())["clusters"]
        figures = [{"name": cluster["name"]} | xla_figures(Path(programs), cluster) for cluster in clusters]
    return Report(text_with(figures, text), text_with(figures, full_text), page_with(figures, page), data, figures)


def xla_figures(folder: Path, cluster: dict[str, Any]) -> dict[str, Any]:
    if any("?" in type for type in cluster["parameters"]):
        return {"unavailable": "XLA needs a number for each size; trace with static shapes, or give `input_types`"}
    command = [sys.executable, "-m", f"{__package__}._figures", folder / cluster["program"]]
    # A notebook may have found this package, or JAX, on a path of its own.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode == 0:
        return json.loads(done.stdout)
    *_, cause = [f"status {done.returncode}", *done.stderr.splitlines()]
    return {"unavailable": f"it cannot compile this cluster: {cause}"}


def rows(figures: list[dict[str, Any]]) -> list[tuple[str, str]]:
    found = []
    for cluster in figures:
        prefix = f"{cluster['name']}: " if len(figures) > 1 else ""
        if "unavailable" in cluster:
            found.append((f"{prefix}No figures", cluster["unavailable"]))
            continue
        collectives = [
            f"{total['count']} x {kind}, giving {size(total['bytes'])} a core"
            for kind, total in cluster["collectives"].items()
        ]
        found.append((f"{prefix}Temporary memory", f"{size(cluster['temporary_bytes'])} a core"))
        found.append((f"{prefix}Collectives from partitioning", "; ".join(collectives) or "none"))
    return found


def text_with(figures: list[dict[str, Any]], text: str) -> str:
    width = max(len(label) for label, _ in rows(figures))
    lines = "".join(f"  {label:{width}}  {value}\n" for label, value in rows(figures))
    before, cluster, after = text.partition("\nCluster ")
    return f"{before}\n{XLA_TITLE}\n{lines}{cluster}{after}"


def page_with(figures: list[dict[str, Any]], page: str) -> str:
    cells = (f"<tr><th>{html.escape(label)}</th><td>{html.escape(value)}</td></tr>" for label, value in rows(figures))
    return page.replace("<section", f"<h2>{XLA_TITLE}</h2><table class=answers>{''.join(cells)}</table><section", 1)


def size(bytes: int) -> str:
    for unit, power in ("GiB", 30), ("MiB", 20), ("KiB", 10):
        if bytes >> power:
            return f"{bytes / 2**power:.1f} {unit}"
    return f"{bytes} B"
