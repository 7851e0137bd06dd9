"""Describe a function, class or value by everything that its results can depend on.

The walk starts at the subject and follows the names that each of the user's functions reads. It stops at installed
libraries, whose functions and classes are known by name alone.
"""

import abc
import ast
import contextlib
import dataclasses
import enum
import functools
import inspect
import itertools
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import xxhash

from tensormill.core.changes import syntax
from tensormill.core.changes.object_state import Incomparable, fields_at_default, is_machinery, state_of
from tensormill.core.changes.opened_files import DECLARED
from tensormill.core.changes.user_code import bundle_of, checksum_of
from tensormill.core.changes.user_modules import SHORT, Source, is_users, outline_of, sources_of, text_hash
from tensormill.core.changes.write_only import write_only_attributes, write_only_names

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
_METHODS = (FunctionType, staticmethod, classmethod, property, functools.cached_property, functools.partialmethod)
_CHUNK_BYTES = 16 << 20

Skip = Callable[[str, Any], bool]
"""Says, from its name and value, whether a variable, attribute or method is left out."""


class Description:
    """One walk. `details` names what it met, and `incomparable` says which values it had to leave out, and why."""

    def __init__(self, skip: Skip | None = None) -> None:
        self.details: dict[str, str] = {}
        self.incomparable: dict[str, str] = {}
        self._skip = skip or (lambda name, value: False)
        self._code: dict[int, int] = {}  # the order in which each function, class and module was first met
        self._definitions: list[str] = []
        self._waiting: list[Any] = []
        self._objects: dict[int, tuple[Any, str]] = {}  # holds each object, so that its id is not used again
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._imports: set[str] = set()

    def digest(self, subject: Any) -> str:
        described = [self._variable("", subject)]
        for one in self._waiting:  # the list grows as the walk goes on
            define = self._function if isinstance(one, FunctionType) else self._class
            described.append(self._module(one) if isinstance(one, ModuleType) else define(one))
        described += [self.files(sources_of(self._imports), self._data_files()), *self._definitions]
        return text_hash("\0".join(described))

    def files(self, sources: Mapping[str, Source], data: Mapping[str, str]) -> str:
        """Whole modules, and the checksums of their data files. Where the files lie does not count."""
        self.details |= outline_of(sources)
        for path, checksum in data.items():
            self._note(f"file {os.path.basename(path)}", f"#{checksum}")
        return ascii([sorted(source.digest for source in sources.values()), list(data.values())])

    def _data_files(self) -> dict[str, str]:
        """What a module read while it was imported is in its variables, so the files only count if those cannot."""
        found: dict[str, str] = {}
        for namespace in self._namespaces.values():
            bundle = bundle_of(namespace.get("__name__", ""))
            read = bundle.data if bundle else {}
            found |= {path: read.get(path) or checksum_of(path) for path in namespace.get(DECLARED, ())}
            found |= read if self.incomparable else {}
        return found

    def _note(self, label: str, shown: str) -> None:
        earlier = self.details.get(label, shown)
        self.details[label] = shown if earlier == shown else "#" + text_hash(earlier + shown)

    def _variable(self, name: str, value: Any) -> str:
        try:
            text = self._value(name, value)
        except RecursionError:
            text = self._leave_out(name, value, "it is nested too deeply")
        if name and not isinstance(value, (*_METHODS, type, ModuleType)):
            self._note(f"variable {name}", _shown(value) or "#" + text_hash(text))
        return text

    def _variables(self, prefix: str, values: Mapping[str, Any], unread: Iterable[str] = ()) -> str:
        wanted = {name: one for name, one in values.items() if name not in unread and not self._skip(name, one)}
        return ascii({name: self._variable(prefix + name, one) for name, one in wanted.items()})

    def _leave_out(self, name: str, value: Any, why: str) -> str:
        self.incomparable[f"{name or 'a value'} ({type(value).__name__})"] = why
        return type(value).__name__

    def _value(self, name: str, value: Any) -> str:
        if type(value) in _SCALARS or isinstance(value, PurePath):
            return hex(value) if type(value) is int else repr(value)
        if isinstance(value, FunctionType | type | ModuleType) and _is_users(value):
            if self._skip("", value):
                return "skipped"
            if id(value) not in self._code:
                self._code[id(value)] = len(self._code)
                self._waiting.append(value)
            return f"code {self._code[id(value)]}"
        if id(value) not in self._objects:
            self._objects[id(value)] = value, "itself"
            try:
                text = self._contents(name, value)
            except RecursionError:
                del self._objects[id(value)]
                raise
            except Exception as error:
                why = str(error) if isinstance(error, Incomparable) else f"reading it raised {type(error).__name__}"
                text = self._leave_out(name, value, why)
            self._objects[id(value)] = value, text_hash(text)
        return self._objects[id(value)][1]

    def _each(self, name: str, values: Iterable[Any]) -> str:
        return ",".join([self._value(name, value) for value in values])

    def _contents(self, name: str, value: Any) -> str:
        cls = type(value)
        if cls in (list, tuple):
            return f"{cls.__name__}({self._each(name, value)})"
        if cls in (set, frozenset):
            return f"set({self._each(name, sorted(value, key=_place_in_set))})"
        if cls is dict:
            return f"dict({self._each(name, value)}:{self._each(name, value.values())})"
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, FunctionType | type):
            return self._library_code(name, value)
        if value is os.environ or is_machinery(value):
            return "nothing"
        if cls in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            array = np.asarray(value)
            content = self._value(name, array.tolist()) if array.dtype.hasobject else _array_hash(array)
            return f"{array.dtype}{array.shape}{content}"
        if (parts := _parts(value)) is not None:
            return f"{self._value(name, cls)}({self._each(name, parts)})"
        parts, attributes = _state(value)
        unread = write_only_attributes(cls) if _is_users(cls) else set()
        if cls.__module__.startswith("tensormill.") and dataclasses.is_dataclass(cls):
            unread = fields_at_default(value)  # so that the class can gain a setting without changing users' hashes
        if _is_users(cls) or dataclasses.is_dataclass(cls) or cls.__name__.endswith("Namespace"):
            described = self._variables(f"{name or cls.__name__}.", attributes, unread)
        else:
            described = f"{list(attributes)}{self._each(name, attributes.values())}"
        return f"{self._value(name, cls)}({self._each(name, parts)};{described})"

    def _library_code(self, name: str, value: FunctionType | type) -> str:
        """Its name, and for a function that a library made for the user, what it was made from."""
        if isinstance(value, type):
            return _public_name(value)
        held = list(_enclosed(value).values())
        if hasattr(value, "__wrapped__"):  # a decorator's other variables are its caches and counters
            held = [one for one in held if type(one) in _SCALARS or isinstance(one, FunctionType)]
            held += [value.__wrapped__, dict(getattr(value, "registry", {}))]
        elif "<locals>" not in value.__qualname__:
            held = []
        return f"{_public_name(value)}({self._each(name, held)})"

    def _function(self, function: FunctionType) -> str:
        code, namespace = function.__code__, function.__globals__
        self._namespaces[id(namespace)] = namespace
        self._imports |= syntax.late_imports(code, namespace.get("__package__") or "")
        source = syntax.source_of(code)
        text = source or syntax.bytecode(code)
        label = code.co_qualname.replace(".<locals>", "")
        self._note(f"function {label}", "#" + text_hash(text))
        read, enclosed = syntax.names_read(code), _enclosed(function)
        used = {name: namespace[name] for name in sorted(read) if name in namespace and name != "__file__"}
        if namespace.get("__package__") and namespace.get("__name__") != "__main__":
            self._from_package(namespace["__name__"], used, is_edited=source is None)
        values: dict[str, Any] = {}
        for name, value in (used | enclosed).items():
            values |= self._through_modules(name, value, read.get(name, {()}))
        values.pop("__name__", None)  # it differs between a script and a module, and only names loggers
        names = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        unread = write_only_names(function)
        own = {name: one for name, one in vars(function).items() if not name.startswith("_")}
        attributes = self._variables(f"{label}.", own) if label not in unread else ""
        return text + self._variables("", values, unread) + self._variables("", defaults, unread) + attributes

    def _through_modules(self, name: str, value: Any, uses: set[tuple[str, ...]]) -> dict[str, Any]:
        """For one of the user's modules, the attributes that the code takes from it, as in `helper.K`."""
        if not (isinstance(value, ModuleType) and _is_users(value)):
            return {name: value}
        namespace = vars(value)
        if not all(use and use[0] in namespace for use in uses):
            return {name: value}
        self._namespaces[id(namespace)] = namespace
        members = {member: namespace[member] for member in sorted({use[0] for use in uses})}
        if value.__package__:
            self._from_package(value.__name__, members, is_edited=False)
        found: dict[str, Any] = {}
        for member, one in members.items():
            found |= self._through_modules(f"{name}.{member}", one, {use[1:] for use in uses if use[0] == member})
        return found

    def _from_package(self, module: str, used: Mapping[str, Any], *, is_edited: bool) -> None:
        """Workers import a package from disk, where it may have been edited since this process imported it."""
        if is_edited:
            self._imports.add(module)
        plain = [name for name, one in used.items() if not callable(one) and not isinstance(one, ModuleType)]
        plain = [name for name in plain if not self._skip(name, used[name])]
        outlines = [source.outline() for source in sources_of([module]).values()] if plain else []
        for label in (f"variable {name}" for name in plain):
            self._definitions += [outline[label] for outline in outlines if label in outline]

    def _module(self, module: ModuleType) -> str:
        """A module that is used as a whole counts with all its source, and with the values that it holds."""
        self._namespaces[id(vars(module))] = vars(module)
        if bundle := bundle_of(module.__name__):
            return self.files(bundle.sources, bundle.data)
        self._imports.add(module.__name__)
        public = {n: v for n, v in vars(module).items() if not n.startswith("_") and not isinstance(v, ModuleType)}
        return self._variables(f"{module.__name__}.", dict(sorted(public.items())))

    def _class(self, cls: type) -> str:
        members = {name: one for name, one in sorted(vars(cls).items()) if _is_written_by_hand(cls, name, one)}
        if issubclass(cls, enum.Enum):
            members = {name: one for name, one in members.items() if isinstance(one, _METHODS)}
            members |= {name: one.value for name, one in cls.__members__.items()}
        elif dataclasses.is_dataclass(cls):
            for one in dataclasses.fields(cls):
                given = [x for x in (one.default, one.default_factory) if x is not dataclasses.MISSING]
                members[one.name] = given[0] if given else None
        text = cls.__name__ + self._each(cls.__name__, cls.__bases__)
        if type(cls) not in (type, abc.ABCMeta, enum.EnumType):  # its metaclass may keep the class's body anywhere
            members = {name: one for name, one in members.items() if isinstance(one, _METHODS)}
            with contextlib.suppress(OSError, TypeError, SyntaxError):
                tree: ast.AST = syntax.parsed(textwrap.dedent(inspect.getsource(cls)), "")
                self._note(f"class {cls.__name__}", "#" + text_hash(source := syntax.canonical(tree)))
                text += source
        return text + self._variables(f"{cls.__name__}.", members, write_only_attributes(cls))


