"""Load a user's Python file, and carry the user's code to the workers with the source of every module it imports."""

import contextlib
import copy
import functools
import importlib
import io
import os
import pickle
import secrets
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from tensormill.core.changes import importer, opened_files, pools
from tensormill.core.changes.syntax import imported_names, late_imports
from tensormill.core.changes.user_frames import user_traceback
from tensormill.core.changes.user_modules import Source, file_of, is_users, read_source, sources_of, text_hash
from tensormill.errors import Refused, nearest
from tensormill.store import disk

_PREFIX = "tensormill_user_"


@dataclass(frozen=True)
class Bundle:
    """The module `name`, the user's modules that it imports, and the files that they read while they were imported.

    `data` has each of those files' checksums, by absolute path. It is empty until the module has been loaded.
    """

    name: str
    sources: dict[str, Source]
    data: dict[str, str] = field(default_factory=dict)


_loaded: dict[str, Bundle] = {}
_process = secrets.token_hex(8)


def checksum_of(path: str) -> str:
    try:
        with opened_files.paused():
            return disk.inspect(Path(path)).checksum if os.path.isfile(path) else "missing"
    except OSError:
        return "unreadable"


def read_bundle(target: Path | str) -> Bundle | None:
    """A file or a dotted module name as it is on disk now, without running it. None if it is not the user's module."""
    if isinstance(target, Path):
        main = read_source(os.path.abspath(target))
        name = _PREFIX + text_hash(ascii((main.path, main.text)))
        found = sources_of(imported_names(main.tree(), ""), os.path.dirname(main.path))
        bundle = Bundle(name, {name: main} | found)
    else:
        bundle = Bundle(target, sources_of([target]))
        if target not in bundle.sources:
            bundle = Bundle(target, sources_of([target], os.getcwd()))
    if bundle.name not in bundle.sources:
        return None
    loaded = _loaded.get(bundle.name)
    return loaded if loaded and _is_current(loaded, bundle) else bundle


def _is_current(loaded: Bundle, found: Bundle) -> bool:
    try:
        with opened_files.paused():
            same = all((found.sources.get(n) or read_source(one.path)) == one for n, one in loaded.sources.items())
    except OSError:
        return False
    same = same and found.sources.keys() <= loaded.sources.keys()
    return same and all(checksum_of(path) == checksum for path, checksum in loaded.data.items())


def bundle_of(module_name: str) -> Bundle | None:
    return _loaded.get(module_name)


def load_file(path: Path | str) -> ModuleType:
    """Run a user's file as a module, or refuse with the line at which it failed."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise Refused(f"{path}: no such Python file.")
    return _load(path)


def target_of(reference: str) -> Path | str:
    """What precedes the colon in "my.py:name" or "package.module:name": a file, or else the name of a module."""
    path = Path(reference).expanduser()
    is_module = all(map(str.isidentifier, reference.split("."))) and path.suffix != ".py" and not path.is_file()
    return reference if is_module else path


def load_name(reference: Any, flag: str) -> Any:
    """What "my.py:name" or "package.module:name" refers to. Anything but text is taken to be the object itself."""
    if not isinstance(reference, str):
        return reference
    path, _, name = reference.rpartition(":")
    if not path or not name.isidentifier():
        raise Refused(f'{flag} "{reference}": give a file and a name in it, as in my.py:name.')
    target = target_of(path)
    module = load_file(target) if isinstance(target, Path) else _load(target)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise Refused(f'{path} does not define "{name}"; {nearest(name, defined)}')
    return getattr(module, name)


def _load(target: Path | str) -> ModuleType:
    try:
        with importer.lock:
            bundle = read_bundle(target)
            if bundle is None:
                return importlib.import_module(str(target))
            if not (bundle is _loaded.get(bundle.name) and _is_running(bundle)):
                _execute(bundle)
            for path in _loaded[bundle.name].data:  # for a pipeline that loads the file on a worker
                if not opened_files.is_covered(path):
                    opened_files.report(path)
            return sys.modules[bundle.name]
    except SyntaxError as error:
        raise Refused(f"{error.filename or target}, line {error.lineno}: {error.msg}. Mend the file.") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{target}.".startswith(f"{error.name}."):
            raise Refused(f"{target}: no such Python file or module. Check the name and PYTHONPATH.") from None
        frames = [
            line
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == os.path.abspath(target)
        ]
        place = f"{target}, line {frames[-1]}" if frames else target
        problem = f"{place}: {type(error).__name__} while loading it: {error}"
        raise Refused(f"{problem}\n{user_traceback(error)}") from error


def _is_running(bundle: Bundle) -> bool:
    """Whether the imported modules are this bundle's, and not files of the same names that were loaded since."""
    return bundle.name in sys.modules and all(
        file_of(sys.modules[name]) == source.path for name, source in bundle.sources.items() if name in sys.modules
    )


