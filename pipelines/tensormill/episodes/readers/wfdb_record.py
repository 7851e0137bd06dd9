"""WFDB records, as PhysioNet publishes them, with wfdb. Time counts from the first sample."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from tensormill.episodes.grid.windows import NS_PER_S, floored
from tensormill.episodes.readers import contract
from tensormill.episodes.readers.contract import CLOCK, CORRUPT, NOT_ASKED, Damaged, Piece, Request, rate_clock
from tensormill.episodes.store.companions import annotation_files

_USUAL_ANNOTATIONS = ("atr", "apn", "ari", "ann", "ecg", "qrs", "st", "arousal")


def read(path: Path, request: Request) -> Iterator[Piece]:
    wfdb, record = contract.library("wfdb", "wfdb"), str(path.with_suffix(""))
    header = wfdb.rdheader(record, rd_segments=True)
    frame_hz = Fraction(str(header.fs))
    for suffix in annotation_files(path):
        # Any file would read as annotations, so a survey takes only the usual suffixes and one that the user names.
        if request.fields is None and suffix not in (*_USUAL_ANNOTATIONS, (request.label or "").partition(".")[0]):
            yield {suffix: "if that file holds annotations, --label with its suffix reads them"}
        else:
            yield {suffix: _annotations(wfdb.rdann(record, suffix), frame_hz) if request.wants(suffix) else NOT_ASKED}
    names = contract.distinct([name or f"signal_{place}" for place, name in enumerate(header.sig_name or ())])
    yield dict.fromkeys(names, NOT_ASKED)
    if places := [place for place, name in enumerate(names) if request.wants(name)]:
        yield from _signals(wfdb, path, header, {place: names[place] for place in places})


def _signals(wfdb: Any, path: Path, header: Any, names: dict[int, str]) -> Iterator[Piece]:
    """A record of one segment is read as integers first, whose sums its header states."""
    record, frame_hz, is_plain = str(path.with_suffix("")), Fraction(str(header.fs)), isinstance(header, wfdb.Record)
    step, sums = max(1, contract.PIECE_BYTES // 16 // header.n_sig), dict.fromkeys(names, 0)
    is_even = is_plain and max(header.samps_per_frame) == 1  # wfdb reads some formats only in this form.
    for first in range(0, header.sig_len or 1, step):
        stop = min(first + step, header.sig_len) if header.sig_len else None
        part = wfdb.rdrecord(record, first, stop, list(names), physical=not is_plain, smooth_frames=is_even)
        for place, digital in (
            zip(names, part.d_signal.T if is_even else part.e_d_signal, strict=True) if is_plain else ()
        ):
            sums[place] += int(digital.sum())
        signals = part.dac().T if is_even else part.dac(expanded=True) if is_plain else part.e_p_signal
        yield {
            name: {CLOCK: rate_clock(first * each, len(values), each * frame_hz), "value": values}
            for name, values, each in zip(names.values(), signals, part.samps_per_frame, strict=True)
        }
    for place, name in names.items() if is_plain else ():
        stated = header.checksum[place]
        if stated and not header.skew[place] and (stated - sums[place]) % 65536:
            raise Damaged(CORRUPT, f'signal "{name}" does not match its checksum in {path.name}')


def _annotations(found: Any, frame_hz: Fraction) -> dict[str, Any]:
    rate_hz = Fraction(str(found.fs)) if found.fs else frame_hz
    return {
        CLOCK: floored(np.asarray(found.sample, np.int64), NS_PER_S / rate_hz),
        "label": np.array(found.symbol, object),
        "note": np.array([note.rstrip("\0") for note in found.aux_note], object),
    }
