"""lc0's 112 input planes, for each of its input formats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from tensormill.positions.boards import EVERYWHERE, FIRST_RANK, KING, PAWNS, Bits, Boards, Mask, movers_view
from tensormill.positions.fen import valid_boards
from tensormill.positions.symmetry import choose_transforms, transformed

InputFormat = Literal[1, 2, 3, 4, 5, 132, 133]
HistoryFill = Literal["fen_only", "always", "no"]

CANONICAL = (3, 4, 5, 132, 133)
_CLOCK_IN_HUNDREDS = (4, 5, 132, 133)
_ONLY_REPEATS = (5, 133)
_ARMAGEDDON = (132, 133)

_SLOTS = np.arange(8).reshape(8, 1)
_CLOCK_PLANE = 109
_START = valid_boards(["rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"])

Places = NDArray[np.int64]


@dataclass(frozen=True)
class Planes:
    """As lc0 holds them: `masks` is [n, 112]. Set cells are 1, but in the clock's plane, where they are `clock` [n]."""

    masks: Bits
    clock: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.clock)

    def expand(self, start: int = 0, stop: int | None = None, dtype: Any = np.float32) -> NDArray[Any]:
        """[rows, 112, 8, 8], at 28 kB a row."""
        cells = np.unpackbits(self.masks[start:stop].view(np.uint8), bitorder="little")
        planes = cells.astype(dtype).reshape(-1, 112, 8, 8)
        planes[:, _CLOCK_PLANE] = self.clock[start:stop, None, None]
        return planes


def input_planes(
    fens: Sequence[str] | str, input_format: InputFormat = 1, history_fill: HistoryFill = "fen_only"
) -> NDArray[np.float32]:
    """float32 [n, 112, 8, 8]: what a network is given for these FENs. An invalid one raises `ValueError`."""
    check_format(input_format)
    if history_fill not in get_args(HistoryFill):
        raise ValueError(f"history_fill is one of {get_args(HistoryFill)}, not {history_fill!r}")
    return encode(valid_boards([fens] if isinstance(fens, str) else list(fens)), input_format, history_fill).expand()


def check_format(input_format: int) -> None:
    if input_format not in get_args(InputFormat):
        raise ValueError(f"input_format is one of {get_args(InputFormat)}, not {input_format!r}")


def encode(boards: Boards, input_format: int = 1, history_fill: HistoryFill = "fen_only") -> Planes:
    masks = np.empty((112, len(boards)), np.uint64)
    masks[:104] = _history(boards, input_format, history_fill).reshape(104, len(boards))
    masks[104:108] = _castling(boards, input_format)
    black = boards.black_to_move * EVERYWHERE
    masks[108], masks[109], masks[111] = black, EVERYWHERE, EVERYWHERE
    masks[110] = black if input_format in _ARMAGEDDON else 0
    if input_format in CANONICAL:
        masks[108] = _flipped_for_black(boards.en_passant, boards) << 16
        masks[:109] = transformed(masks[:109], choose_transforms(boards))
    clock = boards.clock.astype(np.float32) / np.float32(100 if input_format in _CLOCK_IN_HUNDREDS else 1)
    return Planes(np.ascontiguousarray(masks.T), clock)


def _flipped_for_black(bits: Bits, boards: Boards) -> Bits:
    return np.where(boards.black_to_move, bits.byteswap(), bits)


def _history(boards: Boards, input_format: int, history_fill: HistoryFill) -> Bits:
    """[8 slots, 13, n]. A slot from before a game's first position is made up from that position."""
    if input_format in _ONLY_REPEATS:
        (shown, used), made_up = _repeats(boards), np.zeros((8, len(boards)), bool)
    else:
        shown, made_up = np.arange(len(boards)) - np.minimum(_SLOTS, boards.earlier), boards.earlier < _SLOTS
        used = ~made_up | _filled(boards, shown, history_fill)
        if input_format in CANONICAL:
            used &= _could_recur(boards, shown)
    pieces = boards.pieces.take(shown, axis=2)  # [2, 6, slots, n]
    passed = boards.en_passant[shown] * made_up
    pushes = passed << 8 | passed >> 8  # undone in made-up slots; only White pushes past the third rank
    by_white = passed & FIRST_RANK << 16 != 0
    pieces[:, PAWNS] ^= np.stack([pushes * by_white, pushes * ~by_white])
    slots = np.empty((8, 13, len(boards)), np.uint64)
    slots[:, :12] = movers_view(pieces, boards.black_to_move).reshape(12, 8, len(boards)).swapaxes(0, 1)
    slots[:, 12] = boards.repeated[shown] * EVERYWHERE
    slots &= (used * EVERYWHERE)[:, None]
    return slots


def _filled(boards: Boards, shown: Places, history_fill: HistoryFill) -> Mask:
    """[slots, n]: which slots are made up, of those that would have to be."""
    if history_fill == "always":
        return np.ones(shown.shape, bool)
    if history_fill == "no":
        return np.asarray((boards.earlier + 1 == _SLOTS) & (boards.en_passant[shown] != 0))
    is_start = (boards.pieces == _START.pieces).all(axis=(0, 1)) & (boards.castling == _START.castling)
    return np.asarray(~(is_start & ~boards.black_to_move)[shown])


def _could_recur(boards: Boards, shown: Places) -> Mask:
    """[slots, n]: canonical history stops at a capture, a pawn's move, a lost castling right or en passant."""
    follows = np.ones(shown.shape, bool)
    follows[1:] = (boards.clock[shown[:-1]] > 0) & (boards.castling[shown[1:]] == boards.castling)
    follows[1:] &= boards.en_passant[shown[1:]] == 0
    return np.logical_and.accumulate(follows, axis=0)


def _repeats(boards: Boards) -> tuple[Places, Mask]:
    """[slots, n]: the position itself, then those before it that were repetitions; and which slots hold one."""
    places = np.arange(len(boards))
    last_repeat = np.maximum.accumulate(np.where(boards.repeated, places, -1))
    repeat_before = np.concatenate([[-1], last_repeat[:-1], [-1]])  # the last entry answers for place -1
    shown = np.tile(places, (8, 1))
    for slot in range(1, 8):
        shown[slot] = repeat_before[shown[slot - 1]]
    recent = places - shown <= np.minimum(boards.clock, boards.earlier)
    return shown, recent & (boards.castling[shown] == boards.castling)


def _castling(boards: Boards, input_format: int) -> Bits:
    """[4, n]. Format 1 has a plane for each right; the others mark the rooks, queenside and kingside."""
    rooks = _flipped_for_black(boards.castling, boards)
    kings = movers_view(boards.pieces[:, KING], boards.black_to_move)
    ours, theirs = rooks & FIRST_RANK, rooks & FIRST_RANK << 56
    our_left, their_left = kings - 1
    rights = np.stack([ours & our_left, ours & ~our_left, theirs & their_left, theirs & ~their_left])
    if input_format == 1:
        return np.asarray((rights != 0) * EVERYWHERE)
    return np.concatenate([rights[:2] | rights[2:], np.zeros_like(rights[:2])])
