import multiprocessing
import pickle
import shutil

import dask.array
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensormill
from tensormill import Refused

PLACES = st.integers(-180, 179)
INDICES = st.slices(180) | st.lists(PLACES, max_size=200) | st.lists(st.booleans(), min_size=180, max_size=180)


def test_an_int_gives_the_row_that_was_built(dataset, rows):
    assert len(dataset) == len(rows)
    for got, row in zip(dataset, rows, strict=True):
        np.testing.assert_equal(got, row)
    np.testing.assert_equal(dataset[np.int32(-1)], rows[-1])


@settings(max_examples=30)
@given(INDICES)
def test_any_index_picks_the_rows_that_numpy_would(assorted_dir, rows, index):
    batch = tensormill.open_dataset(assorted_dir)[index]
    wanted = [rows[n] for n in np.arange(len(rows))[index]]
    for name in ("n", "host", "label", "even", "raw", "ids", "tags", "day"):
        assert batch[name].tolist() == [row[name] for row in wanted]
    for name in ("image", "frames", "tokens"):
        np.testing.assert_equal(list(batch[name]), [row[name] for row in wanted])
    np.testing.assert_equal(batch["score"], np.array([row["score"] for row in wanted], float))
    assert (batch["image"].shape, batch["image"].dtype) == ((len(wanted), 3, 4, 5), np.uint8)


@pytest.mark.parametrize(
    ("index", "error"),
    [(180, IndexError), ([0, -181], IndexError), ([True], IndexError), (1.5, TypeError), ("n", TypeError)],
)
def test_an_index_that_names_no_rows_raises(dataset, index, error):
    with pytest.raises(error):
        dataset[index]


def test_picked_columns_are_all_that_is_read(assorted_dir, tmp_path):
    shutil.copytree(assorted_dir, tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy/dataset/arrays")
    picked = tensormill.open_dataset(tmp_path / "copy", columns=["n", "__item__"])
    assert picked[7] == {"n": 7, "__item__": "item-2"}
    with pytest.raises(FileNotFoundError, match="A part is gone"):
        picked.pick(["image"])[7]


def test_an_unknown_column_is_refused_with_the_nearest_name(assorted_dir):
    with pytest.raises(Refused, match='did you mean "image"'):
        tensormill.open_dataset(assorted_dir, columns=["images"])


def test_a_shard_that_is_cut_short_is_named(assorted_dir, tmp_path):
    shutil.copytree(assorted_dir, tmp_path / "copy")
    next(tmp_path.glob("copy/dataset/arrays/*/image/c.*")).write_bytes(b"short")
    with pytest.raises(OSError, match=r"image/c.* is cut short"):
        tensormill.open_dataset(tmp_path / "copy")[:]


def test_a_batch_is_the_callers_to_change(dataset, rows):
    batch = dataset[1:3]
    batch["image"][:], batch["n"][:], batch["frames"][0][:] = 0, 0, 0
    np.testing.assert_equal(dataset[1], rows[1])


def test_a_pickle_holds_no_rows_even_after_all_were_read(dataset, rows):
    view = dataset.where(dataset.column("even"))
    view[:]
    pickled = pickle.dumps(view)
    assert len(pickled) < 2000
    np.testing.assert_equal(pickle.loads(pickled)[5], rows[10])


def test_a_pickle_reads_its_own_version_and_is_refused_once_that_is_gone(assorted, build, tmp_path):
    build(assorted[0], limit=2)
    first = pickle.dumps(tensormill.open_dataset(tmp_path / "out"))
    build(assorted[0], limit=3)
    assert pickle.loads(first).column("n").tolist() == list(range(6))
    pickled = pickle.dumps(tensormill.open_dataset(tmp_path / "out"))
    build(assorted[0], limit=4, keep_versions=0)
    with pytest.raises(Refused, match="is gone"):
        pickle.loads(pickled)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_reads_what_its_parent_had_begun_to(dataset, rows):
    next(dataset.batches(2))
    forking = multiprocessing.get_context("fork")
    here, there = forking.Pipe()
    child = forking.Process(target=lambda: there.send(sum(int(b["image"].sum()) for b in dataset.batches(50))))
    child.start()
    assert here.poll(120) and here.recv() == sum(int(row["image"].sum()) for row in rows)
    child.join()


def test_reading_leaves_no_file_open(dataset, assorted_dir):
    dataset[:]
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(assorted_dir))]


def test_text_past_the_memory_bound_reads_the_same(dataset, rows, monkeypatch):
    monkeypatch.setattr("tensormill.training.column_cache._MOST_HELD_BYTES", 0)
    assert dataset.column("host").tolist() == [row["host"] for row in rows]


@pytest.mark.usefixtures("small_chunks")
def test_the_table_has_the_columns_and_any_arrays_that_are_named(dataset, rows):
    columns = [{name: value for name, value in row.items() if not isinstance(value, np.ndarray)} for row in rows]
    assert dataset.table().to_pylist() == columns
    assert dataset.table(["image", "frames"]).to_pylist() == [
        {"image": row["image"].tolist(), "frames": row["frames"].tolist()} for row in rows
    ]


@pytest.mark.usefixtures("small_chunks")
def test_dask_arrays_are_lazy_and_compute_on_a_cluster(dataset, rows, client):
    arrays = dataset.to_dask()
    assert isinstance(arrays["image"], dask.array.Array)
    assert (arrays["image"].shape, arrays["image"].numblocks) == ((180, 3, 4, 5), (8, 1, 1, 1))
    image, frames, label = client.compute([arrays["image"], arrays["frames"], arrays["label"]], sync=True)
    np.testing.assert_equal(image, np.stack([row["image"] for row in rows]))
    np.testing.assert_equal(list(frames), [row["frames"] for row in rows])
    assert label.tolist() == [row["label"] for row in rows]


def test_a_view_of_no_rows_works_throughout(dataset):
    nothing = dataset.where(np.zeros(len(dataset), bool))
    assert (len(nothing), list(nothing.batches(4)), nothing.table().num_rows) == (0, [], 0)
    assert nothing.to_dask()["image"].compute().shape == (0, 3, 4, 5)
    assert [len(side) for side in nothing.split().values()] == [0, 0, 0]
    assert nothing.statistics()["frames"].count.tolist() == [0, 0]
