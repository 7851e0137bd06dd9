"""The datasets, webdataset and mlcroissant libraries read the sharded exports, and find `open_dataset`'s rows."""

import os
import pickle
import subprocess
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import tensormill
from made import episodes, media
from needs import ROOT, need
from scripted import scripted_build

pytestmark = pytest.mark.xdist_group("readers")

PYTHON = Path(os.environ.get("READERS_PYTHON", ROOT / ".venv/readers/bin/python"))
OFFLINE = dict.fromkeys(["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"], "1")
BOTH = {"export": "huggingface,webdataset", "shard_size": "20kB"}
HALVES = {"train": 0.5, "test": 0.5}
VIEW = {"window_s": 2, "stride_s": 1}


def row(n):
    rng = np.random.default_rng(n)
    return {
        "n": n,
        "large": 2**62 + n,
        "count": None if n % 7 == 3 else n,
        "score": None if n % 5 == 3 else n / 3,
        "small": np.float32(n / 3),
        "even": n % 2 == 0,
        "text": None if n == 6 else f'ἄλφα "{n}"\n',
        "day": date(2020, 1, 1) + timedelta(days=n),
        "seen": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(microseconds=n),
        "raw": bytes(range(n % 5)),
        "words": ["a", "b"][: n % 3],
        "meta": {"source": f"s{n}", "box": {"x": n, "y": 0.5}},
        "picture": rng.integers(0, 256, (4 + n % 3, 5 + n % 2, 3), np.uint8),
        "X": rng.normal(size=(3, 8)).astype(np.float32),
        "x": rng.integers(0, 9, (2, 2, 7), np.int16),
        "embedding": rng.normal(size=4),
        "tokens": np.arange(n % 6, dtype=np.uint16),
        "frames": rng.normal(size=(1 + n % 4, 2)).astype(np.float32),
        "a.b/mel": rng.normal(size=(2, 1 + n % 3)).astype(np.float32),
        "sometimes": np.ones((2, 2), np.float32) if n % 3 else None,
    }


class Assorted(tensormill.Pipeline):
    def items(self):
        return [tensormill.Item(f"folder/file {n:02}.v1.txt", n) for n in range(40)]

    def process(self, item):
        return [row(2 * item.value), row(2 * item.value + 1)]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """For each dataset: the rows that each split must have, and what the libraries read."""
    need(PYTHON.exists(), "the readers' environment is missing: make .venv/readers/.ready")
    root = tmp_path_factory.mktemp("readers")
    for name in ("store", "pictures"):
        (root / name).mkdir()
    scripted_build(Assorted, root / "assorted", split="train=0.5,test=0.5", **BOTH)
    scripted_build("episodes", root / "episodes", **episodes.settings(root / "store"), **VIEW, **BOTH)
    scripted_build("media", root / "media", **media.settings(root / "pictures") | BOTH)
    expected = {
        "assorted": tensormill.open_dataset(root / "assorted").split(HALVES),
        "episodes": {"train": tensormill.open_dataset(root / "episodes", **VIEW)},
        "media": {"train": tensormill.open_dataset(root / "media")},
    }
    command = [PYTHON, "-I", Path(__file__).with_name("readers.py"), root / "read", *(root / name for name in expected)]
    caches = {"HF_HOME": str(root / "cache"), "CROISSANT_CACHE": str(root / "cache")}
    subprocess.run(command, env=os.environ | OFFLINE | caches, check=True)
    read = pickle.loads((root / "read").read_bytes())
    return {name: (sides, read[str(root / name)]) for name, sides in expected.items()}


def assert_same(value, expected, library, where):
    """Allows for the forms that a format or its library imposes, and for no change of a value."""
    if isinstance(value, tuple):
        value = np.frombuffer(value[2], value[0]).reshape(value[1])
    if isinstance(expected, np.ndarray):
        assert library != "webdataset" or value.dtype == expected.dtype, where
        assert np.shape(value) == expected.shape, where
        np.testing.assert_array_equal(value, expected, where)
    elif library == "webdataset" and isinstance(expected, date):
        assert value == expected.isoformat(), where
    elif library == "mlcroissant":
        if isinstance(expected, dict):  # The library names each value of a dict by its whole path.
            value, expected = {key.split("/", 2)[2]: one for key, one in value.items()}, dict(leaves(expected))
        assert value == as_croissant_reads(expected), where
    else:
        assert (value, type(value)) == (expected, type(expected)), where


def leaves(nested):
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from ((f"{key}/{path}", one) for path, one in leaves(value))
        else:
            yield key, value


def as_croissant_reads(value):
    if isinstance(value, dict):
        return {key: as_croissant_reads(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(as_croissant_reads, value))
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return value.encode() if isinstance(value, str) else value


@pytest.mark.parametrize("library", ["datasets", "streaming", "webdataset", "mlcroissant"])
@pytest.mark.parametrize("name", ["assorted", "episodes", "media"])
def test_a_library_reads_the_rows_of_open_dataset(found, name, library):
    sides, read = found[name]
    assert list(read[library]) == list(sides)
    for split, dataset in sides.items():
        assert len(dataset) > 1
        for number, (value, expected) in enumerate(zip(read[library][split], dataset, strict=True)):
            assert list(value) == list(expected)
            if "image" in expected:  # A picture is read with its channels last.
                expected["image"] = expected["image"].transpose(1, 2, 0)
            for field in expected:
                assert_same(value[field], expected[field], library, f"{split}, row {number}, {field}")


def test_arrays_and_images_are_features_of_their_own(found):
    features = found["assorted"][1]["features"]
    assert features["picture"].startswith("Image(")
    assert features["X"] == "Array2D(shape=(3, 8), dtype='float32')"
    assert features["x"] == "Array3D(shape=(2, 2, 7), dtype='int16')"
    assert features["frames"] == "Array2D(shape=(None, 2), dtype='float32')"
    assert features["embedding"] == "List(Value('float64'), length=4)"
    assert found["media"][1]["features"]["image"].startswith("Image(")
    windows = found["episodes"][1]["features"]
    assert windows["mask"].startswith("Array2D(") and windows["y"].startswith("ClassLabel(")
