"""Parse JSON values, follow a dotted path through them, and turn them into arrays."""

import json
import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.toolkit import printable

_NUMBERS = {int, float, bool, type(None)}

_MOST_DIGITS = 4300  # Python refuses to read a longer integer.
_decode = msgspec.json.Decoder().decode


def parsed(text: bytes) -> Any:
    """The value, or None if the text is not JSON. The standard parser also takes NaN and numbers of any size."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        pass
    try:
        return json.loads(text.decode(), parse_int=lambda text: int(text) if len(text) <= _MOST_DIGITS else float(text))
    except (ValueError, RecursionError):
        return None


def list_index(part: str) -> int | None:
    """The place in a list that a part of a path names, if it is a number."""
    return int(part) if part.isascii() and part.isdigit() and len(part) < 19 else None


def at_path(values: Sequence[Any], path: str) -> Sequence[Any]:
    """What each value holds at the path, or None. A numeric part indexes a list."""
    for part in path.split("."):
        if (index := list_index(part)) is not None:
            values = [_entry(value, part, index) for value in values]
        else:
            values = [value.get(part) if type(value) is dict else None for value in values]
    return values


def as_numbers(values: Sequence[Any]) -> NDArray[np.float64]:
    """true and false are 1 and 0. Text, containers and null are NaN."""
    try:
        if set(map(type, values)) <= _NUMBERS:
            return np.array(values, np.float64)
    except OverflowError:
        pass
    return np.array([_number(value) for value in values], np.float64)


def as_labels(values: Sequence[Any]) -> Any:
    """Arrow text. What is not text is spelled as JSON spells it."""
    texts = [None if v is None else printable(v) if type(v) is str else json.dumps(v, default=str) for v in values]
    return pa.array(texts, pa.string())


def as_stamp_text(values: Sequence[Any], unit: str) -> Any:
    """Arrow text, null where a value has the wrong type for the unit."""
    if unit == "iso":
        return pa.array([value if type(value) is str and value.isascii() else None for value in values], pa.string())
    return pa.array([repr(value) if type(value) in (int, float) else None for value in values], pa.string())


def _entry(value: Any, key: str, index: int) -> Any:
    if type(value) is list:
        return value[index] if index < len(value) else None
    return value.get(key) if type(value) is dict else None


def _number(value: Any) -> float:
    try:
        return float(value) if type(value) in (int, float, bool) else math.nan
    except OverflowError:
        return math.inf if value > 0 else -math.inf
