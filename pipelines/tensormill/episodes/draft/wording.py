"""Numbers as a draft writes them, in the spec and in its sentences."""

from collections.abc import Sequence
from fractions import Fraction


def rounded(number: float) -> Fraction:
    """To three digits, or to one if that is within 3%: a logger that shows 9.8 Hz means 10."""
    coarse = Fraction(f"{number:.1g}")
    return coarse if abs(coarse - Fraction(number)) < number * 0.03 else Fraction(f"{number:.3g}")


def plain(number: Fraction) -> int | float | str:
    """As a spec writes it: a decimal where that is exact, or else a fraction."""
    if number.denominator == 1:
        return number.numerator
    return float(number) if Fraction(repr(float(number))) == number else str(number)


def some(count: int, noun: str = "episode") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(f'"{name}"' for name in names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 4 * 86_400 else f"{seconds / 86_400:,.0f} days"


def size(nbytes: float) -> str:
    unit, count = next((u, c) for u, c in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if nbytes >= c or u == "kB")
    return f"{nbytes / count:,.1f} {unit}"
