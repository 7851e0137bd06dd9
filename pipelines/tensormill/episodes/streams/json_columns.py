"""Read a block of JSON lines into columns with the compiled kernel, where the install could build it."""

import importlib
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.json_values import as_labels, list_index, parsed
from tensormill.episodes.streams.readings import Readings
from tensormill.episodes.streams.timestamps import NS_PER_UNIT, stamps_of


def _compiled_scanner() -> Any:
    """The compiled module is named after a checksum of its source, so one that is out of date is never loaded."""
    checksum = zlib.crc32(Path(__file__).with_name("json_kernel.py").read_bytes())
    try:
        return importlib.import_module(f"{__package__}.json_kernel_{checksum:08x}").Scanner
    except ImportError:
        return None


Scanner = _compiled_scanner()


class _Node(NamedTuple):
    """One step of a wanted path, as the kernel's `Node` describes it."""

    key: bytes
    is_plain: bool
    list_index: int
    children: range
    field: int
    is_stamp: bool
    is_label: bool


def can_scan(stream: Stream) -> bool:
    return Scanner is not None and bool(_tree(stream.time, stream.fields, stream.label))


def scan(block: memoryview, stream: Stream) -> tuple[NDArray[np.int64], Readings, list[int]]:
    """Read whole lines. Return where each row starts, the rows, and the starts of the lines left for a parser."""
    scanner = Scanner(block, _tree(stream.time, stream.fields, stream.label), NS_PER_UNIT.get(stream.unit, 0))
    most = scanner.most_rows()
    starts, t_ns = np.empty(most, np.int64), np.empty(most, np.int64)
    values, spans = np.empty((len(stream.fields), most)), np.empty((2, most, 2), np.int64)
    rows, others = scanner.read(starts, t_ns, values, spans)
    starts, t_ns, values = starts[:rows], t_ns[:rows], values[:, :rows]
    labels = _labels(_text_at(block, spans[1, :rows])) if stream.label else None
    if stream.unit != "iso":
        return starts, Readings(t_ns, values, labels), others
    t_ns, good = stamps_of(_text_at(block, spans[0, :rows]), "iso")
    if good.all():
        return starts, Readings(t_ns, values, labels), others
    others = sorted(others + starts[~good].tolist())  # A stamp may only need its escapes undone.
    return starts[good], Readings(t_ns, values, labels).take(np.flatnonzero(good)), others


@lru_cache(maxsize=256)
def _tree(time: str, fields: tuple[str, ...], label: str | None) -> Sequence[_Node]:
    """The wanted paths, breadth first. It is empty if two of them may name one value, as "q.1" and "q.01" do."""
    rows = {field: row for row, field in enumerate(fields)}
    below: dict[tuple[str, ...], set[str]] = {}
    for wanted in (time, *fields, label or time):
        parts = tuple(wanted.split("."))
        for depth, part in enumerate(parts):
            below.setdefault(parts[:depth], set()).add(part)
            if len(rows) < len(fields) or (list_index(part) is not None and part != str(int(part))):
                return ()
    nodes: list[_Node] = []
    paths: list[tuple[str, ...]] = [()]
    for path in paths:  # The list grows as it is walked.
        children = sorted(below.get(path, ()), key=lambda part: (len(_encoded(part)), _encoded(part)))
        key, name = path[-1] if path else "", ".".join(path) if path else None
        node = _Node(
            key=_encoded(key),
            is_plain=key.isprintable() and '"' not in key and "\\" not in key,
            list_index=-1 if (index := list_index(key)) is None else index,
            children=range(len(paths), len(paths) + len(children)),
            field=-1 if name is None else rows.get(name, -1),
            is_stamp=name == time,
            is_label=bool(label) and name == label,
        )
        nodes.append(node)
        paths += [(*path, part) for part in children]
    return tuple(nodes)


def _encoded(key: str) -> bytes:
    return key.encode("utf-8", "surrogatepass")


def _text_at(block: memoryview, spans: NDArray[np.int64]) -> Any:
    """Arrow text of the spans, [rows, 2]. Taken as offsets, they cut the block into the spans and the gaps between."""
    if not len(spans):
        return pa.array([], pa.string())
    pieces = pa.LargeStringArray.from_buffers(spans.size - 1, pa.py_buffer(spans), pa.py_buffer(block))
    return pieces.take(np.arange(0, spans.size, 2)).cast(pa.string())


def _labels(tokens: Any) -> Any:
    """A column has few distinct labels, so each is parsed only once."""
    encoded = tokens.dictionary_encode()
    distinct = [parsed(token.encode()) if token else None for token in encoded.dictionary.to_pylist()]
    return as_labels(distinct).take(encoded.indices)
