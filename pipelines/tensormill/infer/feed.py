"""Turn a batch of a source into each row's inputs, and say how a row does not fit the model."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import ItemError, Outage, timed
from tensormill.infer.padding import Padding, Row
from tensormill.inference import Input
from tensormill.toolkit import user_code

_NAMED = 20


class Misfit(ItemError):
    """A row lacks an input of the model, or has it in another shape or type."""


class Feeder:
    """`fields` names the field that each input is fed from, where that is not the field of the same name.

    A field is looked for in what `prepare` returns, and then in the source.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        padding: Padding | None,
        fields: Mapping[str, str],
        prepare: Callable[[Any], Any] | None,
    ) -> None:
        self._inputs, self._padding, self._fields, self._prepare = inputs, padding, fields, prepare
        self._rounded: set[str] = set()

    def rows(self, given: Mapping[str, Any] | Sequence[Any], places: range) -> list[Row | Exception]:
        """The rows at these places of a batch, which is a dict of columns or a list of paths."""
        some = _Slice(given, places) if isinstance(given, Mapping) else given[places.start : places.stop]
        try:
            columns = (dict(some) if isinstance(some, Mapping) else {}) | self._prepared(some, len(places))
        except Outage:
            raise
        except Exception as error:
            if len(places) == 1:
                return [error]
            return [row for place in places for row in self.rows(given, range(place, place + 1))]
        return [self._row(columns, place) for place in range(len(places))]

    def _prepared(self, batch: Any, count: int) -> dict[str, Any]:
        if self._prepare is None:
            return {}
        with timed("prepare"), user_code():
            # It gets a copy, since it may change its batch and then raise, and the rows are then given to it again.
            result = self._prepare(copy.deepcopy(batch))
        if hasattr(result, "shape") and len(self._inputs) == 1:
            result = {self._field(self._inputs[0]): result}
        if not isinstance(result, Mapping):
            names = ", ".join(one.name for one in self._inputs)
            raise TypeError(f"--prepare returned a {type(result).__name__}. Return a dict with the keys {names}.")
        lengths = {name: len(values) if _is_column(values) else "no list of" for name, values in result.items()}
        for name in map(self._field, self._inputs):
            if (found := lengths.get(name, count)) != count:
                raise ValueError(f'--prepare returned {found} values of "{name}" for {count} rows. Return one a row.')
        return {name: values for name, values in result.items() if lengths[name] == count}

    def _field(self, wanted: Input) -> str:
        return self._fields.get(wanted.name, wanted.name)

    def _row(self, columns: Mapping[str, Any], place: int) -> Row | Exception:
        row = {}
        try:
            for wanted in self._inputs:
                field = self._field(wanted)
                value = columns[field][place] if field in columns else None
                if value is not None:
                    row[wanted.name] = self._converted(wanted, value)
                elif not (self._padding and wanted is self._padding.mask and wanted.name not in self._fields):
                    raise Misfit(self._missing(wanted, columns, place))
        except Misfit as misfit:
            return misfit
        return row

    def _missing(self, wanted: Input, columns: Mapping[str, Any], place: int) -> str:
        field, takes = self._field(wanted), f'the input "{wanted.name}" takes {wanted}'
        if field in columns:
            return f'{takes}, but this row has no value for "{field}".'
        found = ", ".join(f"{name} ({_described(values[place])})" for name, values in list(columns.items())[:_NAMED])
        found += ", ..." * (len(columns) > _NAMED)
        cure = "Return it from --prepare" if self._prepare else "Make it with --prepare"
        return (
            f'{takes}, but there is no field "{field}". The fields are: {found or "none"}. '
            f"{cure}, or name its field with --feed {wanted.name}=FIELD."
        )

    def _converted(self, wanted: Input, value: Any) -> NDArray[Any]:
        """One row's value in the input's type. Only a float may be rounded, to a narrower float."""
        array, shape = _array(value), wanted.shape[wanted.is_batched :]
        if array is not None and not array.ndim and shape == (1,):
            array = array.reshape(1)
        if array is None or not self._has_shape(wanted, array.shape):
            cure = "" if array is None else f" A row's shape must be {Input.text_of(shape)}."
            raise Misfit(self._mismatch(wanted, value) + cure)
        if array.dtype == wanted.dtype:
            return array
        kinds = array.dtype.kind + np.dtype(wanted.dtype).kind
        if kinds in ("if", "uf") and array.dtype.itemsize <= 2:  # Raw pixels or samples would run, and give nonsense.
            raise Misfit(f"{self._mismatch(wanted, value)} Scale and convert it with --prepare.")
        if "O" in kinds or (kinds[0] == "f" != kinds[1] and array.size) or kinds[0] not in "biuf":
            raise Misfit(f"{self._mismatch(wanted, value)} Convert it with --prepare.")
        with np.errstate(over="ignore", invalid="ignore"):
            converted = array.astype(wanted.dtype)
            is_exact = np.array_equal(converted.astype(array.dtype), array, equal_nan=kinds == "ff")
        if kinds == "ff" and not is_exact and (np.isinf(converted) == np.isinf(array)).all():
            if wanted.name not in self._rounded:
                self._rounded.add(wanted.name)
                log = logging.getLogger("tensormill")
                log.info('"%s" is rounded from %s to the model\'s %s.', self._field(wanted), array.dtype, wanted.dtype)
        elif not is_exact or (kinds in ("iu", "ui") and ((converted < 0) != (array < 0)).any()):
            raise Misfit(f"{self._mismatch(wanted, value)} It has a value that {wanted.dtype} cannot hold.")
        return converted

    def _has_shape(self, wanted: Input, found: tuple[int, ...]) -> bool:
        """ONNX Runtime reports no axes both for a scalar and for an input whose shape is not declared."""
        shape, padded = wanted.shape[wanted.is_batched :], self._padding and self._padding.axes.get(wanted.name)
        if len(found) != len(shape):
            return not wanted.shape
        sizes = enumerate(zip(found, shape, strict=True))
        return all(n == size or not isinstance(size, int) or (axis == padded and n < size) for axis, (n, size) in sizes)

    def _mismatch(self, wanted: Input, value: Any) -> str:
        return f'the input "{wanted.name}" takes {wanted}, but a row of "{self._field(wanted)}" is {_described(value)}.'


