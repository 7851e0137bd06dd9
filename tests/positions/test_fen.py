import json
import random

import chess
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.fen import mutated_fen
from made.positions import FENS
from needs import shared
from tensormill.positions import input_planes
from tensormill.positions.fen import parse_fens
from tensormill.positions.fen_fields import split_operations

BOARD = FENS[0].split()[0]
# What python-chess asks of a position beyond what we do: that a game could have led to it.
UNCHECKED = chess.STATUS_IMPOSSIBLE_CHECK | chess.STATUS_TOO_MUCH_MATERIAL


def test_five_of_the_odd_fens_are_accepted():
    cases = json.loads(shared("positions", "odd_fens.json").read_text())
    _, problems = parse_fens([case["fen"] for case in cases])
    accepted = [case["case"] for place, case in enumerate(cases) if place not in problems]
    assert accepted == ["board only", "four fields", "four fields ending in ep", "EPD opcodes", "trailing newline"]


@pytest.mark.parametrize(
    ("fen", "reason"),
    [
        (None, "NULL"),
        (7, "not text"),
        ("", "empty"),
        ("k" * 10_001, "longer than 10,000"),
        ("4k3/8/8/8/8/8/4K3 w - - 0 1", "8 ranks"),
        ("4k4/8/8/8/8/8/7/4K3 w - - 0 1", "8 squares"),
        ("4k3/8/8/8/8/8/8/4♔3 w - - 0 1", "a character"),
        ("8/8/8/8/8/8/8/4K3 w - - 0 1", "one king"),
        ("P3k3/8/8/8/8/8/8/4K3 w - - 0 1", "first or last rank"),
        ("4k3/8/8/8/8/8/8/4K3 w K - 0 1", "rook is missing"),
        ("4k3/8/8/8/8/8/8/4K3 w - e6 0 1", "no pawn"),
        ("4k3/4Q3/8/8/8/8/8/4K3 w - - 0 1", "in check"),
        (f"{BOARD} x KQkq - 0 1", "side to move"),
        (f"{BOARD} w KQkq - -1 1", "move counter"),
        (f"{BOARD} w KQkq - 0 1 x", "after the sixth field"),
    ],
)
def test_an_invalid_fen_gets_its_reason_and_leaves_its_neighbours_alone(fen, reason):
    boards, problems = parse_fens([FENS[4], fen, FENS[5]])
    assert list(problems) == [1]
    assert reason in problems[1]
    assert boards.clock[[0, 2]].tolist() == [9, 12]


def test_epd_counters_and_quoted_operands_are_read():
    line = f'{BOARD} w KQkq -; bm e4 d4; c0 "a; b"; hmvc 7; fmvn 12;'
    assert split_operations(line) == (f"{BOARD} w KQkq - 7 12", {"bm": "e4 d4", "c0": "a; b"})
    assert input_planes(line)[0, 109, 0, 0] == 7


@settings(max_examples=20)
@given(st.integers())
def test_what_is_accepted_is_what_python_chess_reads_and_finds_valid(seed):
    rng = random.Random(seed)
    fens = [mutated_fen(rng) for _ in range(60)]
    boards, problems = parse_fens(fens)
    for place, fen in enumerate(fens):
        if place in problems:
            assert not is_plainly_valid(fen), (fen, problems[place])
            continue
        placement, rest = split_operations(fen)[0].split(" ", 1)
        side, castling, rest = rest.split(" ", 2)
        twin = chess.Board(f"{with_runs_joined(placement)} {side} {''.join(sorted(castling))} {rest}", chess960=True)
        assert not twin.status() & ~UNCHECKED, fen
        masks = [[twin.pieces_mask(kind, side) for kind in chess.PIECE_TYPES] for side in chess.COLORS]
        assert boards.pieces[..., place].tolist() == masks
        assert (boards.castling[place], boards.clock[place]) == (twin.castling_rights, twin.halfmove_clock)
        assert boards.black_to_move[place] != twin.turn
        assert boards.en_passant[place] == (0 if twin.ep_square is None else 1 << twin.ep_square)


def is_plainly_valid(fen):
    try:
        board = chess.Board(fen, chess960=True)
    except ValueError:
        return False
    return (
        board.is_valid() and board.fen(en_passant="fen") == fen and board.halfmove_clock < 10**6 > board.fullmove_number
    )


def with_runs_joined(placement):
    """We take "44" for eight empty squares, as lc0 does; python-chess does not."""
    for run in range(2, 9):
        placement = placement.replace(str(run), "1" * run)
    for run in range(8, 1, -1):
        placement = placement.replace("1" * run, str(run))
    return placement
