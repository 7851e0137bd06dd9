"""Find a stream in an episode and read it: by the letter in a .tar.zst archive, and forgivingly elsewhere."""

from typing import cast

import numpy as np

from tensormill import Refused
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.episodes.spec.model import Spec, Stream
from tensormill.episodes.store import forms
from tensormill.episodes.store.archives import check_parquet_size
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.streams.archive_csv import read_native_csv
from tensormill.episodes.streams.jsonl import is_utf8, read_jsonl
from tensormill.episodes.streams.readings import Readings, in_order, no_readings
from tensormill.tables import Ambiguous


def read_stream(episode: Episode, stream: Stream, spec: Spec) -> tuple[Readings, str]:
    """The good rows in order of their stamps, and why there are none, if so."""
    if (name := _member_for(episode, stream, spec)) is None:
        held = ", ".join(sorted(episode.members)[:12]) or "nothing"
        return no_readings(stream), f"{stream.file or 'one table'} is needed, and the episode holds {held}"
    is_strict = episode.form == forms.NATIVE and not stream.needs_table_reader
    if is_strict and stream.format == "jsonl":  # The member is read where it lies, with no copy.
        return _ordered(read_jsonl(memoryview(cast(bytes, episode.members[name])).cast("B"), stream), name, stream)
    data = episode.read(name)
    check_parquet_size(data, name, episode.max_unpacked_bytes)
    try:
        if is_strict and stream.format != "parquet":
            readings = read_native_csv(data, stream)
        else:
            readings = _read_forgivingly(data, name, stream)
    except Refused as error:
        if isinstance(error.__cause__, Ambiguous):
            raise Rejected(UNREADABLE, str(error), curable=True) from None
        return no_readings(stream), str(error)
    return _ordered(readings, name, stream)


def _ordered(readings: Readings, name: str, stream: Stream) -> tuple[Readings, str]:
    return in_order(readings, stream), next(iter(readings.faults.values()), f"{name} has no rows")


def _member_for(episode: Episode, stream: Stream, spec: Spec) -> str | None:
    if episode.form == forms.NATIVE and stream.file:
        return stream.file if stream.file in episode.members else None
    if episode.form not in ("", *forms.ARCHIVES):  # a lone table is named after its episode
        first_required = next(one for one in spec.streams.values() if one.required)
        return next(iter(episode.members)) if stream is first_required else None
    return forms.find_member(episode.members, stream.file, spec.labels.file if spec.labels else None)


def _read_forgivingly(data: bytes, name: str, stream: Stream) -> Readings:
    """JSON lines that are just as the spec says need no forgiving, and are read as fast as in a .tar.zst archive."""
    is_plain = not (stream.dialect.encoding or stream.needs_table_reader) and b"{" in data[:4] and is_utf8(data)
    if is_plain and (readings := _sound_jsonl(data, stream)) is not None:
        return readings
    from tensormill.episodes.streams.table import read_any_table

    return read_any_table(data, name, stream)


def _sound_jsonl(data: bytes, stream: Stream) -> Readings | None:
    """If nearly every line is a row, and every field has samples in most of them."""
    readings = read_jsonl(data, stream)
    lines = data.count(b"\n") if readings.faults else len(readings)
    has_labels = readings.labels is None or readings.labels.null_count < len(readings)
    samples = np.isfinite(readings.values).sum(axis=1)
    return readings if len(readings) > 0.8 * lines and has_labels and (2 * samples > len(readings)).all() else None
