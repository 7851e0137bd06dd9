import functools
import multiprocessing
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tensormill import Refused
from tensormill.media import CachedLazyColumn, get_default_lazy_cache_dir, resolve_lazy_cache_dir

NUMBERS = list(range(1, 41))


class Decoder:
    def __init__(self, scale=1):
        self.scale, self.calls = scale, 0

    def __call__(self, path):
        self.calls += 1
        return np.full(1000, int(Path(path).read_text()) * self.scale)


@pytest.fixture
def paths(tmp_path):
    for number in NUMBERS:
        (tmp_path / f"{number}.txt").write_text(str(number))
    return [str(tmp_path / f"{number}.txt") for number in NUMBERS]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "new" / "cache"


@pytest.fixture
def opened(paths, cache):
    def open_column(decoder=None, paths=paths, shape=(1000,), **options):
        return CachedLazyColumn(paths, decoder or Decoder(), cache, shape, **{"max_workers": 1} | options)

    return open_column


def is_done(cache):
    return os.path.exists(f"{cache}.done")


def values(samples):
    assert (samples == samples[:, :1]).all()
    return samples[:, 0].tolist()


def test_a_complete_cache_is_a_npy_file_and_decodes_nothing(opened, cache):
    column = opened()
    column[1:]
    assert not column.is_fully_cached() and not is_done(cache)
    column[0]
    assert column.is_fully_cached() and is_done(cache)
    assert values(np.load(cache)) == NUMBERS and np.load(cache).dtype == np.float32
    again = opened(decoder := Decoder())
    assert again.is_fully_cached() and values(again[:]) == NUMBERS and decoder.calls == 0


def test_a_partial_cache_resumes(opened):
    opened(decoder := Decoder())[:15]
    assert values(opened(decoder)[:]) == NUMBERS
    assert decoder.calls == 40


def test_a_functions_log_of_its_calls_is_no_change_to_it(opened):
    calls = []

    def decode(path):
        calls.append(path)
        return np.ones(1000)

    opened(decode)[:15]
    opened(decode)[:]
    assert len(calls) == 40


def fill(open_column, rows, together):
    together.wait()
    column = open_column()
    assert [column[row][0] for row in rows] == [NUMBERS[row] for row in rows]
    together.wait()
    assert values(open_column()[:]) == NUMBERS


def test_processes_fill_one_cache_together(opened, cache):
    context = multiprocessing.get_context("fork")
    together = context.Barrier(3, timeout=120)
    shares = [range(25), range(39, 14, -1), range(10, 30)]
    processes = [context.Process(target=fill, args=(opened, rows, together)) for rows in shares]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert is_done(cache) and values(np.load(cache)) == NUMBERS


def test_a_second_process_keeps_what_the_first_has_decoded(opened, cache):
    first = opened(decoder := Decoder())
    first[:20]
    second = multiprocessing.get_context("fork").Process(target=lambda: opened()[20:39])
    second.start()
    second.join()
    assert not is_done(cache)
    assert values(first[:]) == NUMBERS and decoder.calls == 21 and is_done(cache)


def test_columns_with_different_decoders_on_one_path_each_read_their_own(opened, cache):
    first = opened()
    first[:20]
    second = opened(Decoder(2))
    second[:20]
    assert values(first[:]) == NUMBERS and not is_done(cache)
    assert values(second[:]) == [2 * number for number in NUMBERS] == values(np.load(cache))


@pytest.mark.parametrize("reopen", [False, True])
def test_a_changed_file_is_decoded_again_alone_even_with_its_old_size_and_mtime(opened, paths, cache, reopen):
    column = opened(decoder := Decoder())
    column[:]
    before = os.stat(paths[2])
    while os.stat(paths[2]).st_ctime_ns == before.st_ctime_ns:  # the file system's clock is coarse
        Path(paths[2]).write_text("9")
        os.utime(paths[2], ns=(before.st_atime_ns, before.st_mtime_ns))
    if reopen:
        column = opened(decoder)
        assert not is_done(cache) and not column.is_fully_cached()
    assert values(column[:])[:4] == [1, 2, 9, 4]
    assert decoder.calls == 41 and is_done(cache)


def test_a_deleted_file_is_not_served(opened, paths, cache):
    column = opened()
    column[:]
    os.remove(paths[0])
    with pytest.raises(FileNotFoundError):
        column[0]
    assert not is_done(cache)


