"""Count the reasons why items have no rows, taking together those that differ only in names and numbers."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

_PARTICULARS = re.compile(r"""b?'[^']*'|"[^"]*"|\S*/\S+|\b0x[0-9a-f]+\b|\d+(?:[.,]\d+)*""")
_MOST_PATTERNS = 10_000


@dataclass(frozen=True)
class Reason:
    """Items that were skipped, or that failed, for like reasons. The first of them stands for all."""

    outcome: str
    count: int
    key: str
    reason: str


def pattern_of(key: str, reason: str | None) -> str:
    """What like reasons have in common: the text without the item's key, quoted values, paths and numbers."""
    return _PARTICULARS.sub("_", (reason or "").replace(key, "/_") if len(key) > 3 else reason or "")


class ReasonCounter:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._first: dict[tuple[str, str], tuple[str, str]] = {}

    def add(self, outcome: str, key: str, reason: str | None, count: int = 1) -> None:
        group = (outcome, pattern_of(key, reason))
        if group in self._first or len(self._first) < _MOST_PATTERNS:
            self._first.setdefault(group, (key, reason or ""))
            self._counts[group] += count

    def commonest(self, most: int = 5) -> list[Reason]:
        """At most this many for each outcome."""
        found = [Reason(group[0], count, *self._first[group]) for group, count in self._counts.most_common()]
        outcomes = sorted({one.outcome for one in found})
        return [one for outcome in outcomes for one in [one for one in found if one.outcome == outcome][:most]]


def reason_lines(reasons: Iterable[Reason]) -> list[str]:
    return [
        f'  {one.count:,} {one.outcome}: {one.reason} ({"such as " * (one.count > 1)}"{one.key}")' for one in reasons
    ]
