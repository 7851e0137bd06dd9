"""Run rows through the model on a worker, in batches of like length, so that only a bad row fails."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from tensormill import Outage, Refused, timed
from tensormill.infer.feed import Misfit
from tensormill.infer.layout import Layout, differing, feed_of, find_layout
from tensormill.infer.padding import Padding, Row
from tensormill.infer.pooling import say_what_is_pooled
from tensormill.inference import Session

Tensors = dict[str, NDArray[Any]]
Group = list[tuple[int, Row]]

_CPU_PADDING, _CPU_STEPS = 0.1, 1024
"""A CPU gains nothing from a batch of more steps than this, and pays for all padding. A GPU needs full batches."""

_SPOT_CHECK_TOLERANCE = 1e-4


class Rejected(RuntimeError):
    """ONNX Runtime raised an error for one row."""


class Runner:
    """`layout` is found from the first row that the model accepts. `unbatched` is a known reason to run rows alone."""

    layout: Layout

    def __init__(
        self, session: Session, padding: Padding | None, batch_size: int, unbatched: str | None, *, pools: bool
    ) -> None:
        self._session, self._padding, self._unbatched, self._pools = session, padding, unbatched, pools
        self._batch_size = session.fixed_batch or batch_size
        self._good_row: Row | None = None
        self._has_warned = False
        self._batches: Counter[bool] = Counter()  # by whether they had padding

    def results(
        self, windows: Iterable[Sequence[tuple[int, Row | Exception]]], on_progress: Callable[[], object]
    ) -> Iterator[tuple[int, Row, Tensors | Exception]]:
        """Each row's place, its inputs and its result, in any order. Rows are sorted by length within each window."""
        failed: list[tuple[int, Row, Exception]] = []

        def groups() -> Iterator[Group]:
            for window in windows:
                ready = [(place, self._ready(row)) for place, row in window]
                failed.extend((place, {}, row) for place, row in ready if isinstance(row, Exception))
                yield from self._grouped([(place, row) for place, row in ready if not isinstance(row, Exception)])

        for group, results in self._session.overlapped(self._computed, groups()):
            on_progress()
            yield from ((place, row, result) for (place, row), result in zip(group, results, strict=True))
        yield from failed

    def _ready(self, row: Row | Exception) -> Row | Exception:
        if isinstance(row, Exception):
            return row
        try:
            if self._good_row is None:
                with timed("set up"):
                    self._find_layout(row)
            ready = self._with_own_mask(row)
            self._warn_of_padding(row, ready)
            return ready
        except (Misfit, Rejected) as error:
            return error

    def _with_own_mask(self, row: Row) -> Row:
        if padding := self._padding:
            row = padding.with_mask(row)
            if not row[padding.mask.name].any():
                raise Misfit(f'the row is empty, or its "{padding.mask.name}" is 0 everywhere.')
            if row[padding.mask.name].min() < 0:
                raise Misfit(f'"{padding.mask.name}" has a negative value. Give 1 at real steps and 0 at padding.')
            return row if padding.fixed else padding.trimmed(row)
        if lacking := next((one for one in self._session.inputs if one.name not in row), None):
            raise Misfit(f'the input "{lacking.name}" takes {lacking}, and is no attention mask. Feed it.')
        return row

    def _warn_of_padding(self, given: Row, ready: Row) -> None:
        if not (padding := self._padding) or self._has_warned:
            return
        mask, warn = padding.mask.name, logging.getLogger("tensormill").warning
        if mask not in given and (name := padding.seems_padded(given)):
            self._has_warned = True
            warn('Rows of "%s" end in one repeated value. If that is padding, feed "%s" too, or it counts.', name, mask)
        elif len(given.get(mask, ())) > len(ready[mask]) and (self.layout.unpadded or self.layout.unbatched):
            self._has_warned = True
            warn("Rows are run without the padding that they came with, which may change this model's results.")

    def _find_layout(self, given: Row) -> None:
        session, padding = self._session, self._padding
        row = padding.with_mask(given) if padding and not padding.is_certain else self._with_own_mask(given)
        try:
            session.run_rows(feed_of(session, padding, [row]), ())
        except Exception as error:
            raise _rejected(row, error) from None
        try:
            layout = find_layout(session, padding, row, self._unbatched, sizes=self._pools)
            if padding and not padding.is_certain and not layout.shows_a_mask:
                layout, self._padding = find_layout(session, None, row, self._unbatched, sizes=self._pools), None
        except Refused as error:
            raise Outage(str(error), lasting=True) from error
        self.layout, self._good_row = layout, row
        if self._pools:
            say_what_is_pooled(layout)
        self._say_how_rows_are_batched()

    def _say_how_rows_are_batched(self) -> None:
        if (layout := self.layout).unbatched and self._batch_size > 1:
            logging.getLogger("tensormill").info("The model gets one row at a time, since %s.", layout.unbatched)
        elif layout.unpadded and self._batch_size > 1:
            logging.getLogger("tensormill").info("Only rows of one length share a batch, since %s.", layout.unpadded)

    def _grouped(self, rows: Group) -> Iterator[Group]:
        """Rows share a batch if their shapes are the same but for the steps that are padded."""
        alike: dict[Any, list[tuple[int, int, Row]]] = {}
        for place, row in rows:
            padding = None if self.layout.unpadded else self._padding
            length = (padding and padding.length(row)) or 0
            axes = padding.axes if padding and length else {}
            shapes = tuple(_without(one.shape, axes.get(name)) for name, one in sorted(row.items()))
            alike.setdefault((bool(length), shapes), []).append((length, place, row))
        for members in alike.values():
            group: Group = []
            shortest = 0
            for length, place, row in sorted(members, key=lambda member: member[:2]):
                if group and not self._has_room(len(group), shortest, length):
                    yield group
                    group = []
                shortest = shortest if group else length
                group.append((place, row))
            yield group

    def _has_room(self, count: int, shortest: int, length: int) -> bool:
        if self.layout.unbatched or count >= self._batch_size:
            return False
        if self._session.provider != "cpu" or self._session.fixed_batch or (self._padding and self._padding.fixed):
            return True
        return length <= (1 + _CPU_PADDING) * shortest + 1 and (count + 1) * length <= _CPU_STEPS

    def _computed(self, group: Group) -> Sequence[Tensors | Exception]:
        """A batch that the model rejects is halved until its bad rows are alone."""
        rows = [row for _, row in group]
        try:
            if len(rows) == 1 or not self.layout.unbatched:
                results = self.layout.run(self._session, rows)
                if len(rows) == 1 or self._may_stand(rows, results[0]):
                    return results
        except Exception as error:
            self._require_device()
            if len(group) == 1:
                return [_rejected(group[0][1], error)]
        return [*self._computed(group[: len(group) // 2]), *self._computed(group[len(group) // 2 :])]

    def _may_stand(self, rows: Sequence[Row], first: Tensors) -> bool:
        """The trial saw only variants of one row, so the shortest row of a real batch is run alone now and then.

        That is done for the first batch without padding, and for batches 1, 2, 4, 8 and so on of those with some.
        """
        if (is_padded := self.layout.pads(rows)) and self.layout.has_new_size(first):
            return False
        self._batches[is_padded] += 1
        if self._batches[is_padded] == 1 or (is_padded and self._batches[is_padded].bit_count() == 1):
            (alone,) = self.layout.run(self._session, rows[:1])
            if name := differing(alone, first, _SPOT_CHECK_TOLERANCE):
                self.layout = replace(self.layout, unbatched=f'a row\'s "{name}" depends on its batch')
                self._say_how_rows_are_batched()
        return not self.layout.unbatched

    def _require_device(self) -> None:
        """A GPU that now fails on a row which it took before is lost or full, and no row is to blame."""
        if self._session.provider != "cpu" and self._good_row is not None:
            try:
                self.layout.run(self._session, [self._good_row])
            except Exception as error:
                raise Outage(f"{self._session.provider} failed: {error}") from error


def _without(shape: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    return shape if axis is None else shape[:axis] + shape[axis + 1 :]


def _rejected(row: Row, error: Exception) -> Rejected:
    shapes = ", ".join(f"{name} {list(values.shape)}" for name, values in row.items())
    return Rejected(f"the model does not take this row ({shapes}): {' '.join(str(error).split())}")
