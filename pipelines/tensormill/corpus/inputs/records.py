"""One record of a table, from a line of JSON or from a chunk of the shared table reader."""

import json
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
from xxhash import xxh3_64, xxh3_64_intdigest

from tensormill import Refused
from tensormill.tables import BadRow, Cells, Chunk, folded
from tensormill.toolkit import nearest, printable

YEARS = ("tpq", "taq")
LABELS = ("id", "tier", "source", "region", *YEARS)
COLUMNS = ("text", "clean", *LABELS)
NO_TEXT = 'no "text"'
_NOT_UTF8 = "not valid UTF-8"

_decode = msgspec.json.Decoder().decode


class Record(NamedTuple):
    """`version` is a hash of what the file holds for it. A label that is absent is empty."""

    line: int
    version: int
    text: str
    clean: float | None = None
    id: str = ""
    tier: str = ""
    source: str = ""
    region: str = ""
    tpq: str = ""
    taq: str = ""


def json_record(number: int, line: bytes) -> Record | BadRow:
    try:
        given = _json_object(line)
        text, clean, *values = map(given.get, _keys_of(tuple(given)))
        if not isinstance(text, str | None):
            raise ValueError(f'"text" is {text!r:.40}, not text')
        labels = ["" if v is None else v if type(v) is str and v.isascii() else _label(v) for v in values]
        return Record(number, xxh3_64_intdigest(line), text or "", _clean(clean), *labels)
    except ValueError as error:
        return BadRow(number, str(error))


def numbers_in(chunk: Chunk) -> dict[str, Cells]:
    """`clean`, and in delimited text the years too, which a spreadsheet writes as it does any number."""
    names = ("clean", *YEARS) if chunk.table.content.delimiter else ("clean",)
    return {name: chunk.numbers(name) for name in names if chunk.table.find(name)}


def chunk_records(chunk: Chunk, numbers: dict[str, Cells]) -> Iterator[Record | BadRow]:
    """The chunk's rows, but not its bad lines."""
    labels, clean = [_labels(chunk, name, numbers.get(name)) for name in LABELS], numbers.get("clean")
    scores = [math.nan] * len(chunk) if clean is None else clean.values.tolist()
    for row, (line, text, *cells) in enumerate(zip(chunk.lines.tolist(), _texts(chunk), *labels, strict=True)):
        try:
            score = _clean(chunk.text("clean")[row].as_py() if clean and clean.unreadable[row] else scores[row])
            version = xxh3_64(text)
            version.update(repr((score, cells)).encode())
            yield Record(line, version.intdigest(), text.decode(), score, *cells)
        except ValueError as error:
            yield BadRow(line, _NOT_UTF8 if isinstance(error, UnicodeError) else str(error))


def _json_object(line: bytes) -> dict[str, Any]:
    try:
        try:
            value = _decode(line)
        except (msgspec.DecodeError, UnicodeError):  # json is slower, but takes the NaN that Python's writers leave
            value = json.loads(line.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        raise ValueError(_NOT_UTF8) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON ({error.msg.removesuffix(' at')}, column {error.colno})") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


@lru_cache(maxsize=256)
def _keys_of(keys: tuple[str, ...]) -> tuple[str, ...]:
    """How an object with these keys spells each of COLUMNS."""
    spellings = {folded(key): key for key in keys} | {key: key for key in keys}
    if "text" not in spellings:
        raise ValueError(f"{NO_TEXT}; {nearest('text', (printable(key[:40]) for key in keys[:100]))}")
    return tuple(spellings.get(name, name) for name in COLUMNS)


def _label(value: Any) -> str:
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, float) and value.is_integer():  # as pandas writes whole numbers in a column with gaps
        return str(int(value))
    try:
        return json.dumps(value)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _clean(value: Any) -> float | None:
    if value is None or (isinstance(value, str) and value.strip().lower() in ("", "na", "n/a", "null")):
        return None
    try:
        score = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        score = math.inf
    if math.isinf(score):
        raise ValueError(f'"clean" is {value!r:.40}, not a number')
    return None if math.isnan(score) else score


def _labels(chunk: Chunk, name: str, numbers: Cells | None) -> list[str]:
    if not chunk.table.find(name):
        return [""] * len(chunk)
    cells = chunk.text(name).fill_null("").cast(pa.binary()).to_pylist()
    labels = [cell.decode(errors="backslashreplace") for cell in cells]
    if numbers is None:
        return labels
    pairs = zip(labels, numbers.values.tolist(), strict=True)
    return [f"{value:.0f}" if value.is_integer() else label for label, value in pairs]


def _texts(chunk: Chunk) -> list[bytes]:
    """As bytes, since Parquet may hold some that are not UTF-8, which must cost their own rows only."""
    column = chunk.raw("text")
    if not any(word in str(column.type).partition("<")[0] for word in ("string", "binary", "null")):
        raise Refused(f'{chunk.table.name}: the column "text" holds {column.type}, not text.')
    return list(column.cast(pa.large_binary()).fill_null(b"").to_pylist())
