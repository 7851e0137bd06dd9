"""Check what a generator returned, so that a wrong row never passes as data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import ItemError
from tensormill.simulate.generators import Shape
from tensormill.simulate.points import Floats
from tensormill.toolkit import nearest


class WrongResult(ValueError):
    """Not a real number for each column. That is usually a mistake in the code, so a run of them stops the build."""


class NotFinite(ItemError):
    """NaN or infinity."""


def row_of(result: Any, names: Sequence[str]) -> NDArray[Any]:
    """[columns], from a vector in file order, a dict by name, or one number for one column."""
    try:
        return _row(_in_order(result, names) if isinstance(result, Mapping) else result, names)
    except WrongResult:
        for name, value in result.items() if isinstance(result, Mapping) else ():
            if name in names and (isinstance(value, list) or np.ndim(value)) and len(value) > 1:
                shape = (None, *_real(value).shape[1:])
                raise WrongResult(
                    f'wrong width: "{name}" is an array. To store one, add shapes={{"{name}": {shape}}} to @generator.'
                ) from None
        raise


def _row(result: Any, names: Sequence[str]) -> NDArray[Any]:
    row = _real(result)
    if row.shape == (len(names),):
        return row
    if row.size != len(names) or row.squeeze().ndim > 1:
        found = f"{row.size} values" if row.squeeze().ndim <= 1 else f"a matrix {list(row.shape)}"
        raise WrongResult(f"wrong width: returned {found} for {len(names)} columns")
    return row.reshape(-1)


def rows_of(result: Any, names: Sequence[str], count: int) -> NDArray[Any]:
    """[count, columns], from such an array, a dict of [count] by name, or [count] for one column."""
    if isinstance(result, Mapping):
        columns = [_real(column) for column in _in_order(result, names)]
        for name, column in zip(names, columns, strict=True):
            if column.shape != (count,):
                raise WrongResult(f'"{name}" has the shape {list(column.shape)}, not [{count}], one value a sample')
        return np.stack(columns, axis=1)
    rows = _real(result)
    # An engine gives a single row or column back as a vector.
    if rows.shape != (count, len(names)) and not (
        rows.ndim < 2 and rows.size == count * len(names) and 1 in (count, len(names))
    ):
        raise WrongResult(f"wrong width: returned {list(rows.shape)} for [{count} samples, {len(names)} columns]")
    return rows.reshape(count, len(names))


def with_arrays(
    result: Any, names: Sequence[str], shapes: Mapping[str, Shape], count: int | None = None
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """The numbers, as `row_of` or `rows_of` gives them, and each array column as [samples] of objects.

    `count` is None for the result of one sample. A dataset's only column may be returned without a dict.
    """
    if not isinstance(result, Mapping):
        if names or len(shapes) > 1:
            raise WrongResult(f"returned {result!r:.80}. A generator that has arrays returns a dict by column.")
        result = dict.fromkeys(shapes, result)
    _in_order(result, [*names, *shapes])
    numbers, arrays = {name: result[name] for name in names}, {}
    for name, shape in shapes.items():
        each = [result[name]] if count is None else result[name]
        if not (isinstance(each, list | tuple) or np.ndim(each)) or len(each) != (count or 1):
            raise WrongResult(f'"{name}" does not have an array for each of the {count} samples')
        arrays[name] = as_objects([_array(one, name, shape) for one in each])
    if count is None:
        return row_of(numbers, names), arrays
    return rows_of(numbers, names, count) if names else np.empty((count, 0)), arrays


def as_objects(arrays: Iterable[Any]) -> NDArray[Any]:
    """[samples], so that arrays of any shape are indexed as numbers are."""
    return np.fromiter(arrays, object)


def not_finite(name: str, value: Any) -> NotFinite:
    verb = "holds a value that is" if np.ndim(value) else "is"
    return NotFinite(f'"{name}" {verb} {"NaN" if np.isnan(value).any() else "infinite"}, not a finite number')


def _array(value: Any, name: str, shape: Shape) -> Floats:
    """A copy, since a simulator may use its buffer again."""
    array = np.array(_real(value), np.float64)
    if len(shape) == 1 and array.size in (array.shape or (1,)):  # An engine's vector may be a matrix, or one number.
        array = array.reshape(-1)
    if array.ndim != len(shape) or any(
        size not in (None, found) for size, found in zip(shape, array.shape, strict=True)
    ):
        raise WrongResult(f'"{name}" has the shape {array.shape}, and the generator declares {shape}')
    return array


def _in_order(result: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    if len(result) != len(names) or not all(name in result for name in names):
        for name in result:
            if name not in names:
                raise WrongResult(f'returned "{name}", which is no column of its dataset; {nearest(str(name), names)}')
        raise WrongResult(f'wrong width: returned no "{next(name for name in names if name not in result)}"')
    return [result[name] for name in names]


def _real(result: Any) -> NDArray[Any]:
    try:
        values = np.asarray(result)
    except ValueError:
        raise WrongResult("wrong width: returned sequences of unequal length") from None
    if values.dtype.kind not in "fiub":
        raise WrongResult(f"returned {result!r:.80}, not real numbers")
    return np.where(result.mask, np.nan, values) if isinstance(result, np.ma.MaskedArray) else values
