import random

import chess
import numpy as np
import pytest
from benchmarks import positions_plain as plain
from hypothesis import given, settings
from hypothesis import strategies as st

from made.positions import FENS, as_planes, boards_of, random_game
from needs import shared
from tensormill.positions import heuristic_values, input_planes, policy_index, policy_moves


@pytest.fixture(scope="module")
def golden():
    return dict(np.load(shared("positions", "golden_lc0.npz")))


def test_planes_equal_lc0s(golden):
    assert np.array_equal(input_planes(golden["fen"].tolist()), as_planes(golden["masks"], golden["values"]))


@pytest.mark.parametrize("input_format", [2, 3, 4, 5, 132, 133])
def test_planes_equal_lc0s_in_the_other_formats(golden, input_format):
    others = np.load(shared("positions", "golden_planes_other_formats.npz"))
    rows, masks, values = (others[f"{name}_{input_format}"] for name in ("rows", "masks", "values"))
    assert np.array_equal(input_planes(golden["fen"][rows].tolist(), input_format), as_planes(masks, values))


def test_heuristics_equal_their_goldens(golden):
    expected = np.load(shared("positions", "golden_heuristics.npz"))
    found = heuristic_values(golden["fen"].tolist())
    assert list(found) == expected["names"].tolist()
    assert np.array_equal(np.stack(list(found.values()), axis=1), expected["values"])


def test_legal_moves_have_lc0s_policy_indices(golden):
    for row in range(0, 500, 7):
        legal = slice(*golden["legal_offsets"][row : row + 2])
        board, moves = chess.Board(golden["fen"][row], chess960=True), policy_moves(str(golden["fen"][row]))
        assert {moves[index] for index in golden["legal_index"][legal]} == {move.uci() for move in board.legal_moves}


@settings(max_examples=15)
@given(st.integers())
def test_heuristics_and_planes_agree_with_python_chess(seed):
    boards = list(boards_of(random_game(random.Random(seed), plies=200)))[::3]
    fens = [board.fen(en_passant="fen") for board in boards]
    found = heuristic_values(fens)
    assert [{name: found[name][row] for name in found} for row in range(len(fens))] == list(
        map(plain.heuristics, boards)
    )
    assert np.array_equal(input_planes(fens), np.stack(list(map(plain.planes, boards))))


def test_history_fill_decides_which_slots_are_made_up():
    def used(fen, fill):
        return input_planes(fen, history_fill=fill)[0, :104].reshape(8, -1).any(axis=1).sum()

    assert [used(FENS[0], fill) for fill in ("fen_only", "always", "no")] == [1, 8, 1]
    assert [used(FENS[1], fill) for fill in ("fen_only", "always", "no")] == [8, 8, 2]


def test_policy_indices_follow_the_side_to_move_and_the_transform():
    assert (len(policy_moves()), policy_moves()[0], policy_moves()[-1]) == (1858, "a1b1", "h7h8b")
    assert policy_index("e7e5", FENS[1]) == policy_index("e2e4", FENS[0]) == policy_moves().index("e2e4")
    assert policy_index("e1g1", "4k3/8/8/8/8/8/8/4K2R w K - 0 1") == policy_moves().index("e1h1")
    assert policy_index("a7a8n", "4k3/P7/8/8/8/8/8/4K3 w - - 0 1") == policy_moves().index("a7a8")
    assert policy_index("b2b8", "8/8/8/3k4/8/8/1R6/1K6 w", input_format=3) == policy_moves().index("g2g8")


def test_the_python_functions_raise_on_an_invalid_fen():
    for function in (input_planes, heuristic_values, policy_moves):
        with pytest.raises(ValueError, match="one king"):
            function("8/8/8/8/8/8/8/8 w - - 0 1")
