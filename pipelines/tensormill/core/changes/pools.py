"""Let the user's functions and classes reach the processes of a pool that their code starts on a worker.

multiprocessing sends a function as its module and name. A worker's copy may have no module that a child can import: it
came from a script or a notebook, or from source that travelled in a parcel. So it is sent as a place in that parcel. A
forked child already has the parcel open, and any other child opens it from a temporary file.
"""

import contextlib
import functools
import importlib
import os
import pickle
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from tensormill.core.changes.user_modules import is_users
from tensormill_cluster import dask_compat

_CODE = (FunctionType, type, type(functools.cache(len)))


@dataclass
class _Opened:
    parcel: Any
    file: str | None = None
    code: dict[int, list[Any]] = field(default_factory=dict)  # each thread's copies of the functions and classes
    places: dict[int, tuple[int, int]] = field(default_factory=dict)  # (thread, index) by the id of each of those


_opened: dict[str, _Opened] = {}


def share(parcel: Any, code: list[Any]) -> None:
    """Note that this thread has opened a parcel, which held these functions and classes."""
    for other in _opened.keys() - {parcel.id}:
        if threading.get_ident() in _opened[other].code and len(_opened[other].code) == 1:
            release(other)
    opened, thread = _opened.setdefault(parcel.id, _Opened(parcel)), threading.get_ident()
    opened.code[thread] = code
    opened.places = {id(one): (owner, index) for owner, own in opened.code.items() for index, one in enumerate(own)}
    dask_compat.override_pool_pickling(_reduce)


def release(parcel_id: str) -> None:
    if (opened := _opened.pop(parcel_id, None)) and opened.file:
        with contextlib.suppress(OSError):
            os.unlink(opened.file)


def _reduce(pickler: Any, value: Any) -> Any:
    if not (_opened and isinstance(value, _CODE) and is_users(value.__module__)):
        return NotImplemented
    for name, opened in list(_opened.items()):
        if id(value) in opened.places:
            return _find, (name, _file_of(opened), opened.places[id(value)])
    if value.__module__ not in sys.modules or value.__module__ == "__main__" or "<" in value.__qualname__:
        return NotImplemented
    name, opened = list(_opened.items())[-1]
    return _find, (name, _file_of(opened), (value.__module__, value.__qualname__))


def _file_of(opened: _Opened) -> str:
    if opened.file is None:
        with tempfile.NamedTemporaryFile(prefix="tensormill-", delete=False) as file:
            pickle.dump(opened.parcel, file)
        opened.file = file.name
    return opened.file


def _find(parcel_id: str, path: str, place: tuple[int, int] | tuple[str, str]) -> Any:
    if parcel_id not in _opened:
        with open(path, "rb") as file:
            pickle.load(file).open()
    opened = _opened[parcel_id]
    opened.file = opened.file or path
    match place:
        case (str(module), str(name)):
            return functools.reduce(getattr, name.split("."), importlib.import_module(module))
        case (thread, index):
            return opened.code.get(int(thread), next(iter(opened.code.values())))[int(index)]
