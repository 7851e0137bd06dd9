"""Many positions at once, as bitboards: bit 8 * rank + file of a uint64 is a square, from a1 to h8."""

from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bits: TypeAlias = NDArray[Any]
"""Of uint64. numpy's stubs take a shifted one for signed, so its type cannot say so."""

Mask: TypeAlias = NDArray[np.bool_]

PIECE_LETTERS = "PNBRQKpnbrqk"
PAWNS, KNIGHTS, BISHOPS, ROOKS, QUEENS, KING = range(6)
SQUARE_NAMES = tuple(file + rank for rank in "12345678" for file in "abcdefgh")

EVERYWHERE = np.uint64(0xFFFF_FFFF_FFFF_FFFF)
FIRST_RANK = np.uint64(0xFF)
FILE_A = np.uint64(0x0101_0101_0101_0101)
FILE_H = FILE_A << 7


@dataclass(frozen=True)
class Boards:
    """The last axis of each array is the position. A game's positions lie side by side, in order."""

    pieces: Bits  # [2 (White, Black), 6, n]
    black_to_move: Mask
    castling: Bits  # the rooks that keep a right
    en_passant: Bits  # the square behind the pawn that just moved two, if any
    clock: NDArray[np.int64]  # plies since a capture or a pawn's move
    earlier: NDArray[np.int64]  # how many positions just before this one are of its game
    repeated: Mask  # whether one of those was the same

    def __len__(self) -> int:
        return len(self.clock)

    def take(self, places: Any) -> "Boards":
        """Take a game's positions together, or their history is lost."""
        return Boards(*(getattr(self, field.name)[..., places] for field in fields(self)))


def union(bits: Bits, axis: int) -> Bits:
    united: Bits = np.bitwise_or.reduce(bits, axis=axis)
    return united


def count(bits: Bits) -> NDArray[np.int32]:
    return np.asarray(np.bitwise_count(bits), np.int32)


def movers_view(pieces: Bits, black_to_move: Mask) -> Bits:
    """[2 (ours, theirs), ..., n], with the mover's back rank first. A byte is a rank, so a byte swap flips a board."""
    return np.where(black_to_move, pieces[::-1].byteswap(), pieces)
