"""The validation table: read the one that lists a build's episodes, or write what a build found."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensormill import Export, Refused
from tensormill.episodes.rejected import UNREADABLE
from tensormill.episodes.schema import STRINGS
from tensormill.episodes.store.episode import SAMPLE_STRINGS
from tensormill.episodes.store.listing import is_component
from tensormill.tables import Dialect, open_table
from tensormill.toolkit import StoredDataset, Work, nearest, offsets_of

ACCEPTED, DEGRADED, REJECTED = STATUSES = ("accepted", "degraded", "rejected")

_NAME = "validation.parquet"
_SCHEMA = pa.schema([*((name, pa.string()) for name in (*STRINGS, "status")), ("reasons", pa.list_(pa.string()))])
_GROUP_ROWS, _NAMES_SHOWN = 65_536, 12


class ValidationRow(NamedTuple):
    """`samples` are profile, sample_name and sample_kind, with "" for null."""

    host_id: str
    episode_id: str
    status: str
    samples: dict[str, str]


def read_validation(path: Path, dialect: Dialect) -> list[ValidationRow]:
    """The accepted and degraded rows, by host and then by id, as a scan of the store would find them."""
    table = open_table(path, dialect, expect=[*STRINGS, "status", "reasons"])
    needed = [table.require(name) for name in ("host_id", "episode_id", "status")]
    columns = [*needed, *map(table.find, SAMPLE_STRINGS)]
    listed, lines = [], dict[tuple[str, str], int]()
    for chunk in table.chunks():
        for line, problem in chunk.bad:
            raise Refused(f"{path}, line {line}: {problem}. Mend or remove that line.")
        cells = [chunk.text(name).fill_null("").to_pylist() if name else [""] * len(chunk) for name in columns]
        for line, host_id, episode_id, status, *samples in zip(chunk.lines.tolist(), *cells, strict=True):
            row = ValidationRow(
                host_id, episode_id, status.strip().lower(), dict(zip(SAMPLE_STRINGS, samples, strict=True))
            )
            _check(row, f"{path}, {'row' if table.content.typed else 'line'} {line}")
            if (first := lines.setdefault((host_id, episode_id), line)) != line:
                raise Refused(f'{path}: "{host_id}/{episode_id}" is listed twice, at {first} and {line}. Remove one.')
            listed.append(row)
    return sorted((row for row in listed if row.status != REJECTED), key=lambda row: row[:2])


def _check(row: ValidationRow, place: str) -> None:
    if row.status not in STATUSES:
        raise Refused(f'{place}: status cannot be "{row.status}"; {nearest(row.status, STATUSES)}')
    for name, value in (("host_id", row.host_id), ("episode_id", row.episode_id)):
        if row.status != REJECTED and not is_component(value):
            raise Refused(f'{place}: {name} "{value}" must be the name of one file or folder, with no path separator.')


def _write(stored: StoredDataset, folder: Path, work: Work) -> None:
    remaining = verdicts(stored)
    with pq.ParquetWriter(folder / _NAME, _SCHEMA, compression="zstd") as writer:
        while rows := list(islice(remaining, _GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))


def verdicts(stored: StoredDataset) -> Iterator[dict[str, Any]]:
    """A row for each item. A built episode's verdict is in its first row, and any other's in its ledger entry."""
    start, details = 0, ["details"] * ("details" in stored.schema)
    for ledger in stored.ledgers(["key", "outcome", "rows", "reason", "detail", "note"]):
        counts = ledger["rows"].to_numpy()
        offsets = offsets_of(counts)
        columns = stored.read(start, start := start + int(offsets[-1]), [*STRINGS, "reasons", *details]).columns
        built = iter(pa.table(columns).take(offsets[np.flatnonzero(counts)]).to_pylist())
        for entry in ledger.to_pylist():
            host_id, _, episode_id = entry["key"].partition("/")
            if entry["outcome"] == "built":
                row = next(built)
                row |= {"status": DEGRADED if row["reasons"] else ACCEPTED, "reasons": row["reasons"].splitlines()}
            else:
                row = {"status": REJECTED, "reasons": [UNREADABLE]} | json.loads(entry["note"] or "{}")
            row |= {name: row.get(name) or None for name in SAMPLE_STRINGS}
            example = f"{entry['key']}: {entry['detail']}" if entry["outcome"] == "skipped" else entry["key"]
            yield row | {"host_id": host_id, "episode_id": episode_id, "example": example}


def reasons_counted(stored: StoredDataset) -> Iterator[str]:
    """A line for each kind of reason: how many episodes have it, the streams or columns it names, and an example."""
    counts: Counter[tuple[str, str]] = Counter()
    names: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    examples: dict[tuple[str, str], str] = {}
    for row in verdicts(stored):
        reasons = [reason.partition(":") for reason in row["reasons"]]
        counts.update({(row["status"], rule) for rule, _, _ in reasons})
        for (rule, _, name), found in zip_longest(reasons, row.get("details", "").splitlines()):
            names[row["status"], rule].update([name] if name else [])
            examples.setdefault((row["status"], rule), row["example"] + (f": {found}" if found else ""))
    for (status, rule), count in sorted(counts.items()):
        named = [name for name, _ in names[status, rule].most_common()]
        shown = ", ".join(named[:_NAMES_SHOWN]) + (", ..." if len(named) > _NAMES_SHOWN else "")
        yield f"{count:,} {status} for {rule}{':' if shown else ''}{shown} ({examples[status, rule]:.300})"


VALIDATION = Export(_write, (_NAME,), always=True, reads_arrays=False)
