"""Notice that one table holds the rows of several devices, which must not be put on one grid."""

import re

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused
from tensormill.episodes.draft.calendar_clocks import read_stamps
from tensormill.episodes.draft.time_column import guess_clock, is_named_like_time
from tensormill.episodes.spec.stream import Stream
from tensormill.tables import Chunk

_NAMED_LIKE_A_DEVICE = re.compile(
    r"device|sensor|station|node|mote|logger|site|unit|machine|host|subject|user|patient|serial|channel|location|(\b|_)id\b"
    r"|[a-z](?-i:I[Dd])$",
    re.IGNORECASE,
)
_FEWEST_ROWS_EACH = 4


def guess_episode_by(chunk: Chunk, clock: Stream | None = None) -> str | None:
    """The column that tells the devices apart, if the table has several.

    Each device's own times must keep rising. Then either the table's times repeat or fall back, or the devices take
    turns, in which case the readings jump from one row to the next far more than within a device.
    """
    try:
        clock = clock or guess_clock(chunk, "")[0]
        stamps = read_stamps(chunk, clock)
    except Refused:
        return _restarts_with(chunk)
    if not any(map(is_named_like_time, clock.time_columns)) and clock.unit != "iso" and (unit := _restarts_with(chunk)):
        return unit
    rows = np.flatnonzero(stamps.present)
    t_ns = stamps.values[rows]
    if len(rows) < 2 * _FEWEST_ROWS_EACH:
        return None
    columns = [column for column in chunk.table.columns if column not in clock.time_columns]
    for column in sorted(columns, key=lambda column: not _NAMED_LIKE_A_DEVICE.search(column)):
        text = chunk.text(column).take(rows)
        encoded = text.dictionary_encode()
        if text.null_count or not 2 <= len(encoded.dictionary) <= len(rows) / _FEWEST_ROWS_EACH:
            continue
        devices = encoded.indices.to_numpy()
        order = np.argsort(devices, kind="stable")
        same = np.diff(devices[order]) == 0
        stalls, own_stalls = np.count_nonzero(np.diff(t_ns) <= 0), np.count_nonzero(np.diff(t_ns[order])[same] <= 0)
        if own_stalls > 0.05 * len(rows):
            continue
        is_named, is_text = bool(_NAMED_LIKE_A_DEVICE.search(column)), chunk.numbers(column).mostly_unreadable
        turns, count = np.count_nonzero(np.diff(devices)), len(encoded.dictionary)
        if turns == count - 1:  # one device after another, each starting its time again
            found = (is_named or is_text) and bool(2 * (stalls - own_stalls) > turns)
        elif turns < 0.3 * len(rows):
            found = False
        elif stalls > 0.25 * len(rows):
            found = is_named or is_text or count <= 2 * len(rows) / len(np.unique(t_ns))
        else:
            has_few = count <= 100 and (is_named or is_text)
            found = (is_named and is_text) or (has_few and _jump_between(chunk, columns, column, rows, order, same))
        if found:
            return column
    return None


def _restarts_with(chunk: Chunk) -> str | None:
    """In a table without a time: the column that takes a new value just where another starts to count rows again.

    Runs of about one length are not taken, since a counter that wraps round makes those too.
    """
    if len(chunk) < 2 * _FEWEST_ROWS_EACH:
        return None
    columns = chunk.table.columns[:8]
    for counter in columns:
        values = chunk.numbers(counter).values
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1] + 1))
        lengths = np.diff(starts, append=len(values))
        if not 3 <= len(starts) <= len(values) / _FEWEST_ROWS_EACH or (values[starts] != values[0]).any():
            continue
        if np.ptp(lengths[:-1]) < 0.2 * np.median(lengths):
            continue
        for column in columns:
            codes = chunk.text(column).fill_null("").dictionary_encode().indices.to_numpy()
            if np.array_equal(codes, np.repeat(np.arange(len(starts)), lengths)):
                return column
    return None


def _jump_between(
    chunk: Chunk,
    columns: list[str],
    device: str,
    rows: NDArray[np.intp],
    order: NDArray[np.intp],
    same: NDArray[np.bool_],
) -> bool:
    """Whether most readings change far more from one row to the next than from one row of a device to its next."""
    votes = []
    for column in columns[:20]:
        values = chunk.numbers(column).values[rows]
        if (
            column != device
            and np.isfinite(values).mean() > 0.9
            and len(np.unique(values)) > 2 * (len(same) - same.sum() + 1)
        ):
            within = np.nanmean(np.abs(np.diff(values[order])[same]))
            votes.append(np.nanmean(np.abs(np.diff(values))) > 3 * within)
    return 2 * sum(votes) >= len(votes) > 0
