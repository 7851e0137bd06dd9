"""Gather the serialized messages of MCAP files and ROS bags by topic, and turn them into columns."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.readers import contract, ros_layout
from tensormill.episodes.readers.contract import CLOCK, NOT_ASKED, Piece, Request, Topic

_Decoded = tuple[NDArray[np.intp], dict[str, Any] | None]
_NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Channel:
    """One publisher's messages. `encoding` is "cdr", "ros1" or "json", and `definition` is .msg or IDL text."""

    topic: str
    encoding: str
    type_name: str = ""
    definition: str = ""
    is_idl: bool = False


class Messages:
    """A reader declares channels, adds their messages, and takes a piece whenever this `is_full`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._unread: dict[str, str] = {}
        self._waiting: defaultdict[str, list[Any]] = defaultdict(
            list
        )  # Each message's channel, time and bytes, in turn.
        self._bytes = 0
        self.wanted: dict[Hashable, Channel] = {}

    @property
    def is_full(self) -> bool:
        return self._bytes >= contract.PIECE_BYTES

    def declare(self, key: Hashable, channel: Channel) -> None:
        if channel.encoding not in ("cdr", "ros1", "json"):
            self._unread[channel.topic] = f'its messages are in "{channel.encoding}", which needs a --reader'
        elif self._request.wants(channel.topic):
            self._unread[channel.topic] = "it has no messages"
            self.wanted[key] = channel
        else:
            self._unread[channel.topic] = NOT_ASKED

    def add(self, channel: Channel, t_ns: int, message: bytes) -> None:
        self._waiting[channel.topic] += channel, t_ns, message
        self._bytes += len(message) + 150  # Python's own share

    def take(self) -> Piece:
        waiting, self._waiting, self._bytes = self._waiting, defaultdict(list), 0
        return self._unread | {
            topic: self._columns(rows[::3], rows[1::3], rows[2::3]) for topic, rows in waiting.items()
        }

    def _columns(self, channels: Sequence[Channel], stamps: Sequence[int], messages: Sequence[bytes]) -> Topic | str:
        """A message that cannot be decoded loses its time, and so counts as a bad row."""
        t_ns = np.array(stamps, np.uint64).view(np.int64)
        identities = np.fromiter(map(id, channels), np.int64, len(messages))
        decoded: list[_Decoded] = []
        for first in np.sort(np.unique(identities, return_index=True)[1]):
            places = np.flatnonzero(identities == identities[first])
            own = messages if len(places) == len(messages) else [messages[place] for place in places.tolist()]
            try:
                decoded += [(places[some], columns) for some, columns in self._decode(channels[first], own)]
            except (KeyError, TypeError, _definition_error()) as error:
                return f"its type {channels[first].type_name} cannot be decoded ({error!s:.100})"
        for places, columns in decoded:
            t_ns[places] = _NO_TIME if columns is None else t_ns[places]
        return {CLOCK: t_ns, **_merged(decoded, len(messages))}

    def _decode(self, channel: Channel, messages: Sequence[bytes]) -> Iterable[_Decoded]:
        leave_out = partial(self._request.leaves_out, channel.topic)
        if channel.encoding == "json":
            return _decode_json(messages, leave_out)
        name, types = ros_layout.parse_definitions(channel.type_name, channel.definition, is_idl=channel.is_idl)
        return ros_layout.decode(messages, name, types, channel.encoding == "cdr", leave_out)


def _definition_error() -> Any:
    return contract.library("rosbags.typesys", "ros").TypesysError


def _merged(decoded: Sequence[_Decoded], rows: int) -> dict[str, Any]:
    """Columns over all messages. Where a message lacks a field, a number is NaN, a time is NaT and text is empty."""
    if len(decoded) == 1:
        return decoded[0][1] or {}
    parts, merged = defaultdict(list), {}
    for places, columns in decoded:
        for name, values in (columns or {}).items():
            if isinstance(values, str):
                merged[name] = values
            else:
                parts[name].append((places, values))
    for name, pieces in parts.items():
        kind = pieces[0][1].dtype.kind
        pieces = [(places, values) for places, values in pieces if (values.dtype.kind in "SO") == (kind in "SO")]
        width = max(values.shape[1:] for _, values in pieces)
        whole = not width and sum(len(places) for places, _ in pieces) == rows
        dtype = np.result_type(*{values.dtype for _, values in pieces}) if whole or kind in "SOM" else np.float64
        column: Any = np.full(
            (rows, *width), {"S": b"", "O": None, "M": "NaT"}.get(kind, 0 if whole else np.nan), dtype
        )
        for places, values in pieces:
            column[(places, *map(slice, values.shape[1:]))] = values
        merged[name] = column
    return merged


def _decode_json(messages: Sequence[bytes], leave_out: Any) -> Iterator[_Decoded]:
    """Messages with the same fields, each of them text or a number, make one set of columns."""
    alike = defaultdict(list)
    for place, message in enumerate(messages):
        try:
            leaves = dict(_leaves("", json.loads(message), leave_out))
        except (ValueError, RecursionError):
            yield np.array([place]), None
            continue
        alike[tuple((name, isinstance(value, str)) for name, value in leaves.items())].append((place, leaves))
    for fields, rows in alike.items():
        columns = {
            name: leave_out(name, 1) or np.array([leaves[name] for _, leaves in rows], object if is_text else None)
            for name, is_text in fields
        }
        yield np.array([place for place, _ in rows]), columns


def _leaves(path: str, value: Any, leave_out: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) or (isinstance(value, list) and not (path and leave_out(path, len(value)))):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(f"{path}.{key}" if path else str(key), inner, leave_out)
    elif value is not None and not isinstance(value, list):
        yield path or "value", value
