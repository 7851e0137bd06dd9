"""Load a user's Python file, and carry it to the workers as source, with the files beside it that it imports."""

import ast
import importlib.abc
import importlib.util
import linecache
import os
import pickle
import sys
import threading
import traceback
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import xxhash

from tensormill.errors import Refused, nearest


@dataclass(frozen=True)
class Bundle:
    """(module name, path, source) of a user's file, and then of its neighbours."""

    files: tuple[tuple[str, str, bytes], ...]

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(b"\0".join(source for _, _, source in self.files))

    @property
    def module_name(self) -> str:
        """Differs for each place and version of the file, so a long-lived worker never runs an old one."""
        return "tensormill_user_" + xxhash.xxh3_64_hexdigest(ascii((self.files[0][1], self.digest)).encode())


_loaded: dict[str, Bundle] = {}
_loading = threading.RLock()


def read_bundle(path: Path) -> Bundle:
    found = {"": (str(path), path.read_bytes())}
    waiting = [""]
    while waiting:
        name = waiting.pop()
        for imported in _imported_names(name, *found[name]):
            base = path.parent.joinpath(*imported.split("."))
            for neighbour in (base / "__init__.py", base.with_name(base.name + ".py")):
                if imported not in found and neighbour != path and neighbour.is_file():
                    found[imported] = (str(neighbour), neighbour.read_bytes())
                    waiting.append(imported)
    return Bundle(tuple((name, *found[name]) for name in sorted(found)))


def load_file(path: Path | str) -> ModuleType:
    """Run a user's file as a module, or refuse with the line at which it failed."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise Refused(f"{path}: no such Python file.")
    try:
        return _install(read_bundle(path))
    except SyntaxError as error:
        raise Refused(f"{error.filename or path}, line {error.lineno}: {error.msg}. Mend the file.") from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise Refused(f"{place}: {type(error).__name__} while loading it: {error}") from error


def load_name(reference: Any, flag: str) -> Any:
    """What "my.py:name" refers to. Anything but text is taken to be the object itself."""
    if not isinstance(reference, str):
        return reference
    path, _, name = reference.rpartition(":")
    if not path or not name.isidentifier():
        raise Refused(f'{flag} "{reference}": give a file and a name in it, as in my.py:name.')
    module = load_file(path)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise Refused(f'{path} does not define "{name}"; {nearest(name, defined)}')
    return getattr(module, name)


def bundle_of(module_name: str) -> Bundle | None:
    return _loaded.get(module_name)


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own work in progress, and not something installed."""
    top = (module_name or "").partition(".")[0]
    if top in ("tensormill", "tensormill_cluster") or top in sys.stdlib_module_names - {"__main__"}:
        return False
    folders = Path(getattr(sys.modules.get(module_name or ""), "__file__", None) or "").parts
    return bool(top) and not {"site-packages", "dist-packages"}.intersection(folders)


class Parcel:
    """An object packed for the workers. The scheduler passes it on without running any of the user's code."""

    def __init__(self, value: Any) -> None:
        self._pickled = _pickled(value)
        self._bundles = [bundle for name, bundle in _loaded.items() if name.encode() in self._pickled]

    def open(self) -> Any:
        for bundle in self._bundles:
            _install(bundle)
        return pickle.loads(self._pickled)

    def __call__(self, argument: Any) -> Any:
        return self.open()(argument)


def _pickled(value: Any) -> bytes:
    """What a script imported from the user's loose files goes by value: workers may lack them, or hold old ones."""
    taken = {*_neighbours.files, *cloudpickle.list_registry_pickle_by_value()}
    loose = [
        module
        for name, module in list(sys.modules.items())
        if "." not in name and name not in taken and _file_name(module) == f"{name}.py" and is_users(name)
    ]
    try:
        for module in loose:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(value))
    except (pickle.PicklingError, TypeError):  # such a module holds a lock or an open file, so workers import it
        pass
    finally:
        for module in loose:
            cloudpickle.unregister_pickle_by_value(module)
    return bytes(cloudpickle.dumps(value))


def _file_name(module: Any) -> str:
    return os.path.basename(str(vars(module).get("__file__"))) if isinstance(module, ModuleType) else ""


class _Neighbours(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the files beside a user's from the source that travelled with it."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[str, bytes]] = {}

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> Any:
        if fullname not in self.files:
            return None
        return importlib.util.spec_from_file_location(fullname, self.files[fullname][0], loader=self)

    def is_package(self, name: str) -> bool:
        return self.files[name][0].endswith("__init__.py")

    def exec_module(self, module: ModuleType) -> None:
        path, source = self.files[module.__name__]
        code = compile(source, path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(source).splitlines(keepends=True)
        linecache.cache[path] = (len(source), None, lines, path)  # tracebacks need no shared file
        exec(code, vars(module))


_neighbours = _Neighbours()


def _install(bundle: Bundle) -> ModuleType:
    with _loading:
        if _neighbours not in sys.meta_path:
            sys.meta_path.insert(0, _neighbours)
        for name, path, source in bundle.files:
            name = name or bundle.module_name
            if name in sys.modules and name not in _neighbours.files:
                continue  # a neighbour named like a library does not replace it
            if _neighbours.files.get(name) != (path, source):
                _neighbours.files[name] = (path, source)
                sys.modules.pop(name, None)
        if (folder := str(Path(bundle.files[0][1]).parent)) not in sys.path:
            sys.path.append(folder)
        module = importlib.import_module(bundle.module_name)
        _loaded[bundle.module_name] = bundle
        return module


def _imported_names(module: str, path: str, source: bytes) -> set[str]:
    """Every module that a source may import, with the packages above it."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(source, path)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = [*module.split("."), *([""] if path.endswith("__init__.py") else [])]
            base = [*(package[: -node.level] if node.level else []), *filter(None, [node.module])]
            names.update(".".join([*base, alias.name]) for alias in node.names)
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}