class _Slice(dict[str, Any]):
    """Some rows of a batch. As in a batch of JSON rows or samples, a key that no row has may still be looked up."""

    def __init__(self, columns: Mapping[str, Any], places: range) -> None:
        super().__init__({name: values[places.start : places.stop] for name, values in columns.items()})
        self._nones = [None] * len(places) if hasattr(columns, "__missing__") else None

    def __missing__(self, name: str) -> list[None]:
        if self._nones is None:
            raise KeyError(name)
        return self._nones


def _array(value: Any) -> NDArray[Any] | None:
    """Numbers or text as an array, or None for anything else, such as uneven lists or lists that hold a null."""
    if np.ma.is_masked(value) or isinstance(value, bytes):
        return None
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return None
    if array.dtype.kind in "OU":
        array = np.asarray(value, object)  # numpy's own text drops trailing NULs, and makes text of numbers.
        return array if all(isinstance(one, str) for one in array.flat) else None
    return array


def _described(value: Any) -> str:
    if (array := _array(value)) is not None:
        return f"{'text' if array.dtype == object else array.dtype} {list(array.shape)}".removesuffix(" []")
    if isinstance(value, list):
        return "a list that is uneven, mixed or holds a null"
    return "null" if value is None or np.ma.is_masked(value) else type(value).__name__


def _is_column(values: Any) -> bool:
    return np.iterable(values) and isinstance(values, Sized) and not isinstance(values, str | bytes | Mapping)
