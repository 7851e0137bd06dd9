"""Import the user's modules from source that was read earlier, so that what runs is what was hashed."""

import contextlib
import importlib.abc
import importlib.util
import linecache
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

import psutil

from tensormill.core.changes import opened_files
from tensormill.core.changes.user_modules import Source, file_of, is_installed, is_users

lock = threading.RLock()
"""Held while modules are replaced or loaded."""


class _FromSource(SourceFileLoader):
    """Ignores cached byte code, which Python trusts even after an edit if the size and the second are the same."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.of_run: Mapping[str, Source] = {}  # on a worker, the sources that came with the current run
        self.from_source = False
        self.folders: list[str] = []  # those that were added to sys.path

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        source = self.sources.get(fullname)
        if source is None or target is not None:  # importlib.reload asks for the file as it is now
            return self._find_on_disk(fullname, path) if self.from_source else None
        below = [os.path.dirname(source.path)] if source.is_package else None
        return importlib.util.spec_from_file_location(
            fullname, source.path, loader=self, submodule_search_locations=below
        )

    def _find_on_disk(self, name: str, path: Any) -> ModuleSpec | None:
        if name.partition(".")[0] in ("tensormill", "tensormill_cluster", *sys.stdlib_module_names):
            return None
        if path and all(is_installed(f"{folder}/") for folder in path):
            return None
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader) or is_installed(spec.origin):
            return None
        spec.loader = _FromSource(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        if _is_imported_by_name():
            opened_files.report(source.path)
        code = compile(source.text, source.path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(source.text).splitlines(keepends=True)
        linecache.cache[source.path] = (len(source.text), None, lines, source.path)  # tracebacks need no shared file
        exec(code, vars(module))

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        with open(path, "rb") as file:
            return file.read()

    def get_resource_reader(self, name: str) -> Any:
        """For `importlib.resources`."""
        return SourceFileLoader(name, self.sources[name].path).get_resource_reader(name)


_importer = _Importer()


def _is_imported_by_name() -> bool:
    """Whether the user's code called `importlib.import_module`, whose argument the code hash cannot follow."""
    frame, by_name = sys._getframe(2), False
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("importlib", "_frozen_importlib")):
        frame, by_name = frame.f_back, frame.f_code.co_name == "import_module"
    return by_name and is_users(frame.f_globals.get("__name__"))


def provide(sources: Mapping[str, Source]) -> None:
    """Make the next import of each of these modules run this source.

    A module that the process imported by itself stays, unless its file was changed after the process started or it is
    another file of the same name.
    """
    if _importer not in sys.meta_path:
        sys.meta_path.insert(0, _importer)
    started = psutil.Process().create_time()
    outdated = {
        name.partition(".")[0]
        for name, source in sources.items()
        if name in sys.modules and (is_provided(name) or _may_differ(sys.modules[name], source, started))
    }
    forget(name for name in users_modules() if name.partition(".")[0] in outdated)
    _importer.sources = {**_importer.of_run, **sources}
    _search_first(dict.fromkeys(_root(name, source) for name, source in sources.items()))


def is_provided(name: str) -> bool:
    return isinstance(getattr(sys.modules.get(name), "__loader__", None), _Importer | _FromSource)


def start_run(sources: Mapping[str, Source]) -> None:
    """On a worker: drop all the user's modules, and from now on import each from its source."""
    forget(users_modules())
    _importer.of_run, _importer.from_source = sources, True


@contextlib.contextmanager
def without_byte_code() -> Iterator[None]:
    before, _importer.from_source = _importer.from_source, True
    try:
        yield
    finally:
        _importer.from_source = before


def users_modules() -> dict[str, str]:
    """The file of each of the user's modules that is imported. It is empty for a folder with no `__init__.py`."""
    files = {name: file_of(module) for name, module in list(sys.modules.items()) if not name.startswith("__")}
    own = {name: path for name, path in files.items() if path and not is_installed(path)}
    own = {name: path for name, path in own.items() if path.endswith((".py", *EXTENSION_SUFFIXES)) and is_users(name)}
    parents = {name.rsplit(".", cut)[0] for name in own for cut in range(1, name.count(".") + 1)}
    return {name: "" for name in parents if files.get(name) == ""} | own


def forget(names: Iterable[str]) -> None:
    """Drop modules, so that they are executed again. Packages with compiled parts cannot be loaded twice, and stay."""
    compiled = {n.partition(".")[0] for n, path in users_modules().items() if path.endswith(tuple(EXTENSION_SUFFIXES))}
    for name in list(names):
        if name.partition(".")[0] not in compiled:
            sys.modules.pop(name, None)
    importlib.invalidate_caches()


def _may_differ(module: ModuleType, source: Source, started: float) -> bool:
    try:
        return not os.path.samefile(file_of(module), source.path) or os.stat(source.path).st_ctime > started
    except OSError:
        return True


def _root(name: str, source: Source) -> str:
    return source.path.rsplit(os.sep, 1 + name.count(".") + source.is_package)[0] or os.sep


def _search_first(folders: Iterable[str]) -> None:
    """Put folders on `sys.path` after the process's own entries, and before those added for earlier code."""
    own = [folder for folder in sys.path if folder not in _importer.folders]
    _importer.folders = [folder for folder in dict.fromkeys([*folders, *_importer.folders]) if folder not in own]
    sys.path[:] = [*own, *_importer.folders]
