"""Find out, by running the model on variants of one row, how rows may be batched and where their results lie.

A row's result is defined as what the model gives for that row alone. Stacking rows, and padding them to one length,
are used only where this trial shows that they give the same.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused
from tensormill.infer.padding import Padding, Row
from tensormill.inference import Session, Tensor, measure

T = TypeVar("T")
Axes = Mapping[str, tuple[int, ...]]

_TRIAL_LENGTHS = ((67, 13), (19, 13))
"""A model's own sizes are seldom these primes, and the first two still differ after a model has downsampled them."""

_MOST_DOUBLED = 1024
_TOLERANCE = 2e-5


@dataclass(frozen=True)
class Layout:
    """For each tensor, `steps` has the axes of a row's share that have an entry for each step of the mask.

    `varying` has those whose size follows that of the inputs in any way. The `unshared` tensors were not found
    to have a share for each row. `unbatched` and `unpadded` say why rows cannot be run together, or not with padding.
    """

    tensors: Mapping[str, Tensor]
    padding: Padding | None
    steps: Axes = field(default_factory=dict)
    varying: Axes = field(default_factory=dict)
    unshared: frozenset[str] = frozenset()
    unbatched: str | None = None
    unpadded: str | None = None

    @property
    def shows_a_mask(self) -> bool:
        """Whether the trial saw the model ignore the steps at which the mask is 0."""
        return bool(self.steps) if self.padding and self.padding.fixed else not (self.unpadded or self.unbatched)

    def run(self, session: Session, rows: Sequence[Row]) -> list[dict[str, NDArray[Any]]]:
        """Each row's share of each tensor, without the padding."""
        values = session.run_rows(feed_of(session, self.padding, rows), self.tensors.values())
        results = [{name: whole[place, ...] for name, whole in values.items()} for place in range(len(rows))]
        for row, result in zip(rows, results, strict=True):
            for name, axes in self.steps.items():
                assert self.padding
                real = slice(len(row[self.padding.mask.name]))
                result[name] = result[name][*(real if a in axes else slice(None) for a in range(max(axes) + 1))]
        return results

    def pads(self, rows: Sequence[Row]) -> bool:
        """Whether some of these rows get more padding in a batch than they would alone."""
        if not self.padding or self.padding.fixed:
            return False
        return len({len(row[self.padding.mask.name]) for row in rows}) > 1

    def has_new_size(self, result: Mapping[str, NDArray[Any]]) -> bool:
        """Whether an axis that seemed constant in the trial has another size now, and so may hold padding."""
        return any(
            size != usual and axis not in self.steps.get(name, ())
            for name, tensor in self.tensors.items()
            for axis, (size, usual) in enumerate(zip(result[name].shape, tensor.shape, strict=False))
        )


