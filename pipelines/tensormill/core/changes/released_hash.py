"""The code hash as release c86af0d computed it. What that release stored is compared by this hash once.

Nothing here may change its result. New data is always recorded with the hash in code_hash.py.
"""

import ast
import contextlib
import dataclasses
import dis
import enum
import functools
import inspect
import pickle
import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import xxhash

from tensormill.core.changes.object_state import fields_at_default
from tensormill.core.changes.syntax import imported_names
from tensormill.core.changes.write_only import write_only_attributes, write_only_names
from tensormill.moved import released_name

_CLASSES = {
    "Stage": ("core.contract", "name made_with fields after"),
    "Stream": ("episodes.spec", "name time unit file format delimiter date dialect required fields label"),
    "Channel": ("episodes.spec", "name stream field method max_gap_ns"),
    "Spec": ("episodes.spec", "windowing max_duration_s min_coverage streams channels labels classes"),
    "Dialect": ("tables.dialect", "delimiter decimal encoding date_order"),
    "ImageDecoder": ("media.images", "size resize channels max_pixels"),
    "AudioDecoder": (
        "media.audio",
        "features sample_rate max_seconds channel bands window window_seconds shift_seconds fft_size normalize "
        "pad_value",
    ),
}
"""The module and the fields that tensormill's own dataclasses had then, for those that users' code may hold."""


def released_digest(subject: Any) -> str:
    digest = xxhash.xxh3_64()
    for text in _describe(subject, set()):
        digest.update(text.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()


def released_file_digest(path: Path) -> str:
    """A hash of the bytes of a Python file and of the files beside it that it imports."""
    found, waiting = {"": (path, path.read_bytes())}, [""]
    while waiting:
        file, text = found[name := waiting.pop()]
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for imported in imported_names(ast.parse(text, str(file)), package):
            base = path.parent.joinpath(*imported.split("."))
            for neighbour in (base / "__init__.py", base.with_name(base.name + ".py")):
                if imported not in found and neighbour != path and neighbour.is_file():
                    found[imported] = (neighbour, neighbour.read_bytes())
                    waiting.append(imported)
    return xxhash.xxh3_64_hexdigest(b"\0".join(found[name][1] for name in sorted(found)))


def _is_users(module_name: str | None) -> bool:
    top = (module_name or "").partition(".")[0]
    if top in ("tensormill", "tensormill_cluster") or top in sys.stdlib_module_names - {"__main__"}:
        return False
    folders = Path(getattr(sys.modules.get(module_name or ""), "__file__", None) or "").parts
    return bool(top) and not {"site-packages", "dist-packages"}.intersection(folders)


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | Path | range | np.generic):
        yield repr(value)
        return
    if id(value) in seen:
        return
    seen = seen | {id(value)} if isinstance(value, list | tuple | Mapping) else _added(seen, value)
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        yield f"{value.dtype}{value.shape}{xxhash.xxh3_64_hexdigest(value.tobytes())}"
    elif isinstance(value, set | frozenset):
        yield from sorted("".join(_describe(one, seen)) for one in value)
    elif isinstance(value, ModuleType):
        yield _module_text(value)
    elif isinstance(value, FunctionType | type) and not _is_users(value.__module__):
        then = _as_it_was(value)
        yield f"{f'tensormill.{then[0]}' if then else released_name(value.__module__)}.{value.__qualname__}"
    else:
        yield _source(value) if isinstance(value, FunctionType) else type(value).__name__
        for member in _members(value):
            yield from _describe(member, seen)


def _added(seen: set[int], value: Any) -> set[int]:
    """Functions and classes are described once in all; containers are only kept from holding themselves."""
    if isinstance(value, FunctionType | type):
        seen.add(id(value))
        return seen
    return seen | {id(value)}


def _members(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return [one for pair in value.items() for one in pair]
    if isinstance(value, FunctionType):
        used = {name: value.__globals__[name] for name in sorted(_names(value.__code__)) if name in value.__globals__}
        variables = _without(write_only_names(value), used | dict(inspect.getclosurevars(value).nonlocals))
        return [value.__defaults__, value.__kwdefaults__, *variables.values()]
    if isinstance(value, type):
        wanted = ("__init__", "__call__", "__post_init__")
        own = {key: one for key, one in vars(value).items() if key in wanted or not key.startswith(("__", "_abc"))}
        return [*value.__bases__, own]
    if isinstance(value, functools.partial):
        unread, names = write_only_names(value.func), getattr(getattr(value.func, "__code__", None), "co_varnames", ())
        given = [one for place, one in enumerate(value.args) if unread.isdisjoint(names[place : place + 1])]
        return [value.func, given, _without(unread, value.keywords)]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, enum.Enum | np.dtype):
        return [repr(value)]
    if hasattr(value, "detach") and hasattr(value, "numpy"):  # a tensor
        return [np.asarray(value.detach().cpu().float().numpy())]
    if _is_users(type(value).__module__) or dataclasses.is_dataclass(value) or _is_transform(value):
        return [
            type(value),
            _without(write_only_attributes(type(value)) | _unused_new_fields(value), getattr(value, "__dict__", {})),
        ]
    with contextlib.suppress(Exception):
        if type(value).__module__ in ("re", "datetime", "decimal", "fractions"):
            return [pickle.dumps(value, 4)]
    return [getattr(value, "__name__", None)]


def _as_it_was(code: FunctionType | type) -> tuple[str, str] | None:
    return _CLASSES.get(code.__qualname__) if str(code.__module__).startswith("tensormill.") else None


def _unused_new_fields(value: Any) -> set[str]:
    """The fields that one of tensormill's classes has gained since, and that this object leaves at their defaults."""
    if not (then := _as_it_was(type(value))):
        return set()
    return fields_at_default(value) - set(then[1].split())


def _without(names: set[str], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _is_transform(value: Any) -> bool:
    """A library's callable object, such as torchvision's `Resize(224)`, whose attributes are the user's settings."""
    library = type(value).__module__.partition(".")[0]
    return callable(value) and bool(getattr(value, "__dict__", None)) and library not in sys.stdlib_module_names


def _module_text(module: ModuleType) -> str:
    path = getattr(module, "__file__", None) or ""
    if _is_users(module.__name__) and path.endswith(".py"):
        with contextlib.suppress(OSError, SyntaxError):
            return released_file_digest(Path(path))
    return module.__name__


def _source(function: FunctionType) -> str:
    """The source if it can be found, since it outlives a change of Python's version; else the bytecode."""
    if function.__name__ != "<lambda>":
        with contextlib.suppress(OSError, SyntaxError):
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function.__code__))))
    return _bytecode(function.__code__)


def _bytecode(code: CodeType) -> str:
    constants = [_bytecode(c) if isinstance(c, CodeType) else "".join(_describe(c, set())) for c in code.co_consts]
    return repr((code.co_code, code.co_names, constants))


def _names(code: CodeType) -> set[str]:
    read = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return read.union(*(_names(c) for c in code.co_consts if isinstance(c, CodeType)))
