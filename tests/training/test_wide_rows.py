"""Nested values, arrays of any shape and optional arrays are stored, read back equal, and exported."""

import datetime as dt
import json
import logging
from dataclasses import replace

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import tensormill
from scripted import scripted_build
from tensormill import Field
from tensormill.core.worker.row_buffer import RowBuffer
from tensormill.dataset import shards
from tensormill.dataset.digest import row_hashes
from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.parts import write_part
from tensormill.dataset.rows import concatenate
from tensormill.dataset.stored import StoredDataset
from tensormill.export import columns, parquet
from tensormill.export.arrays import arrays_of
from tensormill.export.npz import write_npz
from tensormill.export.sizes import estimate_export
from tensormill.report.page import write_report
from tensormill.store.folder import Folder
from tensormill.training.dataset import Dataset

FINE = np.datetime64("2026-01-01T00:00:00.123456789")
LONG = "я" * 49


def row(n):
    rng = np.random.default_rng(n)
    return {
        "score": n / 2 if n else 0,
        "meta": None
        if n == 4
        else {"id": n, "at": FINE if n % 2 else dt.datetime(2026, 1, 1), "more": {"tags": ["a"] * n}},
        "words": [{"text": f"é{k}", "start": k / 4} for k in range(n % 3)],
        "empty": {},
        "mel": rng.random((80, 3 + n), np.float32),
        "image": rng.integers(0, 255, (9 + n % 4, 20 - n, 3), np.uint8),
        "boxes": None if n % 3 == 1 else np.full((n % 4, 4), n, np.int16),
        "mask": np.ones((2, n), bool) if n > 8 else None,
        "time": FINE,
        LONG: np.arange(2),
    }


ROWS = [row(n) for n in range(12)]
ARRAYS = ["mel", "image", "boxes", "mask"]


class Wide(tensormill.Pipeline):
    def items(self):
        yield tensormill.Item("all", 0)

    def process(self, item):
        return ROWS


def in_parts(built, path, rows, size):
    """A dataset of these rows, in parts of a set size, under a manifest that a real build wrote."""
    store, buffer = Folder(path), RowBuffer(None, hidden=["__group__"])
    buffer.add_rows(rows)
    schema, pieces = buffer.finish()
    whole, starts = concatenate(pieces), range(0, len(rows), size)
    pieces = [whole.slice(start, min(start + size, len(rows))) for start in starts]
    parts = [write_part(store, f"{n}-1-a", schema, [one], pa.array(["a"] * one.count)) for n, one in enumerate(pieces)]
    manifest = tensormill.open_dataset(built).stored.manifest
    return StoredDataset(store, replace(manifest, schema=schema, parts=parts, rows=len(rows)))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("wide") / "out"
    assert scripted_build(Wide, out, None, export=["npz", "hdf5", "zarr", "parquet"]).rows == len(ROWS)
    return out


@pytest.fixture(scope="module", params=["one part", "parts of two rows"])
def dataset(request, built, tmp_path_factory):
    if request.param == "one part":
        return tensormill.open_dataset(built)
    return Dataset(in_parts(built, tmp_path_factory.mktemp("parts"), ROWS, 2))


def listed(value):
    return value.tolist() if isinstance(value, np.ndarray) else value


def test_rows_and_slices_read_back_equal(dataset):
    assert [str(dataset.schema[name]) for name in ARRAYS] == [
        "float32[*, *]",
        "uint8[*, *, 3]",
        "int16[*, 4]",
        "bool[*, *]",
    ]
    np.testing.assert_equal(list(dataset), ROWS)
    np.testing.assert_equal(dataset[-2], ROWS[-2])
    batch = dataset[[7, 0, 4]]
    for name in [*ARRAYS, "meta", "words"]:
        np.testing.assert_equal(list(batch[name]), [ROWS[n][name] for n in (7, 0, 4)])
    assert all(len(values) == 0 for values in dataset[:0].values())


