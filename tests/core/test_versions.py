"""Versions, undo, and the guards around a rebuild."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest

import tensormill
from commands import cli
from made.numbers import Numbers
from needs import module
from scripted import Killed, Script
from tensormill import Refused, Unfinished
from tensormill.api.building import export
from tensormill.api.versioning import clean, restore
from tensormill.cli import run
from tensormill.dataset.manifest import dataset_store, read_manifest, read_version
from tensormill.dataset.status import status
from tensormill.dataset.verify import verify
from tensormill.dataset.versions import commit_version, kept_versions
from tensormill.export.standard import STANDARD_EXPORTS
from tensormill.store.folder import Folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def command(out, capsys):
    def call(name, *arguments):
        capsys.readouterr()
        assert run([name, str(out), *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def files(quick, tmp_path):
    """Builds sixty files through a function whose body is given."""
    (tmp_path / "raw").mkdir()
    for number in range(60):
        (tmp_path / "raw" / f"{number:02}.txt").write_text(str(number))

    def build(body='return {"n": int(p.read_text())}', script=None, **settings):
        (tmp_path / "my.py").write_text(f"def load(p):\n    {body}\n")
        return quick("files", script, inputs=tmp_path / "raw", function=f"{tmp_path}/my.py:load", **settings)

    return build


def numbers(out, **options):
    return tensormill.open_dataset(out, **options).column("n").tolist()


def kept(out):
    return [manifest.version for manifest, _ in kept_versions(dataset_store(out))]


def test_the_current_version_two_before_it_and_tagged_ones_are_kept(quick, command, out):
    for value in range(0, 12, 2):
        assert quick(Numbers, values=[value]).version == 1 + value // 2
        if value == 2:
            command("tag", "paper/v1 <b>")
    assert quick(Numbers, values=[10]).version == 6
    assert [(one["version"], one["tags"]) for one in command("versions")] == [
        (2, ["paper/v1 <b>"]),
        (4, []),
        (5, []),
        (6, []),
    ]
    assert numbers(out, version="paper/v1 <b>") == [2] and numbers(out, version=4) == [6]
    assert tensormill.open_dataset(out).version == 6 and len(os.listdir(out / "dataset/rows")) == 1
    with pytest.raises(Refused, match=r"no version 3 \(kept: 2, 4, 5, 6\)"):
        numbers(out, version=3)
    command("tag", "paper/v1 <b>", "--delete")
    assert command("clean")["dropped"] == [2, 4, 5] and not os.listdir(out / "dataset/old/rows")


def test_the_number_of_versions_to_keep_is_remembered(quick, out):
    for value in range(0, 12, 2):
        quick(Numbers, values=[value], **({} if value else {"keep_versions": 4}))
    assert kept(out) == [2, 3, 4, 5, 6]


def test_an_open_dataset_and_its_pickle_follow_their_parts(quick, out):
    quick(Numbers, values=[2, 4])
    opened = tensormill.open_dataset(out)
    pickled = pickle.dumps(opened)
    quick(Numbers, values=[6, 8])
    quick(Numbers, values=[10, 14])
    for dataset in (opened, pickle.loads(pickled)):
        assert [(row["n"], row["x"].tolist()) for row in dataset] == [(2, [0, 1]), (4, [0])]


def test_a_data_loader_reads_three_epochs_of_its_version_while_two_rebuilds_commit(quick, out):
    torch = module("torch")
    quick(Numbers, values=[*range(0, 80, 2)])
    loader = torch.utils.data.DataLoader(tensormill.open_dataset(out), batch_size=4, shuffle=True, num_workers=2)
    for scale in (2, 3, None):
        seen = []
        for step, batch in enumerate(loader):
            seen += batch["n"].tolist()
            if scale and step == 1:
                quick(Numbers, values=[*range(0, 80, 2)], scale=scale, overwrite=True)
        assert sorted(seen) == list(range(0, 80, 2))
    assert kept(out) == [1, 2, 3]


def test_diff_says_why_each_item_differs(quick, command):
    keys = list("abcdefghijklmnop")
    quick(Numbers, keys=keys, values=[*range(16)])
    quick(Numbers, keys=[*keys[1:], "z"], values=[50, -2, *range(3, 17)])
    found = command("diff", "--list")
    assert {item["key"]: (item["change"], item["why"]) for item in found["items"]} == {
        "a": ("removed", "it is no longer among the inputs"),
        "b": ("changed", "its input changed"),
        "c": ("newly_failed", "its input changed"),
        "z": ("added", "it is new"),
    }
    quick(Numbers, keys=[*keys[1:], "z"], values=[50, -2, *range(3, 17)], scale=2, overwrite=True)
    assert command("diff", 2, 3)["causes"] == [{"change": "changed", "why": "--scale was 1 and is 2", "count": 15}]


@pytest.mark.parametrize(
    ("body", "why"), [('row = {"n": 1}', "60 skipped: returned None"), ("return itn(p)", 'NameError.*my.py", line 2')]
)
def test_a_change_that_leaves_no_rows_is_refused_and_changes_nothing(files, out, body, why):
    files(export=["npz"])
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    with pytest.raises(Refused, match=f"(?s)no item has rows.*{why}"):
        files(body, overwrite=True)
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before
    assert files(body, overwrite=True, allow_drop=True, max_failures_in_a_row=0).rows == 0


def test_after_a_bad_overwrite_restore_brings_back_the_digest_and_the_exports(files, client, out):
    good, npz = files(export=["npz"]), (out / "data.npz").read_bytes()
    files('return {"n": 0} if p.stem < "10" else None', script := Script(), overwrite=True)
    assert f"50 of the 60 items that had rows have lost them. `tensormill restore {out} 1`" in script.notices[-1]
    restored = restore(out, 1, client)
    assert (restored.digest, restored.version, (out / "data.npz").read_bytes()) == (good.digest, 3, npz)
    assert files().items.built == 0 and verify(dataset_store(out)) == []


def test_clean_merges_small_parts_and_leaves_the_dataset_up_to_date(quick, out):
    for count in range(1, 6):
        before = quick(Numbers, values=[*range(count * 3)])
    assert clean(out)["parts"] == 1 and kept(out) == [6]
    after = quick(Numbers, values=[*range(15)], checksum=True)
    assert (after.digest, after.items.built, after.version) == (before.digest, 0, 6)


def test_of_two_commits_from_one_version_only_the_first_counts(quick, out):
    quick(Numbers)
    store = dataset_store(out)
    before = read_manifest(store)
    first = commit_version(store, before, before)
    with pytest.raises(Unfinished, match="another build committed version 2 first"):
        commit_version(store, before, before)
    assert read_version(store, 2) == first


@pytest.mark.parametrize("lost", [["journal.json"], ["manifest.json"], ["manifest.json", "versions/000001.json"]])
@pytest.mark.parametrize("damage", [lambda path: path.write_text(""), lambda path: path.unlink(missing_ok=True)])
def test_intact_parts_outlive_the_manifest_and_the_guards_stay_on(quick, out, lost, damage):
    digest = quick(Numbers).digest
    for name in lost:
        damage(out / "dataset" / name)
    with pytest.raises(Refused, match="would drop 39 of the 40"):
        quick(Numbers, values=[0], overwrite=True)
    with pytest.raises(Refused, match="--scale was 1 and is 2"):
        quick(Numbers, scale=2)
    summary = quick(Numbers)
    assert (summary.digest, summary.items.built, verify(dataset_store(out))) == (digest, 0, [])


def test_a_driver_that_lost_the_lock_while_exporting_changes_nothing(quick, out, monkeypatch):
    def write(stored, folder, work):
        (folder / "count.txt").write_text(str(len(stored)))
        if len(stored) == 2:
            (out / "dataset/lock.json").unlink()
            quick(Numbers, values=[0, 2, 4], export=["count"])

    monkeypatch.setitem(STANDARD_EXPORTS, "count", tensormill.Export(write, ("count.txt",)))
    with pytest.raises(Unfinished, match="took this folder over"):
        quick(Numbers, values=[0, 2], export=["count"])
    assert (out / "count.txt").read_text() == "3" and verify(dataset_store(out)) == []


@pytest.mark.parametrize("moment", ["task", "arrays/", "rows/"])
def test_workers_of_a_driver_that_lost_the_lock_leave_nothing(quick, out, monkeypatch, moment):
    put, left = Folder.put, []

    def rival():
        monkeypatch.setattr(Folder, "put", put)
        (out / "dataset/lock.json").unlink()
        quick(Numbers)
        left.extend(sorted(out.rglob("*")))

    def late_put(store, path, pieces, **options):
        if path.startswith(moment):
            rival()
        return put(store, path, pieces, **options)

    monkeypatch.setattr(Folder, "put", late_put)
    with pytest.raises(Unfinished, match="took this folder over"):
        quick(Numbers, Script([rival] if moment == "task" else []))
    assert sorted(out.rglob("*")) == left and verify(dataset_store(out)) == []


def test_force_computes_items_again_and_resumes(quick, tmp_path):
    quick(Numbers)
    assert quick(Numbers, force=["n3", "n7"]).items.built == 2 and quick(Numbers, force=[]).items.built == 0
    with pytest.raises(Refused, match='no item has the key "n99"'):
        quick(Numbers, force="n99")
    with pytest.raises(Killed):
        quick(Numbers, Script(["kill"]), force=True)
    assert 0 < quick(Numbers, force=True).items.built < 40


def test_keep_built_is_refused_where_stored_numbers_would_change_their_class(quick):
    class Labelled(Numbers):
        def info(self):
            return {"classes": list(self.settings.keys)}

    quick(Labelled, keys=["cat", "dog"], values=[0, 2])
    with pytest.raises(Refused, match=r"classes was \['cat', 'dog'\] and is \['dog', 'cat'\]"):
        quick(Labelled, keys=["dog", "cat"], values=[2, 0], scale=2, keep_built=True)
    assert quick(Labelled, keys=["cat", "dog", "owl"], values=[0, 2, 4], scale=2, keep_built=True).mixed
    assert not quick(
        Labelled, keys=["cat", "dog", "owl"], values=[0, 2, 4], limit=2, allow_drop=True, keep_built=True
    ).mixed


def test_an_export_never_takes_damaged_bytes(quick, client, out):
    quick(Numbers, values=[2] * 4)
    shard = next(out.glob("dataset/arrays/*/x/c.*"))
    shard.write_bytes(b"\x7f" + shard.read_bytes()[1:])
    with pytest.raises(Unfinished, match="does not match its checksum"):
        export(out, "npz", client)
    assert run(["verify", str(out), "--repair"]) == 1
    quick(Numbers, values=[2] * 4, export=["npz"])
    assert np.load(out / "data.npz")["x"].tolist() == [[0, 1]] * 4


@pytest.mark.parametrize("same_size", [False, True])
def test_a_users_file_in_an_exports_place_is_not_replaced(quick, out, same_size):
    quick(Numbers, export=["npz"])
    (out / "data.npz").write_bytes(mine := b"m" * ((out / "data.npz").stat().st_size if same_size else 9))
    with pytest.raises(Refused, match="is not the file that tensormill made"):
        quick(Numbers, values=[*range(41)])
    assert (out / "data.npz").read_bytes() == mine


@pytest.mark.parametrize("name", ["scratch", "earlier", "blocks"])
def test_a_users_folder_with_one_of_our_names_is_not_deleted(quick, out, name):
    (out / "dataset" / name).mkdir(parents=True)
    (out / "dataset" / name / "mine").write_text("precious")
    with pytest.raises(Refused, match="tensormill did not make it"):
        quick(Numbers)
    assert (out / "dataset" / name / "mine").exists()


def test_an_input_named_like_the_report_is_an_input(files, tmp_path):
    (tmp_path / "raw/report.html").write_text("7")
    assert files(out_dir=tmp_path / "raw").rows == 61


def test_a_moved_folder_costs_no_rebuild_and_is_named(files, quick, tmp_path):
    files()
    shutil.move(tmp_path / "raw", tmp_path / "moved")
    summary = quick("files", script := Script(), inputs=tmp_path / "moved", function=f"{tmp_path}/my.py:load")
    assert summary.items.built == 0 and "have moved from" in script.notices[-1] and "--force" in script.notices[-1]


def test_a_url_is_not_taken_for_a_folder(tmp_path):
    ran = cli(
        "build", "files", "--inputs", ".", "--function", "my.py:f", "--out-dir", "ftp://b/x", cwd=tmp_path, expect=2
    )
    assert "URL" in ran.stderr and os.listdir(tmp_path) == []


def test_a_refused_first_build_leaves_no_folder(quick, tmp_path):
    with pytest.raises(Refused, match='two items have the key "a"'):
        quick(Numbers, keys=["a", "a"], values=[0, 2])
    assert os.listdir(tmp_path) == []
    with pytest.raises(Refused, match="no dataset here"):
        status(dataset_store(tmp_path / "out"))
