"""Items that a source can name but not read, such as a broken line. Each fails alone."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tensormill.core.contract.source import listed_items
from tensormill.dataset.digest import Hashes
from tensormill.dataset.ledger import FAILED, Outcome
from tensormill.text import printable

KIND = "Unreadable"


def unreadable(reason: str) -> Outcome:
    return Outcome(FAILED, KIND, printable(reason))


def listed_with(
    keys: pa.Array,
    versions: Hashes,
    decided: Mapping[int, tuple[str, Outcome]],
    *,
    packed: pa.Array | None = None,
    learned: str = "",
) -> pa.Table:
    """`listed_items`, where each decided item has a key of its own, and a version that follows its reason."""
    if decided:
        names, versions = keys.to_pylist(), np.array(versions)
        for index, (key, outcome) in decided.items():
            names[index], versions[index] = printable(key), xxh3_64_intdigest(repr(outcome).encode())
        keys = pa.array(names, pa.string())
    outcomes = {index: outcome for index, (_, outcome) in decided.items()}
    return listed_items(keys, versions, packed=packed, decided=outcomes, learned=learned)
