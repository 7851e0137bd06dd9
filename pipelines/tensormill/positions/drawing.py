"""Boards, with the legal moves that the network likes best."""

import contextlib
import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from tensormill import toolkit
from tensormill.positions.boards import SQUARE_NAMES
from tensormill.positions.fen import valid_boards
from tensormill.positions.moves import Board, IllegalMove
from tensormill.positions.planes import InputFormat
from tensormill.positions.policy import policy_moves
from tensormill.toolkit import Drawing, bars, card, colour, number, percent, tag

_BOARDS, _TOP_MOVES = 6, 3
_GLYPHS = "♟♞♝♜♛♚"
_AS_TEXT = "\ufe0e"  # keeps the pawn from being drawn as an emoji
_DARK_SQUARES = "".join(f"M{10 * (n % 8)} {10 * (n // 8)}h10v10h-10z" for n in range(64) if (n % 8 + n // 8) % 2)


def _draw(sample: "toolkit.Sample") -> Iterator[str]:
    input_format = sample.dataset.info["input_format"]
    cards = (_card(sample.row(place), input_format) for place in sample.spread(_BOARDS))
    yield tag("div", cards, cls="grid medium")


def legal_moves(fen: str, policy: NDArray[Any], input_format: InputFormat) -> list[tuple[str, float]]:
    """Each legal move in UCI with its share of the softmax over those, best first."""
    board, logits = Board(fen), {}
    ours, king = _movers_squares(fen)
    for move, logit in zip(policy_moves(fen, input_format), policy.tolist(), strict=True):
        # The policy has castling as king-takes-rook alone, though e1g1 would be played as castling too.
        leaps = move[:2] == king and abs(ord(move[0]) - ord(move[2])) > 1 and move[2:4] not in ours
        if move[:2] in ours and not leaps and math.isfinite(logit):
            with contextlib.suppress(IllegalMove):
                logits[copy.deepcopy(board).play(move)] = logit
    best = max(logits.values(), default=0)
    total = sum(math.exp(logit - best) for logit in logits.values())
    return sorted(((move, math.exp(logit - best) / total) for move, logit in logits.items()), key=lambda pair: -pair[1])


def _movers_squares(fen: str) -> tuple[set[str], str]:
    """Where the side to move has its pieces, and its king."""
    board = valid_boards([fen])
    kinds = board.pieces[int(board.black_to_move[0]), :, 0].tolist()
    return {SQUARE_NAMES[square] for square in _squares(sum(kinds))}, SQUARE_NAMES[_squares(kinds[-1])[0]]


def _squares(bits: int) -> list[int]:
    return [square for square in range(64) if bits >> square & 1]


def _card(row: Mapping[str, Any], input_format: InputFormat) -> str:
    fen = row["fen"]
    board = valid_boards([fen])
    moves = legal_moves(fen, row["policy"], input_format)[:_TOP_MOVES] if "policy" in row else []
    arrows = [_arrow(move, share, colour(place)) for place, (move, share) in enumerate(moves)]
    squares = (tag("path", d="M0 0h80v80H0z", fill="#eef0e6"), tag("path", d=_DARK_SQUARES, fill="#a9b8bd"))
    pieces = _pieces(board.pieces[..., 0].tolist())
    return card(
        f"{'Black' if board.black_to_move[0] else 'White'} to move",
        tag("svg", squares, _coordinates(), pieces, arrows[::-1], viewBox="0 0 80 80", cls="board"),
        bars([(move, share, "", colour(place)) for place, (move, share) in enumerate(moves)], total=1),
        tag("p", _verdict(row), cls="note"),
        tag("code", fen, cls="note name", title=fen),
    )


def _verdict(row: Mapping[str, Any]) -> str | None:
    if "wdl" in row:
        return ", ".join(f"{name} {percent(p)}" for name, p in zip(("win", "draw", "loss"), row["wdl"], strict=False))
    return f"value {number(row['value_head'].flat[0])}" if "value_head" in row else None


def _centre(square: int) -> complex:
    return complex(10 * (square % 8) + 5, 75 - 10 * (square // 8))


def _coordinates() -> Iterator[str]:
    for place, letter in enumerate("abcdefgh"):
        yield tag("text", letter, x=10 * place + 9, y=79.3, cls="square")
        yield tag("text", place + 1, x=1, y=72.4 - 10 * place, cls="square")


def _pieces(sides: list[list[int]]) -> Iterator[str]:
    for side, kinds in zip(("white", "black"), sides, strict=True):
        for glyph, bits in zip(_GLYPHS, kinds, strict=True):
            for centre in map(_centre, _squares(bits)):
                yield tag("text", glyph + _AS_TEXT, x=centre.real, y=centre.imag + 3, cls=f"piece {side}")


def _arrow(move: str, share: float, cls: str) -> str:
    """Points are complex numbers, so that turning the outline along the move is one product."""
    start, end = (_centre(SQUARE_NAMES.index(name)) for name in (move[:2], move[2:4]))
    length, half = abs(end - start), 0.4 + 0.8 * share
    side = [complex(2.5, half), complex(length - 4, half), complex(length - 4, half + 1.3)]
    outline = [*side, complex(length - 0.5), *(point.conjugate() for point in reversed(side))]
    points = (start + point * (end - start) / length for point in outline)
    return tag("polygon", points=" ".join(f"{p.real:.1f},{p.imag:.1f}" for p in points), cls=f"move {cls}")


DRAWING = Drawing(_draw, leave_out=("db_id", "game"))
