"""The streams that are topics of a recording, read together in one pass over it."""

import contextlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.readers.choosing import read_pieces
from tensormill.episodes.readers.contract import CLOCK, NOT_ASKED, Damaged, Piece, Request, Topic, rate_clock
from tensormill.episodes.readers.users import read_with
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.store import forms
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.streams.readings import Readings, bad_rows, no_readings
from tensormill.episodes.streams.table import stamp_cells
from tensormill.tables import Chunk, Content, Dialect, Table
from tensormill.toolkit import nearest

NO_TIME = np.iinfo(np.int64).min
"""In place of a stamp. It is also numpy's NaT."""


def pieces_of(episode: Episode, member: str, request: Request) -> Iterator[Piece]:
    """Libraries read from paths, so a recording inside an archive goes through a temporary file."""
    with contextlib.ExitStack() as stack:
        if not isinstance(path := episode.members[member], Path):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tensormill-")))
            for name in episode.members:
                if Path(name).with_suffix("") == Path(member).with_suffix(""):
                    (folder / Path(name).name).write_bytes(episode.read(name))
            path = folder / Path(member).name
        path = Path(os.fspath(path))  # For a file in a bucket, this is its local copy.
        if episode.reader:
            yield from read_with(episode.reader, path)
        elif path.is_dir() or path.suffix.lower() in forms.RECORDINGS:
            yield from read_pieces(path, request)
        else:
            raise Rejected(UNREADABLE, f"{path.name} is in no format that has topics. Give a --reader for it.")


def read_topics(episode: Episode, member: str, streams: Sequence[Stream]) -> Iterator[tuple[Stream, Readings | str]]:
    """Each stream's rows in the file's order, a piece at a time. Text says why a stream has none."""
    fields = defaultdict[str, list[str]](list)
    for stream in streams:
        fields[stream.topic or ""] += [*stream.fields, *stream.time_columns, *filter(None, [stream.label])]
    states, known, damage = [_TopicState(stream) for stream in streams], dict[str, str](), None
    try:
        for piece in pieces_of(episode, member, Request(fields, episode.group)):
            known |= {topic: found if isinstance(found, str) else "it has no rows" for topic, found in piece.items()}
            for state in states:
                if not isinstance(topic := piece.get(state.stream.topic or "", ""), str):
                    yield state.stream, state.readings(topic)
    except Damaged as found:
        if not any(state.rows for state in states):
            raise Rejected(UNREADABLE, found.detail) from None
        damage = {found.reason: found.detail}
    for state in states:
        yield state.stream, no_readings(state.stream).with_faults(state.faults() | (damage or {}))
        if not state.rows:
            yield state.stream, _why_none(state.stream.topic or "", known, Path(member).name)


def column_of(topic: Topic, field: str) -> NDArray[Any] | None:
    """[rows]. A field is an array's name, followed by a column's number if a row of it holds several values."""
    name, numbers = field, list[int]()
    while name not in topic:
        name, _, last = name.rpartition(".")
        if not (name and last.isdecimal()):
            return None
        numbers.insert(0, int(last))
    if isinstance(array := topic[name], str):
        return None
    if not numbers and array.shape[1:] == (1,):
        return array[:, 0]
    fits = len(numbers) == array.ndim - 1 and all(np.less(numbers, array.shape[1:]))
    place: Any = (slice(None), *numbers)
    return array[place] if fits else None


def fields_of(topic: Topic) -> Iterator[str]:
    """The name of each column."""
    for name, array in topic.items():
        if name != CLOCK:
            shape = () if isinstance(array, str) else array.shape[1:]
            yield from (".".join([name, *map(str, place)]) for place in np.ndindex(shape))


def rows_in(topic: Topic) -> int:
    return next((len(array) for array in topic.values() if not isinstance(array, str)), 0)


def as_text(column: NDArray[Any]) -> Any:
    """Arrow text, null where there is no value."""
    if column.dtype.kind in "SO":
        cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in column.tolist()]
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    return _as_arrow(column).cast(pa.string())


def as_chunk(columns: Mapping[str, NDArray[Any]], name: str, dialect: Dialect) -> Chunk:
    """Columns in the form in which the table reader gives them, so that their stamps follow the same rules."""
    arrays = {key: as_text(one) if one.dtype.kind in "SO" else _as_arrow(one) for key, one in columns.items()}
    table = Table(name, Content(list(arrays), lambda: iter(()), typed=True), dialect)
    return Chunk(table, np.arange(1, rows_in(columns) + 1), arrays)


