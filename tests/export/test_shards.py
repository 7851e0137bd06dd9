"""Which shards are written, and when. The standard library and pyarrow read them here."""

import json
import tarfile
from dataclasses import dataclass

import numpy as np
import pyarrow.parquet as pq
import pytest

import servers
import tensormill
from scripted import Killed
from tensormill import Refused
from tensormill.api.building import export
from tensormill.cli import run
from tensormill.export.sharded import writing

BOTH = {"export": "huggingface,webdataset", "shard_size": "8kB"}


class Numbers(tensormill.Pipeline):
    @dataclass(frozen=True)
    class Settings:
        pairs: str = tensormill.setting("[]", kind="selection", help="the items' keys and values, as JSON")

    def items(self):
        return [tensormill.Item(f"{key:04}", value) for key, value in json.loads(self.settings.pairs)]

    def process(self, item):
        if item.value == "skip":
            raise tensormill.Skip("unwanted")
        return [{"n": item.value, "x": np.full(100, item.value + half, np.float32)} for half in (0, 0.5)]


@pytest.fixture
def numbers(quick):
    return lambda values, **settings: quick(Numbers, pairs=json.dumps(sorted(values.items())), **settings)


@pytest.fixture
def values():
    return {n: n for n in range(0, 300, 2)}


@pytest.fixture
def written(monkeypatch):
    paths, write = [], writing._write_shard

    def counting(*arguments):
        paths.append(arguments[-1][0])
        return write(*arguments)

    monkeypatch.setattr(writing, "_write_shard", counting)
    return paths


def files(out):
    paths = (path for name in ("huggingface", "webdataset") for path in (out / name).rglob("*") if path.is_file())
    return {str(path.relative_to(out)): path.read_bytes() for path in paths}


def in_tars(out, split="train"):
    found = []
    for path in sorted(out.glob(f"webdataset/{split}-*.tar")):
        with tarfile.open(path) as tar:
            found += [json.load(tar.extractfile(one))["n"] for one in tar if one.name.endswith(".json")]
    return found


def in_parquet(out, split="train"):
    paths = sorted(out.glob(f"huggingface/data/{split}-*.parquet"))
    return [n for path in paths for n in pq.read_table(path)["n"].to_pylist()]


@pytest.mark.parametrize(
    "change", [{21: 21}, {100: -1}, {4: None}, dict.fromkeys(range(0, 28, 2)), {n: n for n in range(1, 20, 2)}]
)
def test_a_small_change_rewrites_few_shards_and_gives_the_files_of_a_fresh_export(
    numbers, tmp_path, values, written, change
):
    numbers(values, **BOTH)
    assert len(written) > 25
    written.clear()
    values = {key: value for key, value in (values | change).items() if value is not None}
    numbers(values)
    assert 0 < len(written) <= (4 if len(change) == 1 else 10)
    numbers(values, out_dir=tmp_path / "fresh/out", **BOTH)
    assert files(tmp_path / "out") == files(tmp_path / "fresh/out")
    assert in_tars(tmp_path / "out") == in_parquet(tmp_path / "out") == [values[n] for n in sorted(2 * [*values])]


def test_shards_in_a_bucket_equal_those_in_a_folder(build, numbers, s3, bucket, tmp_path, values):
    for kept in (values, {key: value for key, value in values.items() if key > 60}):
        build(Numbers, f"{bucket}/out", pairs=json.dumps([*kept.items()]), allow_drop=True, **BOTH)
    numbers(kept, **BOTH)
    servers.download(s3, f"{bucket}/out", tmp_path / "copy")
    assert files(tmp_path / "copy") == files(tmp_path / "out")


def test_a_stopped_export_keeps_its_finished_shards(numbers, tmp_path, values, written, monkeypatch):
    def stopping(*arguments, write=writing._write_shard):
        if len(written) == 10:
            raise Killed
        return write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(writing, "_write_shard", stopping)
        numbers(values, export="webdataset", shard_size="8kB")
    before = len(written)
    numbers(values)
    assert len(written) - before < len(list(tmp_path.glob("out/webdataset/*.tar")))
    assert in_tars(tmp_path / "out") == sorted(2 * [*values])


def test_splits_are_those_of_the_dataset_and_last_until_they_are_given_again(numbers, client, tmp_path, values):
    out = tmp_path / "out"
    numbers(values)
    export(out, ["huggingface", "webdataset"], client, split="train=0.5,test=0.5", split_seed=3, shard_size="30kB")
    numbers(values | {1: 1})
    for split, side in tensormill.open_dataset(out).split({"train": 0.5, "test": 0.5}, seed=3).items():
        assert in_tars(out, split) == in_parquet(out, split) == side.column("n").tolist()
    assert run(["verify", str(out)]) == 0
    numbers(values, split="none")
    assert (in_tars(out), in_tars(out, "test"), in_parquet(out, "test")) == (sorted(2 * [*values]), [], [])


def test_an_edited_card_and_a_foreign_shard_are_not_replaced(numbers, tmp_path):
    numbers({1: 1}, export="huggingface")
    card, foreign = tmp_path / "out/huggingface/README.md", tmp_path / "out/webdataset/train-000000.tar"
    foreign.parent.mkdir()
    foreign.write_text("mine")
    with pytest.raises(Refused, match=r"train-000000\.tar exists, and tensormill did not make it"):
        numbers({1: 1}, export="webdataset")
    card.write_text("mine")
    with pytest.raises(Refused, match=r"README\.md is not the file that tensormill made"):
        numbers({1: 1, 2: 2})
    assert card.read_text() == foreign.read_text() == "mine"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "train=0.5,test=0.4"}, "add up to 1"),
        ({"split": "../up=1"}, "--split cannot be"),
        ({"split_by": "m"}, 'no column "m"'),
        ({"shard_size": "lots"}, "such as 256MB"),
        ({"image_fields": "x"}, "An image is uint8"),
        ({"export": "npz", "split": "train=1"}, "are for the webdataset and huggingface exports"),
    ],
)
def test_a_wrong_option_is_refused(numbers, settings, message):
    with pytest.raises(Refused, match=message):
        numbers({1: 1}, **{"export": "webdataset"} | settings)


def test_a_dataset_without_rows_gives_no_shards(numbers, tmp_path):
    numbers({1: "skip"}, **BOTH)
    assert json.loads((tmp_path / "out/webdataset/index.json").read_text())["splits"] == {}


def test_an_installed_package_adds_an_export(numbers, tmp_path, monkeypatch):
    info = tmp_path / "site/counter-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: counter\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tensormill.exports]\ncount = row_counter:COUNT\nbroken = absent:X\n")
    (tmp_path / "site/row_counter.py").write_text(
        "import tensormill\n"
        "write = lambda stored, folder, work: (folder / 'count.txt').write_text(str(len(stored)))\n"
        "COUNT = tensormill.Export(write, ('count.txt',))\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    numbers({1: 1}, export="count")
    numbers({1: 1, 2: 2})
    assert (tmp_path / "out/count.txt").read_text() == "4"
    with pytest.raises(Refused, match=r'"broken" of the package counter .* cannot be loaded'):
        numbers({1: 1}, export="broken")
    with pytest.raises(Refused, match=r'no export "cuont".*"count"'):
        numbers({1: 1}, export="cuont")
