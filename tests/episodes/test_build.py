"""Builds of stores that the tests make: listing, validation tables, changes and exports."""

import json
import shutil
import subprocess

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import tensormill
from commands import cli
from made.episodes import members, spec, write_episode
from needs import program
from tensormill.api.building import export
from tensormill.episodes import load_spec, open_episode, tensor_windows
from tensormill.episodes.on_demand import episode_arrays
from tensormill.episodes.store.locating import episodes_for
from tensormill.toolkit import compressed_npz


@pytest.fixture
def inputs(tmp_path):
    """lab/a and lab/b are accepted, lab/c is degraded and lab/d is rejected."""
    store, channels = tmp_path / "store", tmp_path / "channels.json"
    write_episode(store / "lab/a.tar.zst", members("a"))
    write_episode(store / "lab/b", members("b", seconds=13))
    write_episode(store / "lab/c.zip", members("c") | {"net.csv": b"t_ms,tx bytes\n1767225600000,1\n"})
    write_episode(store / "lab/d.tar.zst", members("d", seconds=3))
    channels.write_text(json.dumps(spec()))
    return {"store": store, "channels": channels}


def verdicts(out):
    return {row["episode_id"]: (row["status"], row["reasons"]) for row in pq.read_table(out).to_pylist()}


def npz_names(out):
    return sorted(path.stem for path in out.glob("host=*/*.npz"))


def test_a_scan_builds_what_it_can_and_accounts_for_the_rest(inputs, build, tmp_path, capsys):
    summary, out = build("episodes", **inputs), tmp_path / "out"
    assert (summary.items.built, summary.items.skipped, summary.rows, npz_names(out)) == (3, 1, 13, ["a", "b", "c"])
    assert verdicts(out / "validation.parquet") == {
        "a": ("accepted", []),
        "b": ("accepted", []),
        "c": ("degraded", ["low_coverage:rx", "missing_column:rx bytes"]),
        "d": ("rejected", ["too_short"]),
    }
    assert "1 degraded for missing_column:rx bytes (lab/c)" in capsys.readouterr().err
    with np.load(out / "host=lab/a.npz", allow_pickle=False) as npz:
        X, y, t_center, mask, _ = tensor_windows(open_episode(inputs["store"] / "lab/a.tar.zst"), inputs["channels"])
        for key, array in {"X": X, "y": y, "t_center": t_center, "mask": mask}.items():
            np.testing.assert_array_equal(npz[key], array, strict=True)
        assert [npz[key].item() for key in ("host_id", "profile", "sample_kind")] == ["lab", "made", ""]
    alone = compressed_npz(episode_arrays(inputs["store"] / "lab/a.tar.zst", inputs["channels"]))
    assert b"".join(alone) == (out / "host=lab/a.npz").read_bytes()


def test_degraded_episodes_can_be_left_out(inputs, build, tmp_path):
    summary = build("episodes", **inputs, include_degraded=False)
    assert (summary.items.skipped, npz_names(tmp_path / "out")) == (2, ["a", "b"])
    assert verdicts(tmp_path / "out/validation.parquet")["c"][0] == "degraded"


def test_the_table_that_a_scan_wrote_gives_the_same_dataset(inputs, build, tmp_path):
    digest, table = build("episodes", **inputs).digest, tmp_path / "out/validation.parquet"
    written = table.read_bytes()
    assert build("episodes", **inputs, validation=table).digest == digest
    assert table.read_bytes() == written


def test_a_csv_table_lists_the_items_and_a_listed_episode_that_is_bad_fails(inputs, build, tmp_path):
    rows = ["Host ID;Episode ID;Status;Profile", "lab;a;Accepted;listed", "lab;b;rejected;", "lab;c;degraded;"]
    (table := tmp_path / "list.csv").write_text("\r\n".join([*rows, "lab;d;accepted;", "lab;gone;accepted;"]), "utf-16")
    items = build("episodes", **inputs, validation=table, include_degraded=False).items
    assert (items.total, items.built, items.failed, npz_names(tmp_path / "out")) == (3, 1, 2, ["a"])
    assert np.load(tmp_path / "out/host=lab/a.npz")["profile"] == "listed"
    items = build("episodes", **inputs, validation=table).items
    assert (items.built, items.reused) == (1, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host_id,episode_id,state\nlab,a,accepted", 'no column "status"'),
        ("host_id,episode_id,status\nlab,a,acepted", 'line 2: status cannot be "acepted"; did you mean "accepted"'),
        ("host_id,episode_id,status\nlab,../../a,accepted", 'line 2: episode_id "../../a"'),
        ("host_id,episode_id,status\n..,a,accepted", 'line 2: host_id ".."'),
        ("host_id,episode_id,status\nlab,,accepted", 'line 2: episode_id ""'),
        ("host_id,episode_id,status\nlab,a,accepted\nlab,a,rejected", '"lab/a" is listed twice'),
        ("host_id,episode_id,status\nlab,a,accepted\nlab,b,accepted\nlab,c", "line 4: 2 cells"),
    ],
)
def test_a_wrong_table_is_refused_before_any_work(text, message, inputs, build, tmp_path):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(tensormill.Refused) as refusal:
        build("episodes", **inputs, validation=tmp_path / "list.csv")
    assert message in str(refusal.value) and not (tmp_path / "out").exists()


