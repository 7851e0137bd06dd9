"""The games of a PGN file. An item is a game, and has a row for the position before each move."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensormill import Field, Item, ItemError, Skip
from tensormill.positions.fen import complaint, parse_fens
from tensormill.positions.fen_fields import FenError
from tensormill.positions.moves import Board, IllegalMove
from tensormill.positions.sources.contract import Loaded, Rejected
from tensormill.positions.sources.pgn import read_games
from tensormill.positions.sources.records import version_of
from tensormill.tables import folded, read_lines
from tensormill.toolkit import arrow_type

START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"

_CHESS = re.compile("|standard|normal|chess|classical|fromposition|(chess)?960|fischer+andom(chess)?|freestyle")
_TEXT_TAGS = ("event", "site", "date", "round", "white", "black", "result")
_RATING_TAGS = ("white_elo", "black_elo")
# The same for every file, so that games with a new tag can be added without a change of schema.
_TAG_FIELDS = {
    **dict.fromkeys(_TEXT_TAGS, Field("string")),
    **dict.fromkeys(_RATING_TAGS, Field("int64")),
    "other_tags": Field("string"),
}
_COLUMN_OF_TAG = {folded(name): name for name in (*_TEXT_TAGS, *_RATING_TAGS)}


class Ply(NamedTuple):
    """A position and the move made in it. `en_passant` is a bitboard, and may be set where the FEN has none."""

    fen: str
    ply: int
    move: str
    en_passant: int
    repeated: bool


class Games:
    id_field = Field("int64")
    usual_rows = 80

    def __init__(self, file: Path | bytes, encoding: str | None) -> None:
        self._file, self._encoding = file, encoding
        self.fields = {"game": Field("int64"), "ply": Field("int64"), "move": Field("string"), **_TAG_FIELDS}

    def items(self) -> Iterator[Item]:
        for number, game in enumerate(read_games(read_lines(self._file, self._encoding)), start=1):
            content = game.tags, " ".join(game.moves), game.problem
            yield Item(str(number), (game.line, *content), version=version_of(content))

    def load(self, items: Sequence[Item]) -> Loaded:
        plies: list[Ply] = []
        owners: list[int] = []
        rejected: Rejected = {}
        for place, item in enumerate(items):
            try:
                plies += _plies_of(*item.value)
                owners += [place] * (len(plies) - len(owners))
            except (Skip, ItemError) as error:
                rejected[place] = error
        return _loaded(items, plies, np.array(owners, np.int64), rejected)


def replay(fen: str, moves: Sequence[str]) -> Iterator[Ply]:
    board, seen = Board(fen), set()
    for ply, written in enumerate(moves):
        position, counters = (board.placement(), board.en_passant), board.counters()
        try:
            move = board.play(written)
        except IllegalMove as error:
            raise IllegalMove(f'move {board.number}{"." if board.white else "..."} "{written:.20}" {error}') from None
        en_passant = 0 if position[1] is None else 1 << position[1]
        yield Ply(f"{position[0]} {counters}", ply, move, en_passant, position in seen)
        seen.add(position)


def _plies_of(line: int, tags: Mapping[str, str], moves: str, problem: str | None) -> list[Ply]:
    named = {name.lower(): value for name, value in tags.items()}
    if problem:
        raise ItemError(f"the game at line {line}: {problem}")
    if not _CHESS.fullmatch(folded(named.get("variant", ""))):
        raise Skip("a variant of chess", named["variant"])
    if not moves:
        raise Skip("no moves")
    try:
        return list(replay(named.get("fen") or START, moves.split(" ")))
    except (FenError, IllegalMove) as error:
        raise ItemError(f"the game at line {line}: {error}") from None


def _loaded(items: Sequence[Item], plies: Sequence[Ply], owners: Any, rejected: Rejected) -> Loaded:
    fens, numbers, moves, en_passant, repeated = zip(*plies, strict=True) if plies else [()] * len(Ply._fields)
    boards, problems = parse_fens(fens)
    earlier = np.array(numbers, np.int64)
    boards = replace(
        boards, en_passant=np.array(en_passant, np.uint64), earlier=earlier, repeated=np.array(repeated, bool)
    )
    ids = pa.array([int(item.key) for item in items], pa.int64()).take(owners)
    columns = {"game": ids, "ply": pa.array(earlier), "move": pa.array(moves, pa.string())}
    cells = [_tag_cells(item.value[1]) for item in items]
    for name, field in _TAG_FIELDS.items():
        columns[name] = pa.array([game.get(name) for game in cells], arrow_type(field.dtype)).take(owners)
    invalid = {int(owners[row]): ItemError(complaint(fens[row], problem)) for row, problem in problems.items()}
    return Loaded(boards, owners, ids, fens, columns, rejected).without(invalid)


def _tag_cells(tags: Mapping[str, str]) -> dict[str, Any]:
    """What has no column, such as a rating of "?", goes into one JSON object."""
    cells: dict[str, Any] = {}
    others = {}
    for tag, value in tags.items():
        name = _COLUMN_OF_TAG.get(folded(tag))
        if name is None or name in cells or (name in _RATING_TAGS and not re.fullmatch("[0-9]{1,9}", value)):
            others[tag] = value
        else:
            cells[name] = int(value) if name in _RATING_TAGS else value
    return cells | {"other_tags": json.dumps(others, ensure_ascii=False)}
