"""Find the numbers that a logger writes where it has no sample, such as -9999."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

_NINES = [float("9" * digits + end) for digits in range(2, 10) for end in ("", ".9", ".99", ".999", ".9999")]
_OF_EITHER_SIGN = [*_NINES, 888.0, 8888.0, 6999.0, 7999.0, 999.25, 32767.0, 2147483647.0]
_CODES = np.array([*_OF_EITHER_SIGN, *(-code for code in _OF_EITHER_SIGN), -9.99, -127, -200, -32768, 65535, -(2**31)])
_HUGE = 1e30
"""Fill values of netCDF and of instruments, such as 9.96921e36 and 9.9e37, lie beyond this."""


@dataclass
class MissingCodes:
    """`counts` has each field's codes with their rows, and `ranges` the least and the greatest of its real samples."""

    counts: defaultdict[str, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    def remove_from(self, name: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A field's values in one table, with NaN in place of the codes, which are recorded."""
        samples = values[np.isfinite(values)]
        for code in _codes_in(samples):
            self.counts[name][code] += int(np.count_nonzero(values == code))
            values, samples = np.where(values == code, np.nan, values), samples[samples != code]
        if len(samples):
            least, greatest = self.ranges.get(name, (np.inf, -np.inf))
            self.ranges[name] = min(least, samples.min()), max(greatest, samples.max())
        return values

    def for_spec(self) -> list[float] | dict[str, list[float]]:
        """One list, or a list for each field if a code of one could be a real sample of another, as 999 can."""
        codes = sorted({code for counts in self.counts.values() for code in counts})
        others = [span for name, span in self.ranges.items()]
        if any(
            2 * low - high <= code <= 2 * high - low or 0 < code < 2 * high for code in codes for low, high in others
        ):
            return {name: list(map(_plain, sorted(counts))) for name, counts in self.counts.items()}
        return list(map(_plain, codes))

    def in_words(self) -> list[str]:
        fields: defaultdict[float, dict[str, int]] = defaultdict(dict)
        for name, counts in self.counts.items():
            for code, rows in counts.items():
                fields[code][name] = rows
        return [
            f'{_plain(code)} lies far from all other values, so it is taken to mean "missing" and is masked: '
            f"{sum(rows.values()):,} cells of "
            + ", ".join(f'"{name}"' for name in list(rows)[:8])
            + ", ..." * (len(rows) > 8)
            + "."
            for code, rows in sorted(fields.items())
        ]


def _codes_in(samples: NDArray[np.float64]) -> list[float]:
    """The usual codes that lie outside the range of the other samples, and far from it."""
    with np.errstate(over="ignore"):
        is_code = np.isin(samples.astype(np.float32), _CODES.astype(np.float32)) | (np.abs(samples) >= _HUGE)
    if len(codes := np.unique(samples[is_code]).tolist()) > 8:
        return []
    if not codes or is_code.all():
        return [code for code in codes if code <= -99 or code >= 999]
    real = samples[~is_code]
    least, greatest = float(real.min()), float(real.max())
    span, has_levels = greatest - least, len(np.unique(real[:10_000])) > 2

    def is_far(code: float) -> bool:
        gap = max(least - code, code - greatest)
        if code <= -999 or abs(code) >= _HUGE:
            return gap > span / 4 and gap > abs(code) / 10
        if code < 0:
            return gap > abs(code) / 3 and (gap > span or (least >= 0 and gap > span / 20 and has_levels))
        return (
            gap > span
            and gap > code / 2
            and (has_levels or code >= 999)
            and int((samples == code).sum()) > (code < 999)
        )

    return list(filter(is_far, codes))


def _plain(code: float) -> float:
    return int(code) if code == int(code) and abs(code) < 2**53 else code
