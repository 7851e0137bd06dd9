"""Find a pipeline by its name, its entry point or its file."""

import importlib
from typing import TYPE_CHECKING, Any

from tensormill.errors import Refused, nearest

if TYPE_CHECKING:
    from tensormill.core.contract.pipeline import Pipeline

BUILT_IN = {
    "episodes": "telemetry recordings into labelled windows",
    "positions": "chess positions through an ONNX network",
    "corpus": "text into character planes, with tiers and duplicate scores",
    "simulate": "parameter sweeps through generators and engines",
    "media": "images and audio, decoded ahead of training",
    "map": "a function of yours over files, rows of tables, samples in shards or another dataset",
    "infer": "any ONNX model over the same sources, with its inner activations",
    "files": "any files, through a function of yours",
}
ENTRY_POINT_GROUP = "tensormill.pipelines"


def find_pipeline(name: str) -> "type[Pipeline]":
    if ":" in name or name.endswith(".py"):
        from tensormill.core.changes.user_code import load_name

        return _checked(name, load_name(name, "pipeline"))
    if found := installed_pipeline(name):
        return found
    known = [*BUILT_IN, *_entry_points().names]
    raise Refused(f'no pipeline is named "{name}"; {nearest(name, known)} (or give file.py:Name)')


def installed_pipeline(name: str) -> "type[Pipeline] | None":
    """Never loads a file, so it is safe for a name that a manifest gives."""
    if name in BUILT_IN:
        return _checked(name, getattr(importlib.import_module(f"{package_of(name)}.pipeline"), name.capitalize()))
    entry_points = _entry_points()
    return _checked(name, entry_points[name].load()) if name in entry_points.names else None


def package_of(name: str) -> str:
    """The package of a built-in pipeline. `tensormill.map` is a function, so that one has another name."""
    return "tensormill.mapping" if name == "map" else f"tensormill.{name}"


def _entry_points() -> Any:
    import importlib.metadata

    return importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)


def _checked(name: str, found: Any) -> "type[Pipeline]":
    from tensormill.core.contract.pipeline import Pipeline

    if not (isinstance(found, type) and issubclass(found, Pipeline)):
        raise Refused(f"{name} is not a subclass of tensormill.Pipeline. For a function, use the map pipeline.")
    return found
