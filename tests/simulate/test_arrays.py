"""Generators that return arrays, and generators that read them."""

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from tensormill import Refused, open_dataset
from tensormill.cli import run
from tensormill.simulate import generator

TEXT = """\
name;min;max;domain;role_Net;weight_Net
x;1;2;in;feature;0
path;0;0;out;ignore;0
end;0;0;out;target;1
curve;0;0;curve;target;3
"""


@pytest.fixture
def sweep(quick, tmp_path):
    def build(*generators, **settings):
        (tmp_path / "parameters.csv").write_text(TEXT)
        settings = {"parameters": tmp_path / "parameters.csv", "num_samples": 6} | settings
        return quick("simulate", generators=generators, **settings)

    return build


def path_of(x, index):
    return x * np.arange(2.0 + 2 * index).reshape(-1, 2)


def paths(per, change=lambda path, index: path):
    def one(sample):
        return {"path": change(path_of(sample["x"], sample.index), sample.index), "end": -sample["x"]}

    def many(samples):
        found = [change(path_of(x, index), index) for x, index in zip(samples["x"], samples.index, strict=True)]
        return {"path": found, "end": -samples["x"]}

    return generator("out", "in", per=per, shapes={"path": (None, 2)})(one if per == "sample" else many)


def curves(per, factor=1):
    def one(sample):
        return [*sample["path"][-1], factor * sample.array().item()]

    def many(samples):
        return np.column_stack([[path[-1] for path in samples["path"]], factor * samples["end"]])

    return generator("curve", "out", per=per, shapes={"curve": [3]})(one if per == "sample" else many)


@pytest.mark.parametrize("first", ["sample", "batch", "dataset"])
@pytest.mark.parametrize("second", ["sample", "batch", "dataset"])
def test_arrays_are_stored_and_passed_on_also_after_an_edit(sweep, tmp_path, first, second):
    for factor in (1, 2):
        sweep(paths(first), curves(second, factor), overwrite=True)
        rows = list(open_dataset(tmp_path / "out"))
        assert len(rows) == 6
        for row in rows:
            path = path_of(row["x"], row["sample_idx"])
            np.testing.assert_array_equal(row["path"], path)
            assert row["curve"].tolist() == [*path[-1], -factor * row["x"]]


@pytest.mark.parametrize("per", ["sample", "batch"])
def test_a_wrong_shape_or_a_nan_fails_its_sample_alone(sweep, failed, tmp_path, per):
    sweep(paths(per, lambda path, index: {2: path.T, 4: path * np.nan}.get(index, path)), curves(per))
    assert open_dataset(tmp_path / "out").column("sample_idx").tolist() == [0, 1, 3, 5]
    assert "has the shape (2, 3), and the generator declares (None, 2)" in failed()[2]["reason"]
    assert '"path" holds a value that is NaN' in failed()[4]["reason"]


def test_arrays_are_exported_flattened_for_a_network_and_reported(sweep, tmp_path):
    sweep(paths("sample"), curves("batch"), export="parquet,npz,hdf5")
    dataset = open_dataset(tmp_path / "out")
    rows = dataset[:]
    assert pq.read_table(tmp_path / "out/out.parquet")["path"].to_pylist() == [one.tolist() for one in rows["path"]]
    with np.load(tmp_path / "out/data.npz") as npz, h5py.File(tmp_path / "out/data.h5") as hdf5:
        for file in (npz, hdf5):
            np.testing.assert_array_equal(file["out:path"], np.concatenate(rows["path"]))
            np.testing.assert_array_equal(file["out:path_lengths"], range(1, 7))
            np.testing.assert_array_equal(file["curve:curve"], rows["curve"])
            np.testing.assert_array_equal(file["out"], rows["end"][:, None])
    np.testing.assert_array_equal(dataset.targets(), np.column_stack([rows["end"], rows["curve"]]))
    assert dataset.weights().tolist() == [1, 3, 3, 3]
    assert dataset.tables()["curve"]["curve"].to_pylist() == rows["curve"].tolist()
    assert run(["report", str(tmp_path / "out")]) == 0


def test_a_missing_or_wrong_declaration_says_what_to_write(sweep, failed):
    with pytest.raises(Refused, match="shapes cannot be"):
        generator("out", shapes={"path": 3})
    with pytest.raises(Refused, match='a shape for "pth", which is no column'):
        sweep(generator("out", shapes={"pth": [None]})(lambda sample: 0), curves("sample"))
    undeclared = generator("out")(lambda sample: {"path": np.ones((5, 2)) if sample.index else 1, "end": 0})
    sweep(undeclared, generator("curve")(lambda sample: 0))
    assert 'add shapes={"path": (None, 2)}' in failed()[1]["reason"]
