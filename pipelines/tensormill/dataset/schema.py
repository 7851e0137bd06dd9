"""The names, types and shapes of a dataset's columns and arrays."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

ITEM_COLUMN = "__item__"
"""In each part's Parquet file: the key of the item that yielded the row."""

GROUP_COLUMN = "__group__"
"""In a dataset that was made from another: the group of the source row, which decides the row's side of a split."""


def length_column(array: str) -> str:
    """In each part's Parquet file: the length of this row's array along its first axis."""
    return f"__length__{array}"


def shape_column(array: str) -> str:
    """In each part's Parquet file: the shape of this row's array, if an axis after the first may vary."""
    return f"__shape__{array}"


def is_hidden(name: str) -> bool:
    """Whether the engine wrote this field for its own use. Readers and exports give it only when asked by name."""
    return name.startswith("__")


@dataclass(frozen=True)
class Field:
    """A nullable column (no shape), or an array. `None` in a shape lets that axis vary from row to row.

    A column's dtype is a numpy name, "string", "binary", "date32", "timestamp[us]", "timestamp[us, UTC]", or
    a nesting of those such as 'list<struct<"word": string, "start": float64>>'. An array's is a numpy name for
    booleans or numbers.
    """

    # Exports are stamped with a hash of these attributes as JSON, so adding one would make them all stale.
    dtype: str
    shape: tuple[int | None, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, str):
            object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        object.__setattr__(self, "shape", tuple(None if n is None else int(n) for n in self.shape))
        if not self.shape:
            object.__setattr__(self, "dtype", _column_dtype(self.dtype))
        elif np.dtype(self.dtype).kind not in "biufc":
            raise ValueError(f"an array holds booleans or numbers, not {self.dtype}")

    @property
    def is_array(self) -> bool:
        """Whether each row holds an array, and not a scalar, a list or a dict."""
        return bool(self.shape)

    @property
    def varies_within(self) -> bool:
        """Whether an axis after the first may vary. Such arrays are stored flattened, beside their shapes."""
        return None in self.shape[1:]

    @property
    def tail(self) -> tuple[int, ...]:
        """The stored shape after the first axis, which is empty for arrays that are stored flattened."""
        return () if self.varies_within else tuple(n for n in self.shape[1:] if n is not None)

    def __str__(self) -> str:
        axes = ", ".join("*" if n is None else str(n) for n in self.shape)
        return f"{self.dtype}[{axes}]" if self.shape else self.dtype


Schema: TypeAlias = Mapping[str, Field]


_SCALAR_DTYPE = re.compile(r"\w+(\[[^\]]*\])?")


@lru_cache(maxsize=1024)
def arrow_type(dtype: str) -> Any:
    """The Arrow type of a column's dtype."""
    kind, rest = _parsed(dtype)
    if rest:
        raise ValueError(f"{dtype!r} is not a column's type")
    return kind


def struct_dtype(dtypes: Mapping[str, str]) -> str:
    """The dtype of dicts whose keys have these dtypes."""
    return "struct<" + ", ".join(f"{json.dumps(key, ensure_ascii=False)}: {one}" for key, one in dtypes.items()) + ">"


def _parsed(text: str) -> tuple[Any, str]:
    """The type at the start of the text, and the rest of the text."""
    if text.startswith("list<"):
        item, rest = _parsed(text.removeprefix("list<"))
        if rest.startswith(">"):
            return pa.list_(item), rest[1:]
    elif text.startswith("struct<"):
        fields, rest = {}, text.removeprefix("struct<")
        while rest.startswith('"'):
            key, end = json.JSONDecoder().raw_decode(rest)
            fields[key], rest = _parsed(rest[end:].lstrip(": "))
            rest = rest.lstrip(", ")
        if rest.startswith(">"):
            return pa.struct(fields), rest[1:]
    elif match := _SCALAR_DTYPE.match(text):
        name, rest = match[0], text[match.end() :]
        if name.endswith(", UTC]"):
            return pa.timestamp(name.removeprefix("timestamp[").removesuffix(", UTC]"), tz="UTC"), rest
        return pa.type_for_alias(name), rest
    raise ValueError(f"{text!r} is not a column's type")


def _column_dtype(dtype: str) -> str:
    """A spelling that Arrow knows is kept, since row hashes include it. numpy's others become their usual name."""
    try:
        arrow_type(dtype)
    except ValueError as error:
        try:
            arrow_type(dtype := np.dtype(dtype).name)
        except (TypeError, ValueError, SyntaxError):
            raise error from None
    return dtype


@lru_cache(maxsize=1024)
def column_field(kind: Any) -> Field:
    """The column that holds values of an Arrow type. Types that we do not store become text."""
    types = pa.types
    if types.is_dictionary(kind):
        return column_field(kind.value_type)
    if types.is_boolean(kind) or types.is_integer(kind) or types.is_floating(kind):
        return Field(pa.array([], kind).to_numpy(zero_copy_only=False).dtype.name)
    if types.is_timestamp(kind):
        unit = "ms" if kind.unit == "s" else kind.unit  # Parquet has no seconds
        return Field(f"timestamp[{unit}, UTC]" if kind.tz else f"timestamp[{unit}]")
    if types.is_date(kind):
        return Field("date32")
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return Field("binary")
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return Field(f"list<{column_field(kind.value_type).dtype}>")
    return Field("string")


def name_problem(name: object) -> str | None:
    """Why this cannot name a column or an array, if it cannot."""
    if not isinstance(name, str) or not name or not name.isprintable() or len(name.encode()) > 200:
        return f"{name!r} cannot name a column: use printable text of at most 200 bytes"
    if is_hidden(name):
        return f'"{name}" cannot name a column: names that start with two underscores are reserved'
    return None
