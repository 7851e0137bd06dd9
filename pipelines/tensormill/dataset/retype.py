"""Convert stored rows to another schema, wider or narrower, without changing any value."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset import nested
from tensormill.dataset.rows import Ragged, Rows, ragged, row_shapes
from tensormill.dataset.schema import Field, Schema, arrow_type


class Inexact(ValueError):
    """The new type cannot hold one of the values exactly."""


def as_schema(rows: Rows, old_schema: Schema, new_schema: Schema) -> Rows:
    """The same values in another schema. A new field is null, and a field can only go if it is null in every row."""
    columns, arrays = {}, {}
    for name, values in {**rows.columns, **rows.arrays}.items():
        if name in old_schema and name not in new_schema and not _is_all_null(values):
            raise Inexact(f'"{name}" has values, and is not in the schema')
    for name, field in new_schema.items():
        values = rows.arrays.get(name, rows.columns.get(name))
        if values is None or old_schema.get(name) != field:
            try:
                values = as_field(pa.nulls(rows.count) if values is None else values, field)
            except Inexact:
                raise Inexact(f'"{name}" is {old_schema[name]}, which does not fit the schema\'s {field}') from None
        if field.is_array:
            arrays[name] = values
        else:
            columns[name] = values
    return Rows(rows.count, columns, arrays)


def as_field(values: pa.Array | Ragged, field: Field, *, rounding: bool = False) -> Any:
    """A column or an array as the values of this field. With `rounding`, float64 may round to a narrower float."""
    try:
        if not field.is_array:
            if isinstance(values, Ragged) and values.values.dtype.kind == "c":
                values = replace(values, values=as_dtype(values.values, values.values.real.dtype))
            column = nested.as_lists(values) if isinstance(values, Ragged) else values
            return as_type(column, arrow_type(field.dtype), rounding=rounding)
        if isinstance(values, Ragged):
            flat, shapes, missing = values.values.reshape(-1), row_shapes(values), values.missing
        else:
            leaves, shapes = nested.as_numpy(values, len(field.shape))
            if leaves.null_count or (len(leaves) and not (_is_number(leaves.type) or leaves.type == pa.bool_())):
                raise Inexact
            flat = leaves.to_numpy(zero_copy_only=False) if len(leaves) else np.empty(0, bool)
            missing = nested.null_mask(values)
        return shaped(as_dtype(flat, np.dtype(field.dtype), rounding=rounding), shapes, missing, field)
    except (ValueError, pa.ArrowException) as error:
        raise Inexact(str(error)) from None


def shaped(flat: NDArray[Any], shapes: NDArray[np.int64], missing: NDArray[np.bool_] | None, field: Field) -> Ragged:
    """Lay out single values as the field's arrays, given each row's shape.

    An empty list says nothing about the axes inside it, so those are taken from the field.
    """
    rank, given = len(field.shape), shapes.shape[1]
    if given != rank and shapes[:, : min(given, rank)].prod(axis=1).any():
        raise Inexact("the arrays have another number of axes")
    shapes = np.pad(shapes[:, :rank], ((0, 0), (0, max(0, rank - given))))
    for axis, size in enumerate(field.shape):
        if size is not None:
            if ((shapes[:, axis] != size) & (shapes[:, :axis].prod(axis=1) > 0)).any():
                raise Inexact("the arrays have another shape")
            shapes[:, axis] = size
    if not field.varies_within:
        return ragged(flat.reshape(int(shapes[:, 0].sum()), *field.tail), shapes[:, 0].copy(), None, missing)
    if missing is not None:
        shapes[missing] = 0
    return ragged(flat, shapes.prod(axis=1), shapes, missing)


def as_dtype(values: NDArray[Any], dtype: np.dtype[Any], *, rounding: bool = False) -> NDArray[Any]:
    """Cast numbers, and raise `Inexact` if that changes any. Rounding never turns a finite value into infinity."""
    source = values.dtype
    if np.can_cast(source, dtype) and not (source.kind in "iu" and source.itemsize == 8 and dtype.kind in "fc"):
        return values.astype(dtype, copy=False)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
        cast = values.astype(dtype)
        if rounding and source in (np.float64, np.complex128) and np.can_cast(source, dtype, "same_kind"):
            same = np.isfinite(cast) == np.isfinite(values)
        else:
            same = ((cast == values) & (cast.astype(source) == values)) | ((cast != cast) & (values != values))
            if source.kind in "iu" and dtype.kind in "fc":  # Casting back from beyond the integer's range is undefined.
                same &= cast.real < np.float64(np.iinfo(source).max + 1)
    if not same.all():
        raise Inexact(f"{values[~same][0]} does not fit {dtype}")
    return cast


def as_type(column: pa.Array, kind: pa.DataType, *, rounding: bool = False) -> pa.Array:
    """Cast an Arrow column only in the ways that keep its values: text never becomes a number, nor a time a date."""
    source, types = column.type, pa.types
    if source == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if types.is_dictionary(source):
        return as_type(column.dictionary_decode(), kind, rounding=rounding)
    if nested.is_list(source) and nested.is_list(kind):
        values = as_type(column.flatten(), kind.value_type, rounding=rounding)
        return nested.lists_of(values, nested.list_lengths(column), nested.null_mask(column))
    if types.is_struct(source) and types.is_struct(kind):
        old, absent = nested.children_of(column), pa.nulls(len(column))
        new = {field.name: as_type(old.pop(field.name, absent), field.type, rounding=rounding) for field in kind}
        if all(map(_is_all_null, old.values())):
            return nested.structs_of(new, len(column), nested.null_mask(column))
    elif _is_number(source) and _is_number(kind):
        zero = pa.array(np.zeros(1, numpy_dtype(source)))[0]
        values = (column.fill_null(zero) if column.null_count else column).to_numpy()
        return pa.array(as_dtype(values, numpy_dtype(kind), rounding=rounding), mask=nested.null_mask(column))
    elif _family(source) == _family(kind):
        return column.cast(kind)
    raise Inexact(f"{source} does not fit {kind}")


def numpy_dtype(kind: pa.DataType) -> np.dtype[Any]:
    """The numpy type of an Arrow integer or float type."""
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def _family(kind: pa.DataType) -> str:
    """Arrow's own checked cast is exact between the types of one family."""
    if pa.types.is_timestamp(kind):
        return "instant" if kind.tz else "local time"
    if pa.types.is_decimal(kind):
        return "string"
    name = str(kind)
    return next(
        (word for word in ("list", "struct", "string", "binary", "date", "time", "duration") if word in name), name
    )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_all_null(values: pa.Array | Ragged) -> bool:
    if isinstance(values, Ragged):
        return not len(values) or (values.missing is not None and bool(values.missing.all()))
    return bool(values.null_count == len(values))
