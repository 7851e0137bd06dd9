"""Check that a user's pipeline keeps its side of the promises."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from tensormill.api.building import configure
from tensormill.api.registry import find_pipeline
from tensormill.core.build import build
from tensormill.core.contract.events import Event, Progress
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import NoSettings, Pipeline
from tensormill.core.contract.settings import describe
from tensormill.core.driver.session import Session
from tensormill.dataset.digest import row_hashes
from tensormill.dataset.ledger import FAILED
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.nested import python_values
from tensormill.dataset.status import Summary, failures
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused
from tensormill.store.folder import Folder

_ITEMS = 100


class _OneAtATime(Options):
    batch_limit = 1


class _Interrupted(Exception):
    pass


def check_pipeline(pipeline: str | Pipeline | type[Pipeline], client: Any = None, **settings: Any) -> Summary:
    """Raise AssertionError, naming the item and the field, unless a pipeline is deterministic and resumes.

    Its first 100 items (or `limit`) are built into temporary folders: once straight through, and once in
    pieces, an item at a time, with an interruption. The arguments are those of `build`, less the folder.

    With `tolerance`, floats may differ by that much, relative to their size if that is above 1, as a batched model's
    last bits do. If the pipeline has a setting of that name, give an instance, so that the word is free.
    """
    cls = find_pipeline(pipeline) if isinstance(pipeline, str) else pipeline
    is_own = not isinstance(cls, Pipeline) and "tolerance" in describe(getattr(cls, "Settings", NoSettings))
    tolerance = 0.0 if is_own else settings.pop("tolerance", 0.0)
    if not (isinstance(tolerance, Real) and float(tolerance) >= 0):
        raise Refused(f"tolerance must be a number of at least 0, not {tolerance!r}.")
    instance, options = configure(cls, settings)
    options = replace(options, limit=options.limit or _ITEMS, export=("none",))
    with tempfile.TemporaryDirectory(prefix="tensormill-check-") as name, _workers(Path(name), options, client) as on:
        straight, broken = Path(name, "straight"), Path(name, "broken")
        summary = build(instance, straight, options, client=on)
        if not summary.rows:
            reasons = [f"{item['key']}: {item['reason']}" for item in failures(dataset_store(straight), FAILED)]
            raise AssertionError(f"no item gave any rows, so nothing was checked. {' '.join(reasons[:1])}")
        if again := build(instance, straight, replace(options, allow_drop=True), client=on).items.built:
            raise AssertionError(
                f"{again} items were built again though nothing changed. items() must give the same keys and "
                "values each time."
            )
        _build_in_pieces(instance, broken, options, summary.items.total, on)
        _compare(StoredDataset(dataset_store(straight)), StoredDataset(dataset_store(broken)), float(tolerance))
    return summary


@contextlib.contextmanager
def _workers(folder: Path, options: Options, client: Any) -> Iterator[Any]:
    if client is not None:
        yield client
    else:
        with Session(Folder(folder / "scratch"), options) as session:
            yield session.cluster(most_workers=2).client


def _build_in_pieces(pipeline: Pipeline, out_dir: Path, options: Options, total: int, client: Any) -> None:
    """Each build sets the pipeline up afresh, so state that it carries from item to item shows."""

    def interrupt(event: Event) -> None:
        if isinstance(event, Progress) and event.done:
            raise _Interrupted

    options = _OneAtATime(**vars(options))
    build(pipeline, out_dir, replace(options, limit=max(1, total // 3)), client=client)
    with contextlib.suppress(_Interrupted):
        build(pipeline, out_dir, options, [interrupt], client)
    build(pipeline, out_dir, options, client=client)


def _compare(one: StoredDataset, other: StoredDataset, tolerance: float) -> None:
    for (key, outcome, digest, rows), (_, then, other_digest, other_rows) in zip(
        _items(one), _items(other), strict=True
    ):
        if (outcome, len(rows)) != (then, len(other_rows)):
            problem = f"was {outcome} with {len(rows)} rows once, and then {then} with {len(other_rows)}"
        elif digest != other_digest or one.manifest.combined:
            fields = [name for name in one.schema if _hashes(one, rows, name) != _hashes(other, other_rows, name)]
            if tolerance:
                fields = [
                    n for n in fields if not _close(_values(one, rows, n), _values(other, other_rows, n), tolerance)
                ]
            problem = f"gave other values of {', '.join(fields)} the second time" if fields else ""
        else:
            problem = ""
        if problem:
            raise AssertionError(
                f'item "{key}" {problem}. Rows must depend on the item and the settings alone: seed any random '
                "generator from the item, and keep nothing from one item or batch to the next."
            )


def _items(stored: StoredDataset) -> Iterator[tuple[str, str, int, range]]:
    start = 0
    for table in stored.ledgers(["key", "outcome", "digest", "rows"]):
        for entry in table.to_pylist():
            yield entry["key"], entry["outcome"], entry["digest"], range(start, start := start + entry["rows"])


def _hashes(stored: StoredDataset, rows: range, name: str) -> list[int] | None:
    if name not in stored.schema:
        return None
    return list(row_hashes(stored.read(rows.start, rows.stop, [name]), {name: stored.schema[name]}))


def _values(stored: StoredDataset, rows: range, name: str) -> list[Any] | None:
    if name not in stored.schema:
        return None
    found = stored.read(rows.start, rows.stop, [name])
    return list(found.arrays[name]) if stored.schema[name].is_array else python_values(found.columns[name])


def _close(one: Any, other: Any, tolerance: float) -> bool:
    """Whether two values are the same but for their floats, which are within the tolerance."""
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_close(one[key], other[key], tolerance) for key in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(_close(*pair, tolerance) for pair in zip(one, other, strict=True))
    if not isinstance(one, np.ndarray | np.floating | float) or np.asarray(one).dtype.kind not in "fc":
        return bool(np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other)
    atol = tolerance * np.maximum(1, np.nan_to_num(np.abs(one), posinf=0))
    return np.shape(one) == np.shape(other) and bool(np.isclose(one, other, 0, atol, equal_nan=True).all())
