import datetime
import subprocess

import h5py
import numpy as np
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import zarr

import tensormill
from needs import program

COUNT = 50


def row(n):
    return {
        "n": n,
        "maybe": None if n == 3 else n / 2,
        "text": f"ἄλφα {n}",
        "a/b": n % 2 == 0,
        "day": datetime.date(2020, 1, 1 + n % 28),
        "raw": bytes(range(n % 5)),
        "image": np.full((2, 3), n, np.uint8),
        "trace": np.arange(2 * (n % 4), dtype=np.float32).reshape(-1, 2) + n,
    }


ROWS = [row(n) for n in range(COUNT)]
EXPECTED = {
    "n": np.arange(COUNT),
    "maybe": np.where(np.arange(COUNT) == 3, np.nan, np.arange(COUNT) / 2),
    "maybe_missing": np.arange(COUNT) == 3,
    "text": [one["text"] for one in ROWS],
    "a/b": np.arange(COUNT) % 2 == 0,
    "day": [str(one["day"]) for one in ROWS],
    "raw": list(b"".join(one["raw"] for one in ROWS)),
    "raw_lengths": np.arange(COUNT) % 5,
    "image": np.stack([one["image"] for one in ROWS]),
    "trace": np.concatenate([one["trace"] for one in ROWS]),
    "trace_lengths": np.arange(COUNT) % 4,
}


@pytest.fixture(scope="module")
def out(client, tmp_path_factory):
    class Kinds(tensormill.Pipeline):
        def items(self):
            return [tensormill.Item(f"{n:02}", n) for n in range(COUNT)]

        def process(self, item):
            return ROWS[item.value]

    folder = tmp_path_factory.mktemp("exports")
    tensormill.build(Kinds, folder, client, limit=20, export="none")
    tensormill.build(Kinds, folder, client, export="npz,hdf5,parquet,zarr")
    return folder


def assert_expected(arrays):
    assert sorted(arrays) == sorted(EXPECTED)
    for name, expected in EXPECTED.items():
        np.testing.assert_array_equal(arrays[name], expected, name)


def test_numpy_reads_the_npz(out):
    with np.load(out / "data.npz") as arrays:
        assert_expected(dict(arrays))
        assert (arrays["image"].dtype, arrays["trace"].dtype) == (np.uint8, np.float32)


def test_h5py_reads_the_hdf5(out):
    with h5py.File(out / "data.h5") as file:
        assert file["image"].compression == "gzip"
        found = {name: one.asstr()[:] if one.dtype == object else one[:] for name, one in file.items()}
    assert_expected({name.replace("%2F", "/"): array for name, array in found.items()})


def test_h5dump_reads_the_hdf5(out):
    dump = subprocess.check_output([program("h5dump"), "-d", "n", out / "data.h5"], text=True)
    assert "(0): 0, 1, 2, 3," in dump


def test_zarr_reads_the_group(out):
    group = zarr.open_group(out / "data.zarr", mode="r")
    assert_expected({name.replace("%2F", "/"): array[:].tolist() for name, array in group.arrays()})


def test_pyarrow_reads_the_table(out):
    listed = [{name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in one.items()} for one in ROWS]
    assert pq.read_table(out / "data.parquet").to_pylist() == listed


def test_the_parts_are_plain_parquet_and_zarr_with_exactly_the_live_rows(out):
    table = pyarrow.dataset.dataset(out / "dataset/rows").to_table()
    assert table["n"].to_pylist() == list(range(COUNT))
    groups = [zarr.open(path, mode="r") for path in sorted((out / "dataset/arrays").iterdir())]
    np.testing.assert_array_equal(np.concatenate([group["image"][:] for group in groups]), EXPECTED["image"])
    traces = [group["trace"][:].reshape(-1, 2) for group in groups]
    np.testing.assert_array_equal(np.concatenate(traces), EXPECTED["trace"])
