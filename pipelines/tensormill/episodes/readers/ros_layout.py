"""Decode ROS messages as columns.

Messages of one type lie alike in memory unless a string or a list differs in length. So one message is walked to learn
where each field lies, all messages with the same lengths are stacked as a matrix of bytes, and each field is then a
strided view of that matrix.
"""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.readers.contract import library

Definitions = Mapping[str, Any]
"""Each type's constants and fields, as rosbags parses them."""

_TIME = "builtin_interfaces/msg/Time"
_BASE, _NAME, _ARRAY = 1, 2, 3  # The kinds of node in a definition. The fourth is a list of any length.
_ALIASES = {"bool": "uint8", "char": "uint8", "octet": "uint8", "byte": "uint8"}
_SECONDS: Any = ([], [("sec", (_BASE, ("int32", 0))), ("nanosec", (_BASE, ("uint32", 0)))])
_BUILT_IN = {_TIME: _SECONDS, "builtin_interfaces/msg/Duration": _SECONDS}
_IDL_SECTION = "=" * 80 + "\n"


class _Field(NamedTuple):
    """`width` is None for a single value."""

    name: str
    offset: int
    dtype: np.dtype[Any]
    width: int | None


@lru_cache(maxsize=256)
def parse_definitions(type_name: str, text: str, *, is_idl: bool) -> tuple[str, Definitions]:
    """The type's name as rosbags spells it, and the definitions of it and of the types inside it."""
    types = library("rosbags.typesys", "ros")
    package, _, name = type_name.rpartition("/")
    type_name = type_name if "/" in package else f"{package}/msg/{name}"
    if not is_idl:
        return type_name, _BUILT_IN | types.get_types_from_msg(text, type_name)
    parts = [part.partition("\n")[2] for part in text.split(_IDL_SECTION)[1:]] or [text]
    return type_name, _BUILT_IN | {k: v for part in parts for k, v in types.get_types_from_idl(part).items()}


def decode(
    messages: Sequence[bytes], type_name: str, types: Definitions, is_cdr: bool, leave_out: Callable[[str, int], Any]
) -> Iterator[tuple[NDArray[np.intp], dict[str, Any] | None]]:
    """For each layout, the places of its messages and their columns; None for messages that fit no layout."""
    sizes = np.fromiter(map(len, messages), np.int64, len(messages))
    order = sizes.argsort(kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        alike = messages if len(places) == len(messages) else [messages[place] for place in places.tolist()]
        matrix = np.frombuffer(b"".join(alike), np.uint8).reshape(len(places), len(alike[0]))
        while len(places):
            try:
                layout = _Layout(messages[places[0]], type_name, types, is_cdr)
            except (struct.error, IndexError):
                yield places[:1], None
                places, matrix = places[1:], matrix[1:]
                continue
            fits = (matrix[:, layout.deciding] == matrix[0, layout.deciding]).all(axis=1)
            yield places[fits], layout.columns(matrix if fits.all() else matrix[fits], leave_out)
            places, matrix = places[~fits], matrix[~fits]


class _Layout:
    """Where the fields of one message lie. `deciding` are the offsets of the bytes that this depends on."""

    def __init__(self, message: bytes, type_name: str, types: Definitions, is_cdr: bool) -> None:
        self._message, self._types, self._is_cdr = message, types, is_cdr
        self._order = ">" if is_cdr and not message[1] & 1 else "<"
        self._widest_alignment = 4 if is_cdr and message[1] > 1 else 8  # The second version of CDR aligns to 4 at most.
        self._at = 4 if is_cdr else 0
        self._fields: list[_Field] = []
        self._times: list[str] = []
        self.deciding = [0, 1] if is_cdr else []
        self._walk("", (_NAME, type_name))
        if not 0 <= len(message) - self._at < (8 if is_cdr else 1) or (is_cdr and message[1] not in (0, 1, 6, 7)):
            raise IndexError("the message does not end where its fields do")

    def columns(self, matrix: NDArray[np.uint8], leave_out: Callable[[str, int], Any]) -> dict[str, Any]:
        def view(field: _Field) -> NDArray[Any]:
            values = matrix[:, field.offset : field.offset + field.dtype.itemsize * (field.width or 1)]
            return values.view(field.dtype) if field.width else values.view(field.dtype)[:, 0]

        fields = {field.name: field for field in self._fields}
        columns = {name: leave_out(name, field.width or 1) or view(field) for name, field in fields.items()}
        for name in self._times:
            seconds, extra_ns = (view(fields[f"{name}.{part}".lstrip(".")]) for part in ("sec", "nanosec"))
            columns[name or "stamp"] = (seconds.astype(np.int64) * 10**9 + extra_ns).view("datetime64[ns]")
        return columns

    def _walk(self, name: str, node: Any) -> None:
        kind, details = node
        if kind == _NAME:
            members = self._types[details][1]
            self._times += [name] * (details == _TIME)
            self._at += self._is_cdr and not members  # An empty message still takes a byte.
            for member, inner in members:
                if self._is_cdr or member != "structure_needs_at_least_one_member":
                    self._walk(f"{name}.{member}" if name else member, inner)
        elif kind == _BASE:
            self._add(name, details[0], None)
        else:
            inner, count = details[0], details[1] if kind == _ARRAY else self._length()
            if inner[0] == _BASE and inner[1][0] != "string":
                self._add(name, inner[1][0], count)
            else:
                for place in range(count):
                    self._walk(f"{name}.{place}", inner)

    def _add(self, name: str, type_name: str, count: int | None) -> None:
        if type_name == "string":
            size = self._length()
            self._fields += [_Field(name, self._at, np.dtype(f"S{size}"), None)] if size else []
            self._at += size
        elif count != 0:
            plain = "int8" if type_name == "byte" and not self._is_cdr else _ALIASES.get(type_name, type_name)
            dtype = np.dtype(plain).newbyteorder("<" if self._order == "<" else ">")
            self._align(dtype.itemsize)
            self._fields.append(_Field(name, self._at, dtype, count))
            self._at += dtype.itemsize * (count or 1)

    def _length(self) -> int:
        self._align(4)
        (length,) = struct.unpack_from(f"{self._order}I", self._message, self._at)
        self.deciding += range(self._at, self._at + 4)
        self._at += 4
        if length > len(self._message):
            raise IndexError("a length runs past the message")
        return int(length)

    def _align(self, size: int) -> None:
        if self._is_cdr:
            self._at += -(self._at - 4) % min(size, self._widest_alignment)