def feed_of(session: Session, padding: Padding | None, rows: Sequence[Row]) -> Row:
    feed = padding.stacked(rows) if padding else {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return feed | {one.name: rows[0][one.name] for one in session.inputs if not one.is_batched}


def find_layout(session: Session, padding: Padding | None, row: Row, unbatched: str | None, *, sizes: bool) -> Layout:
    """`row` is one that the model accepts. With `sizes`, `varying` is found for a model without a mask too."""
    row = {name: np.asarray(np.nan_to_num(one)) if one.dtype.kind == "f" else one for name, one in row.items()}
    long, short = row, None
    if padding and not padding.fixed:
        long, short = next(_of_two_lengths(session, padding, row), (row, None))
    layout = _stacking(session, padding, long, unbatched)
    if padding is None:
        return replace(layout, varying=_following_free_axes(session, layout, row)) if sizes else layout
    if padding.fixed:
        return _with_fixed_length(session, layout, row)
    if short is None:
        return replace(layout, unpadded="its lengths could not be varied in a trial")
    return _with_free_length(session, layout, long, short)


def _stacking(session: Session, padding: Padding | None, row: Row, unbatched: str | None) -> Layout:
    rows = [_variant(row, number, padding) for number in range(3)]
    if lone := next((one.name for one in session.inputs if not one.is_batched), None):
        unbatched = f'its input "{lone}" has no batch axis'
    feed, found = feed_of(session, padding, rows), {}
    if session.fixed_batch != 1 and not lone and (not unbatched or session.fixed_batch):
        found = _attempt(lambda: measure(session, feed)) or {}
    if others := [name for name in session.names if name not in found]:
        if (session.fixed_batch or 1) > 1:
            raise Refused(f'"{others[0]}" has no values for each row of a batch. Leave it out; see --list-probes.')
        alone = session.run(feed_of(session, padding, [row]))
        three = {} if lone or session.fixed_batch else _attempt(lambda: session.run(feed)) or {}
        found |= {name: _of_one_row(session, name, alone[name], three.get(name)) for name in others}
        unbatched = unbatched or f'a row\'s "{others[0]}" cannot be told apart from that of the other rows'
    layout = Layout(
        {name: found[name] for name in session.names}, padding, unshared=frozenset(others), unbatched=unbatched
    )
    if not unbatched and (name := _changed_by_company(session, layout, rows[1:])):
        return replace(layout, unbatched=f'a row\'s "{name}" depends on the other rows of its batch')
    return layout


def _of_one_row(session: Session, name: str, alone: NDArray[Any], three: NDArray[Any] | None) -> Tensor:
    """The whole tensor, less a first axis that runs over the batch. One that counts detections, say, must stay."""
    declared = session.shapes[name][:1]
    is_declared = declared in ((), (1,)) or (declared != (None,) and declared == session.inputs[0].shape[:1])
    has_batch_axis = alone.shape[:1] == (1,) and (is_declared or (three is not None and three.shape[:1] == (3,)))
    return Tensor(name, alone.shape[has_batch_axis:], 0, folded=not has_batch_axis)


def _of_two_lengths(session: Session, padding: Padding, row: Row) -> Iterator[tuple[Row, Row]]:
    """Two rows of different lengths that the model accepts. A model of audio needs more than a few steps."""
    if length := padding.length(row):
        row = row | {padding.mask.name: np.ones(length, padding.mask.dtype)}
        for sizes in (*_TRIAL_LENGTHS, (length, 2 * length // 3), (2 * length, length)):
            long, short = (padding.taken(row, np.arange(size) % length) for size in sizes)
            short = _variant(short, 1, padding)
            if all(sizes) and all(_attempt(session.run, feed_of(session, padding, [one])) for one in (short, long)):
                yield long, short


def _with_free_length(session: Session, layout: Layout, long: Row, short: Row) -> Layout:
    assert layout.padding
    lengths = [layout.padding.length(row) for row in (long, short)]
    steps, varying = {}, {}
    first, second = (layout.run(session, [row])[0] for row in (long, short))
    for name in first:
        sizes = list(zip(first[name].shape, second[name].shape, strict=False))
        varying[name] = tuple(axis for axis, (one, other) in enumerate(sizes) if one != other)
        steps[name] = tuple(axis for axis, both in enumerate(sizes) if list(both) == lengths)
    layout = replace(layout, steps={name: axes for name, axes in steps.items() if axes}, varying=varying)
    if not layout.unbatched and (changed := _changed_by_company(session, layout, [short, long])):
        return replace(layout, unpadded=f'padding changes a row\'s "{changed}"')
    return layout


def _with_fixed_length(session: Session, layout: Layout, row: Row) -> Layout:
    """Features may be as many as the steps, so an axis's size proves nothing. The row is run with two kinds of padding.

    An axis has the steps if only its padded part changes, or if just that part repeats one value.
    """
    padding = layout.padding
    assert padding and padding.fixed
    length, real, mask = padding.fixed, (padding.fixed + 1) // 2, padding.mask.name
    row = row | {name: row[name].take(np.arange(real), axis, mode="wrap") for name, axis in padding.axes.items()}
    row[mask] = np.ones_like(row[mask])
    other = {name: values[0, ...] for name, values in padding.stacked([row]).items()}
    for name, axis in padding.axes.items():
        if name != mask:
            np.moveaxis(other[name], axis, 0)[real:] = 1 if row[name].dtype.kind == "f" else row[name].max()
    first, second = ((_attempt(layout.run, session, [one]) or [{}])[0] for one in (row, other))

    def has_steps(name: str, axis: int) -> bool:
        one, two = (np.moveaxis(result[name], axis, 0) for result in (first, second))
        if not len(one) == len(two) == length:
            return False
        is_blanked = length - real > 1 and (one[real:] == one[-1]).all() and (one[real - 1] != one[-1]).any()
        return bool(is_blanked) or (_agree(one[:real], two[:real]) and not _agree(one[real:], two[real:]))

    steps = {name: tuple(a for a in range(first[name].ndim) if has_steps(name, a)) for name in first if second}
    return replace(layout, steps={name: axes for name, axes in steps.items() if axes}, varying=steps)


def _following_free_axes(session: Session, layout: Layout, row: Row) -> Axes:
    """Double or halve each free axis of the inputs in turn. Axes that have the same name change together."""
    groups: dict[Any, list[tuple[str, int]]] = {}
    for one in session.inputs:
        for axis, size in enumerate(one.shape[one.is_batched :]):
            if not isinstance(size, int) and row[one.name].shape[axis]:
                groups.setdefault(size or (one.name, axis), []).append((one.name, axis))
    usual = layout.run(session, [row])[0] if groups else {}
    varying: dict[str, set[int]] = {name: set() for name in usual}
    for members in groups.values():
        size = row[members[0][0]].shape[members[0][1]]
        for new in (2 * size, size // 2) if size <= _MOST_DOUBLED else (size // 2, 2 * size):
            resized = dict(row)
            for name, axis in members:
                resized[name] = resized[name].take(np.arange(new), axis, mode="wrap")
            if new and (results := _attempt(layout.run, session, [resized])):
                for name, values in results[0].items():
                    sizes = enumerate(zip(values.shape, usual[name].shape, strict=False))
                    varying[name].update(axis for axis, (one, other) in sizes if one != other)
                break
    return {name: tuple(sorted(axes)) for name, axes in varying.items()}


def _changed_by_company(session: Session, layout: Layout, rows: Sequence[Row]) -> str | None:
    """A tensor whose share for the first row is not the same in a batch of these rows as it is alone."""
    together, alone = (_attempt(layout.run, session, some) for some in (rows, rows[:1]))
    if not together or not alone:
        return session.names[0]
    return differing(alone[0], together[0])


def differing(alone: Row, together: Row, tolerance: float = _TOLERANCE) -> str | None:
    """The first tensor that differs by more than this share of its largest value."""
    return next((name for name in alone if not _agree(alone[name], together[name], tolerance)), None)


def _agree(alone: NDArray[Any], together: NDArray[Any], tolerance: float = _TOLERANCE) -> bool:
    if alone.shape != together.shape or alone.dtype.kind != "f":
        return np.array_equal(alone, together)
    scale = float(np.abs(alone[np.isfinite(alone)]).max(initial=0))
    tolerance = scale * max(tolerance, 4 * float(np.finfo(alone.dtype).eps))
    return bool(np.allclose(together, alone, rtol=0, atol=tolerance, equal_nan=True))


def _variant(row: Row, number: int, padding: Padding | None) -> Row:
    """Other, uneven values of the same shape. Whole numbers only get smaller, so that indices stay valid."""
    varied = {}
    for name, values in row.items():
        if number and not (padding and name == padding.mask.name):
            values = np.roll(values, number)
            if values.dtype.kind in "iuf":
                uneven = (number + np.arange(values.size) % 3).reshape(values.shape)
                values = (
                    values * (1 - uneven / 6) + uneven / 8
                    if values.dtype.kind == "f"
                    else values // (uneven + 1).astype(values.dtype)
                )
        varied[name] = np.asarray(values, row[name].dtype)
    return varied


def _attempt(call: Callable[..., T], *arguments: Any) -> T | None:
    """A model may reject a made-up row, which then shows nothing."""
    try:
        return call(*arguments)
    except Exception:  # ONNX Runtime's errors share no narrower base.
        return None