def _execute(bundle: Bundle) -> None:
    """Run the module, and note the files and the further modules that running it turned out to need."""
    data: dict[str, str] = {}
    declared: dict[str, None] = {}

    def note(path: str) -> None:
        if (path := os.path.abspath(path)) not in data:
            data[path] = checksum_of(path)

    def declare(path: str) -> None:
        note(path)
        declared[os.path.abspath(path)] = None

    known = _loaded.pop(bundle.name, bundle).sources
    importer.forget(name for name in known if name not in bundle.sources)
    importer.provide(bundle.sources)
    before = importer.users_modules()
    with opened_files.apart(), importer.without_byte_code(), opened_files.recording(note, on_depends=declare):
        vars(importlib.import_module(bundle.name))[opened_files.DECLARED] = declared
        written = set(filter(opened_files.was_written, data))
    # The module may have added to sys.path, or imported others by names that it computed.
    main = bundle.sources[bundle.name]
    names = {*imported_names(main.tree(), ""), *(importer.users_modules().keys() - before.keys() - {bundle.name})}
    with opened_files.paused():
        sources = sources_of(names, None if "." in bundle.name else os.path.dirname(main.path)) | bundle.sources
    code = {source.path for source in sources.values()}
    data = {path: one for path, one in data.items() if path not in code and path not in written}
    _loaded[bundle.name] = replace(bundle, sources=sources, data=data)


class Parcel:
    """An object packed for the workers. The scheduler passes it on without running any of the user's code.

    The first time that a process opens it, the user's modules are dropped there and then run again from the source in
    the parcel. So a long-lived worker keeps neither old code nor what old code had cached.
    """

    def __init__(self, value: Any) -> None:
        self.id, self._maker = secrets.token_hex(8), (_process, os.getpid())
        self._original = [value]
        self._pickled, modules, self._has_user_code = _pickled(value)
        bundles = [_loaded[name] for name in sorted(modules) if name in _loaded]
        self._sources = sources_of(modules - _loaded.keys())
        for bundle in bundles:
            self._sources |= bundle.sources
        self._covered = {source.path for source in self._sources.values()}
        self._covered.update(path for bundle in bundles for path in bundle.data)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_original": []}

    def open(self) -> Any:
        with importer.lock:
            on_worker = self._maker != (_process, os.getpid())  # the program that builds keeps its own modules
            if self.id not in _opened:
                _opened.add(self.id)
                if self._has_user_code:
                    if on_worker:
                        importer.start_run(self._sources)
                    importer.provide(self._sources)
                opened_files.start_run(self._covered)
            if self._original:  # Unpickling a class that went by value would overwrite the program's own.
                return copy.deepcopy(self._original[0])
            unpickler = pickle.Unpickler(io.BytesIO(self._pickled))
            value, code = unpickler.load(), unpickler.load()
            if on_worker and code:
                pools.share(self, code)
                for name in self._sources.keys() & sys.modules.keys():
                    if name.startswith(_PREFIX):  # for joblib, whose processes could not import it
                        cloudpickle.register_pickle_by_value(sys.modules[name])
            return value

    def __call__(self, argument: Any) -> Any:
        return self.open()(argument)


_opened: set[str] = set()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the user's modules that a worker will import, at once or when a function runs."""

    def __init__(self, file: io.BytesIO, by_value: Iterable[str]) -> None:
        super().__init__(file)
        self.by_value = {"__main__", *by_value}
        self.modules: set[str] = set()
        self.code: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        is_cached = isinstance(obj, functools._lru_cache_wrapper)
        if is_cached or isinstance(obj, FunctionType | type | ModuleType):
            name = obj.__name__ if isinstance(obj, ModuleType) else obj.__module__
            if is_users(name):
                self.code.append(obj)
                if name not in self.by_value:
                    self.modules.add(name)
                elif is_cached:  # pickle would send its name alone, which means nothing to a worker
                    return _cached, (obj.__wrapped__, obj.cache_parameters())
                if isinstance(obj, FunctionType):
                    self.modules |= late_imports(obj.__code__, obj.__globals__.get("__package__") or "")
        return super().reducer_override(obj)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _pickled(value: Any) -> tuple[bytes, set[str], bool]:
    """What a script imported from the user's loose files goes by value, so workers get it as the script holds it."""
    registered = cloudpickle.list_registry_pickle_by_value()
    loose = {
        name: sys.modules[name]
        for name, path in importer.users_modules().items()
        if os.path.basename(path) == f"{name}.py" and name not in registered and not importer.is_provided(name)
    }

    def dump(by_value: Iterable[str]) -> tuple[bytes, set[str], bool]:
        pickler = _Pickler(file := io.BytesIO(), by_value)
        pickler.dump(value)
        pickler.dump(list(pickler.code))  # references to what was just written
        return file.getvalue(), pickler.modules, bool(pickler.code)

    # If such a module holds a lock or an open file, workers import it instead.
    with contextlib.suppress(pickle.PicklingError, TypeError), contextlib.ExitStack() as stack:
        for module in loose.values():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return dump([*registered, *loose])
    return dump(registered)
