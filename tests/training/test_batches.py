import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensormill
from tensormill import Refused
from tensormill.training.batches import read_ahead


def numbers(dataset, *arguments, **keywords):
    return [batch["n"].tolist() for batch in dataset.pick(["n"]).batches(*arguments, **keywords)]


def test_each_epoch_holds_each_row_once_in_an_order_of_its_own(dataset):
    steps = numbers(dataset, 50, epochs=2)
    first, second = (list(itertools.chain(*epoch)) for epoch in (steps[:4], steps[4:]))
    assert [len(step) for step in steps] == [50, 50, 50, 30] * 2
    assert sorted(first) == sorted(second) == list(range(180))
    assert len({tuple(first), tuple(second), tuple(range(180))}) == 3
    assert steps[0] != numbers(dataset, 50, seed=1)[0]


def test_the_order_of_a_seed_never_changes(dataset):
    assert numbers(dataset, 6, seed=7)[0] == [128, 20, 5, 147, 174, 41]


@given(st.integers(8, 200), st.integers(1, 8), st.integers(0, 30), st.booleans())
def test_a_saved_step_resumes_with_the_same_rows_on_any_world_size(assorted_dir, size, world_size, step, drop_last):
    dataset = tensormill.open_dataset(assorted_dir)
    alone = numbers(dataset, size, 3, epochs=3, drop_last=drop_last)
    shares = [
        numbers(dataset, size, 3, rank, world_size, step=step, epochs=3, drop_last=drop_last, prefetch=0)
        for rank in range(world_size)
    ]
    together = [sorted(itertools.chain(*ranks)) for ranks in zip(*shares, strict=True)]
    assert together == [sorted(rows) for rows in alone[step:]]


def test_a_far_step_of_an_endless_run_is_reached_at_once(dataset):
    batch = next(dataset.batches(90, step=2 * 10**12 + 1, epochs=None, shuffle=False))
    assert batch["n"].tolist() == list(range(90, 180))


def test_ragged_arrays_and_lists_are_padded_with_zeros_beside_their_lengths(dataset, rows):
    batch = next(dataset.batches(5, shuffle=False))
    assert batch["frames"].shape == (5, 4, 2)
    assert batch["frames_length"].tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_equal(batch["frames"][2], np.pad(rows[2]["frames"], [(0, 2), (0, 0)]))
    assert (batch["ids"][2].tolist(), batch["ids_length"].tolist()) == ([0, 1, 0], [0, 1, 2, 3, 0])


def test_an_error_while_reading_ahead_is_raised_in_its_turn():
    results = read_ahead(lambda n: 6 // n, iter([3, 2, 0, 1]), 4)
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"rank": 2, "world_size": 2}, "rank 2 is outside"),
        ({"world_size": 9}, "some would get no row"),
        ({"step": -1}, "step must be"),
        ({"seed": 0.5}, "seed must be"),
    ],
)
def test_bad_arguments_are_refused_before_the_first_batch(dataset, keywords, message):
    with pytest.raises(Refused, match=message):
        dataset.batches(**{"batch_size": 8} | keywords)
