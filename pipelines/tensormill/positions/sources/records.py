"""A record is one row of a table as plain values, [id, FEN, other cells...], which an item can carry."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tensormill import Field, ItemError
from tensormill.positions.fen import complaint, parse_fens
from tensormill.positions.sources.contract import Loaded
from tensormill.toolkit import arrow_type

Record = Sequence[Any]

LEFT_OUT = "onnx_eval_json"
"""The column in which a table may cache what a network said, which the tensors replace."""

_encode = msgspec.msgpack.Encoder().encode


def version_of(record: Record) -> int:
    return xxh3_64_intdigest(_encode(record))


def plain_values(column: Any) -> list[Any]:
    """Of an Arrow array, with dates and times as whole numbers."""
    return list(column.cast(_plain_type(column.type)).to_pylist())


def load_records(
    records: Sequence[Record | str], id_field: Field, fields: Mapping[str, Field], where: Callable[[int], str]
) -> Loaded:
    """Text in place of a record is why there is none. `where` starts the message about the record at a place."""
    blank = (None,) * (2 + len(fields))
    ids, fens, *cells = zip(*(blank if isinstance(record, str) else record for record in records), strict=True)
    texts = [fen.decode(errors="replace") if isinstance(fen, bytes) else fen for fen in fens]
    boards, problems = parse_fens(texts)
    columns = {name: _column(values, field) for (name, field), values in zip(fields.items(), cells, strict=True)}
    rejected = {}
    for place, problem in problems.items():
        record = records[place]
        reason = record if isinstance(record, str) else complaint(texts[place], problem)
        rejected[place] = ItemError(where(place) + reason)
    return Loaded(boards, np.arange(len(records)), _column(ids, id_field), texts, columns, {}).without(rejected)


def _column(values: Sequence[Any], field: Field) -> Any:
    """In a column of mixed types, numbers become text, and text becomes bytes."""
    if field.dtype in ("string", "binary"):
        values = [str(value) if isinstance(value, int | float) else value for value in values]
    kind = arrow_type(field.dtype)
    if kind == pa.int64():  # told to make whole numbers, Arrow would cut a fraction off; a cast refuses to
        return pa.array(values).cast(kind)
    return pa.array(values, _plain_type(kind)).cast(kind)


def _plain_type(kind: Any) -> Any:
    if pa.types.is_list(kind):
        return pa.list_(_plain_type(kind.value_type))
    if pa.types.is_temporal(kind):
        return pa.type_for_alias(f"int{kind.bit_width}")
    return pa.float32() if kind == pa.float16() else kind
