"""Public names that are imported on first use, which keeps `--help` and small devices free of heavy imports."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(module: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` maps each name to its module, below the package that `module` is or lies in."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{homes[name]}", sys.modules[module].__package__), name)

    return find
