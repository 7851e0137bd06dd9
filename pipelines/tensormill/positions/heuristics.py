"""The twelve heuristics. Each is White's value minus Black's, whoever is to move."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tensormill.positions.attacks import around, officer_attacks, pawn_and_king_attacks, sideways
from tensormill.positions.boards import BISHOPS, FIRST_RANK, KING, PAWNS, ROOKS, Bits, Boards, count, union
from tensormill.positions.fen import valid_boards

HEURISTICS = (
    "material", "mobility", "center_control", "space", "king_shield", "king_pressure",
    "passed_pawns", "doubled_pawns", "isolated_pawns", "bishop_pair", "rook_files", "hanging_pieces",
)  # fmt: skip

_WORTH = np.array([1, 3, 3, 5, 9, 0], np.int32).reshape(6, 1, 1)
_CENTER = np.uint64(0x0000_0018_1800_0000)
_FAR_HALF = np.uint64(0xFFFF_FFFF_0000_0000)
_DARK = np.uint64(0xAA55_AA55_AA55_AA55)

Values = dict[str, NDArray[np.int32]]


def heuristic_values(fens: Sequence[str] | str) -> Values:
    """int32 [n] for each of the twelve names. An invalid FEN raises `ValueError`."""
    return heuristics(valid_boards([fens] if isinstance(fens, str) else list(fens)))


def heuristics(boards: Boards) -> Values:
    """[n] for each name. Black's boards are flipped and put beside White's, so one pass serves both sides."""
    own = np.stack([boards.pieces[0], boards.pieces[1].byteswap()], axis=1)  # [6, 2, n]
    by_side = _of_material(own) | _of_attacks(own) | _of_pawns(own)
    return {name: by_side[name][0] - by_side[name][1] for name in HEURISTICS}


def _opponents(bits: Bits) -> Bits:
    """[2, n]: the other side's squares, as each side sees them."""
    return bits[::-1].byteswap()


def _of_material(own: Bits) -> Values:
    both_colours = (own[BISHOPS] & _DARK != 0) & (own[BISHOPS] & ~_DARK != 0)
    return {"material": (count(own) * _WORTH).sum(axis=0, dtype=np.int32), "bishop_pair": both_colours.astype(np.int32)}


def _of_attacks(own: Bits) -> Values:
    ours = union(own, 0)
    officers = list(officer_attacks(own, ours | _opponents(ours)))
    attacks = np.stack([*officers, *pawn_and_king_attacks(own)])
    attacked = union(attacks, 0)
    return {
        "mobility": count(attacks[: len(officers)] & ~ours).sum(axis=0, dtype=np.int32),
        "center_control": count(attacks & _CENTER).sum(axis=0, dtype=np.int32),
        "space": count(attacked & _FAR_HALF),
        "king_pressure": count(attacked & around(_opponents(own[KING]))),
        "hanging_pieces": count(ours & ~own[KING] & _opponents(attacked) & ~attacked),
    }


def _of_pawns(own: Bits) -> Values:
    pawns, rooks = own[PAWNS], own[ROOKS]
    theirs, files = _opponents(pawns), _whole_files(pawns)
    by_king = own[KING] | sideways(own[KING])
    behind_theirs = _and_below(theirs) >> 8
    return {
        "king_shield": count(pawns & (by_king << 8 | by_king << 16)),
        "passed_pawns": count(pawns & ~(behind_theirs | sideways(behind_theirs))),
        "doubled_pawns": count(pawns) - count(files & FIRST_RANK),
        "isolated_pawns": count(pawns & ~sideways(files)),
        "rook_files": count(rooks & ~files) + count(rooks & ~files & ~files[::-1]),
    }


def _and_below(bits: Bits) -> Bits:
    for by in (8, 16, 32):
        bits = bits | bits >> by
    return bits


def _whole_files(bits: Bits) -> Bits:
    return _and_below(_and_below(bits).byteswap())
