"""Run single items in this process, where `breakpoint()` works, and describe what they give."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.driver.trial import run_trial, trial_session
from tensormill.core.planning.listing import Listing
from tensormill.dataset.ledger import Header, outcomes_in, read_ledger
from tensormill.dataset.manifest import dataset_store, read_manifest
from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.status import Summary
from tensormill.errors import Refused, nearest
from tensormill.store.contract import Store
from tensormill_cluster.execution.in_process import InProcessExecutor

_MOST_ROWS, _LONGEST_VALUE = 10, 300


def debug(pipeline: Pipeline, out_dir: Path, options: Options) -> tuple[Summary, list[str]]:
    """Returns the counts, and lines that show each item's rows or why it has none. Nothing is written to `out_dir`."""
    keys = () if isinstance(options.debug, bool) else options.debug
    options = replace(options, limit=options.limit if keys else 1)
    with trial_session(pipeline, dataset_store(out_dir), options, InProcessExecutor) as (last, session):
        target = next((one for one in last.chain() if read_manifest(one.store) is None), last)
        listing = target.listing(session)
        positions = sorted({_position(listing, key, target.source.numbers_repeats) for key in keys}) or [0]
        store, totals = run_trial(target, session, positions)
        lines = [line for header in totals.headers for line in _described(store, header)]
    return Summary("debug", target.name, totals.counts, totals.rows, None), lines


def _position(listing: Listing, key: str, numbered: bool) -> int:
    wanted = re.sub(r"#\d+$", "", key) if numbered else key
    for position, listed in enumerate(listing.keys()):
        if listed == wanted:
            return position
    some = listing.read(0, min(10_000, len(listing)))["key"].to_pylist()
    raise Refused(f'--debug: no item has the key "{key}"; {nearest(key, some, most=5)}')


def _described(store: Store, header: Header) -> Iterator[str]:
    entries, start = read_ledger(store, header.part.name).table, 0
    without_rows = {place: outcome for place, _, outcome in outcomes_in(entries)}
    reader = PartReader(store, header.schema or {}, header.part)
    for place, (key, count) in enumerate(zip(entries["key"].to_pylist(), entries["rows"].to_pylist(), strict=True)):
        if outcome := without_rows.get(place):
            yield from filter(None, (f"{key}: {outcome.outcome}: {outcome.reason}", outcome.detail))
            continue
        yield f"{key}: {count:,} row{'s' * (count > 1)}" + (
            f", the first {_MOST_ROWS} shown" if count > _MOST_ROWS else ""
        )
        rows, start = reader.read(start, start + min(count, _MOST_ROWS)), start + count
        for row in range(rows.count):
            yield from [f"  row {row}"] if count > 1 else []
            for name, field in reader.schema.items():
                if not name.startswith("__"):
                    value = _array_text(rows.arrays[name][row]) if field.is_array else rows.columns[name][row].as_py()
                    text = value if field.is_array else repr(value)
                    yield f"    {name} ({field}): {text[:_LONGEST_VALUE]}{'...' * (len(text) > _LONGEST_VALUE)}"


def _array_text(array: np.ndarray | None) -> str:
    if array is None:
        return "None"
    return f"shape {list(array.shape)}, " + " ".join(np.array2string(array, threshold=12, edgeitems=2).split())
