"""A user's own function in place of the twelve heuristics."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from tensormill import Batch, ItemError, Outage
from tensormill.positions.fen_fields import split_operations
from tensormill.positions.sources.contract import Loaded, Rejected
from tensormill.toolkit import carried_names, user_code

Function = Callable[[str], Mapping[str, Any]]


def own_columns(
    function: Function, loaded: Loaded, batch: Batch, taken: Collection[str]
) -> tuple[dict[str, list[Any]], Rejected]:
    """Its columns, for the positions of those items on which it did not fail. Names that are `taken` get a prefix."""
    answers: dict[int, list[Mapping[str, Any]]] = {}
    rejected: Rejected = {}
    for place, fen in zip(loaded.owners.tolist(), loaded.fens, strict=True):
        if place not in rejected:
            batch.begin(place)
            try:
                answers.setdefault(place, []).append(_answer(function, fen))
            except Outage:
                raise
            except Exception as error:
                rejected[place] = error
    batch.begin()
    rows = [row for place, answered in answers.items() if place not in rejected for row in answered]
    names = carried_names(dict.fromkeys(name for row in rows for name in row), taken, "heuristic_")
    return {new: [row.get(name) for row in rows] for name, new in names.items()}, rejected


def _answer(function: Function, fen: str) -> Mapping[str, Any]:
    with user_code():
        answer: object = function(split_operations(fen)[0])
    if not isinstance(answer, Mapping) or not all(isinstance(name, str) for name in answer):
        raise ItemError(f"--heuristics returned {answer!r:.60}. Return a dict of column names and values.")
    return dict(answer)
