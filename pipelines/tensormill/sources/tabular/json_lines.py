"""JSON lines, and JSON arrays of objects. Each row keeps its own keys and types, whatever its neighbours hold."""

import codecs
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, compress
from operator import methodcaller
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.core.contract.source import Values
from tensormill.errors import Refused
from tensormill.sources import content_hash
from tensormill.sources.open_block import size_and_stamp
from tensormill.sources.tabular.pieces import Described, Span
from tensormill.sources.values import DictValues
from tensormill.tables import limits, open_source, read_line_blocks, read_text
from tensormill.text import printable

_PIECE_BYTES, _ARRAY_PIECE_ROWS = 1 << 20, 8_192

_decode, _encode = msgspec.json.Decoder(dict).decode, msgspec.json.Encoder().encode
_lines_counted: dict[tuple[str, int], int] = {}  # by a file's stamp and an offset in it


@dataclass(frozen=True)
class JsonPiece:
    """`lines` are not blank, and stay text until they are read. `offsets` is [lines], counted from `first()`."""

    lines: list[bytes]
    offsets: NDArray[np.int64]
    first: Callable[[], int]

    @cached_property
    def nbytes(self) -> int:
        return sum(map(len, self.lines)) + 48 * len(self)

    def __len__(self) -> int:
        return len(self.lines)

    def described(self, key: str | None) -> Described:
        """A version is the hash of the row written again, so spaces and escapes in the file do not count."""
        rows, odd = _parsed(self.lines)
        texts = list(map(_encode, rows))
        for place, row in odd.items():
            rows[place], texts[place] = ({}, b"") if isinstance(row, str) else (row, json.dumps(row).encode())
        keys = None if key is None else _keys(list(map(methodcaller("get", key), rows)))
        broken = {place: row for place, row in odd.items() if isinstance(row, str)}
        return Described(content_hash.of_bytes(texts, len(texts)), keys, broken=broken)

    def names(self) -> list[str]:
        rows, odd = _parsed(self.lines)
        return list(dict.fromkeys(chain(*rows, *(row for row in odd.values() if isinstance(row, dict)))))

    def number(self, index: int) -> int:
        return self.first() + int(self.offsets[index])

    def values(self, start: int, stop: int, following: Sequence["JsonPiece"]) -> Values:
        lines = self.lines[start:stop]
        for piece in following:
            lines += piece.lines[: stop - start - len(lines)]
        rows, odd = _parsed(lines)
        for place, row in odd.items():
            rows[place] = row if isinstance(row, dict) else {}
        return DictValues(rows)


def pieces(span: Span, encoding: str | None) -> Iterator[JsonPiece]:
    start = 0
    before = int if span.byte_range is None else partial(_lines_before, span.path, span.byte_range[0])
    for text in read_line_blocks(span.path, encoding) if span.byte_range is None else texts_in(span):
        lines = text.splitlines()
        filled = np.fromiter(map(bool, map(bytes.strip, lines)), bool, len(lines))
        yield JsonPiece(list(compress(lines, filled.tolist())), np.flatnonzero(filled) + start + 1, before)
        start += len(lines)


def array_pieces(path: Path, encoding: str | None) -> Iterator[JsonPiece]:
    try:
        lines = list(map(str.encode, map(json.dumps, json.loads(read_text(path, encoding)))))
    except (ValueError, RecursionError) as error:
        if isinstance(error, Refused):
            raise
        raise Refused(f"{path}: not valid JSON: {error}. Mend it, or write one object a line.") from None
    for start in range(0, len(lines), _ARRAY_PIECE_ROWS):
        some = lines[start : start + _ARRAY_PIECE_ROWS]
        yield JsonPiece(some, np.arange(len(some)) + start + 1, int)


def texts_in(span: Span) -> Iterator[bytes]:
    """The whole lines that start in a span's range of bytes, about a megabyte at a time."""
    assert span.byte_range is not None
    start, stop = span.byte_range
    with open_source(span.path) as file:
        if start:
            file.seek(start - 1)
            while (skipped := file.readline(_PIECE_BYTES)) and not skipped.endswith(b"\n") and file.tell() < stop:
                pass
        while (at := file.tell()) < stop and (text := file.read(min(_PIECE_BYTES, stop - at))):
            rest = b"" if text.endswith(b"\n") else file.readline(limits.LINE_BYTES)
            if len(rest) == limits.LINE_BYTES:
                raise Refused(
                    f"{span.path}: the line at byte {at + len(text):,} is longer than the limit of "
                    f"{limits.LINE_BYTES >> 20} MiB. Split it, or check that this is the right file."
                )
            yield (text if at else text.removeprefix(codecs.BOM_UTF8)) + rest


def _lines_before(path: Path, offset: int) -> int:
    """How many lines start before an offset. Only messages need it, and counting goes on from where it last ended."""
    stamp = size_and_stamp(path)[1]
    if offset and (stamp, offset) not in _lines_counted:
        known = max((at for one, at in list(_lines_counted) if one == stamp and at < offset), default=0)
        more = sum(len(text.splitlines()) for text in texts_in(Span(path, byte_range=(known, offset))))
        _lines_counted[stamp, offset] = _lines_counted.get((stamp, known), 0) + more
    return _lines_counted.get((stamp, offset), 0)


def _parsed(lines: Sequence[bytes]) -> tuple[list[dict[str, Any]], dict[int, dict[str, Any] | str]]:
    """The rows, with {} for each line that the fast parser refuses; and for those lines, the row or what is wrong."""
    rows: list[dict[str, Any]] = []
    odd, remaining = {}, iter(lines)
    while len(rows) < len(lines):
        try:
            rows.extend(map(_decode, remaining))
        except (ValueError, RecursionError):
            odd[len(rows)] = _parsed_slowly(lines[len(rows)])
            rows.append({})
    return rows, odd


def _parsed_slowly(line: bytes) -> dict[str, Any] | str:
    """Python's own parser also reads NaN and Infinity, which Python writes although JSON has neither."""
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return "not valid UTF-8"
    except RecursionError:
        return "nested too deeply"
    except ValueError as error:
        return f"not valid JSON ({getattr(error, 'msg', error)})"
    return row if isinstance(row, dict) else "not a JSON object"


def _keys(values: list[Any]) -> pa.Array:
    if set(map(type, values)) - {type(None)} in ({str}, {int}):
        try:
            return pa.array(values).cast(pa.string())
        except (OverflowError, UnicodeError, pa.ArrowException):
            pass
    texts = [one if one is None else printable(one) if isinstance(one, str) else json.dumps(one) for one in values]
    return pa.array(texts, pa.string())
