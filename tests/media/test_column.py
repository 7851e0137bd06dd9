import functools
import multiprocessing
import os
import pickle
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tensormill import Refused, media
from tensormill.media import CachedLazyColumn, LazyColumn
from tensormill.media.columns import threads

PATHS = [f"file-{row}" for row in range(7)]
EXPECTED = np.arange(42, dtype=np.float32).reshape(7, 2, 3)


def decode(path):
    return EXPECTED[int(path[5:])]


def decode_but_not_3(path):
    if path == "file-3":
        raise OSError("no good")
    return decode(path)


@pytest.fixture(params=["lazy", "cached"])
def column_of(request, tmp_path):
    def make(decode_fn=decode, paths=PATHS, **options):
        if request.param == "lazy":
            return LazyColumn(paths, decode_fn, **options)
        return CachedLazyColumn(paths, decode_fn, tmp_path / "cache.npy", (2, 3), **options)

    return make


ints = st.integers(-9, 8)
indexes = st.one_of(
    ints,
    ints.map(np.array),
    ints.map(np.int8),
    st.slices(10),
    st.lists(ints, max_size=9),
    st.lists(ints, max_size=9).map(lambda rows: (np.array(rows, int),)),
    arrays.arrays(np.int16, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0), elements=ints),
    arrays.arrays(np.uint64, 3, elements=st.integers(0, 8)),
    st.lists(st.booleans(), min_size=6, max_size=8),
    arrays.arrays(bool, st.integers(6, 8)),
    st.sampled_from([..., 1.0, [0.5], "a", range(3), np.array([], float), True, None]),
)


@given(st.lists(indexes, min_size=1, max_size=6))
def test_indexing_agrees_with_numpy(tmp_path_factory, indexes):
    cached = CachedLazyColumn(PATHS, decode, tmp_path_factory.mktemp("cache") / "c.npy", (2, 3))
    for column in (LazyColumn(PATHS, decode), cached):
        for index in indexes:
            try:
                expected = EXPECTED[index]
            except IndexError:
                with pytest.raises(IndexError):
                    column[index]
            else:
                np.testing.assert_array_equal(column[index], expected, strict=True)


def test_columns_look_like_ludwigs(column_of):
    column = column_of()
    assert (len(column), column.shape, column.dtype) == (7, (7,), object)
    assert media.is_lazy_column(column) and not media.is_lazy_column(EXPECTED)
    assert media.is_cached_lazy_column(column) == isinstance(column, CachedLazyColumn)


def test_empty_index_and_boolean_list_work_when_cold_and_a_short_mask_does_not(column_of):
    assert column_of()[[]].shape == (0, 2, 3)
    assert np.array_equal(column_of()[[True, False] * 3 + [True]], EXPECTED[::2])
    with pytest.raises(IndexError):
        column_of()[np.ones(6, bool)]
    assert len(column_of(paths=[])[:]) == 0


def test_only_the_rows_asked_for_are_decoded_and_a_repeated_one_once(column_of):
    calls = []
    column = column_of(lambda path: calls.append(path) or decode(path))
    assert np.array_equal(column[[4, 4, 1, -3]], EXPECTED[[4, 4, 1, 4]])
    assert sorted(calls) == ["file-1", "file-4"]


def test_writing_to_a_batch_changes_no_later_one(column_of):
    column = column_of()
    for index in (2, 2, [2], slice(None)):
        column[index][...] = -1
    assert np.array_equal(column[:], np.arange(42).reshape(7, 2, 3))


@pytest.mark.parametrize(
    "paths", [["é", Path("a/b"), b"\x89PNG\0", None, "\udcff"], np.array(["a", "bc"]), pa.array([b"a", b""])]
)
def test_paths_reach_the_decoder_as_they_were_given(paths):
    seen = []
    LazyColumn(paths, lambda path: seen.append(path) or 0, 1)[:]
    assert seen == (paths if isinstance(paths, list) else paths.tolist())


def test_columns_pickle_even_with_a_lambda(column_of):
    column = column_of(lambda path: EXPECTED[int(path[5:])] * 2)
    column[0]
    assert np.array_equal(pickle.loads(pickle.dumps(column))[:], EXPECTED * 2)


def test_columns_work_in_dask_tasks_with_one_thread_each(column_of, client):
    column = column_of(lambda path: np.full((2, 3), threads.own_cores() * int(path[5:])))
    assert client.submit(column.__getitem__, [5, 2]).result()[:, 0, 0].tolist() == [5, 2]


