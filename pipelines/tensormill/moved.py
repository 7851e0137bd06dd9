"""Modules that have moved since a release, and the names that they had then.

Users' files still hold the old names in two ways. A pickled dataset, column or decoder names the module of its
class, and a code hash covers the module and name of each tensormill class or function that the code uses. So the old
names stay importable, and code is hashed with them. Add a line here when you move a module whose objects users hold.
"""

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVES = {
    "core.contract": "core.contract.pipeline",
    "core.fingerprint": "core.changes.code_hash",
    "core.settings": "core.contract.settings",
    "core.steps": "core.contract.timing",
    "dataset.reader": "training.dataset",
    "dataset.selection": "training.selection",
    "episodes.episode": "episodes.store.episode",
    "episodes.forms": "episodes.store.forms",
    "episodes.spec": "episodes.spec.model",
    "episodes.spec_reader": "episodes.spec.loading",
    "episodes.windows": "episodes.grid.windows",
    "media.audio": "media.audio.decoder",
    "media.cache": "media.columns.cache_file",
    "media.cache_dir": "media.columns.cache_dir",
    "media.cached_column": "media.columns.cached",
    "media.column": "media.columns.lazy",
    "media.images": "media.image.decoder",
    "media.paths": "media.columns.paths",
    "media.samples": "media.columns.sample_checks",
    "media.spectra": "media.audio.features",
    "media.threads": "media.columns.threads",
}
_NEW_NAMES = {f"tensormill.{old}": f"tensormill.{new}" for old, new in _MOVES.items()}
_OLD_NAMES = {new: old for old, new in _NEW_NAMES.items()}


def released_name(module: str) -> str:
    """The name that a module had when it was first released."""
    return _OLD_NAMES.get(module, module)


def forward_names(old: str) -> Callable[[str], Any]:
    """A module-level `__getattr__` that looks names up in the module which `old` has become."""

    def find(name: str) -> Any:
        if name.startswith("__") or importlib.util.find_spec(_NEW_NAMES[old].rpartition(".")[0] + f".{name}"):
            raise AttributeError(name)  # The import system goes on to import the submodule of that name.
        return getattr(importlib.import_module(_NEW_NAMES[old]), name)

    return find


class _OldModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports an old name as an empty module that forwards to the new one."""

    def find_spec(self, fullname: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _NEW_NAMES else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forward_names(module.__name__)


sys.meta_path.append(_OldModules())
