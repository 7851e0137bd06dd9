"""What an object with no plain value consists of, as pickle sees it."""

import contextlib
import dataclasses
import functools
import io
import pickle
import random
import re
import uuid
from typing import Any

import numpy as np

_PROTOCOL = 4
_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list, dict)
# Their objects coordinate or report the work. They hold nothing that a row could be made from.
_MACHINERY = {"_thread", "threading", "logging", "queue", "_queue", "concurrent", "multiprocessing", "tqdm", "loguru"}


class Incomparable(Exception):
    """The object cannot be compared between builds. The message says why."""


def is_machinery(value: Any) -> bool:
    """Whether this is a lock, a logger, a pool, a file open for writing or the like."""
    if isinstance(value, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO):
        with contextlib.suppress(ValueError):
            return value.writable()
        return True
    shared_value = type(value).__module__ in ("multiprocessing.sharedctypes", "multiprocessing.managers")
    return type(value).__module__.partition(".")[0] in _MACHINERY and not shared_value


def state_of(value: Any) -> tuple[list[Any], dict[str, Any]]:
    """The arguments and contents from which pickle would rebuild an object, and its attributes by name.

    The caller describes these in turn instead of hashing the pickle's bytes, which differ between processes with the
    order of sets and with which equal strings are one object.
    """
    _refuse_random(value)
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags], {}
    own = getattr(value, "__dict__", None) or {}
    if _has_own_pickle(value) and any(isinstance(one, set | frozenset) for one in own.values()):
        return [], _lasting(value, own)  # its pickle may list the set, in an order that differs between processes
    reduced = _reduced(value)
    if _has_own_pickle(value) and _outline(reduced, value) != _outline(_reduced(value), value):
        raise Incomparable("its pickle is not stable")
    _, arguments, state, items, pairs = reduced
    if isinstance(state, tuple) and len(state) == 2 and not _has_own_pickle(value):  # the __dict__ and the slots
        state = (state[0] or {}) | state[1]
    if isinstance(state, dict) and all(isinstance(name, str) for name in state):
        return [arguments, items, pairs], _lasting(value, state)
    return [arguments, state, items, pairs], {}


def fields_at_default(value: Any) -> set[str]:
    found = set()
    for field in dataclasses.fields(value):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if repr(getattr(value, field.name, dataclasses.MISSING)) == repr(default):
            found.add(field.name)
    return found


def _has_own_pickle(value: Any) -> bool:
    names = ("__reduce_ex__", "__reduce__", "__getstate__")
    return any(getattr(type(value), name) is not getattr(object, name) for name in names)


def _reduced(value: Any) -> tuple[Any, ...]:
    try:
        reducer = pickle.dispatch_table.get(type(value))  # type: ignore[attr-defined]
        reduced = reducer(value) if reducer else value.__reduce_ex__(_PROTOCOL)
        if isinstance(reduced, str):
            return None, reduced, None, [], []
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        return make, arguments, state, list(items or ()), list(pairs or ())
    except Exception as error:
        raise Incomparable("it cannot be pickled") from error


def _outline(reduced: tuple[Any, ...], owner: Any) -> bytes:
    """The pickle of the plain values in an object's state. The objects among them are checked in their own turn."""

    class Shallow(pickle.Pickler):
        def persistent_id(self, obj: Any) -> str | None:
            if type(obj) is int and obj == id(owner):
                raise Incomparable("its pickle is not stable")
            return None if type(obj) in _PLAIN else type(obj).__name__

    Shallow(file := io.BytesIO(), _PROTOCOL).dump(reduced)
    return file.getvalue()


def _lasting(value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Without cached properties, which appear when the object is first used."""
    cls = type(value)
    return {
        n: v for n, v in sorted(attributes.items()) if not isinstance(getattr(cls, n, None), functools.cached_property)
    }


def _refuse_random(value: Any) -> None:
    """These are drawn anew in each process, unless they were seeded."""
    if isinstance(value, np.random.Generator):
        value = value.bit_generator
    elif isinstance(value, np.random.RandomState):
        value = value._bit_generator
    if isinstance(value, np.random.BitGenerator):
        value = value.seed_seq
    drawn = isinstance(value, np.random.SeedSequence) and isinstance(value.entropy, int) and value.entropy >> 64
    if drawn or isinstance(value, random.Random) or (isinstance(value, uuid.UUID) and value.version in (1, 4)):
        raise Incomparable("its state is random, so its pickle is not stable")
    if type(value).__module__ == "tempfile":
        raise Incomparable("its name is random, so its pickle is not stable")