def test_batches_are_padded_in_every_axis_that_varies(dataset):
    first, *_ = batches = list(dataset.batches(4, shuffle=False))
    assert all(batch.keys() == first.keys() for batch in batches)
    assert (first["mel"].shape, first["image"].shape) == ((4, 80, 6), (4, 12, 20, 3))
    for n, (height, width, _) in enumerate(first["image_shape"]):
        np.testing.assert_equal(first["image"][n, :height, :width], ROWS[n]["image"])
        assert first["image"][n].sum() == ROWS[n]["image"].sum()
    assert first["boxes_missing"].tolist() == [False, True, False, False]
    assert first["boxes_length"].tolist() == [0, 0, 2, 3]
    assert first["mask_missing"].all()


def test_a_data_loader_collates_every_field(dataset):
    rows = dataset.__getitems__([9, 2, 4])
    for name in rows[0]:
        assert len({(type(one[name]), np.shape(one[name])) for one in rows}) == 1
        assert isinstance(rows[0][name], str | np.ndarray | np.generic)
    assert json.loads(rows[1]["words"]) == ROWS[2]["words"]


def test_tables_and_statistics_hold_the_same_values(dataset):
    table = dataset.table([*ARRAYS, "words", "empty", "meta"])
    for name in [*ARRAYS, "words", "empty"]:
        assert table[name].to_pylist() == [listed(one[name]) for one in ROWS]
    assert table["meta"].combine_chunks().equals(dataset.stored.read(0, 12, ["meta"]).columns["meta"])
    found = dataset.statistics(axes={"mel": 0, "image": 2}, client="synchronous")
    np.testing.assert_allclose(found["mel"].mean, np.hstack([one["mel"] for one in ROWS]).mean(1), rtol=1e-5)
    np.testing.assert_allclose(found["image"].std, np.vstack([one["image"].reshape(-1, 3) for one in ROWS]).std(0))
    assert (found["boxes"].max.tolist(), found["meta"].count) == ([11] * 4, 11)
    with pytest.raises(tensormill.Refused, match="axis 1 cannot hold its channels"):
        dataset.statistics(axes={"mel": 1})


def test_dask_arrays_and_the_report_take_every_field(built):
    arrays = tensormill.open_dataset(built).to_dask()
    for name in [*ARRAYS, "meta"]:
        np.testing.assert_equal(list(arrays[name].compute(scheduler="synchronous")), [one[name] for one in ROWS])
    assert write_report(built).path.read_text().count("<img") >= 12  # A spectrogram and an image for six rows.


@pytest.mark.parametrize(("name", "opener"), [("data.npz", np.load), ("data.h5", h5py.File), ("data.zarr", zarr.open)])
def test_array_exports_give_back_each_row(built, name, opener):
    data = opener(built / name)
    for field in ARRAYS:
        values = np.split(data[field][:], data[f"{field}_lengths"][:].cumsum()[:-1])
        if field != "boxes":
            values = map(np.reshape, values, data[f"{field}_shapes"][:])
        missing = data[f"{field}_missing"][:] if field in ("boxes", "mask") else [False] * len(ROWS)
        found = [None if lacks else one for one, lacks in zip(values, missing, strict=True)]
        np.testing.assert_equal(found, [one[field] for one in ROWS])
    assert list(map(json.loads, data["words"][:])) == [one["words"] for one in ROWS]
    assert json.loads(data["meta"][:][1]) == {"id": 1, "at": str(FINE), "more": {"tags": ["a"]}}


def test_the_parquet_export_gives_back_each_row(built):
    table = pq.read_table(built / "data.parquet")
    for name in [*ARRAYS, "words", "score"]:
        assert table[name].to_pylist() == [listed(one[name]) for one in ROWS]
    assert (table["time"].to_numpy() == FINE).all()


def test_parts_are_plain_zarr_and_parquet(dataset):
    for part in dataset.stored.manifest.parts:
        group = zarr.open_group(f"{dataset.stored.store}/arrays/{part.name}.zarr", mode="r")
        reader = PartReader(dataset.stored.store, dataset.schema, part)
        for name in [*ARRAYS, LONG]:
            np.testing.assert_equal(group[shards.node_name(name)][:].ravel(), reader.mapped(name).ravel())


def test_rows_can_be_taken_in_any_order(dataset):
    rows, order = dataset.stored.read(0, 12), [11, 3, 3, 0, 7]
    assert row_hashes(rows.take(order), dataset.schema).tolist() == row_hashes(rows, dataset.schema)[order].tolist()
    np.testing.assert_equal(list(rows.take(order).arrays["image"]), [ROWS[n]["image"] for n in order])
    assert rows.take([]).count == 0


