"""The mirrorings with which lc0's canonical input formats make equivalent positions look the same."""

import numpy as np
from numpy.typing import NDArray

from tensormill.positions.boards import BISHOPS, KING, KNIGHTS, PAWNS, QUEENS, ROOKS, Bits, Boards, movers_view, union

REVERSE_COLUMNS, REVERSE_ROWS, TRANSPOSE = 1, 2, 4
"""The bits of a transform. They apply in this order; transposing maps (row, column) to (7 - column, 7 - row)."""

_LEFT_HALF = np.uint64(0x0F0F_0F0F_0F0F_0F0F)
_FAR_HALF = np.uint64(0xFFFF_FFFF_0000_0000)
_ON_DIAGONAL = np.uint64(0x0102_0408_1020_4080)
_PAST_DIAGONAL = np.uint64(0xFEFC_F8F0_E0C0_8000)


def choose_transforms(boards: Boards) -> NDArray[np.int64]:
    """[n]: bring our king to the right half and, without pawns, into the triangle e1, h1, e4."""
    view = movers_view(boards.pieces, boards.black_to_move)
    free = boards.castling == 0
    pawnless = free & (view[0, PAWNS] | view[1, PAWNS] == 0)
    transforms = REVERSE_COLUMNS * (free & (view[0, KING] & _LEFT_HALF != 0))
    transforms += REVERSE_ROWS * (pawnless & (view[0, KING] & _FAR_HALF != 0))
    view = transformed(view, transforms)
    both = view[0] | view[1]
    ties = np.stack([union(both, 0), union(view[0], 0), *both[[KING, QUEENS, ROOKS, KNIGHTS, BISHOPS]]])
    images = _transposed(ties)
    image_is_smaller = (images < ties)[(images != ties).argmax(axis=0), np.arange(len(boards))]
    turn = (view[0, KING] & _PAST_DIAGONAL != 0) | (view[0, KING] & _ON_DIAGONAL != 0) & image_is_smaller
    return np.asarray(transforms + TRANSPOSE * (pawnless & turn), np.int64)


def transformed(bits: Bits, transforms: NDArray[np.int64]) -> Bits:
    """`bits` [..., n], each under its position's transform."""
    bits = bits.copy()
    for code, change in ((REVERSE_COLUMNS, _mirrored), (REVERSE_ROWS, np.ndarray.byteswap), (TRANSPOSE, _transposed)):
        if (chosen := transforms & code != 0).any():
            bits[..., chosen] = change(bits[..., chosen])
    return bits


def _mirrored(bits: Bits) -> Bits:
    return _swapped(bits, (1, 0x5555_5555_5555_5555), (2, 0x3333_3333_3333_3333), (4, 0x0F0F_0F0F_0F0F_0F0F))


def _transposed(bits: Bits) -> Bits:
    return _swapped(bits, (9, 0x0055_0055_0055_0055), (18, 0x0000_3333_0000_3333), (36, 0x0000_0000_0F0F_0F0F))


def _swapped(bits: Bits, *swaps: tuple[int, int]) -> Bits:
    """For each (distance, mask), exchange the mask's bits with those that far above them."""
    for distance, mask in swaps:
        differing = (bits ^ bits >> distance) & np.uint64(mask)
        bits = bits ^ differing ^ differing << distance
    return bits
