"""Numbers with a decimal point or comma, and with or without marks between their thousands."""

from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensormill.tables.cells import Ambiguous, Cells, blanks_in, bytes_of, mask_of

POINT, COMMA = "point", "comma"
_FIRST_CELLS = 64
_COMMA_TO_POINT = bytes.maketrans(b",.", b".x")
_MARKS = {POINT: (r"\.", ","), COMMA: (",", r"\.")}


def _pattern(decimal: str) -> str:
    mark, thousands = _MARKS[decimal]
    whole = rf"(\d+|[1-9]\d{{0,2}}(({thousands}\d{{3}})+|( \d{{3}})+|(['’]\d{{3}})+))"
    return rf"^[-+]?(({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?|(?i:nan|inf|infinity))$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in _MARKS}


def decimals_shown(text: Any) -> set[str]:
    """The decimal marks that some cell proves, since it can be read with that mark alone."""
    point, comma = (_matches(_tidied(text), decimal) for decimal in (POINT, COMMA))
    return {decimal for decimal, alone in ((POINT, point & ~comma), (COMMA, comma & ~point)) if alone.any()}


def decimal_of(text: Any, elsewhere: set[str]) -> str | None:
    """A column's decimal mark, or None if it has no need of one. `elsewhere` are those the rest of the file shows."""
    data = bytes_of(text)
    if data.isascii() and b"." not in data and b"," not in data:
        return None
    if len(shown := decimals_shown(text[:_FIRST_CELLS])) == 1 and _simple_numbers(text, *shown) is not None:
        return shown.pop()
    tidy = _tidied(text)
    point, comma = (_matches(tidy, decimal) for decimal in (POINT, COMMA))
    for_point, for_comma = point & ~comma, comma & ~point
    if for_point.any() or for_comma.any():
        decimal, against = (POINT, for_comma) if for_point.sum() >= for_comma.sum() else (COMMA, for_point)
        if against.sum() > max(1, (point | comma).sum() // 10):
            row = int(against.argmax())
            raise Ambiguous(row, f'"{text[row]}" and other cells use different decimal marks. {_CURE}')
        return decimal
    with_comma, with_point = (point & mask_of(pc.match_substring(tidy, mark)) for mark in ",.")
    if not (with_comma | with_point).any():
        return None
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    if not with_comma.any():
        return POINT  # 1.234 is what programs write
    row = int(with_comma.argmax())
    cell = tidy[row].as_py()
    raise Ambiguous(row, f'"{cell}" may be {cell.replace(",", "")} or {cell.replace(",", ".")}. {_CURE}')


_CURE = "Add --decimal point or --decimal comma."


def plain_numbers(text: Any, decimal: str) -> Any:
    """Each cell as a program would write it, or null if it is no number."""
    if _are_digits(text) or (
        decimal == POINT and not bytes_of(text).translate(None, b"-.0123456789") and _cast(text) is not None
    ):
        return text
    tidy = _tidied(text)
    plain = pc.replace_substring_regex(tidy, rf"^\+|[ '’{_MARKS[decimal][1]}]", "")
    return pc.if_else(_matches(tidy, decimal), pc.replace_substring(plain, ",", "."), None)


def parse_numbers(text: Any, decimal: str) -> Cells:
    """float64. The text "nan" is a value, not a blank."""
    if (numbers := _simple_numbers(text, decimal)) is not None:
        blank = mask_of(numbers.is_null()) if numbers.null_count else np.zeros(len(text), bool)
    else:
        numbers, blank = plain_numbers(text, decimal).cast(pa.float64()), blanks_in(text)
    values = np.array(numbers.to_numpy(zero_copy_only=False), np.float64)
    return Cells(
        values, blank, mask_of(numbers.is_null()) & ~blank if numbers.null_count else np.zeros(len(text), bool)
    )


def parse_integers(text: Any, decimal: str) -> Cells:
    """int64, never by way of a float. 12.0 and 1.2e1 are whole numbers too."""
    plain, blank = plain_numbers(text, decimal), blanks_in(text)
    try:
        whole = plain.cast(pa.int64())
    except pa.ArrowInvalid:
        whole = pa.array([None if cell is None else _whole(cell) for cell in plain.to_pylist()], pa.int64())
    return Cells(np.array(whole.fill_null(0).to_numpy()), blank, mask_of(whole.is_null()) & ~blank)


def _simple_numbers(text: Any, decimal: str) -> Any:
    """The quick way: float64 with null for blanks, if Arrow can read every other cell by itself. Otherwise None."""
    if b"(" in bytes_of(text):  # Arrow reads "nan(1)"
        return None
    if decimal == COMMA and text.type == pa.string() and len(text):
        valid, offsets, data = text.buffers()
        swapped = pa.py_buffer(data.to_pybytes().translate(_COMMA_TO_POINT)) if data else data
        text = pa.Array.from_buffers(text.type, len(text), [valid, offsets, swapped], offset=text.offset)
    elif decimal == COMMA:
        return None
    if (numbers := _cast(text)) is None and (blank := blanks_in(text)).any():
        numbers = _cast(pc.if_else(blank, None, text))
    return numbers


def _cast(text: Any) -> Any:
    try:
        text[:_FIRST_CELLS].cast(pa.float64())  # a cast that fails still tries every cell
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _are_digits(text: Any) -> bool:
    return pc.all(pc.ascii_is_decimal(text)).as_py() is not False


def _whole(cell: str) -> int | None:
    try:
        number = Decimal(cell)
        return int(number) if -(2**63) <= number < 2**63 and number == number.to_integral_value() else None
    except ArithmeticError:
        return None


def _tidied(text: Any) -> Any:
    """Full-width digits, no-break spaces and the typographic minus become their ASCII twins."""
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return text
    if pc.any(pc.match_substring_regex(text, "[\xa0\u2009\u202f\uff0b-\uff19\u2212]")).as_py():
        twins = {0xA0: " ", 0x2009: " ", 0x202F: " ", 0x2212: "-"} | {c: chr(c - 0xFEE0) for c in range(0xFF0B, 0xFF1A)}
        return pa.array([cell and cell.translate(twins) for cell in text.to_pylist()], pa.string())
    return text


def _matches(text: Any, decimal: str) -> Any:
    return mask_of(pc.match_substring_regex(text, _PATTERNS[decimal]))