def test_another_order_decoder_dtype_or_shape_gives_its_own_values(opened, paths):
    opened()[:]
    assert values(opened(paths=paths[::-1])[:]) == NUMBERS[::-1]
    opened()[:]
    assert values(opened(Decoder(3))[:2]) == [3, 6]
    opened()[:]
    assert values(opened(dtype=np.int32)[:]) == NUMBERS
    with pytest.raises(ValueError, match="sample_shape"):
        opened(shape=(10, 100), dtype=np.int32)[0]


def test_a_change_to_a_decoders_code_argument_or_setting_is_noticed(opened):
    setting = {"value": 3}

    def from_setting(path):
        return np.full(1000, setting["value"])

    decoders = [lambda path: np.ones(1000), lambda path: np.ones(1000) * 2, from_setting]
    assert [opened(decoder)[0][0] for decoder in decoders] == [1, 2, 3]
    setting["value"] = 4
    assert opened(from_setting)[0][0] == 4
    assert [opened(functools.partial(lambda n, path: np.full(1000, n), n))[0][0] for n in (5, 6)] == [5, 6]


def test_changed_bytes_are_noticed(opened):
    assert [opened(lambda data: np.full(1000, data[1]), [bytes([0, n])])[0][0] for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    ("returned", "complaint"),
    [
        (7, "sample_shape"),
        (np.ones((1, 1000), np.uint8), "sample_shape"),
        (np.full(1000, 0.9), "0.9 does not fit"),
        (np.full(1000, 256), "256 does not fit"),
        (np.full(1000, -1), "-1 does not fit"),
        (np.full(1000, np.nan), "nan does not fit"),
    ],
)
def test_a_wrong_shape_or_type_is_an_error_and_is_not_kept(opened, returned, complaint):
    column = opened(lambda path: returned, dtype=np.uint8)
    for _ in range(2):
        with pytest.raises(ValueError, match=complaint):
            column[0]


def test_floats_may_be_rounded_but_not_overflow(opened):
    assert opened(lambda path: np.full(1000, 0.1))[0][0] == np.float32(0.1)
    with pytest.raises(ValueError, match="does not fit"):
        opened(lambda path: np.full(1000, 1e300))[0]


def test_a_filled_row_is_not_kept_and_is_read_once_mended(opened, paths, cache):
    Path(paths[1]).write_text("broken")
    column = opened(on_error="fill")
    assert values(column[:])[:3] == [1, 0, 3] and list(column.failures) == [1]
    assert not column.is_fully_cached() and not is_done(cache)
    Path(paths[1]).write_text("2")
    assert values(column[:]) == NUMBERS and not column.failures and is_done(cache)


def zero_the_end(path):
    with open(path, "r+b") as file:
        file.seek(-6000, os.SEEK_END)
        file.write(bytes(6000))
    os.utime(path, ns=(0, 0))


@pytest.mark.parametrize(
    "damage",
    [os.remove, zero_the_end, lambda path: os.truncate(path, 500), lambda path: os.remove(f"{path}.rows")],
)
def test_a_damaged_cache_is_not_served(opened, cache, damage):
    opened()[:]
    damage(cache)
    column = opened()
    assert not is_done(cache) and values(column[:]) == NUMBERS == values(np.load(cache))


def test_a_column_outlives_its_caches_folder(opened, cache):
    column = opened()
    column[:5]
    shutil.rmtree(cache.parent)
    assert values(column[:]) == NUMBERS and not is_done(cache)


def test_the_default_folder_follows_the_environment(tmp_path, monkeypatch):
    monkeypatch.delenv("TENSORMILL_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert get_default_lazy_cache_dir() == tmp_path / "xdg" / "tensormill"
    monkeypatch.setenv("TENSORMILL_CACHE", str(tmp_path / "own"))
    assert resolve_lazy_cache_dir(None, "photo") == tmp_path / "own" / "photo"
    assert (tmp_path / "own" / "photo").is_dir()


@pytest.mark.parametrize("name", ["../up", "a/../../up", "..", ".", "", "{}/elsewhere"])
def test_a_feature_name_cannot_leave_the_cache(tmp_path, name):
    with pytest.raises(Refused, match="inside the cache"):
        resolve_lazy_cache_dir(tmp_path / "root", name.format(tmp_path))
    assert not list(tmp_path.iterdir())
