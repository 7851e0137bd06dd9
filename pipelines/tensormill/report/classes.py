"""The balance of the label's classes, and of other columns that hold few different values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensormill.dataset.schema import Field
from tensormill.drawing.charts import COLOURS, Bar, bars, colour
from tensormill.drawing.markup import Html, card, number, shown, tag
from tensormill.drawing.sampling import Sample
from tensormill.training.dataset import Dataset

UNLABELLED = "unlabelled"
_MOST_BARS, _MOST_CATEGORIES, _MOST_COLUMNS = 16, 24, 6


@dataclass(frozen=True)
class Balance:
    """`counts` has every declared class, also those that never occur. `extent` says which rows were counted."""

    column: str
    counts: dict[str, int]
    unlabelled: int
    extent: str


def class_name(dataset: Dataset, value: Any) -> str | None:
    """Where the pipeline names its `classes`, an integer label is an index into them. None for no label."""
    names = dataset.info.get("classes")
    if names and isinstance(value, int) and value < len(names):
        return str(names[value]) if value >= 0 else None
    return None if value is None else str(value)


def label_balance(sample: Sample) -> Balance | None:
    column = sample.label
    if column is None:
        return None
    values = Counter(sample.column(column, sample.many).tolist())
    counts: Counter[str | None] = Counter(dict.fromkeys(map(str, sample.dataset.info.get("classes") or ()), 0))
    for value in sorted(values, key=lambda value: (value is None, value)):
        counts[class_name(sample.dataset, value)] += values[value]
    named = {name: count for name, count in counts.items() if name is not None}
    return Balance(column, named, counts[None], sample.extent(sample.many))


def class_cards(sample: Sample, label: Balance | None) -> Html | None:
    cards = [_card(label, coloured=len(label.counts) <= COLOURS)] if label else []
    others = [balance for balance in _categories(sample) if not label or balance.column != label.column]
    cards += [_card(balance, coloured=False) for balance in others[:_MOST_COLUMNS]]
    return tag("div", cards, cls="grid wide") if cards else None


def _categories(sample: Sample) -> Iterator[Balance]:
    names = [name for name, field in sample.described.items() if field in (Field("string"), Field("bool"))]
    for name, column in sample.read(names, sample.few).items():
        values = Counter(map(shown, column.tolist()))
        if 1 < len(values) <= min(_MOST_CATEGORIES, len(sample.few) // 2):
            yield Balance(name, dict(values.most_common()), 0, sample.extent(sample.few))


def _card(balance: Balance, *, coloured: bool) -> Html:
    rows = [
        Bar(name or "(empty)", count, number(count), colour(place) if coloured else "plain")
        for place, (name, count) in enumerate(balance.counts.items())
    ]
    total, note = sum(balance.counts.values()) + balance.unlabelled, None
    if len(rows) > _MOST_BARS:
        rows.sort(key=lambda row: -row.amount)
        note = tag("p", f"The most and the least common of {len(rows):,} values.", cls="note")
        del rows[_MOST_BARS // 2 : -_MOST_BARS // 2]
    if balance.unlabelled:
        rows.append(Bar(UNLABELLED, balance.unlabelled, number(balance.unlabelled), "grey"))
    return card(balance.column, bars(rows, total), note, note=balance.extent)
