"""Split games by their content, which stays the same when games are put in above them or taken out."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from tensormill import Refused

if TYPE_CHECKING:
    from tensormill.toolkit import Dataset

_TAGS = ("event", "site", "date", "round", "white", "black", "result")


def split_games(
    dataset: "Dataset", fractions: Mapping[str, float] | None = None, *, seed: int = 0
) -> "dict[str, Dataset]":
    """Like `dataset.split()`, but a game's side depends on its seven standard tags and its moves, not on its number.

    Call it on the whole dataset, before rows are filtered or shuffled.
    """
    fractions = fractions or {"train": 0.8, "validation": 0.1, "test": 0.1}
    if min(fractions.values()) < 0 or not math.isclose(sum(fractions.values()), 1):
        raise Refused(f"a split takes names with fractions that add up to 1, not {dict(fractions)}.")
    if dataset.info.get("group") != "game":
        raise Refused("split_games is for a dataset that was built from a PGN file. Use dataset.split().")
    hashes: dict[int, int] = {}
    games = [np.empty(0, np.int64)]
    for chunk in dataset.pick(["game", "move", *_TAGS]).chunks():
        table = chunk.table()
        games.append(table["game"].to_numpy())
        for row, (game, move) in enumerate(zip(games[-1].tolist(), table["move"].to_pylist(), strict=True)):
            if game not in hashes:
                hashes[game] = xxhash.xxh3_64_intdigest(
                    ascii([table[tag][row].as_py() for tag in _TAGS]).encode(), seed
                )
            hashes[game] = xxhash.xxh3_64_intdigest(move.encode(), hashes[game])
    numbers, places = np.unique(np.concatenate(games), return_inverse=True)
    points = np.array([hashes[game] >> 11 for game in numbers.tolist()]) / 2.0**53
    sides = np.cumsum(list(fractions.values())[:-1]).searchsorted(points, "right")[places]
    return {name: dataset.where(sides == side) for side, name in enumerate(fractions)}
