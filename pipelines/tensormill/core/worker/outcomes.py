"""Turn what a pipeline returned or raised for an item into its rows or its outcome."""

import json
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensormill.core.changes.input_files import MISSING, stamp_of
from tensormill.core.changes.user_frames import user_place, user_traceback
from tensormill.core.contract.pipeline import Item, Result, Row
from tensormill.core.worker.conform import SchemaMisfit
from tensormill.dataset.ledger import FAILED, SKIPPED, Outcome
from tensormill.errors import ItemError, Outage, Skip
from tensormill.store import disk
from tensormill.store.copies import absolute, with_urls
from tensormill.text import printable

_LONGEST_REASON, _LONGEST_DETAIL = 1_000, 20_000
_UNCHANGING = frozenset({type(None), bool, int, float, str, bytes})


def rows_of(result: Result) -> list[Row]:
    """Return an item's rows, or raise the reason why it has none. A generator's own code runs here."""
    if isinstance(result, BaseException):
        raise result
    if result is None:
        raise Skip("returned None")
    if isinstance(result, Mapping):
        return [result]
    if not isinstance(result, Iterable) or isinstance(result, str | bytes) or hasattr(result, "shape"):
        raise SchemaMisfit(f"the result is a {type(result).__name__}. Return a dict, yield dicts or return None.")
    rows = [_detached(row) for row in result]
    if not rows:
        raise Skip("no rows")
    return rows


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, Skip):
        return Outcome(SKIPPED, None, _cut(error.reason), _cut(error.detail, _LONGEST_DETAIL), note_text(error.note))
    kind = type(error).__name__
    stack = "".join(traceback.format_exception(error))
    if isinstance(error, ItemError):
        return Outcome(
            FAILED, kind, _cut(error.reason), _cut(error.detail or stack, _LONGEST_DETAIL), note_text(error.note)
        )
    reason, note = f"{kind}: {error}".removesuffix(": "), getattr(error, "note", None)
    note = note_text(note) if isinstance(note, Mapping) else None
    frames = _cut(user_traceback(error), _LONGEST_DETAIL).rstrip() + "\n" if user_place(error) else ""
    return Outcome(FAILED, kind, _cut(reason), _cut(stack, _LONGEST_DETAIL), note, unexpected=True, user_frames=frames)


def raise_if_outage(error: BaseException, item: Item, listed_stamp: int) -> None:
    """An item is not blamed for storage that is full or away, nor for a file that left after it was listed."""
    if isinstance(error, Outage):
        raise error
    if disk.is_outage(error):
        raise Outage(f'"{item.key}": {error}') from error
    if item.files and listed_stamp != MISSING and (_missed_own_file(error, item) or stamp_of(item.files) == MISSING):
        raise gone(item) from error


def gone(item: Item) -> Outage:
    path = next((path for path in item.files if not path.exists()), item.files[0])
    return Outage(f"{absolute(path)} was there when the build started, and then could not be found")


def _missed_own_file(error: BaseException | None, item: Item) -> bool:
    while error is not None:
        if isinstance(error, FileNotFoundError) and isinstance(error.filename, str | Path):
            return Path(error.filename) in item.files
        error = error.__cause__ or error.__context__
    return False


def _detached(value: Any) -> Any:
    """Copy a row, since a generator may fill the same dict, list or array again for its next one."""
    if type(value) in _UNCHANGING:
        return value
    if isinstance(value, Mapping):
        plain = _UNCHANGING.issuperset(map(type, value.values()))
        return dict(value) if plain else {name: _detached(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return list(value) if _UNCHANGING.issuperset(map(type, value)) else [_detached(one) for one in value]
    copy = getattr(value, "copy", None) or getattr(value, "clone", None)
    return copy() if callable(copy) else value


def _cut(text: object, longest: int = _LONGEST_REASON) -> str:
    whole = printable(with_urls(str(text)))
    return whole if len(whole) <= longest else f"{whole[: longest // 2]} ... {whole[-longest // 2 :]}"


def note_text(note: Mapping[str, Any] | None) -> str | None:
    """A note as JSON. One that JSON cannot hold, as with tuples for keys, is kept as text."""
    try:
        return (
            None if note is None else json.dumps(note, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
        )
    except (TypeError, ValueError, RecursionError):
        return json.dumps({"note": _cut(repr(note), _LONGEST_DETAIL)})