def test_hidden_fields_are_given_only_by_name(built, tmp_path):
    stored = in_parts(built, tmp_path, [{"n": 1, "__group__": "a"}], 1)
    assert list(stored.schema) == list(Dataset(stored)[0]) == [array.name for array in arrays_of(stored)] == ["n"]
    assert parquet.table_of(stored, 0, 1).column_names == list(stored.read(0, 1).columns) == ["n"]
    assert Dataset(stored).column("__group__").tolist() == ["a"]


@pytest.mark.parametrize("dtype", ["float", "int", "f4", ">i2", "longdouble"])
def test_zarr_opens_an_array_however_its_type_was_spelled(dtype, tmp_path):
    buffer = RowBuffer({"x": Field(dtype, (2,))})
    buffer.add_rows([{"x": [1, 300]}])
    write_part(Folder(tmp_path), "p", *buffer.finish())
    values = zarr.open_array(tmp_path / "arrays/p.zarr/x", mode="r")[:]
    assert (values.view(dtype) if values.dtype.kind == "V" else values).tolist() == [[1, 300]]


def test_arrays_whose_names_differ_in_case_survive_a_file_system_that_ignores_it(tmp_path):
    (tmp_path / "arrays/p.zarr/X").mkdir(parents=True)
    (tmp_path / "arrays/p.zarr/x").symlink_to("X")
    buffer = RowBuffer(None)
    buffer.add_rows([{"X": [1], "x": [2]}])
    schema, pieces = buffer.finish()
    rows = PartReader(Folder(tmp_path), schema, write_part(Folder(tmp_path), "p", schema, pieces)).read(0, 1)
    assert (rows.arrays["X"][0], rows.arrays["x"][0]) == (1, 2)


@pytest.mark.parametrize(("group_bytes", "most_reads"), [(1 << 20, 8), (1000, 8 * 4), (1, 4 + 4 * 50)])
def test_an_export_decodes_neighbouring_columns_together(built, tmp_path, monkeypatch, group_bytes, most_reads):
    stored = in_parts(built, tmp_path, [{f"c{k}": n * k for k in range(50)} for n in range(8)], 2)
    reads, table = [], PartReader.table
    monkeypatch.setattr(PartReader, "table", lambda *given: reads.append(1) or table(*given))
    monkeypatch.setattr(columns, "_GROUP_BYTES", group_bytes)
    write_npz(tmp_path / "data.npz", arrays_of(stored))
    assert len(reads) <= most_reads
    assert all(
        values.tolist() == [n * int(name[1:]) for n in range(8)]
        for name, values in np.load(tmp_path / "data.npz").items()
    )


def test_parquet_row_groups_follow_the_size_of_rows_and_not_the_parts(built, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 1000)
    rows = [{"s": "a"}] * 20 + [{"s": "x" * 400}] * 5 + [{"s": "x" * 2000}]
    for size in (3, 26):
        parquet.write_parquet(tmp_path / f"{size}.parquet", in_parts(built, tmp_path / str(size), rows, size))
    metadata = pq.read_metadata(tmp_path / "3.parquet")
    assert [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)] == [22, 2, 1, 1]
    assert (tmp_path / "3.parquet").read_bytes() == (tmp_path / "26.parquet").read_bytes()


def test_padded_text_in_npz_is_estimated_and_warned_of(built, tmp_path, monkeypatch):
    stored, said = in_parts(built, tmp_path, [{"text": "x" * 5000}] + [{"text": "short"}] * 999, 500), []
    monkeypatch.setattr(logging.getLogger("tensormill"), "warning", said.append)
    write_npz(tmp_path / "data.npz", arrays_of(stored))
    size, warnings = estimate_export("npz", [stored.read(0, 1000)], 1)
    assert size == pytest.approx((tmp_path / "data.npz").stat().st_size, rel=0.001)
    assert said == warnings
    assert 'pads every text in "text"' in said[0]
    assert estimate_export("parquet", [stored.read(0, 1000)], 2) == (pytest.approx(28_000, rel=0.02), [])
