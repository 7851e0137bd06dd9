"""The squares that pieces attack. Pawns move towards higher ranks, so flip Black's boards first."""

from collections.abc import Iterator

import numpy as np

from tensormill.positions.boards import BISHOPS, EVERYWHERE, FILE_A, FILE_H, KING, KNIGHTS, PAWNS, QUEENS, ROOKS, Bits

# Steps as (files, ranks).
STRAIGHT = ((0, 1), (1, 0), (0, -1), (-1, 0))
DIAGONAL = ((1, 1), (1, -1), (-1, -1), (-1, 1))
JUMPS = ((1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2))

_REACHABLE = {-2: ~(FILE_H | FILE_H >> 1), -1: ~FILE_H, 0: EVERYWHERE, 1: ~FILE_A, 2: ~(FILE_A | FILE_A << 1)}
"""By the files that a step crosses: where it can land without wrapping round the edge."""


def step(bits: Bits, files: int, ranks: int) -> Bits:
    return _shift(bits, 8 * ranks + files) & _REACHABLE[files]


def sideways(bits: Bits) -> Bits:
    return step(bits, -1, 0) | step(bits, 1, 0)


def around(bits: Bits) -> Bits:
    beside = sideways(bits)
    row = beside | bits
    return beside | _shift(row, 8) | _shift(row, -8)


def officer_attacks(side: Bits, occupied: Bits) -> Iterator[Bits]:
    """What the knights, bishops, rooks and queens of `side` [6, ...] attack, one direction at a time.

    In one direction no two pieces attack the same square, since the nearer one blocks the other. So the
    bits of all directions add up to the number of (piece, square) attacks.
    """
    for files, ranks in JUMPS:
        yield step(side[KNIGHTS], files, ranks)
    empty = ~occupied
    for sliders, directions in ((side[ROOKS] | side[QUEENS], STRAIGHT), (side[BISHOPS] | side[QUEENS], DIAGONAL)):
        for files, ranks in directions:
            yield _rays(sliders, empty, files, ranks)


def pawn_and_king_attacks(side: Bits) -> tuple[Bits, ...]:
    return step(side[PAWNS], -1, 1), step(side[PAWNS], 1, 1), around(side[KING])


def attacked(side: Bits, occupied: Bits) -> Bits:
    found = np.zeros_like(occupied)
    for bits in (*officer_attacks(side, occupied), *pawn_and_king_attacks(side)):
        found |= bits
    return found


def _shift(bits: Bits, by: int) -> Bits:
    return bits << by if by > 0 else bits >> -by


def _rays(sliders: Bits, empty: Bits, files: int, ranks: int) -> Bits:
    """Kogge-Stone: spread over one, two, then four empty squares, and take one more step onto whatever is next."""
    by, free = 8 * ranks + files, empty & _REACHABLE[files]
    for reach in (by, 2 * by):
        sliders = sliders | free & _shift(sliders, reach)
        free = free & _shift(free, reach)
    return step(sliders | free & _shift(sliders, 4 * by), files, ranks)
