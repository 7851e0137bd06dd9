"""The names, types and shapes of a dataset's columns and arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

ITEM_COLUMN = "__item__"
"""In each part's Parquet file: the key of the item that yielded the row."""


def length_column(array: str) -> str:
    """In each part's Parquet file: the length of this row's array along its first axis."""
    return f"__length__{array}"


@dataclass(frozen=True)
class Field:
    """A nullable column (no shape), or an array. `None` first in a shape makes that axis ragged.

    A column's dtype is a numpy name, "string", "binary", "date32", "timestamp[us]", "timestamp[us, UTC]"
    or "list<...>" of one of those. An array's is a numpy name for booleans or numbers.
    """

    dtype: str
    shape: tuple[int | None, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, str):
            object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        object.__setattr__(self, "shape", tuple(None if n is None else int(n) for n in self.shape))
        if None in self.shape[1:]:
            raise ValueError(f"only an array's first axis may be ragged, not as in {self.shape}")
        if not self.shape:
            arrow_type(self.dtype)
        elif np.dtype(self.dtype).kind not in "biufc":
            raise ValueError(f"an array holds booleans or numbers, not {self.dtype}")

    @property
    def is_array(self) -> bool:
        return bool(self.shape)

    @property
    def tail(self) -> tuple[int, ...]:
        """The shape after the first axis."""
        return tuple(n for n in self.shape[1:] if n is not None)

    def __str__(self) -> str:
        axes = ", ".join("*" if n is None else str(n) for n in self.shape)
        return f"{self.dtype}[{axes}]" if self.shape else self.dtype


Schema: TypeAlias = Mapping[str, Field]


def arrow_type(dtype: str) -> Any:
    if dtype.startswith("list<"):
        return pa.list_(arrow_type(dtype[5:-1]))
    if dtype.endswith(", UTC]"):
        return pa.timestamp(dtype.removeprefix("timestamp[").removesuffix(", UTC]"), tz="UTC")
    return pa.type_for_alias(dtype)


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
    if name.startswith("__"):
        return f'"{name}" cannot name a column: names that start with two underscores are reserved'
    return None
