"""Parse and validate FENs, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensormill.positions.attacks import attacked
from tensormill.positions.boards import (
    FIRST_RANK,
    KING,
    PAWNS,
    PIECE_LETTERS,
    ROOKS,
    Bits,
    Boards,
    count,
    movers_view,
    union,
)
from tensormill.positions.fen_fields import LONGEST_FEN, FenError, State, board_problem, read_state

Problems = dict[int, str]
"""Why the FEN at each of these places is invalid."""

_CODES = np.frombuffer(PIECE_LETTERS.encode(), np.uint8).reshape(12, 1)
_SQUARE_PLACES = np.array([9 * (7 - rank) + file for rank in range(8) for file in range(8)])
_SPELLED_OUT = 71  # characters: 64 squares and 7 slashes
_BACK_RANKS = FIRST_RANK | FIRST_RANK << 56


def parse_fens(fens: Sequence[object]) -> tuple[Boards, Problems]:
    """A board for every FEN. Those with a problem mean nothing."""
    problems: Problems = {}
    placements, endings = _split(fens, problems)
    pieces = _pieces(placements, problems)
    black_to_move, letters, en_passant, clock = _states(endings, problems)
    castling, castling_faults = _castling_rooks(pieces, letters)
    earlier = np.zeros(len(fens), np.int64)
    boards = Boards(pieces, black_to_move != 0, castling, en_passant, clock.astype(np.int64), earlier, earlier != 0)
    for reason, mask in (*_faults(boards), *castling_faults):
        for place in np.flatnonzero(mask).tolist():
            problems.setdefault(place, reason)
    return boards, problems


def valid_boards(fens: Sequence[str]) -> Boards:
    boards, problems = parse_fens(fens)
    for place in sorted(problems):
        raise FenError(complaint(fens[place], problems[place]))
    return boards


def complaint(fen: object, problem: str) -> str:
    return f"invalid FEN: {problem}" + (f" ({fen!r:.120})" if fen else "")


def _split(fens: Sequence[object], problems: Problems) -> tuple[list[str], list[str]]:
    placements, endings = [""] * len(fens), [""] * len(fens)
    for place, fen in enumerate(fens):
        if not isinstance(fen, str):
            problems[place] = "it is NULL" if fen is None else "it is not text"
        elif len(fen) > LONGEST_FEN:
            problems[place] = f"it is longer than {LONGEST_FEN:,} characters"
        else:
            placements[place], endings[place], *_ = *fen.split(None, 1), "", ""
    return placements, endings


def _pieces(placements: Sequence[str], problems: Problems) -> Bits:
    """[2, 6, n]. With each digit spelled out as that many 1s, a square has the same place in every board's text."""
    text = " ".join(placements).encode("ascii", "replace")
    for run in range(2, 9):
        text = text.replace(b"%d" % run, b"1" * run)
    spelled = [one if len(one) == _SPELLED_OUT else b"?" * _SPELLED_OUT for one in text.split(b" ")]
    codes = np.frombuffer(b"".join(spelled), np.uint8).reshape(-1, _SPELLED_OUT)[: len(placements)]
    squares = codes.take(_SQUARE_PLACES, axis=1).reshape(-1)
    pieces = np.packbits(squares == _CODES, axis=1, bitorder="little").view(np.uint64)
    empty = np.packbits(squares == ord("1"), bitorder="little").view(np.uint64)
    malformed = (~(union(pieces, 0) | empty) != 0) | (codes[:, 8::9] != ord("/")).any(axis=1)
    for place in np.flatnonzero(malformed).tolist():
        problems.setdefault(place, board_problem(placements[place]))
    return pieces.reshape(2, 6, len(placements))


def _states(endings: Sequence[str], problems: Problems) -> Bits:
    """[the fields of State, n]."""
    numbers: dict[str, int] = {}  # many FENs end alike, and each ending is read once
    which = [numbers.setdefault(ending, len(numbers)) for ending in endings]
    states, errors = [], {}
    for number, ending in enumerate(numbers):
        try:
            states.append(read_state(ending))
        except FenError as error:
            states.append(read_state(""))
            errors[number] = str(error)
    for place, number in enumerate(which if errors else ()):
        if number in errors:
            problems.setdefault(place, errors[number])
    return np.array(states, np.uint64).reshape(-1, len(State._fields)).T.take(which, axis=1)


def _castling_rooks(pieces: Bits, letters: Bits) -> tuple[Bits, list[tuple[str, Any]]]:
    """The rooks that the letters name, and faults. K and Q mean the outermost rook on that side of the king."""
    king, rooks = (np.stack([pieces[0, kind] & FIRST_RANK, pieces[1, kind] >> 56]) for kind in (KING, ROOKS))
    asked = np.stack([letters & 0x3FF, letters >> 10])
    by_file, queenside, kingside = asked & FIRST_RANK, asked >> 8 & 1, asked >> 9
    left, right = rooks & (king - 1), rooks & ~(king - 1)
    leftmost, rightmost = left & (~left + 1), _highest_of_rank(right)
    named = by_file | leftmost * queenside | rightmost * kingside
    no_rook = (by_file & ~rooks != 0) | (queenside > left) | (kingside > right)
    twice = (count(named & left) > 1) | (count(named & right) > 1)
    return named[0] | named[1] << 56, [
        ("a castling right is given, but the king is not on its back rank", ((asked != 0) & (king == 0)).any(axis=0)),
        ("a castling right is given, but its rook is missing", no_rook.any(axis=0)),
        ("two castling rights are on one side of the king", twice.any(axis=0)),
    ]


def _highest_of_rank(bits: Bits) -> Bits:
    for by in (1, 2, 4):
        bits = bits | bits >> by
    return np.asarray(bits ^ bits >> 1)


def _faults(boards: Boards) -> Iterator[tuple[str, Any]]:
    """Each reason, with a mask [n] of the boards that have it."""
    ours, theirs = view = movers_view(boards.pieces, boards.black_to_move)
    sides = union(view, 1)
    occupied = sides[0] | sides[1]
    yield "each side needs exactly one king", (count(view[:, KING]) != 1).any(axis=0)
    yield "a side has more than 8 pawns or 16 men", ((count(view[:, PAWNS]) > 8) | (count(sides) > 16)).any(axis=0)
    yield "a pawn is on the first or last rank", (ours[PAWNS] | theirs[PAWNS]) & _BACK_RANKS != 0
    passed = np.where(boards.black_to_move, boards.en_passant.byteswap(), boards.en_passant)
    yield "the en-passant square is on the wrong rank for the side to move", passed & ~(FIRST_RANK << 40) != 0
    yield "no pawn is in front of the en-passant square", passed >> 8 & ~theirs[PAWNS] != 0
    yield "a square that the en-passant pawn left or crossed is occupied", (passed | passed << 8) & occupied != 0
    yield "the side that is not to move is in check", attacked(ours, occupied) & theirs[KING] != 0
