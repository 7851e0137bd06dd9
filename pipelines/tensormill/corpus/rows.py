"""The fields of a corpus dataset: a record's planes, its entry in the index, and what encoding it lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill import Field, Ragged, Skip
from tensormill.corpus.alphabet import Alphabet
from tensormill.corpus.effects import Kind
from tensormill.corpus.encoder import Encoded
from tensormill.corpus.inputs.records import Record
from tensormill.corpus.metadata import century_id, clean_of, region_id, tier_of
from tensormill.corpus.planes import PLANES, SENTENCE, WORD
from tensormill.toolkit import offsets_of

EMPTY = "empty"
STRIPPED = {
    "ignored": Kind.IGNORED,
    "spaces": Kind.SPACE,
    "separators": Kind.SEPARATOR,
    "sentence_ends": Kind.SENTENCE_END,
    "foreign_letters": Kind.FOREIGN,
    "digits": Kind.DIGIT,
}
COUNTS = ("words", "sentences", "mark_conflicts", "orphan_marks", *STRIPPED)
SCHEMA = {
    **dict.fromkeys(("id", "tier", "source"), Field("string")),
    "clean": Field("float64"),
    **dict.fromkeys(("region_id", "century_id", "length"), Field("int64")),
    **dict.fromkeys(PLANES, Field("uint8", (None,))),
    **dict.fromkeys(COUNTS, Field("int64")),
    "lost": Field("string"),
}


def joined(groups: Sequence[Encoded]) -> Encoded:
    def whole(name: str) -> Any:
        return np.concatenate([getattr(group, name) for group in groups])

    planes = {name: np.concatenate([group.planes[name] for group in groups]) for name in PLANES}
    lost = [text for group in groups for text in group.lost]
    return Encoded(planes, whole("kept"), whole("letters"), whole("kinds"), whole("conflicts"), whole("orphans"), lost)


def columns_of(records: Sequence[Record], encoded: Encoded, default_tier: str) -> dict[str, Any]:
    """`records` are those that `encoded` kept."""
    kept, boundary = encoded.kept, encoded.planes["boundary"]
    lengths = encoded.letters[kept]
    starts = offsets_of(lengths)[:-1]
    tiers = [tier_of(record.tier) or tier_of(default_tier) for record in records]
    cleans = [clean_of(tier) if r.clean is None else r.clean for r, tier in zip(records, tiers, strict=True)]
    return {
        "id": pa.array([record.id for record in records], pa.string()),
        "tier": pa.array(tiers, pa.string()),
        "source": pa.array([record.source for record in records], pa.string()),
        "clean": np.array(cleans, np.float64),
        "region_id": np.array([region_id(record.region) for record in records], np.int64),
        "century_id": np.array([century_id(record.tpq, record.taq) for record in records], np.int64),
        "length": lengths,
        **{name: Ragged(plane, lengths) for name, plane in encoded.planes.items()},
        "words": np.add.reduceat(boundary >= WORD, starts, dtype=np.int32),
        "sentences": np.add.reduceat(boundary == SENTENCE, starts, dtype=np.int32),
        "mark_conflicts": encoded.conflicts[kept],
        "orphan_marks": encoded.orphans[kept],
        **{name: encoded.kinds[kept, kind] for name, kind in STRIPPED.items()},
        "lost": pa.array(encoded.lost, pa.string()).filter(kept),
    }


def skip_of(encoded: Encoded, row: int, alphabet: Alphabet, place: str) -> Skip:
    letters, foreign = encoded.letters[row], encoded.kinds[row, Kind.FOREIGN]
    detail = f"{place}: {letters:,} {alphabet.name} letters and {foreign:,} foreign ones"
    if letters:
        return Skip(f"non{alphabet.name}", f"{detail}. A lower --min-share keeps it.")
    return Skip(EMPTY, f"{detail}. Check --alphabet and --encoding." if foreign else detail)
