"""Which tier fills each packed row. It is arithmetic on the row's number, so it takes no memory of earlier rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

_WHOLE = 1 << 48


@dataclass(frozen=True)
class Phase:
    """From `first_row` on, each stream takes its cut, out of 2**48, of the rows that those before it leave."""

    first_row: int
    cuts: tuple[int, ...]

    def counts(self, rows: int) -> list[int]:
        """[streams]: of the phase's first so many rows. One row more adds 1 to exactly one of them."""
        counts = []
        for cut in self.cuts:
            counts.append((rows * cut + _WHOLE // 2) // _WHOLE)
            rows -= counts[-1]
        return counts


def phase_of(first_row: int, weights: Sequence[float]) -> Phase:
    exact = [Fraction(weight) for weight in weights]
    return Phase(first_row, tuple(round(_WHOLE * w / sum(exact[i:])) if w else 0 for i, w in enumerate(exact)))


def rows_before(phases: Sequence[Phase], row: int) -> list[int]:
    """[streams]: how many of the rows before this one each has filled."""
    stops = [*(min(row, phase.first_row) for phase in phases[1:]), row]
    counts = [phase.counts(max(0, stop - phase.first_row)) for phase, stop in zip(phases, stops, strict=True)]
    return [sum(column) for column in zip(*counts, strict=True)]


def source_of(phases: Sequence[Phase], row: int) -> tuple[int, int]:
    """The stream that fills a row, and how many it has filled before."""
    before, after = rows_before(phases, row), rows_before(phases, row + 1)
    return next((stream, count) for stream, count in enumerate(before) if after[stream] > count)
