"""Call a user's function on items, one at a time or in batches, and add the fields that are kept."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from tensormill import Batch, Columns, Item, Pipeline, Refused, Skip, depends, setting
from tensormill.mapping.parameters import as_compared, is_made_once, read_parameters
from tensormill.toolkit import load_name

ALL = "all"

_UNBATCHED_ITEMS = 256
"""How many items are read together for a function that takes one at a time."""


class WrongLength(ValueError):
    """A batched function returned more or fewer values than its batch has rows."""


@dataclass(frozen=True)
class FunctionSettings:
    function: str | Callable[..., Any] = setting(
        kind="code",
        metavar="FILE.py:NAME",
        help="takes an item; returns a dict (one row), yields dicts (several) or returns None (skipped)",
    )
    set: tuple[Any, ...] | None = setting(
        None, metavar="NAME=VALUE", help="keyword arguments of the function, or of the class when it is made"
    )
    batch_size: int | None = setting(
        None, kind="run", minimum=1, help="call the function with this many items at once (default: one at a time)"
    )
    keep: tuple[str, ...] | None = setting(None, metavar="NAME", help="fields of the source to store too, or: all")


class FunctionPipeline(Pipeline):
    """What `map` and `files` share. An item that has a file is given to the function as that file's path."""

    _runs_user_code = True
    _batched, _over_files = False, True
    _keep: tuple[str, ...] | None = ()  # None stands for all
    _parameters: Mapping[str, Any] = MappingProxyType({})

    def load_function(self, *, over_files: bool) -> None:
        """Load and check the function, and put the settings into the form in which they are compared."""
        # In a subclass, a user's own setting with one of the names that came later keeps its own meaning.
        ours = [one.name for one in fields(self.settings) if one in fields(FunctionSettings)]
        settings = FunctionSettings(**{name: getattr(self.settings, name) for name in ("function", *ours)})
        self._function: Callable[..., Any] = load_name(settings.function, "--function")
        name = settings.function if isinstance(settings.function, str) else getattr(self._function, "__name__", "")
        if not callable(self._function):
            raise Refused(f"--function {settings.function} is not a function.")
        self._parameters = read_parameters(self._function, settings.set or (), f"the function {name}".strip())
        self._over_files, self._batched = over_files, settings.batch_size is not None
        self._keep = None if settings.keep == (ALL,) else tuple(dict.fromkeys(settings.keep or ()))
        self._has_warned = False
        if settings.batch_size:
            self.batch_size = self.batch_step = settings.batch_size
        elif not over_files:
            self.batch_size = _UNBATCHED_ITEMS
        compared = {"set": as_compared(self._parameters), "keep": settings.keep or None}
        self.settings = replace(self.settings, **{name: value for name, value in compared.items() if name in ours})

    def setup(self) -> None:
        """A parameter that is the path of a file, such as a model, makes the rows depend on that file's content."""
        for value in self._parameters.values():
            if isinstance(value, Path) and value.is_file():
                depends(value)
        if is_made_once(getattr(self, "_function", None)):
            self._function = self._function(**self._parameters)
        elif self._parameters:
            self._function = partial(self._function, **self._parameters)

    def process(self, item: Item) -> Any:
        return self._function(item.files[0] if self._over_files else item.value)

    def process_batch(self, batch: Batch) -> Any:
        if not self._batched and self._over_files and self._keep == ():
            return super().process_batch(batch)
        kept = self._kept(batch, by_row=not self._batched)
        if not self._batched:
            return list(map(_rows, (partial(self.process, item) for item in batch), kept))
        result = self._function([item.files[0] for item in batch] if self._over_files else batch.columns())
        if isinstance(result, Mapping):
            for name, values in result.items():
                if not hasattr(values, "__len__") or isinstance(values, str | bytes | Mapping):
                    raise TypeError(f'"{name}" is a {type(values).__name__}. Return a list or an array of values.')
                self._require_length(batch, len(values), f'values of "{name}"')
            if isinstance(kept, Mapping):
                return Columns({**kept, **result})
            columns = {name: _one_by_one(values) for name, values in result.items()}
            result = [{name: values[place] for name, values in columns.items()} for place in range(len(batch))]
        elif result is None and len(batch) == 1:
            return [None]
        elif not isinstance(result, list | tuple | Iterator):
            raise TypeError(f"the function returned {type(result).__name__}. Return a dict of lists or arrays.")
        self._require_length(batch, len(result := list(result)), "results")
        kept = self._kept(batch, by_row=True) if isinstance(kept, Mapping) else kept
        return list(map(_rows, (partial(_given, one) for one in result), kept))

    def _kept(self, batch: Batch, *, by_row: bool) -> Any:
        if not self._over_files:
            return batch.source_fields(self._keep, by_row=by_row)
        if self._keep == ():
            return [{}] * len(batch) if by_row else {}
        return [{"path": item.key} for item in batch] if by_row else {"path": [item.key for item in batch]}

    def _require_length(self, batch: Batch, length: int, what: str) -> None:
        """The engine tries the items again one at a time, where the fault may not show, so it is also logged."""
        if length != len(batch):
            problem = f"the function returned {length:,} {what} for a batch of {len(batch):,}"
            if len(batch) > 1 and not self._has_warned:
                self._has_warned = True
                logging.getLogger("tensormill").warning(
                    '%s that starts at "%s", so its items are tried one at a time.', problem, batch.items[0].key
                )
            raise WrongLength(
                f"{problem}. Return one for each item, in order. To drop items or make several rows of one, return a "
                "list that has None or a list of dicts for each item."
            )


def _one_by_one(values: Any) -> Any:
    """A column's values as rows may hold them. Only the nulls of Arrow and of masked arrays need converting."""
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return [None if one is np.ma.masked else one for one in values]


def _given(result: Any) -> Any:
    if isinstance(result, BaseException):
        raise result
    return result


def _rows(call: Callable[[], Any], kept: Mapping[str, Any]) -> Iterator[Any]:
    """One item's rows. The engine runs a generator under that item's own time limit, and blames it alone."""
    result = _given(call())
    if result is None:
        raise Skip("returned None")
    is_many = isinstance(result, Iterable) and not isinstance(result, Mapping | str | bytes)
    for row in result if is_many and not hasattr(result, "shape") else [result]:
        yield {**kept, **row} if isinstance(row, Mapping) else row
