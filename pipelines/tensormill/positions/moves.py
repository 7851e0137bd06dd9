"""Play moves as PGN writes them, on one board: standard chess and Chess960."""

import re

from tensormill.positions.attacks import DIAGONAL, JUMPS, STRAIGHT
from tensormill.positions.boards import SQUARE_NAMES
from tensormill.positions.fen import valid_boards
from tensormill.positions.fen_fields import split_operations

WRITTEN_MOVE = re.compile(
    r"(?:(?P<castles>[O0o][-–][O0o](?:[-–][O0o])?)"
    r"|(?P<piece>[KQRBNP])?(?P<file>[a-h])?(?P<rank>[1-8])?[-x:]?(?P<to>[a-h][1-8])(?:[=/]?(?P<promotion>[QRBNqrbn]))?)"
    r"(?:e\.?p\.?)?[-+#!?=/±∓∞]*"
)

_EMPTY = "1"  # so that a board's text is its FEN, but for the runs
_SQUARES = {name: square for square, name in enumerate(SQUARE_NAMES)}
_RUNS = [(_EMPTY * length, str(length)) for length in range(8, 1, -1)]


def _rays(steps: tuple[tuple[int, int], ...], reach: int) -> list[list[list[int]]]:
    """By square and direction: the squares on the way, nearest first."""

    def ray(square: int, files: int, ranks: int) -> list[int]:
        way = ((square % 8 + files * n, square // 8 + ranks * n) for n in range(1, reach + 1))
        return [8 * rank + file for file, rank in way if 0 <= file < 8 and 0 <= rank < 8]

    return [[way for step in steps if (way := ray(square, *step))] for square in range(64)]


_RAYS = {"N": _rays(JUMPS, 1), "B": _rays(DIAGONAL, 7), "R": _rays(STRAIGHT, 7), "K": _rays(STRAIGHT + DIAGONAL, 1)}
_RAYS["Q"] = [straight + diagonal for straight, diagonal in zip(_RAYS["R"], _RAYS["B"], strict=True)]
_RAYS |= {"P": _rays(((-1, -1), (1, -1)), 1), "p": _rays(((-1, 1), (1, 1)), 1)}
_RAYS |= {kind.lower(): _RAYS[kind] for kind in "NBRQK"}
"""By piece: where to look from a square for such a piece that attacks it."""

_THREATS = {True: ("bq", "rq", "n", "p", "k"), False: ("BQ", "RQ", "N", "P", "K")}
"""By whether White is attacked: pieces that attack along the rays of the first of them."""


class IllegalMove(ValueError):
    """Its message ends a sentence about the move."""


class Board:
    """`en_passant` follows lc0: it is set when a pawn stands ready to capture, pinned or not."""

    def __init__(self, fen: str) -> None:
        rights = int(valid_boards([fen]).castling[0])
        placement, side, _, en_passant, clock, number = split_operations(fen)[0].split()
        ranks = re.sub("[2-8]", lambda run: _EMPTY * int(run[0]), placement).split("/")
        self._squares = list("".join(reversed(ranks)))
        self._castling = [square for square in range(64) if rights >> square & 1]  # the rooks that keep a right
        self.white, self.en_passant = side == "w", _SQUARES.get(en_passant)
        self.clock, self.number = int(clock), max(1, int(number))

    def placement(self) -> str:
        """The first three fields of the FEN."""
        squares = "".join(self._squares)
        text = "/".join([squares[start : start + 8] for start in range(56, -1, -8)])
        for run, length in _RUNS:
            text = text.replace(run, length)
        rights = sorted(self._castling, key=lambda rook: (rook > 7, -rook))
        return f"{text} {'w' if self.white else 'b'} {''.join(map(self._letter_of, rights)) or '-'}"

    def counters(self) -> str:
        """The last three fields of the FEN, which names an en-passant square only if the capture is legal."""
        to = self.en_passant
        legal = to is not None and any(self._after(start, to) for start in self._reaching(to, self._ours("P")))
        return f"{SQUARE_NAMES[to] if to is not None and legal else '-'} {self.clock} {self.number}"

    def play(self, written: str) -> str:
        """Make a move, and return it in UCI."""
        if not (move := WRITTEN_MOVE.fullmatch(written)):
            raise IllegalMove("is not a move in English algebraic notation")
        played = self._castle(kingside=len(move["castles"]) == 3) if move["castles"] else self._move(move)
        self.number += not self.white
        self.white = not self.white
        return played

    def _move(self, move: re.Match[str]) -> str:
        file, rank, to, promotion = move["file"], move["rank"], _SQUARES[move["to"]], (move["promotion"] or "").upper()
        kind = move["piece"] or (self._squares[_SQUARES[file + rank]].upper() if file and rank else "P")
        if kind == "K" and file and rank and self._is_castling(_SQUARES[file + rank], to):
            return self._castle(kingside=to > _SQUARES[file + rank])
        starts = self._starts(kind, to, captures=file not in (None, move["to"][0]))
        named = [s for s in starts if file in (None, SQUARE_NAMES[s][0]) and rank in (None, SQUARE_NAMES[s][1])]
        legal = [(start, after) for start in named if (after := self._after(start, to))]
        if len(legal) != 1 or bool(promotion) != (kind == "P" and not 8 <= to < 56):
            raise IllegalMove("is ambiguous" if len(legal) > 1 else "is not legal")
        start, after = legal[0]
        self.clock = 0 if kind == "P" or self._squares[to] != _EMPTY else self.clock + 1
        after[to] = self._ours(promotion or kind)
        self._squares, passed = after, (start + to) // 2
        self._castling = [r for r in self._castling if r not in (start, to) and (kind != "K" or r // 8 != start // 8)]
        ready = kind == "P" and abs(to - start) == 16 and self._reaching(passed, after[to].swapcase())
        self.en_passant = passed if ready else None
        return SQUARE_NAMES[start] + move["to"] + promotion.lower()

    def _starts(self, kind: str, to: int, *, captures: bool) -> list[int]:
        """Where our pieces of this kind stand that can go there, checks aside."""
        piece, target = self._ours(kind), self._squares[to]
        if kind == _EMPTY or (target != _EMPTY and target.isupper() == self.white):
            return []
        if kind != "P" or captures:
            return self._reaching(to, piece) if kind != "P" or target != _EMPTY or to == self.en_passant else []
        back, fourth_rank = (-8, 3) if self.white else (8, 4)
        start = to + back * (2 if to // 8 == fourth_rank and self._squares[to + back] == _EMPTY else 1)
        return [start] if target == _EMPTY and 0 <= start < 64 and self._squares[start] == piece else []

    def _after(self, start: int, to: int) -> list[str] | None:
        """The squares after a move, unless it leaves our king in check."""
        after = self._squares.copy()
        if to == self.en_passant and after[start] in "Pp" and (to - start) % 8:
            after[start // 8 * 8 + to % 8] = _EMPTY
        after[start], after[to] = _EMPTY, after[start]
        return None if self._attacked(after, after.index(self._ours("K"))) else after

    def _is_castling(self, start: int, to: int) -> bool:
        """Of a king's move as UCI writes it: two files aside, or onto its own rook."""
        on_its_rank = start // 8 == to // 8 and self._squares[start] == self._ours("K")
        return on_its_rank and (to in self._castling or (start % 8 == 4 and abs(to - start) == 2))

    def _castle(self, *, kingside: bool) -> str:
        king, corner = self._squares.index(self._ours("K")), 0 if self.white else 56
        rook = next((r for r in self._castling if corner <= r < corner + 8 and (r > king) == kingside), None)
        if rook is None:
            raise IllegalMove("is not legal")
        king_to, rook_to = (corner + 6, corner + 5) if kingside else (corner + 2, corner + 3)
        after = self._squares.copy()
        after[king] = after[rook] = _EMPTY
        blocked = any(after[square] != _EMPTY for square in (*_between(king, king_to), *_between(rook, rook_to)))
        if blocked or any(self._attacked(after, square) for square in _between(king, king_to) if square != king_to):
            raise IllegalMove("is not legal")
        after[king_to], after[rook_to] = self._ours("K"), self._ours("R")
        if self._attacked(after, king_to) or self._attacked(self._squares, king):
            raise IllegalMove("is not legal")
        self._squares, self.en_passant, self.clock = after, None, self.clock + 1
        self._castling = [other for other in self._castling if other // 8 != king // 8]
        return SQUARE_NAMES[king] + SQUARE_NAMES[king_to if king % 8 == 4 and rook % 8 in (0, 7) else rook]

    def _ours(self, kind: str) -> str:
        return kind if self.white else kind.lower()

    def _reaching(self, to: int, piece: str) -> list[int]:
        return _attackers(self._squares, to, piece)

    def _attacked(self, squares: list[str], square: int) -> bool:
        return any(_attackers(squares, square, pieces) for pieces in _THREATS[self.white])

    def _letter_of(self, rook: int) -> str:
        """K or Q for the outermost rook, and else its file."""
        piece, corner = self._squares[rook], rook // 8 * 8
        kingside = rook > self._squares.index("K" if piece == "R" else "k")
        beyond = self._squares[rook + 1 : corner + 8] if kingside else self._squares[corner:rook]
        letter = SQUARE_NAMES[rook][0] if piece in beyond else "k" if kingside else "q"
        return letter.upper() if piece == "R" else letter


def _attackers(squares: list[str], target: int, pieces: str) -> list[int]:
    found = []
    for ray in _RAYS[pieces[0]][target]:
        for square in ray:
            if squares[square] != _EMPTY:
                if squares[square] in pieces:
                    found.append(square)
                break
    return found


def _between(one: int, other: int) -> range:
    """Along a rank, with both ends."""
    return range(min(one, other), max(one, other) + 1)
