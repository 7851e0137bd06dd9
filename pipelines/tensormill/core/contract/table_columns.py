"""Carry a user's table's other columns into a dataset, with one type each for the whole file."""

import contextlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensormill.dataset.schema import Field, arrow_type, column_field
from tensormill.errors import Refused
from tensormill.tables.cells import Ambiguous, Cells
from tensormill.tables.numbers import COMMA, POINT, decimals_shown
from tensormill.tables.reader import Chunk, Table

_STAMP = "timestamp[us]"
_NARROWEST_FIRST = ("bool", "int64", "float64", _STAMP)
_LONGEST_VALUE = 1000
"""A column with a longer cell is text, which saves searching prose for numbers and dates."""

# A number would lose something of these: the zeros of a code such as 007, the plus of a telephone number, or the last
# digits of a long id.
_CODE, _LONG = r"^[-+]?0\d|^\+\d{8,15}$", r"^[-+]?\d{16,}$"


def carried_fields(table: Table, names: Sequence[str]) -> dict[str, Field]:
    """Each column's narrowest type that loses nothing, else text. It reads the whole table, a chunk at a time."""
    possible = {name: list(_NARROWEST_FIRST) for name in names}
    fields = dict.fromkeys(names, Field("string"))
    for chunk in table.chunks() if names else ():
        for name in names:
            if table.content.typed:
                fields[name] = column_field(chunk.raw(name).type)
            elif possible[name] and not chunk.is_blank(name).all():
                possible[name] = _narrowed(chunk, name, possible[name])
                was, fields[name] = fields[name], Field([*possible[name], "string"][0])
                if fields[name].dtype == "float64" != was.dtype:
                    _warn_of_thousands(chunk, name)
                elif not possible[name]:
                    _warn_of_stray_text(chunk, name, had_numbers=was.dtype in ("int64", "float64"))
    return fields


def carried_values(chunk: Chunk, name: str, field: Field) -> Any:
    """A column as an Arrow array of its field's type."""
    kind = arrow_type(field.dtype)
    if field.dtype == "string":
        return chunk.text(name)
    if chunk.table.content.typed:
        return chunk.raw(name).cast(kind)
    cells = _cells(chunk, name, field.dtype)
    values = cells.values // 1000 if field.dtype == _STAMP else cells.values
    return pa.array(values, mask=~cells.present).cast(kind)


def carried_names(names: Iterable[str], ours: Iterable[str], prefix: str = "source_") -> Mapping[str, str]:
    """What to call each column. One that clashes with ours, or cannot name a column, is renamed, not lost."""
    names, reserved = list(names), set(ours)
    taken, renamed = reserved | set(names), {}
    for name in names:
        new = "".join(c if c.isprintable() else " " for c in name).encode()[:150].decode(errors="ignore")
        if new != name or not name or name in reserved or name.startswith("__"):
            while new in taken or not new or new.startswith("__"):
                new = prefix + new
        taken.add(new)
        renamed[name] = new
    return renamed


def _narrowed(chunk: Chunk, name: str, dtypes: list[str]) -> list[str]:
    """Drop the types at the front that do not hold this chunk, and those that the first which does rules out."""
    if pc.max(pc.binary_length(chunk.text(name))).as_py() > _LONGEST_VALUE:
        return []
    for dtype in dtypes:
        try:
            if _holds(chunk, name, dtype):
                return [other for other in dtypes if other == dtype or (dtype, other) == ("int64", "float64")]
        except Refused as error:
            if not isinstance(error.__cause__, Ambiguous):
                raise
            logging.getLogger("tensormill").warning("%s Until then the column is kept as text.", error)
            break
    return []


def _warn_of_thousands(chunk: Chunk, name: str) -> None:
    """1.620 is read as a program would write it. That is said aloud where the file looks like one that means 1620."""
    table, text = chunk.table, chunk.text(name)
    shown = table.content.decimals
    is_doubtful = COMMA in shown or (table.content.delimiter == ";" and not shown)
    if not is_doubtful or table.dialect.decimal or chunk.decimal(name) != POINT or decimals_shown(text):
        return
    if (row := pc.index(pc.match_substring(text, "."), True).as_py()) >= 0:
        logging.getLogger("tensormill").warning(
            '%s: "%s" is read with a decimal point. If the point marks thousands, add --decimal comma.',
            chunk.place(row, name),
            text[row],
        )


def _warn_of_stray_text(chunk: Chunk, name: str, *, had_numbers: bool) -> None:
    """A row of totals or units, or a spreadsheet's error, turns a column of numbers into text. That is said aloud."""
    if pc.max(pc.binary_length(chunk.text(name))).as_py() > _LONGEST_VALUE and not had_numbers:
        return
    with contextlib.suppress(Refused):  # An ambiguous decimal mark has had its own warning.
        cells = chunk.numbers(name)
        if cells.unreadable.any() and (had_numbers or cells.present.sum() > cells.unreadable.sum()):
            row = int(cells.unreadable.argmax())
            logging.getLogger("tensormill").warning(
                '%s: "%s" is not a number, so the whole column is read as text. If it should hold numbers, mend or '
                "empty such cells, and delete any row of units or totals.",
                chunk.place(row, name),
                chunk.text(name)[row].as_py()[:80],
            )


def _holds(chunk: Chunk, name: str, dtype: str) -> bool:
    text = chunk.text(name).filter(~chunk.is_blank(name))

    def any_match(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())

    truths = pc.is_in(pc.utf8_lower(text), pa.array(["true", "false"]))
    if dtype == "bool":
        return bool(pc.all(truths).as_py())
    if dtype != _STAMP and (pc.any(truths).as_py() or any_match(_CODE)):
        return False
    if dtype == "float64" and any_match(_LONG):
        return False
    if dtype == "int64" and any_match("[eE]|" + (r"\." if chunk.decimal(name) == "point" else ",")):
        return False
    cells = _cells(chunk, name, dtype)
    return not cells.unreadable.any() and (dtype != _STAMP or not (cells.values % 1000).any())


def _cells(chunk: Chunk, name: str, dtype: str) -> Cells:
    return {"int64": chunk.integers, _STAMP: chunk.stamps}.get(dtype, chunk.numbers)(name)