def test_repr_takes_a_partial(column_of):
    assert "7 rows, decode_fn=functools.partial(" in repr(column_of(functools.partial(decode)))


def test_samples_of_different_shapes_are_read_singly_but_not_stacked():
    column = LazyColumn(PATHS, lambda path: np.zeros(int(path[5:])))
    assert [len(sample) for sample in column.__getitems__([4, 2])] == [4, 2]
    with pytest.raises(ValueError, match=r"row 2 \(file-2\) has the shape \(2,\), but row 4"):
        column[[4, 2]]


def test_a_decoder_that_returns_no_numbers_is_an_error(column_of):
    with pytest.raises(ValueError, match="returned None"):
        column_of(lambda path: None)[0]


def test_an_error_keeps_its_type_and_names_its_row(column_of):
    with pytest.raises(OSError, match="no good") as raised:
        column_of(decode_but_not_3, max_workers=3)[:]
    assert raised.value.__notes__ == ["while decoding row 3 (file-3)"]


def test_filled_rows_are_recorded_and_logged(column_of, caplog):
    caplog.set_level("WARNING")
    column = column_of(decode_but_not_3, on_error="fill", fill_value=-1)
    assert np.array_equal(column[3], np.full((2, 3), -1))
    assert column[2:5][:, 0, 0].tolist() == [12, -1, 24]
    assert column.failures == {3: "OSError: no good"}
    assert caplog.messages == ["row 3 (file-3) is filled: OSError: no good"]


def test_batches_give_each_row_once_beside_its_number(column_of):
    batches = list(column_of().batches(3, shuffle=True, seed=1))
    order = np.concatenate([rows for rows, _ in batches])
    assert sorted(order) == list(range(7)) != order.tolist()
    assert np.array_equal(np.concatenate([samples for _, samples in batches]), EXPECTED[order])


@pytest.mark.parametrize("prefetch", [0, 2])
def test_an_error_while_prefetching_is_raised_in_its_turn(column_of, prefetch):
    batches = column_of(decode_but_not_3).batches(2, prefetch=prefetch)
    assert next(batches)[0].tolist() == [0, 1]
    with pytest.raises(OSError, match="no good"):
        next(batches)


def test_a_decoders_own_stop_iteration_or_index_error_does_not_end_an_epoch(column_of):
    with pytest.raises(RuntimeError):
        list(column_of(lambda path: next(iter(()))).batches(2, prefetch=0))
    with pytest.raises(IndexError):
        list(column_of(lambda path: [][0]))


def test_batches_share_one_pool_of_no_more_threads_than_asked_for():
    together, seen = threading.Barrier(3, timeout=120), set()

    def meet(path):
        seen.add(threading.current_thread())
        return together.wait()

    column = LazyColumn(PATHS[:6], meet, max_workers=3)
    for _ in range(5):
        column[:]
    assert len(seen) == 3


def test_a_decoder_with_threads_of_its_own_is_given_no_more(monkeypatch):
    monkeypatch.setattr(threads, "own_cores", lambda: 4)
    clocks = {"perf_counter": 0.0, "process_time": 0.0, "thread_time": 0.0}
    fake = type("Clocks", (), {name: staticmethod(functools.partial(clocks.get, name)) for name in clocks})
    monkeypatch.setattr(threads, "time", fake)
    seen = set()

    def busy_on_four_cores(path):
        seen.add(threading.current_thread())
        for name, seconds in zip(clocks, (1, 4, 1), strict=True):
            clocks[name] += seconds
        time.sleep(0.002)
        return 0

    LazyColumn(PATHS, busy_on_four_cores)[:]
    assert seen == {threading.current_thread()}


def test_training_ranks_share_the_cores(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda pid: 16)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert threads.own_cores() == 4


def test_threads_still_run_after_a_fork():
    together = threading.Barrier(2, timeout=120)
    column = LazyColumn(PATHS[:2], lambda path: together.wait(), max_workers=2)
    column[:]
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(int(column[:].sum()) - 1))
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("options", [{"on_error": "skip"}, {"max_workers": 0}])
def test_bad_options_are_refused(column_of, options):
    with pytest.raises(Refused, match=next(iter(options))):
        column_of(**options)
