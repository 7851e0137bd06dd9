"""What a user made with release c86af0d is still up to date: nothing is refused or computed again."""

import json
import sys

import pytest

from released.work_folder import ARCHIVE, result, run_program, unpack
from tensormill.api.registry import BUILT_IN
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.verify import verify

EXPECTED = json.loads(ARCHIVE.with_name("expected.json").read_text())
WITHOUT_USER_CODE = {"episodes", "positions", "corpus", "simulate", "images", "audio"}

pytestmark = pytest.mark.xdist_group("work folder")  # Its fixtures are slow, so one process makes them.


def need_the_same_python():
    if list(sys.version_info[:2]) != EXPECTED["python"]:
        pytest.skip("the release's hash of user code depends on the version of Python")


def exported_files(folder):
    paths = (path for path in folder.glob("out/*/**/*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in paths if path.relative_to(folder).parts[2] != "dataset"}


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    unpack(folder := tmp_path_factory.mktemp("untouched"))
    return folder


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory, client):
    """The folder after each of its builds has run again, their results, and its exported files before that."""
    unpack(folder := tmp_path_factory.mktemp("rebuilt"))
    exported = exported_files(folder)
    return folder, run_program(folder, "builds", client.scheduler.address), exported


@pytest.fixture(scope="module")
def caches(untouched):
    return run_program(untouched, "caches")


@pytest.fixture(scope="module")
def pickles(untouched):
    return run_program(untouched, "load-pickles")


def test_the_folder_has_every_released_pipeline():
    released = {"episodes", "positions", "corpus", "simulate", "media", "files"}
    assert released <= set(BUILT_IN) & {summary["pipeline"] for summary in EXPECTED["builds"].values()}


@pytest.mark.parametrize("name", EXPECTED["builds"])
def test_a_dataset_and_its_exports_are_up_to_date(rebuilt, name):
    if name not in WITHOUT_USER_CODE:
        need_the_same_python()
    folder, results, exported = rebuilt
    before, now = EXPECTED["builds"][name], result(results, name)
    assert before["rows"] > 0
    assert (now["state"], now["digest"], now["rows"]) == ("finished", before["digest"], before["rows"])
    assert not now["mixed"]
    counts = before["items"] | {"built": 0, "reused": before["items"]["built"]}
    assert {key: now["items"][key] for key in counts} == counts
    assert sorted(now["exports"]) == sorted(before["exports"])
    own = {path: mtime for path, mtime in exported.items() if path.is_relative_to(folder / "out" / name)}
    assert bool(own) == bool(before["exports"])
    if name != "positions":  # Its export records the inputs' paths, so the release also writes it again after a move.
        assert {path: path.stat().st_mtime_ns for path in own} == own
    assert verify(dataset_store(folder / "out" / name)) == []


def test_a_killed_build_resumes_without_repeating_finished_items(rebuilt):
    need_the_same_python()
    now, whole = result(rebuilt[1], "killed"), EXPECTED["builds"]["never_killed"]
    assert 0 < now["items"]["reused"] == EXPECTED["finished_before_kill"] < whole["items"]["total"]
    assert now["items"]["built"] == whole["items"]["total"] - now["items"]["reused"]
    assert now["digest"] == whole["digest"]


@pytest.mark.parametrize("name", EXPECTED["caches"])
def test_a_media_cache_is_still_full(caches, name):
    if name == "function":
        need_the_same_python()
    assert result(caches, name) == {"was_full": True, "values": EXPECTED["caches"][name]["values"]}


@pytest.mark.parametrize("name", EXPECTED["pickles"])
def test_a_pickled_object_loads_and_works_like_a_new_one(pickles, name):
    found = result(pickles, name)
    assert found["loaded"] == found["new"]