def test_only_what_an_episode_is_read_from_makes_it_stale(inputs, build, tmp_path):
    build("episodes", **inputs)
    inputs["store"] = shutil.move(inputs["store"], tmp_path / "moved")
    inputs["channels"].write_text(json.dumps(spec(), indent=4))
    (tmp_path / "moved/lab/b/video.mp4").write_bytes(b"not in the spec")
    assert build("episodes", **inputs).items.built == 0
    (tmp_path / "moved/lab/b/net.csv").unlink()
    assert build("episodes", **inputs).items.built == 1
    assert verdicts(tmp_path / "out/validation.parquet")["b"] == ("degraded", ["missing_stream:net"])
    inputs["channels"].write_text(json.dumps(spec(stride_s=1)))
    with pytest.raises(tensormill.Refused, match="--channels changed"):
        build("episodes", **inputs)


def test_an_ambiguous_table_fails_and_names_the_setting_that_settles_it(inputs, build, tmp_path, capsys):
    net = "t_ms;rx bytes\n" + "".join(f"176722560{k}000;{k + 1},000\n" for k in range(10))
    (inputs["store"] / "lab/b/net.csv").write_text(net)
    assert build("episodes", **inputs).items.failed == 1
    assert "--decimal point" in capsys.readouterr().err
    assert build("episodes", **inputs, decimal="point", overwrite=True).items.failed == 0
    assert np.load(tmp_path / "out/host=lab/b.npz")["X"][1, 2].tolist() == [1000] * 4


@pytest.mark.parametrize("stride_s", [1, 3, 5])
def test_hdf5_is_exported_later_without_the_inputs(stride_s, inputs, build, client, tmp_path):
    inputs["channels"].write_text(json.dumps(spec(stride_s=stride_s)))
    build("episodes", **inputs, export="none")
    shutil.rmtree(inputs["store"])
    export(tmp_path / "out", "hdf5,npz", client)
    files = [dict(np.load(tmp_path / f"out/host=lab/{name}.npz")) for name in "abc"]
    with h5py.File(tmp_path / "out/windows.h5") as file:
        for key in ("X", "mask", "y", "t_center"):
            np.testing.assert_array_equal(file[key], np.concatenate([npz[key] for npz in files]), strict=True)
        assert list(file["episode_id"].asstr()) == [npz["episode_id"] for npz in files for _ in npz["y"]]


def test_h5dump_reads_the_windows(inputs, build, tmp_path):
    build("episodes", **inputs, export="hdf5")
    dumped = subprocess.check_output([program("h5dump"), tmp_path / "out/windows.h5"], text=True)
    assert "(1,0,0): 2.5, 3.5, 4.5, 5.5" in dumped


def test_a_store_in_which_nothing_can_be_built_still_gets_its_table(inputs, build, tmp_path):
    assert build("episodes", **inputs, max_unpacked_bytes=10, export="npz,hdf5").rows == 0
    assert {reasons[0] for _, reasons in verdicts(tmp_path / "out/validation.parquet").values()} <= {
        "unreadable",
        "bad_meta",
    }


def test_a_spec_without_labels_gives_unlabelled_windows(inputs, build, tmp_path):
    inputs["channels"].write_text(json.dumps(spec(labels=None)))
    build("episodes", **inputs, export="hdf5")
    with h5py.File(tmp_path / "out/windows.h5") as file:
        assert (set(file["y"]), len(file["classes"])) == ({-1}, 0)


def test_episodes_are_found_with_and_without_host_folders(tmp_path):
    for name in ("a.zip", "b", "lab/c", "lab/d.TAR", "2026/03/e.tar.zst"):
        write_episode(tmp_path / name, members())
    for name in ("index.csv", "lab/notes.txt", "lab/.hidden.zip", "out/dataset/ledgers/0.parquet"):
        write_episode((tmp_path / name).parent, {name.rpartition("/")[2]: b""})
    (tmp_path / "lab/loop").symlink_to(tmp_path)
    keys = [found.key for found in episodes_for(tmp_path, load_spec(spec()))]
    assert keys == ["2026-03/e", "default/a", "default/b", "lab/c", "lab/d"]
    assert [found.key for found in episodes_for(tmp_path / "b", load_spec(spec()))] == ["default/b"]
    write_episode(tmp_path / "b.zip", members())
    with pytest.raises(tensormill.Refused, match='are both the episode "default/b"'):
        episodes_for(tmp_path, load_spec(spec()))


def test_the_demo_says_what_it_wrote_and_can_be_run_again(tmp_path):
    ran = cli("demo", "--workers", 1, "--dashboard-address", "127.0.0.1:0", cwd=tmp_path)
    assert "dashboard at http://127.0.0.1:" in ran.stderr and "open_dataset('tensormill-demo')" in ran.stdout
    assert set(tensormill.open_dataset(tmp_path / "tensormill-demo")[:]["y"]) == {0, 1, 2}
    assert cli("demo", "--json", cwd=tmp_path).json["items"]["reused"] == 24
    (tmp_path / "tensormill-demo/channels.json").write_text("mine")
    assert "is not the demo's" in cli("demo", cwd=tmp_path, expect=2).stderr
