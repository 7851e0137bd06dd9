"""Check what a generator returned, so that a wrong row never passes as data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import ItemError
from tensormill.simulate.points import Floats
from tensormill.toolkit import nearest


class WrongResult(ValueError):
    """Not a real number for each column. That is usually a mistake in the code, so a run of them stops the build."""


class NotFinite(ItemError):
    """NaN or infinity."""


def row_of(result: Any, names: Sequence[str]) -> NDArray[Any]:
    """[columns], from a vector in file order, a dict by name, or one number for one column."""
    row = _real(_in_order(result, names) if isinstance(result, Mapping) else result)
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


def not_finite(row: Floats, names: Sequence[str]) -> NotFinite:
    place = int(np.isfinite(row).argmin())
    return NotFinite(f'"{names[place]}" is {"NaN" if np.isnan(row[place]) else "infinite"}, not a finite number')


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
