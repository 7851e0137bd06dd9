"""Spans of records, packed into [rows, T] arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.corpus.alphabet import Alphabet
from tensormill.corpus.loading.tier_stream import Span
from tensormill.corpus.metadata import UNK_CENTURY, UNK_REGION
from tensormill.corpus.planes import PLANES, end_to_end
from tensormill.corpus.shards import Shard


def padding_of(alphabet: Alphabet) -> dict[str, int]:
    """Stoicheia's values, unless the alphabet is so large that they are in use."""
    chars, dia = max(26, len(alphabet.letters)), max(48, alphabet.dia_states)
    planes = {"chars": chars, "boundary": 3, "dia": dia, "cap": 0, "punct": 6}
    return planes | {"region_id": UNK_REGION, "century_id": UNK_CENTURY, "seg_id": 0}


def pack(rows: Sequence[tuple[Shard, list[Span]]], width: int, padding: dict[str, int]) -> dict[str, NDArray[Any]]:
    batch = {
        name: np.full((len(rows), width), value, np.uint8 if name in PLANES else np.int32)
        for name, value in padding.items()
    }
    for row, (shard, spans) in enumerate(rows):
        records, starts, lengths = np.array([span[1:] for span in spans]).T
        places = end_to_end(shard.offset[records] + starts, lengths)
        filled = row, slice(len(places))
        for name, plane in shard.planes.items():
            batch[name][filled] = plane[places]
        batch["region_id"][filled] = shard.region_id[records].repeat(lengths)
        batch["century_id"][filled] = shard.century_id[records].repeat(lengths)
        batch["seg_id"][filled] = np.arange(1, len(spans) + 1).repeat(lengths)
    return batch
