"""EDF, EDF+ and BDF, with edfio. It is given the header with a few data records at a time.

Time counts from the first sample. In a discontinuous file, each record lies at the onset that it states.
"""

import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.readers import contract
from tensormill.episodes.readers.contract import CLOCK, NOT_ASKED, TRUNCATED, Damaged, Piece, Request, rate_clock
from tensormill.episodes.rejected import UNREADABLE, Rejected

ANNOTATIONS = "annotations"


class _Header:
    """The few fields that say how the file is cut into records. `onsets` is where a record states its time."""

    def __init__(self, path: Path) -> None:
        with open(path, "rb") as file:
            fixed = file.read(256)
            if not fixed.startswith((b"0 ", b"\xffBIOSEMI")):
                raise Rejected(UNREADABLE, f"{path.name} is neither an EDF nor a BDF file.")
            signals = int(fixed[252:256])
            self.content = fixed + (rest := file.read(256 * signals))
        self.is_bdf, self.is_continuous = fixed[0] == 255, fixed[195:197] != b"+D"
        self.records, self.record_s = int(fixed[236:244]), Fraction(fixed[244:252].decode().strip())
        self.record_bytes, self.onsets = 0, None
        for signal in range(signals):
            size = int(rest[216 * signals + 8 * signal :][:8]) * (3 if self.is_bdf else 2)
            if self.onsets is None and rest[16 * signal :].startswith(b"DF Annotations", 1):
                self.onsets = slice(self.record_bytes, self.record_bytes + size)
            self.record_bytes += size

    def onset_ns(self, records: bytes, number: int) -> int:
        text = (
            records[number * self.record_bytes : (number + 1) * self.record_bytes][self.onsets] if self.onsets else b"0"
        )
        return round(Decimal(re.split(rb"[\x14\x15]", text)[0].decode()) * 10**9)


def read(path: Path, request: Request) -> Iterator[Piece]:
    edfio, header = contract.library("edfio", "edf"), _Header(path)
    held, torn = divmod(path.stat().st_size - len(header.content), header.record_bytes)
    total = held if header.records < 0 else min(held, header.records)
    step, origin_ns = max(1, contract.PIECE_BYTES // 8 // header.record_bytes), 0
    with open(path, "rb") as file:
        file.seek(len(header.content))
        for first in range(0, total, step):
            count = min(step, total - first)
            records = file.read(count * header.record_bytes)
            origin_ns = origin_ns if first else header.onset_ns(records, 0)
            small = header.content[:236] + b"%-8d" % count + header.content[244:] + records
            stated = range(1 if header.is_continuous else count)
            onsets_ns = np.array([header.onset_ns(records, number) - origin_ns for number in stated])
            with warnings.catch_warnings(action="ignore"):
                part = (edfio.read_bdf if header.is_bdf else edfio.read_edf)(small, header_encoding="latin-1")
                piece = _piece(part, header, first, onsets_ns, request)
            yield piece
    if held < header.records or (torn and header.records < 0):
        stated_count = f"of the {header.records:,} data records that it states" if held < header.records else "records"
        raise Damaged(TRUNCATED, f"{path.name} breaks off after {held:,} {stated_count}")
    if held > total:
        raise Damaged(contract.CORRUPT, f"{path.name} states {total:,} data records, and holds {held:,}")


def _piece(part: Any, header: _Header, first: int, onsets_ns: NDArray[np.int64], request: Request) -> Piece:
    piece: dict[str, Any] = {}
    for label, signal in zip(contract.distinct([one.label for one in part.signals]), part.signals, strict=True):
        piece[label] = NOT_ASKED
        if request.wants(label):
            values, each = signal.data, signal.samples_per_data_record
            if header.is_continuous:
                t_ns = rate_clock(first * each, len(values), each / header.record_s)
            else:
                t_ns = (onsets_ns[:, None] + rate_clock(0, each, each / header.record_s)).ravel()
            piece[label] = {CLOCK: t_ns, "value": values}
    if header.onsets:
        piece[ANNOTATIONS] = _annotations(part, int(onsets_ns[0])) if request.wants(ANNOTATIONS) else NOT_ASKED
    return piece


def _annotations(part: Any, start_ns: int) -> dict[str, NDArray[Any]]:
    found = part.annotations  # Their onsets count from the first record that edfio was given.
    return {
        CLOCK: np.array([start_ns + round(one.onset * 1e9) for one in found], np.int64),
        "label": np.array([one.text for one in found], object),
        "duration": np.array([one.duration or np.nan for one in found], np.float64),
    }
