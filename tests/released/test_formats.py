import json
import tarfile

import pytest

from made import files
from released.datasets import HERE, contents
from tensormill.api.building import export
from tensormill.api.registry import BUILT_IN
from tensormill.dataset.manifest import FORMAT_VERSION, dataset_store
from tensormill.dataset.verify import verify

ARCHIVES = sorted(HERE.glob("format*/*.tar.xz"))


def unpacked(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder / "out"


def test_every_pipeline_has_a_dataset_of_the_current_format():
    assert {path.name.split(".")[0] for path in HERE.glob(f"format{FORMAT_VERSION}/*")} == set(BUILT_IN)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_released_dataset_opens_whole_and_exports(client, tmp_path, archive):
    out = unpacked(archive, tmp_path)
    expected, found = json.loads((out / "expected.json").read_text()), contents(out)
    assert found["rows"] == expected["rows"] > 0
    assert {name: found["fields"][name] for name in expected["fields"]} == expected["fields"]
    assert "hdf5" in export(out, "hdf5", client).exports
    assert verify(dataset_store(out)) == []


def test_a_released_dataset_grows_without_being_built_again(build, tmp_path):
    unpacked(HERE / "format1/files.tar.xz", tmp_path)
    summary = build("files", **files.settings(tmp_path, 13))
    assert (summary.items.reused, summary.items.built) == (12, 1)
    assert summary.digest == build("files", tmp_path / "fresh", **files.settings(tmp_path, 13)).digest


def test_released_rows_lose_a_conflict_of_types_to_an_item_that_comes_before_them(quick, tmp_path):
    unpacked(HERE / "format1/files.tar.xz", tmp_path)
    settings = files.settings(tmp_path, 12)
    (tmp_path / "raw/!first.txt").write_text("first 1")
    (tmp_path / "my.py").write_text(
        files.LOADER.replace('"name": path.stem', '"name": 7 if word == "first" else path.stem')
    )
    summary = quick("files", **settings, keep_built=True)
    assert (summary.rows, summary.items.failed, verify(dataset_store(tmp_path / "out"))) == (1, 12, [])
