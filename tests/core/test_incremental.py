import importlib
import os
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensormill
from made import corpus, files
from tensormill import Refused


def test_only_the_changed_and_the_added_file_are_computed(build, tmp_path):
    inputs = files.settings(tmp_path, 40)
    build("files", **inputs)
    assert files.calls(tmp_path) == list(range(40))
    files.write(tmp_path, 5, salt=100)
    files.write(tmp_path, 77)
    (tmp_path / "raw/0020.txt").unlink()
    os.utime(tmp_path / "raw/0030.txt", (1, 1))

    summary = build("files", **inputs)

    assert files.calls(tmp_path) == [5, 77]
    assert (summary.items.built, summary.items.reused, summary.rows) == (2, 38, 40)
    assert summary.digest == build("files", tmp_path / "fresh", **inputs).digest
    assert tensormill.open_dataset(tmp_path / "out")[5]["values"].tolist() == [105, 106]


STEPS = st.tuples(
    st.sampled_from(["plain", "twice", "skip", "raise", "remove", "touch"]), st.integers(1, 11), st.integers(0, 1)
)


@settings(max_examples=12)
@given(st.lists(st.lists(STEPS, max_size=4), min_size=1, max_size=3))
def test_any_history_computes_what_changed_and_equals_a_fresh_build(client, tmp_path_factory, history):
    folder = tmp_path_factory.mktemp("history")
    inputs = files.settings(folder, 8) | {"allow_drop": True, "export": "npz"}
    known = {}
    for steps in [[], *history]:
        for action, number, salt in steps:
            path = folder / "raw" / f"{number:04}.txt"
            if action == "remove":
                path.unlink(missing_ok=True)
            elif action != "touch":
                files.write(folder, number, action, salt)
            elif path.exists():
                path.touch()
        contents = {int(path.stem): path.read_text() for path in (folder / "raw").iterdir()}
        summary = tensormill.build("files", folder / "out", client, **inputs)
        assert files.calls(folder) == sorted(n for n, text in contents.items() if known.get(n) != text)
        known = contents
    fresh = tensormill.build("files", folder / "fresh", client, **inputs)
    assert (summary.digest, summary.items.failed, summary.rows) == (fresh.digest, fresh.items.failed, fresh.rows)
    assert (folder / "out/data.npz").read_bytes() == (folder / "fresh/data.npz").read_bytes()


def test_moved_inputs_and_output_cost_no_rebuild_and_no_cluster(build, tmp_path):
    before = build("files", tmp_path / "a/out", **files.settings(tmp_path / "a"), export="npz")
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "a")
    inputs = {"inputs": str(tmp_path / "b/raw"), "function": f"{tmp_path}/b/my.py:load"}

    after = tensormill.build("files", tmp_path / "b/out", client="using this would raise", **inputs)

    assert (after.items.built, after.digest, after.exports) == (0, before.digest, ("npz",))


def test_an_output_folder_among_the_inputs_is_not_read_as_input(build, tmp_path):
    inputs = files.settings(tmp_path) | {"inputs": str(tmp_path / "raw"), "export": "npz"}
    for _ in range(2):
        assert build("files", tmp_path / "raw/out", **inputs).items.total == 12


def test_a_corpus_does_not_read_its_own_tables_as_input(build, tmp_path):
    corpus.settings(tmp_path)
    first, second = (build("corpus", input=str(tmp_path)) for _ in range(2))
    assert (second.items.total, second.digest) == (first.items.total, first.digest)