def stamps_in(topic: Topic, stream: Stream, first_row: int) -> NDArray[np.int64] | None:
    """[rows], with NO_TIME for a bad one; or None if the topic lacks the stream's clock."""
    if stream.rate_hz:
        return rate_clock(first_row, rows_in(topic), stream.rate_hz)
    columns = {name: column for name in stream.time_columns if (column := column_of(topic, name)) is not None}
    if len(columns) < len(stream.time_columns):
        return None
    if stream.time == CLOCK:
        return columns[CLOCK]
    if len(columns) == 1 and (kind := columns[stream.time].dtype.kind) in "Mm":
        return columns[stream.time].astype(f"{kind}8[ns]").view(np.int64)
    cells = stamp_cells(as_chunk(columns, stream.topic or "", stream.dialect), stream)
    return np.where(cells.present, cells.values, NO_TIME)


class _TopicState:
    """Turns one topic's pieces into a stream's rows, and remembers which fields it has never seen."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.rows = stream, 0
        self._absent: dict[str, str] | None = None

    def faults(self) -> dict[str, str]:
        return {f"missing_column:{field}": why for field, why in (self._absent or {}).items()}

    def readings(self, topic: Topic) -> Readings:
        stream, rows = self.stream, rows_in(topic)
        columns = {field: column_of(topic, field) for field in (*stream.fields, stream.label) if field}
        absent = [field for field, one in columns.items() if one is None]
        absent += [
            field for field in stream.fields if (one := columns[field]) is not None and one.dtype.kind not in "biuf"
        ]
        t_ns = stamps_in(topic, stream, self.rows)
        absent = [name for name in stream.time_columns if t_ns is None and column_of(topic, name) is None] + absent
        if self._absent is None:
            self._absent = {field: _why_absent(field, topic, stream) for field in absent}
        self._absent = {field: why for field, why in self._absent.items() if field in absent}
        self.rows += rows
        if t_ns is None:
            return no_readings(stream)
        values = np.full((len(stream.fields), rows), np.nan)
        for row, field in zip(values, stream.fields, strict=True):
            if field not in absent:
                with np.errstate(invalid="ignore"):  # Widening a signalling NaN is no error.
                    row[:] = columns[field]
            if codes := [code for own, code in stream.missing if own in (None, field) and not isinstance(code, str)]:
                with np.errstate(over="ignore"):  # A code that was stored as float32 keeps that rounding.
                    row[np.isin(row, [*codes, *np.array(codes, np.float32)])] = np.nan
        labels = None
        if stream.label:
            labels = pa.nulls(rows, pa.string()) if (column := columns[stream.label]) is None else as_text(column)
            labels = pc.utf8_lower(labels) if stream.lower_labels else labels
        readings = Readings(t_ns, values, labels)
        if (good := t_ns != NO_TIME).all():
            return readings
        found = f'topic "{stream.topic}" has rows that cannot be decoded, or have no stamp in {stream.unit}'
        return readings.take(np.flatnonzero(good)).with_faults(bad_rows(stream, found))


def _why_absent(field: str, topic: Topic, stream: Stream) -> str:
    place = f'topic "{stream.topic}"'
    if field == CLOCK:
        return f'{place} has no clock of its own. Give its stream a "time" and "unit", or a "rate_hz"'
    if column_of(topic, field) is not None:
        return f'"{field}" of {place} does not hold numbers'
    for name, why in topic.items():
        if isinstance(why, str) and why != NOT_ASKED and f"{field}.".startswith(f"{name}."):
            return f'"{name}" of {place} cannot be read: {why}'
    narrow = {name: "" if isinstance(one, str) or one[:1].size > 1000 else one for name, one in topic.items()}
    return f'{place} has no field "{field}"; {nearest(field, list(fields_of(narrow)))}'


def _why_none(topic: str, known: Mapping[str, str], name: str) -> str:
    if topic in known:
        return f'topic "{topic}" of {name}: {"it has no rows" if known[topic] == NOT_ASKED else known[topic]}'
    return f'{name} has no topic "{topic}"; {nearest(topic, list(known))}'


def _as_arrow(column: NDArray[Any]) -> Any:
    return pa.array(column.astype(column.dtype.newbyteorder("=")), from_pandas=True)