def _is_users(code: FunctionType | type | ModuleType) -> bool:
    if isinstance(code, FunctionType):  # a decorator copies `__module__` from the function that it wraps
        return is_users(code.__globals__.get("__name__") or code.__module__ or "__main__")
    if isinstance(code, ModuleType):
        folders = [f"{folder}/" for folder in vars(code).get("__path__", ())]
        is_library = any("-packages/" in folder for folder in folders) or not (folders or "__file__" in vars(code))
        return not is_library and is_users(code.__name__)
    return is_users(code.__module__)


def _public_name(code: FunctionType | type) -> str:
    """Libraries move their code between private modules, and tensormill between any, so those do not count."""
    package, *below = str(code.__module__).split(".")
    public = [] if package == "tensormill" else itertools.takewhile(lambda name: not name.startswith("_"), below)
    return ".".join([package, *public, code.__qualname__])


def _is_written_by_hand(cls: type, name: str, member: Any) -> bool:
    """Whether a member of a class is the user's, and not one that Python or `dataclass` added."""
    if isinstance(member, _METHODS):
        function = inspect.unwrap(getattr(member, "__func__", member))  # type: ignore[arg-type]
        generated = isinstance(function, FunctionType) and function.__code__.co_qualname.startswith("__create_fn__")
        is_library = isinstance(function, FunctionType) and not _is_users(function)
        is_tuple = name == "__new__" and hasattr(cls, "_fields")
        return not (generated or is_tuple or (is_library and name.startswith("_")))
    is_slot = inspect.ismemberdescriptor(member) or type(member).__name__ == "_tuplegetter"
    return not is_slot and not name.startswith("_abc") and (not name.startswith("__") or hasattr(member, "__wrapped__"))


