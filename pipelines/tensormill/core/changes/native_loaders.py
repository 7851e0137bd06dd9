"""Have the usual loaders of tokenizers and models raise the audit event that Python raises when it opens a file.

They open their files from C++ or Rust, so a build would otherwise keep the rows of a tokenizer that has been replaced.
A library is adapted when it is imported, and is never imported for this.
"""

import contextlib
import functools
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

_LOADERS = {
    "onnxruntime": ("InferenceSession", "__init__"),
    "sentencepiece": ("SentencePieceProcessor", "LoadFromFile"),
    "tokenizers": ("Tokenizer", "from_file"),
}


def install() -> None:
    for name in _LOADERS.keys() & sys.modules.keys():
        _adapt(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Lets the other finders find a library, and adapts it as soon as it has been run."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _LOADERS or name in self._finding or name in sys.modules:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(spec.loader.name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)


def _adapt(module: ModuleType) -> None:
    with contextlib.suppress(AttributeError, TypeError):  # This version of the library lacks the loader, or seals it.
        class_name, name = _LOADERS[module.__name__]
        owner = getattr(module, class_name)
        announced = _announced(getattr(owner, name))
        is_method = inspect.isfunction(inspect.getattr_static(owner, name))
        setattr(owner, name, announced if is_method else staticmethod(announced))


def _announced(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def announced(*arguments: Any, **keywords: Any) -> Any:
        for value in (*arguments, *keywords.values()):
            if isinstance(value, str | os.PathLike) and os.path.isfile(value):
                sys.audit("open", os.fspath(value), "r", os.O_RDONLY)
        return load(*arguments, **keywords)

    return announced
