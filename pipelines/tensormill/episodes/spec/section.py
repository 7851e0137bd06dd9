"""Take checked values out of one part of a spec, with errors that name the place."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, NoReturn

from tensormill import Refused
from tensormill.toolkit import nearest

_MOST_DIGITS = 40


class Section:
    """Keys with values, none of them unknown. A key without a `default` must be there; null counts as absent."""

    def __init__(self, place: str, values: Any, keys: Sequence[str]) -> None:
        self.place = place
        if not isinstance(values, Mapping):
            self.refuse(f"expected keys with values ({', '.join(keys)}), not {values!r:.40}.")
        for key in values:
            if key not in keys:
                self.refuse(f'"{key}" is not a key here; {nearest(str(key), keys)}')
        self._values = {key: value for key, value in values.items() if value is not None}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def with_defaults(self, **defaults: Any) -> "Section":
        values = defaults | self._values
        return Section(self.place, values, list(values))

    def refuse(self, problem: str) -> NoReturn:
        raise Refused(f"{self.place}: {problem}")

    def get(self, key: str, default: Any = None) -> Any:
        if default is None and key not in self:
            self.refuse(f'"{key}" is missing. Add it.')
        return self._values.get(key, default)

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key, default)
        if not isinstance(value, str) or not value:
            self.refuse(f'"{key}" must be text in quotes, not {value!r:.40}.')
        return value

    def optional_text(self, key: str) -> str | None:
        return self.text(key) if key in self else None

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        if (value := self.text(key, default)) not in choices:
            self.refuse(f'"{key}" cannot be "{value}"; {nearest(value, choices)}')
        return value

    def flag(self, key: str, default: bool) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            self.refuse(f'"{key}" must be true or false, not {value!r:.40}.')
        return value

    def entries(self, key: str) -> Sequence[Any]:
        if not isinstance(value := self.get(key), list | tuple) or not value:
            self.refuse(f'"{key}" must be a list with at least one entry, not {value!r:.40}.')
        return value

    def number(self, key: str, most: int, default: str | None = None, *, zero: bool = False) -> Fraction:
        """A positive number, exactly as it is written: 0.1 is one tenth, and "1/300" a fraction."""
        value = self.get(key, default)
        if (number := _exact(value)) is None:
            self.refuse(f'"{key}" must be a number, or a fraction such as "1/300", not {value!r:.40}.')
        if not 0 <= number <= most or not (number or zero):
            self.refuse(f'"{key}" must be {"at least" if zero else "above"} 0 and at most {most:,}, not {value}.')
        return number

    def interval(self, key: str) -> tuple[float, float]:
        ends = [_exact(end) for end in value] if isinstance(value := self.get(key), list | tuple) else []
        if len(ends) != 2 or ends[0] is None or ends[1] is None or ends[0] >= ends[1]:
            self.refuse(f'"{key}" must be two rising numbers, such as [0, 360], not {value!r:.40}.')
        return float(ends[0]), float(ends[1])

    def printable(self, name: Any) -> str:
        """Zero-width joiners and non-joiners pass: Persian, Indic scripts and emoji are spelled with them."""
        if not isinstance(name, str) or not name or not name.translate({0x200C: " ", 0x200D: " "}).isprintable():
            self.refuse(f"{name!r} cannot be a name. Use printable text.")
        return name

    def refuse_repeats(self, key: str, names: Sequence[str]) -> None:
        seen = set()
        for name in names:
            if name in seen:
                self.refuse(f'two of the "{key}" are named "{name}". Give each a name of its own.')
            seen.add(name)


def _exact(value: Any) -> Fraction | None:
    if isinstance(value, bool) or not isinstance(value, str | Decimal | Real):
        return None
    try:
        above, slash, below = str(value).partition("/")
        numerator, denominator = Decimal(above), Decimal(below if slash else 1)
        if max(abs(numerator.adjusted()), abs(denominator.adjusted())) > _MOST_DIGITS:
            return None  # 1e999999999 would fill the memory
        return Fraction(numerator) / Fraction(denominator)
    except (ArithmeticError, ValueError):
        return None