def _parts(value: Any) -> list[Any] | None:
    """What a wrapper or container of a well-known kind consists of."""
    if isinstance(value, functools.partial | functools.partialmethod):
        unread, names = write_only_names(value.func), getattr(getattr(value.func, "__code__", None), "co_varnames", ())
        given = [one for place, one in enumerate(value.args) if unread.isdisjoint(names[place : place + 1])]
        keywords = {name: one for name, one in sorted(value.keywords.items()) if name not in unread}
        return [value.func, given, _Arguments(keywords)]
    if isinstance(value, MethodType | BuiltinFunctionType):
        owner, name = value.__self__, value.__name__
        home = sys.modules.get(type(owner).__module__)
        if getattr(home, name, None) is value and not is_users(type(owner).__module__):
            return [home, name]  # such as random.choice, a method of a generator that the library owns
        return [getattr(value, "__func__", name), owner]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, enum.Enum):
        return [value.name, value.value]
    if isinstance(value, np.dtype):
        return [str(value)]
    if isinstance(value, memoryview):
        return [value.format, value.shape, value.tobytes()]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if "__wrapped__" in getattr(value, "__dict__", ()) and not _is_users(type(value)):
        return [value.__wrapped__]
    if hasattr(type(value), "detach") and hasattr(type(value), "numpy"):  # a tensor
        tensor = value.detach().cpu()
        return [str(tensor.dtype), (tensor.double() if tensor.is_floating_point() else tensor).numpy()]
    if isinstance(value, set | frozenset):
        return [set(value)]
    if isinstance(value, Mapping) and not isinstance(value, dict) and not _is_users(type(value)):
        return [list(value.items())]
    return None


