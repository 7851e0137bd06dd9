"""stats.json: what went in, what was kept, and what encoding left out of the kept records."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from tensormill import Export
from tensormill.corpus.effects import Kind
from tensormill.corpus.rows import COUNTS, EMPTY, STRIPPED
from tensormill.toolkit import StoredDataset, Work

_FILE = "stats.json"


def write_stats(stored: StoredDataset, folder: Path, work: Work) -> None:
    stats = _of_items(stored) | _of_rows(stored)
    (folder / _FILE).write_text(json.dumps(stats, indent=1) + "\n")


EXPORT = Export(write_stats, (_FILE,), always=True)


def _of_items(stored: StoredDataset) -> dict[str, int]:
    total = skipped = empty = failed = 0
    for ledger in stored.ledgers(["outcome", "reason"]):
        reasons = ledger["reason"].filter(pc.equal(ledger["outcome"], "skipped")).to_pylist()
        total, skipped, empty = total + len(ledger), skipped + len(reasons), empty + reasons.count(EMPTY)
        failed += pc.sum(pc.equal(ledger["outcome"], "failed")).as_py()
    return {
        "records_in": total,
        "records_kept": len(stored),
        "records_dropped_nongreek": skipped - empty,
        "records_dropped_empty": empty,
        "records_failed": failed,
    }


def _of_rows(stored: StoredDataset) -> dict[str, Any]:
    sums, lost = Counter[str](), Counter[str]()
    for span in stored.ranges():
        columns = stored.read(*span, ["length", "lost", *COUNTS]).columns
        sums.update({name: pc.sum(columns[name]).as_py() for name in ("length", *COUNTS)})
        lost.update("".join(columns["lost"].filter(pc.not_equal(columns["lost"], "")).to_pylist()))
    archaic = stored.info["alphabet"]["archaic"]
    return {
        "letters": sums["length"],
        **{name: sums[name] for name in COUNTS if name not in STRIPPED},
        "stripped": {0 if kind == Kind.IGNORED else kind.value: sums[n] for n, kind in STRIPPED.items() if sums[n]},
        "archaic": {letter: lost[letter] for letter in sorted(lost) if letter in archaic},
        "other_marks": {f"U+{ord(mark):04X}": lost[mark] for mark in sorted(lost) if mark not in archaic},
    }