def test_checksum_finds_an_edit_that_kept_size_and_mtime(build, tmp_path):
    inputs = files.settings(tmp_path)
    build("files", **inputs)
    status = (tmp_path / "raw/0004.txt").stat()
    os.utime(files.write(tmp_path, 4, salt=1), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert build("files", **inputs).items.built == 0
    assert build("files", **inputs, checksum=True).items.built == 1


def test_a_changed_item_that_now_fails_loses_its_rows_until_it_changes_again(build, tmp_path):
    inputs = files.settings(tmp_path)
    whole = build("files", **inputs)
    files.write(tmp_path, 3, "raise")
    assert build("files", **inputs).rows == 11
    files.calls(tmp_path)
    assert (build("files", **inputs).items.failed, files.calls(tmp_path)) == (1, [])
    files.write(tmp_path, 3)
    assert build("files", **inputs).digest == whole.digest


def test_exports_follow_the_dataset_without_being_asked_for_again(build, tmp_path):
    inputs = files.settings(tmp_path)
    build("files", **inputs, export="npz")
    files.write(tmp_path, 0, salt=9)
    build("files", **inputs)
    assert np.load(tmp_path / "out/data.npz")["total"][0] == 9


def test_changed_code_is_refused_until_a_flag_says_what_to_do(build, tmp_path):
    inputs = files.settings(tmp_path)
    build("files", **inputs)
    (tmp_path / "my.py").write_text(files.LOADER.replace("values.sum()", "values.max()"))
    files.write(tmp_path, 13)
    with pytest.raises(Refused, match=r"--function changed.*--overwrite.*--keep-built"):
        build("files", **inputs)
    mixed = build("files", **inputs, keep_built=True)
    assert (mixed.mixed, mixed.items.built) == (True, 1)
    assert build("files", **inputs).mixed
    redone = build("files", **inputs, overwrite=True)
    assert (redone.mixed, redone.items.built) == (False, 12)
    assert redone.digest == build("files", tmp_path / "fresh", **inputs).digest


def test_a_module_beside_the_users_file_reaches_the_workers_and_counts_as_code(build, tmp_path):
    inputs = files.settings(tmp_path, 3)
    (tmp_path / "my.py").write_text("import scale_of\ndef load(path): return {'x': scale_of.SCALE}")
    (tmp_path / "scale_of.py").write_text("SCALE = 2")
    build("files", **inputs)
    (tmp_path / "scale_of.py").write_text("SCALE = 3")
    with pytest.raises(Refused, match="--function changed"):
        build("files", **inputs)
    build("files", **inputs, overwrite=True)
    assert tensormill.open_dataset(tmp_path / "out")[0]["x"] == 3


def test_a_function_that_a_script_imported_reaches_running_workers_as_it_is_now(build, tmp_path, monkeypatch):
    inputs = files.settings(tmp_path, 3)
    monkeypatch.syspath_prepend(tmp_path)
    for value in (2, 30):
        (tmp_path / "loose_loader.py").write_text(f"def load(path): return {{'x': {value}}}")
        importlib.invalidate_caches()
        sys.modules.pop("loose_loader", None)
        build("files", **inputs | {"function": importlib.import_module("loose_loader").load}, overwrite=True)
        assert tensormill.open_dataset(tmp_path / "out")[0]["x"] == value


def test_dropping_more_than_a_tenth_is_refused(build, tmp_path):
    inputs = files.settings(tmp_path, 20)
    build("files", **inputs)
    with pytest.raises(Refused, match=r"drop 3 of the 20.*--allow-drop"):
        build("files", **inputs, limit=17)
    assert build("files", **inputs, limit=18).rows == 18
    assert build("files", **inputs, limit=2, allow_drop=True).rows == 2


@pytest.mark.parametrize("name", ["data.npz", "dataset/notes.txt"])
def test_files_that_we_did_not_make_are_left_alone(build, tmp_path, name):
    inputs = files.settings(tmp_path) | {"export": "npz"}
    theirs = tmp_path / "out" / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text("precious")
    with pytest.raises(Refused, match=r"did not make it.*--overwrite"):
        build("files", **inputs)
    assert (theirs.read_text(), files.calls(tmp_path)) == ("precious", [])
    assert build("files", **inputs, overwrite=True).exports == ("npz",)
