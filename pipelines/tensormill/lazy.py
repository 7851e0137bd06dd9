"""Public names that are imported on first use, which keeps `--help` and small devices free of heavy imports."""

import ast
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazy_names(module: str, *others: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which imports the names in its `__all__`, and `others`, on first use.

    The module imports those names under `if TYPE_CHECKING:`, and that one list also says here where each comes from.
    """

    def find(name: str) -> Any:
        if name not in (*sys.modules[module].__all__, *others) or name not in _homes(module):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if _homes(module)[name] == module:
            return importlib.import_module(f"{module}.{name}")
        return getattr(importlib.import_module(_homes(module)[name]), name)

    return find


@functools.cache
def _homes(module: str) -> dict[str, str]:
    loader: Any = sys.modules[module].__loader__
    blocks = (node for node in ast.parse(loader.get_source(module)).body if isinstance(node, ast.If))
    imports = (node for block in blocks for node in block.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}
