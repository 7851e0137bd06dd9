"""Notice items that are known by their number in a file, and whose content has moved to another number."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.planning.plan import Plan
from tensormill.dataset.digest import Hashes


def remarks_on_renumbering(pipeline: Pipeline, plan: Plan) -> Iterator[str]:
    """The warning of a pipeline that has a method `_on_renumbering(count)`, if any of its items were renumbered."""
    if (word := getattr(pipeline, "_on_renumbering", None)) and len(history := plan.history) and plan.has_work:
        listing = plan.listing
        if count := _count(history.entries["key"], history.numbers("version"), listing.keys, listing.versions):
            yield from word(count)


def _count(old_keys: pa.Array, old_versions: Hashes, keys: pa.Array, versions: Hashes) -> int:
    """How many of the listed items were stored before, but under another key that now holds something else."""
    places = np.asarray(pc.index_in(old_keys, keys).fill_null(-1).to_numpy(), np.int64)
    stayed = (places >= 0) & (versions[places] == old_versions)
    moved = np.isin(versions, old_versions[~stayed])
    moved[places[stayed]] = False
    return int(moved.sum())