@dataclasses.dataclass
class _Arguments:
    """The keywords of a `partial`, which messages then name one by one."""

    keywords: dict[str, Any]


def _state(value: Any) -> tuple[list[Any], dict[str, Any]]:
    return ([], value.keywords) if isinstance(value, _Arguments) else state_of(value)


def _enclosed(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    return found


def _place_in_set(member: Any) -> str:
    """An order that is the same in every process."""
    return ascii(member) if type(member) in _SCALARS else Description().digest(member)


def _array_hash(array: np.ndarray[Any, Any]) -> str:
    """Piece by piece, since the array may be a file that is larger than memory, and without a record's padding."""
    if array.dtype.names:
        return ",".join(_array_hash(array[name]) for name in array.dtype.names)
    digest, rows = xxhash.xxh3_64(), np.atleast_1d(array)
    step = max(1, _CHUNK_BYTES // max(1, rows[:1].nbytes))
    for start in range(0, len(rows), step):
        digest.update(rows[start : start + step].tobytes())
    return digest.hexdigest()


def _shown(value: Any) -> str | None:
    """The value as Python text, if it is plain and short."""
    members = [value]
    if type(value) in (list, tuple, dict) and len(value) < SHORT:
        members = [*value, *value.values()] if isinstance(value, dict) else value
    if all(type(one) in _SCALARS and sys.getsizeof(one) < 400 for one in members):
        return text if len(text := repr(value)) <= SHORT else None
    return None
