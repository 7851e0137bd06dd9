"""Records decoded from their planes, and the mix of tiers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from tensormill import toolkit
from tensormill.corpus.alphabet import Alphabet
from tensormill.corpus.config import DataConfig
from tensormill.corpus.decoder import decode
from tensormill.corpus.planes import PLANES
from tensormill.corpus.rows import COUNTS
from tensormill.toolkit import Drawing, bars, card, colour, counted, number, percent, shown, tag

_RECORDS, _LETTERS, _MOST_TIERS = 6, 280, 16


def _draw(sample: "toolkit.Sample") -> Iterator[str]:
    alphabet = msgspec.convert(sample.dataset.info["alphabet"], Alphabet)
    colours = {tier: colour(place) for place, tier in enumerate(sorted(set(sample.column("tier", sample.many))))}
    rows = map(sample.row, sample.varied("tier", _RECORDS))
    yield tag("div", (_card(row, alphabet, colours[row["tier"]]) for row in rows), cls="grid wide")
    yield tag("div", _tier_mix(sample, colours), cls="grid wide")


def _card(row: Mapping[str, Any], alphabet: Alphabet, cls: str) -> str:
    planes = {name: row[name][:_LETTERS] for name in PLANES}
    text = decode(planes, alphabet) + " …" * (row["length"] > _LETTERS)
    facts = f"{counted(row['length'], 'letter')}, {percent(row['dup_frac'])} of them in earlier records"
    return card(
        shown(row["id"]),
        tag("p", text, cls="passage"),
        tag("p", facts, cls="note"),
        note=tag("span", tag("span", shown(row["tier"]), cls=cls), cls="legend"),
    )


def _tier_mix(sample: "toolkit.Sample", colours: Mapping[str, str]) -> Iterator[str]:
    """By letters, which is what a model sees. The class balance counts records."""
    batch = sample.read(["tier", "length", "dup_frac"], sample.many)
    kept = np.where(batch["dup_frac"] < DataConfig.drop_dup_frac, batch["length"], 0)
    for title, lengths in {"Tier mix, in letters": batch["length"], "The same without duplicates": kept}.items():
        letters: Counter[str] = Counter()
        for tier, length in zip(batch["tier"], lengths.tolist(), strict=True):
            letters[tier] += length
        rows = [(tier, letters[tier], number(letters[tier]), cls) for tier, cls in colours.items()]
        yield card(title, bars(rows[:_MOST_TIERS], letters.total()), note=sample.extent(sample.many))


DRAWING = Drawing(_draw, leave_out=("region_id", "century_id", "clean", "lost", *COUNTS))
