"""tensormill init episodes, and building with what it drafts."""

import json
import os

import numpy as np
import pytest

import tensormill
from commands import cli as in_own_process
from made.episodes import members, write_episode
from needs import shared
from tensormill import cli
from tensormill.episodes import load_spec, open_episode, tensor_windows


@pytest.fixture
def init(tmp_path, capsys):
    """The drafted spec, or with another exit code the message."""

    def run(store, *flags, expect=0):
        code = cli.run(["init", "episodes", str(store), "--out", str(tmp_path / "c.json"), *flags])
        said = capsys.readouterr()
        assert code == expect, said.err
        return said.err if code else json.loads((tmp_path / "c.json").read_text())

    return run


def write_log(path, header, row, rows=400):
    write_episode(path.parent, {path.name: "\n".join([header, *map(row, range(rows))]).encode()})


def test_the_raw_pump_files_become_labelled_windows_without_editing(init, build, tmp_path):
    raw = shared("episodes", "pump", "raw")
    spec = init(raw, "--label", "anomaly")
    assert (spec["hz"], spec["labels"]["classes"], len(spec["channels"])) == (1, ["0", "1"], 8)
    assert {channel["kind"] for channel in spec["channels"]} == {"gauge"}
    summary = build("episodes", store=raw, channels=tmp_path / "c.json")
    assert summary.items.built == summary.items.total == 31
    assert set(np.load(tmp_path / "out/host=anomaly-free/anomaly-free.npz")["y"]) == {-1}
    assert set(np.load(tmp_path / "out/host=valve1/0.npz")["y"]) == {0, 1}
    assert tensormill.open_dataset(tmp_path / "out")[0]["X"][0, 0] == np.float32(0.202394)


def test_rate_kinds_gaps_and_classes_are_read_from_the_data(init, tmp_path):
    def row(k):
        stamp, total, state = 1_767_225_600_000 + 50 * k, k * k % 7 + 10 * k, "stop" if k > 300 else "run"
        return f"{k},{stamp},{np.sin(k):.3f},{total},{k // 150},ok,{state}"

    write_log(tmp_path / "raw/a.csv", ",stamp,wave,total,gear,note,State", row)
    spec = init(tmp_path / "raw", "--label", "state")
    assert spec["streams"] == {"data": {"time": "stamp", "unit": "ms", "required": True}}
    assert (spec["hz"], spec["window_s"], spec["stride_s"]) == (20, 4, 2)
    assert spec["labels"] == {"stream": "data", "field": "State", "classes": ["run", "stop"]}
    assert [(c["name"], c.get("interp", c["kind"]), c["max_gap_s"]) for c in spec["channels"]] == [
        ("wave", "linear", 0.15),
        ("total", "counter", 0.15),
        ("gear", "previous", 0.15),
    ]


@pytest.mark.parametrize(
    ("header", "row", "clock", "hz"),
    [
        ("v,Time (s)", lambda k: f"{k % 5},{k / 3:.4f}", {"time": "Time (s)", "unit": "s"}, 3),
        ("millis,v", lambda k: f"{k * 4},{k % 5}", {"time": "millis", "unit": "ms"}, 250),
        ("Zeit,v", lambda k: f"{1_767_225_600 + 300 * k},{k % 5}", {"time": "Zeit", "unit": "s"}, "1/300"),
        ("v,at", lambda k: f"{k % 5},14 Mar 2026 {k // 60}:{k % 60:02}", {"time": "at", "unit": "iso"}, "1/60"),
        (
            "Date;Time;v",
            lambda k: f"14.03.2026;09:{k // 60:02}:{k % 60:02};{k % 5},5",
            {"date": "Date", "time": "Time", "unit": "iso"},
            1,
        ),
    ],
)
def test_the_time_column_and_its_unit_are_found(header, row, clock, hz, init, tmp_path):
    write_log(tmp_path / "raw/a.csv", header, row)
    spec = init(tmp_path / "raw")
    assert (spec["streams"]["data"], spec["hz"]) == (clock | {"required": True}, hz)
    assert tensor_windows(open_episode(tmp_path / "raw/a.csv"), spec).info["reasons"] == []


@pytest.mark.parametrize("form", ["", ".zip", ".tar.zst"])
def test_episodes_of_several_files_get_a_stream_for_each_and_their_labels(form, init, tmp_path):
    for name in "ab":
        files = members(name, seconds=40)
        write_episode(tmp_path / f"raw/{name}{form}", {k: v for k, v in files.items() if form or k != "meta.json"})
    spec = load_spec(init(tmp_path / "raw"))
    assert {c.name: c.method for c in spec.channels}.items() >= {
        "net.rx bytes": "counter",
        "proc.load.0": "previous",
    }.items()
    found = tensor_windows(open_episode(tmp_path / f"raw/a{form}"), spec)
    assert (spec.classes, found.info["reasons"], found.y[-1]) == (("busy", "calm"), [], 0)


def test_folders_with_the_same_file_names_are_episodes(init, tmp_path):
    for name in ("one/accel", "one/gyro", "two/accel", "two/gyro"):
        write_log(tmp_path / f"raw/{name}.csv", "t,x", lambda k: f"{k},{k % 9}.5")
    assert [stream["file"] for stream in init(tmp_path / "raw")["streams"].values()] == ["accel.csv", "gyro.csv"]


def test_an_ambiguous_date_is_refused_and_its_setting_is_kept_in_the_spec(init, tmp_path):
    write_log(tmp_path / "raw/a.csv", "time,v", lambda k: f"03/04/2026 {k // 60}:{k % 60:02},{k % 5}")
    assert "--date-order" in init(tmp_path / "raw", expect=2)
    assert init(tmp_path / "raw", "--date-order", "dmy")["streams"]["data"]["date_order"] == "dmy"


def test_an_unusual_delimiter_is_kept_in_the_spec(init, tmp_path):
    write_log(tmp_path / "raw/a.csv", "t~v", lambda k: f"{k}~{k % 5}.5")
    spec = init(tmp_path / "raw", "--delimiter", "~")
    assert tensor_windows(open_episode(tmp_path / "raw/a.csv"), spec).X[0, 0, :3].tolist() == [0.5, 1.5, 2.5]


def test_wrong_requests_are_refused_with_the_cure(init, tmp_path):
    assert "No such file" in init(tmp_path / "raw", expect=2)
    write_log(tmp_path / "raw/a.csv", "v,w", lambda k: f"{k % 5},{k % 3}")
    assert "no column holds dates or rising numbers" in init(tmp_path / "raw", expect=2)
    write_log(tmp_path / "raw/a.csv", "t,v,anomaly", lambda k: f"{k},{k % 3},0")
    assert 'did you mean "anomaly"' in init(tmp_path / "raw", "--label", "anomly", expect=2)
    init(tmp_path / "raw")
    assert "--overwrite" in init(tmp_path / "raw", expect=2)


@pytest.mark.parametrize("label", ["défaut", "نمی\u200cشود", "👩\u200d💻"])
def test_labels_in_any_script_are_kept_under_an_ascii_locale(tmp_path, label):
    write_log(tmp_path / "logs" / "a.csv", "time_s,v,state", lambda k: f"{k},{k % 7},{label if k < 200 else 'ok'}")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = ("--label", "state", "--out", tmp_path / "c.json")
    ran = in_own_process("init", "episodes", tmp_path / "logs", *flags, env=ascii_only)
    assert "Wrote" in ran.stdout and set(load_spec(tmp_path / "c.json").classes) == {label, "ok"}
