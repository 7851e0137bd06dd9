import pickle

import numpy as np
import pytest

from made import episodes
from made.tables import documents, write_table
from tensormill import Refused, open_dataset


def decode(row):
    return {"pixels": np.full((4, 4), len(row["text"]), np.uint8), "n": row["n"]}


def features(batch):
    return {"mean": batch["pixels"].mean(axis=(1, 2))}


def one_more(row):
    return {"twice": 2 * row["mean"]}


@pytest.fixture
def chain(quick, tmp_path):
    def run(rows):
        path, a, b, c = write_table(tmp_path / "docs.jsonl", rows), *(tmp_path / name for name in "abc")
        return [
            quick("map", None, a, rows=path, key="id", function=decode, keep="text").items.built,
            quick("map", None, b, dataset=a, fields="pixels", function=features, batch_size=8).items.built,
            quick("map", None, c, dataset=b, function=one_more).items.built,
        ]

    return run


def test_a_chain_follows_an_edit_with_one_row_at_each_step_and_joins(chain, tmp_path):
    rows = documents(30)
    assert chain(rows) == [30, 30, 30]
    rows[7]["text"] = "a longer text than before"
    assert chain(rows) == [1, 1, 1]
    rows[8]["n"] = -1  # Later steps do not read it.
    assert chain(rows) == [1, 0, 0]
    rows[:0] = documents(1, 50)
    assert chain(rows) == [1, 1, 1]
    a, b, c = (open_dataset(tmp_path / name) for name in "abc")
    assert (list(b.schema), list(c.schema)) == (["mean"], ["twice"])
    for joined in (a.join(b).join(c), a.join(b.join(c)), pickle.loads(pickle.dumps(c.join(b).join(a)))):
        assert [(row["n"], row["twice"]) for row in joined] == [(row["n"], 2 * len(row["text"])) for row in rows]
        assert next(joined.batches(4))["pixels"].shape == (4, 4, 4)
    with pytest.raises(Refused, match="join that one first"):
        a.join(c)


def test_a_join_refuses_a_dataset_made_from_other_rows(chain, quick, tmp_path):
    chain(documents(10))
    path = write_table(tmp_path / "docs.jsonl", documents(10)[::-1])
    quick("map", None, tmp_path / "a", rows=path, key="id", function=decode, keep="text")
    with pytest.raises(Refused, match="made from other rows"):
        open_dataset(tmp_path / "a").join(open_dataset(tmp_path / "b"))
    assert len(open_dataset(tmp_path / "a", version=1).join(open_dataset(tmp_path / "b"))) == 10


def twice(row):
    yield from ({"n": row["n"], "half": half} for half in (0, 1))


def odd_only(row):
    return {"seen": [row["n"], row["half"]]} if row["n"] % 2 else None


def test_a_join_says_how_many_rows_it_leaves_out_and_splits_as_its_source(quick, tmp_path):
    quick("map", None, tmp_path / "a", rows=write_table(tmp_path / "t.jsonl", documents(20) * 2), function=twice)
    quick("map", None, tmp_path / "b", dataset=tmp_path / "a", function=odd_only)
    quick("map", None, tmp_path / "c", dataset=tmp_path / "b", function=lambda row: {"n": row["seen"][0]})
    a, b, c = (open_dataset(tmp_path / name) for name in "abc")
    with pytest.warns(UserWarning, match="leaves out 40 of 80 rows"):
        joined = a.join(b)
    assert [row["seen"].tolist() for row in joined] == [[row["n"], row["half"]] for row in a if row["n"] % 2]
    for name, side in a.split(halves := {"x": 0.5, "y": 0.5}, seed=3).items():
        odd = [n for n in side.column("n") if n % 2]
        assert list(b.split(halves, seed=3)[name].column("seen")[:, 0]) == odd
        assert list(c.split(halves, seed=3)[name].column("n")) == odd
        assert list(joined.split(halves, seed=3)[name].column("n")) == odd
        assert list(side.where(side.column("n") % 2 == 1).join(b).column("seen")[:, 0]) == odd


def test_a_damaged_source_is_never_read(chain, quick, tmp_path):
    chain(documents(10))
    shard = next(
        path for path in (tmp_path / "a/dataset/arrays").rglob("*") if path.is_file() and path.name != "zarr.json"
    )
    shard.write_bytes(b"\1" + shard.read_bytes()[1:])
    with pytest.raises(Refused, match="does not match its checksum"):
        quick("map", dataset=tmp_path / "a", function=features, batch_size=8)


def test_an_unknown_field_and_a_dataset_made_from_itself_are_refused(chain, quick, tmp_path):
    chain(documents(3))
    with pytest.raises(Refused, match='no column "pixel" for --fields; did you mean "pixels"'):
        quick("map", dataset=tmp_path / "a", fields="pixel", function=one_more)
    with pytest.raises(Refused, match="is also the --out-dir"):
        quick("map", None, tmp_path / "b", dataset=tmp_path / "b", function=one_more, overwrite=True)


def test_rows_are_given_as_the_source_pipeline_opens_them(quick, tmp_path):
    quick("episodes", None, tmp_path / "a", export="none", **episodes.settings(tmp_path))
    quick("map", dataset=tmp_path / "a", fields="X", function=lambda row: {"peak": row["X"].max()})
    windows, peaks = open_dataset(tmp_path / "a"), open_dataset(tmp_path / "out")
    assert [row["peak"] for row in windows.join(peaks)] == [row["X"].max() for row in windows]
    halves = {"x": 0.5, "y": 0.5}
    assert list(map(len, windows.split(halves).values())) == list(map(len, peaks.split(halves).values()))
    with pytest.raises(Refused, match="made from other rows"):
        open_dataset(tmp_path / "a", stride_s=1).join(peaks)
