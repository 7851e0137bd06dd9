"""The text of one FEN: the fields after the board, EPD operations, and what is wrong with a board."""

import re
from typing import NamedTuple

from tensormill.positions.boards import PIECE_LETTERS, SQUARE_NAMES

LONGEST_FEN = 10_000
"""In characters, with any EPD operations."""

CASTLING_LETTERS = "ABCDEFGHQKabcdefghqk"

_CASTLING_BITS = {letter: 1 << place for place, letter in enumerate(CASTLING_LETTERS)}
_EN_PASSANT_BITS = {"-": 0} | {name: 1 << square for square, name in enumerate(SQUARE_NAMES)}
_DEFAULTS = ("w", "-", "-", "")
_COUNTERS = re.compile(r"(?:([0-9]{1,6})(?:\s+([0-9]{1,6}))?(?=[\s;]|$))?\s*(.*)", re.DOTALL)
_OPERATION = re.compile(r'[\s;]*+([A-Za-z][A-Za-z0-9_]*+)(?=[\s;]|$)((?:"[^"]*+"|[^;])*+)')
_BAD_COUNTER = "a move counter is not a whole number from 0 to 999999"
_BARE_OPERATION = re.compile(r"(?:bm|am|id|c[0-9])\s")


class FenError(ValueError):
    """Its message is why a FEN is invalid."""


class State(NamedTuple):
    black_to_move: bool
    castling: int  # a bit for each of CASTLING_LETTERS
    en_passant: int  # a bitboard
    clock: int


def read_state(text: str) -> State:
    """Of what follows the board. Fields left off the end mean "w - - 0 1"."""
    side, castling, en_passant, rest = _fields(text)
    if side not in ("w", "b"):
        raise FenError("the side to move is not w or b")
    if en_passant not in _EN_PASSANT_BITS:
        raise FenError("the en-passant field is not a square or -")
    clock, _, _ = _read_ending(rest)
    return State(side == "b", _castling_bits(castling), _EN_PASSANT_BITS[en_passant], clock)


def split_operations(text: str) -> tuple[str, dict[str, str]]:
    """A FEN or a line of EPD, as a FEN of six fields and the operations that followed it."""
    board, ending, *_ = *text.split(None, 1), "", ""
    side, castling, en_passant, rest = _fields(ending)
    clock, move_number, operations = _read_ending(rest)
    return f"{board} {side} {castling} {en_passant} {clock} {move_number}", operations


def _fields(text: str) -> tuple[str, str, str, str]:
    """The side to move, the castling field, the en-passant field and the rest."""
    words = text.split(None, 3)
    side, castling, en_passant, rest = *words, *_DEFAULTS[len(words) :]
    en_passant, semicolon, attached = en_passant.partition(";")
    return side, castling, en_passant, f";{attached} {rest}" if semicolon else rest


def _read_ending(text: str) -> tuple[int, int, dict[str, str]]:
    """The halfmove clock, the move number and the EPD operations that follow the fourth field."""
    match = _COUNTERS.match(text)
    assert match
    clock, move_number, rest = match.groups()
    if not rest:
        return int(clock or 0), int(move_number or 1), {}
    if ";" not in rest and not _BARE_OPERATION.match(rest):
        raise FenError("there is text after the sixth field" if move_number else _BAD_COUNTER)
    operations = _read_operations(rest)
    counters = clock or operations.pop("hmvc", "0"), move_number or operations.pop("fmvn", "1")
    if not all(re.fullmatch("[0-9]{1,6}", counter) for counter in counters):
        raise FenError(_BAD_COUNTER)
    return int(counters[0]), int(counters[1]), operations


def board_problem(board: str) -> str:
    """Of a board that is known not to be eight ranks of eight squares."""
    if not board:
        return "it is empty"
    if set(board) - set(PIECE_LETTERS + "12345678/"):
        return "the board has a character that is not a piece, 1 to 8 or /"
    if board.count("/") != 7:
        return "the board does not have 8 ranks"
    return "a rank does not have 8 squares"


def _castling_bits(field: str) -> int:
    bits = 0
    for letter in "" if field == "-" else field:
        if letter not in _CASTLING_BITS or bits & _CASTLING_BITS[letter]:
            raise FenError("the castling field is not KQkq, file letters or -")
        bits |= _CASTLING_BITS[letter]
    return bits


def _read_operations(text: str) -> dict[str, str]:
    """`bm e4 d4; id "first";` gives {"bm": "e4 d4", "id": "first"}."""
    operations, start = {}, 0
    while match := _OPERATION.match(text, start):
        operand, start = match[2].strip(), match.end()
        operations[match[1]] = operand[1:-1] if re.fullmatch('"[^"]*"', operand) else operand
    if text[start:].replace(";", "").strip():
        raise FenError("the text after the position is neither move counters nor EPD operations")
    return operations
