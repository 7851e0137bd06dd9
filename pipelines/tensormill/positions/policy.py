"""Which move each of the 1,858 policy logits is for."""

import numpy as np

from tensormill.positions.boards import KING, PAWNS, SQUARE_NAMES, Boards
from tensormill.positions.fen import valid_boards
from tensormill.positions.planes import CANONICAL, InputFormat, check_format
from tensormill.positions.symmetry import choose_transforms, transformed


def _reachable(start: int, end: int) -> bool:
    files, ranks = abs(start % 8 - end % 8), abs(start // 8 - end // 8)
    return start != end and (files == ranks or files * ranks in (0, 2))


_MOVES = (
    *((start, end, "") for start in range(64) for end in range(64) if _reachable(start, end)),
    *((start, end, p) for start in range(48, 56) for end in range(56, 64) if abs(end - start - 8) <= 1 for p in "qrb"),
)
"""(from, to, promotion), with squares as the network sees them."""


def policy_moves(fen: str | None = None, input_format: InputFormat = 1) -> list[str]:
    """The move for each policy index, legal or not, in UCI.

    With a FEN, squares are those of the real board, and a pawn's move to the last rank without a letter of its
    own ends in "n". Without one they are as the network sees them: White's. Castling is king-takes-rook, e1h1.
    """
    check_format(input_format)
    if fen is None:
        return [SQUARE_NAMES[start] + SQUARE_NAMES[end] + promotion for start, end, promotion in _MOVES]
    return _real_moves(valid_boards([fen]), input_format)


def policy_index(move: str, fen: str, input_format: InputFormat = 1) -> int:
    """The policy index of a move in UCI. Castling may be written e1g1 or e1h1."""
    check_format(input_format)
    board = valid_boards([fen])
    moves, move = _real_moves(board, input_format), _onto_rook(move, board)
    if move not in moves:
        raise ValueError(f'"{move}" has no policy index. Give a move in UCI, such as e2e4 or e7e8q.')
    return moves.index(move)


def _real_moves(board: Boards, input_format: int) -> list[str]:
    black = bool(board.black_to_move[0])
    seen = np.uint64(1) << (np.arange(64, dtype=np.uint64) ^ np.uint64(56 * black))  # by real square
    if input_format in CANONICAL:
        seen = transformed(seen, choose_transforms(board).repeat(64))
    real: list[int] = np.argsort(seen).tolist()
    pawns = int(board.pieces[int(black), PAWNS, 0])

    def name(start: int, end: int, promotion: str) -> str:
        promotes = pawns >> real[start] & 1 and start // 8 == 6 and abs(end - start - 8) <= 1 and end >= 56
        return SQUARE_NAMES[real[start]] + SQUARE_NAMES[real[end]] + (promotion or ("n" if promotes else ""))

    return [name(*move) for move in _MOVES]


def _onto_rook(move: str, board: Boards) -> str:
    king = SQUARE_NAMES[int(board.pieces[int(board.black_to_move[0]), KING, 0]).bit_length() - 1]
    if move in ("e1g1", "e1c1", "e8g8", "e8c8") and move.startswith(king):
        rooks = (name for square, name in enumerate(SQUARE_NAMES) if int(board.castling[0]) >> square & 1)
        return next((king + rook for rook in rooks if rook[1] == king[1] and (rook > king) == (move[2] == "g")), move)
    return move
