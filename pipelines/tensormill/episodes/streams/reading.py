"""Find a stream in an episode and read it: by the letter in a .tar.zst archive, and forgivingly elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from tensormill import Refused
from tensormill.episodes.readers.arrays import groups_matching
from tensormill.episodes.readers.contract import CORRUPT
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.episodes.spec.model import Spec, Stream
from tensormill.episodes.store import forms
from tensormill.episodes.store.archives import check_parquet_size
from tensormill.episodes.store.episode import SMALL_BYTES, Episode
from tensormill.episodes.streams.archive_csv import read_native_csv
from tensormill.episodes.streams.groups import group_values, only_group
from tensormill.episodes.streams.jsonl import is_utf8, read_jsonl
from tensormill.episodes.streams.readings import Readings, in_order, joined, no_readings
from tensormill.episodes.streams.table import open_stream_table, read_any_table, table_pieces
from tensormill.tables import Ambiguous, Table
from tensormill.toolkit import is_outage

_WHOLE_BYTES = 64 << 20


def read_stream(episode: Episode, stream: Stream, spec: Spec) -> Readings:
    """The good rows of a stream that is a table, in order of their stamps."""
    pieces = [piece for piece in stream_pieces(episode, stream, spec) if not isinstance(piece, str)]
    return in_order(joined(pieces, stream), stream)


def stream_pieces(episode: Episode, stream: Stream, spec: Spec) -> Iterator[Readings | str]:
    """The good rows in the file's order. Text says why there are none."""
    if (name := member_of(episode, stream, spec)) is None:
        yield why_absent(episode, stream)
        return
    rows, has_faults = 0, False
    try:
        if spec.episode_by or _large_file(episode, name, spec):
            pieces = table_pieces(open_member(episode, name, stream, spec), stream)
        else:
            pieces = iter([_read_whole(episode, name, stream)])
        for piece in pieces:
            rows, has_faults = rows + len(piece), has_faults or bool(piece.faults)
            yield piece
    except Refused as error:
        why = rejection_if_curable(error)
        yield no_readings(stream).with_faults({CORRUPT: why}) if rows else why
        return
    if not has_faults:
        yield f"{name} has no rows"


def open_member(episode: Episode, name: str, stream: Stream, spec: Spec) -> Table:
    """With only the episode's own rows, if the table has the column that `episode_by` names."""
    table = _whole_table(episode, name, stream, spec)
    if not spec.episode_by:
        return table
    if episode.group is None:
        table.require(spec.episode_by)
        raise Refused(f"{name} has no rows")
    if not table.find(spec.episode_by):
        return table
    path = member if isinstance(member := episode.members[name], Path) else episode.path
    status = path.stat() if path else None
    identity = (path, name, stream, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if status else object()
    return only_group(table, spec.episode_by, episode.group, identity)


def groups_in(episode: Episode, spec: Spec) -> list[str]:
    """The values of `episode_by` in the first required stream, or the HDF5 groups that it names."""
    assert spec.episode_by
    stream = _first_required(spec)
    name = member_of(episode, stream, spec)
    try:
        if name and not stream.topic:
            return group_values(_whole_table(episode, name, stream, spec), spec.episode_by)
        if name and isinstance(path := episode.members[name], Path) and path.suffix.lower() in forms.HDF5:
            return groups_matching(path, spec.episode_by)
    except (Refused, OSError) as error:  # The episode will be rejected for it when it is read.
        if is_outage(error):
            raise
    return []


def member_of(episode: Episode, stream: Stream, spec: Spec) -> str | None:
    """The name of the episode's file that holds the stream."""
    if episode.form == forms.NATIVE and stream.file:
        return stream.file if stream.file in episode.members else None
    if episode.form not in ("", *forms.ARCHIVES):  # A lone file is named after its episode.
        is_held = stream.topic or (stream is _first_required(spec) and not _has_topics(spec))
        return next(iter(episode.members)) if is_held else None
    return forms.member_for(episode.members, stream, spec.labels.file if spec.labels else None)


def why_absent(episode: Episode, stream: Stream) -> str:
    held = ", ".join(sorted(episode.members)[:12]) or "nothing"
    return (
        f"{stream.file or ('one recording' if stream.topic else 'one table')} is needed, and the episode holds {held}"
    )


def rejection_if_curable(error: Refused) -> str:
    """Raises `Rejected` if a setting would let the table be read, and otherwise returns what is wrong with it."""
    if isinstance(error.__cause__, Ambiguous):
        raise Rejected(UNREADABLE, str(error), curable=True) from None
    return str(error)


def _first_required(spec: Spec) -> Stream:
    return max(spec.streams.values(), key=lambda stream: stream.required)


def _has_topics(spec: Spec) -> bool:
    return any(stream.topic for stream in spec.streams.values())


def _large_file(episode: Episode, name: str, spec: Spec) -> Path | None:
    """A table on disk that is read in pieces, whatever its size. A packed one is many times larger than its file."""
    if spec.is_extended and isinstance(path := episode.members[name], Path) and path.is_file():
        is_dense = name.lower().endswith((".gz", ".zst", ".parquet"))
        if path.stat().st_size > (SMALL_BYTES if is_dense else _WHOLE_BYTES):
            return path
    return None


def _whole_table(episode: Episode, name: str, stream: Stream, spec: Spec) -> Table:
    return open_stream_table(_large_file(episode, name, spec) or _content(episode, name), name, stream)


def _content(episode: Episode, name: str) -> bytes:
    check_parquet_size(data := episode.read(name), name, episode.max_unpacked_bytes)
    return data


def _read_whole(episode: Episode, name: str, stream: Stream) -> Readings:
    is_strict = episode.form == forms.NATIVE and not stream.needs_table_reader
    if is_strict and stream.format == "jsonl":  # The member is read where it lies, with no copy.
        return read_jsonl(memoryview(cast(bytes, episode.members[name])).cast("B"), stream)
    if is_strict and stream.format != "parquet":
        return read_native_csv(_content(episode, name), stream)
    return _read_forgivingly(_content(episode, name), name, stream)


def _read_forgivingly(data: bytes, name: str, stream: Stream) -> Readings:
    """JSON lines that are just as the spec says need no forgiving, and are read as fast as in a .tar.zst archive."""
    is_plain = not (stream.dialect.encoding or stream.needs_table_reader) and b"{" in data[:4] and is_utf8(data)
    if is_plain and (readings := _sound_jsonl(data, stream)) is not None:
        return readings
    return read_any_table(data, name, stream)


def _sound_jsonl(data: bytes, stream: Stream) -> Readings | None:
    """If nearly every line is a row, and every field has samples in most of them."""
    readings = read_jsonl(data, stream)
    lines = data.count(b"\n") if readings.faults else len(readings)
    has_labels = readings.labels is None or readings.labels.null_count < len(readings)
    samples = np.isfinite(readings.values).sum(axis=1)
    return readings if len(readings) > 0.8 * lines and has_labels and (2 * samples > len(readings)).all() else None
