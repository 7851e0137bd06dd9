"""Notice items that are known by their number in a file, and whose content has moved to another number."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.planning.plan import Plan
from tensormill.dataset.ledger import read_entries
from tensormill.store.contract import Store

_COLUMNS = ["key_hash", "version"]


def remarks_on_renumbering(pipeline: Pipeline, store: Store, plan: Plan) -> Iterator[str]:
    """The warning of a pipeline that has a method `_on_renumbering(count)`, if any of its items were renumbered."""
    if (word := getattr(pipeline, "_on_renumbering", None)) and plan.history.parts and plan.to_compute:
        old = pa.concat_tables(read_entries(store, header.part.name, _COLUMNS) for header in plan.history.parts)
        if count := _count(old, pa.concat_tables(page.read(_COLUMNS) for page in plan.listing.pages)):
            yield from word(count)


def _count(old: pa.Table, listed: pa.Table) -> int:
    """How many of the listed items were stored before, but under another key that now holds something else."""
    old_versions, versions = old["version"].to_numpy(), listed["version"].to_numpy()
    places = np.asarray(pc.index_in(old["key_hash"], listed["key_hash"]).fill_null(-1).to_numpy(), np.int64)
    stayed = (places >= 0) & (versions[places] == old_versions)
    moved = np.isin(versions, old_versions[~stayed])
    moved[places[stayed]] = False
    return int(moved.sum())
