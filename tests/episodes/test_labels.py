"""Intervals, one table of labels for all episodes, labels in paths, and clocks that disagree."""

import logging

import numpy as np
import pytest

import tensormill
from scripted import Script
from tensormill.episodes import open_episode, tensor_windows


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def write_log(path, first=0, rows=20):
    write(path, "t,v", [(first + k, np.sin(k).round(3)) for k in range(rows)])


def spec_with(labels=None, **keys):
    """Windows of two points whose centres are the seconds 1, 2, 3 and so on."""
    channel = {"name": "v", "stream": "log", "field": "v", "kind": "gauge", "interp": "linear", "max_gap_s": 2}
    spec = {"format": "channels/2", "hz": 1, "window_s": 2, "stride_s": 1, "channels": [channel], "labels": labels}
    return spec | {"streams": {"log": {"time": "t", "unit": "s"}}} | keys


INTERVALS = {"file": "labels.csv", "start": "start", "end": "end", "unit": "s", "field": "label"}


@pytest.mark.parametrize(("default", "outside"), [("n", "n"), (None, "-")])
def test_intervals_cover_start_to_end_and_the_later_start_wins(tmp_path, default, outside):
    write_log(tmp_path / "e/log.csv", rows=13)
    write(tmp_path / "e/labels.csv", "start,end,label", [(4, 6, "b"), (2, 9, "a"), (10, 10, "b"), (11, 12, "b")])
    spec = spec_with(INTERVALS | {"default": default, "classes": ["n", "a", "b"]})
    windows = tensor_windows(open_episode(tmp_path / "e"), spec)
    assert "".join("nab-"[y] for y in windows.y) == ".aabbaaa..b.".replace(".", outside)
    assert windows.info["reasons"] == ([] if default else ["unlabelled_windows"])


def test_an_episode_without_intervals_has_the_default_and_a_backwards_interval_is_a_bad_row(tmp_path):
    write_log(tmp_path / "e/log.csv")
    spec = spec_with(INTERVALS | {"default": "n", "classes": ["a", "n"]})
    write(tmp_path / "e/labels.csv", "start,end,label", [])
    windows = tensor_windows(open_episode(tmp_path / "e"), spec)
    assert set(windows.y) == {1} and windows.info["status"] == "accepted"
    write(tmp_path / "e/labels.csv", "start,end,label", [(1, 2, "a"), (9, 4, "a")])
    details = tensor_windows(open_episode(tmp_path / "e"), spec).info["details"]
    assert 'line 3, column "end": the label ends before it starts' in details["bad_rows:labels"]


def test_editing_a_row_of_the_shared_table_rebuilds_that_episode_alone(draft, built, tmp_path):
    for name in "abc":
        write_log(tmp_path / f"raw/{name}.csv")
    rows = [("a", 2, 5, "fault"), ("b.csv", 8, 12, "fault"), ("bb", 1, 2, "fault")]
    write(tmp_path / "notes.csv", "file,begin_s,stop_s,kind", rows)
    spec, said = draft(tmp_path / "raw", "--labels", tmp_path / "notes.csv", "--window-s", 2)
    assert spec["labels"]["classes"] == ["normal", "fault"] and 'that the store lacks: "bb"' in said
    dataset = built(tmp_path / "raw", script=(script := Script()))
    assert dataset.column("y").reshape(3, -1).sum(axis=1).tolist() == [3, 4, 0]
    assert any('the store lacks: "bb"' in notice for notice in script.notices)
    write(tmp_path / "notes.csv", "file,begin_s,stop_s,kind", [("b.csv", 8, 13, "fault"), rows[0]])
    assert built(tmp_path / "raw").column("y").sum() == 8
    assert (built.summary.items.built, built.summary.items.reused) == (1, 2)
    assert tensor_windows(open_episode(tmp_path / "raw/b.csv"), tmp_path / "c.json").y.sum() == 5
    write(tmp_path / "notes.csv", "file,begin_s,stop_s,kind", [("a", "soon", 5, "fault")])
    with pytest.raises(tensormill.Refused, match='line 2, column "begin_s"'):
        built(tmp_path / "raw")


def test_a_shared_table_without_times_labels_whole_episodes(draft, built, tmp_path):
    for name in "abc":
        write_log(tmp_path / f"raw/{name}.csv")
    write(tmp_path / "raw/labels.csv", "episode,label", [("a", "worn"), ("b", "new")])
    assert "default/c would be rejected as missing_labels" in draft(tmp_path / "raw")[1]
    dataset = built(tmp_path / "raw")
    assert set(zip(dataset.column("episode_id"), dataset.column("y"), strict=True)) == {("a", 1), ("b", 0)}


def test_paths_group_files_and_make_columns_and_labels(draft, built, tmp_path):
    for subject, label, take in [("ann", "sit_down", 1), ("ann", "walk", 1), ("bo", "walk", 1), ("bo", "walk", 2)]:
        for stream in ("acc", "gyro"):
            write_log(tmp_path / f"raw/{subject}/{label}_{take}_{stream}.csv")
    spec, _ = draft(tmp_path / "raw", "--paths", "{subject}/{label}_{episode}_{stream}.csv")
    assert spec["labels"] == {"from_path": "label", "classes": ["sit_down", "walk"]}
    dataset = built(tmp_path / "raw", export="npz")
    assert dataset.info["channel_names"] == ["acc.v", "gyro.v"]
    rows = dataset.pick(["__item__", "subject", "label", "y"])
    assert list(dict.fromkeys(tuple(row.values()) for row in rows)) == [
        ("ann/sit_down_1", "ann", "sit_down", 0),
        ("ann/walk_1", "ann", "walk", 1),
        ("bo/walk_1", "bo", "walk", 1),
        ("bo/walk_2", "bo", "walk", 1),
    ]
    npz = np.load(tmp_path / "out/host=bo/walk_2.npz")
    on_demand = tensor_windows(open_episode(tmp_path / "raw/bo/walk_2_gyro.csv"), spec)
    assert npz["subject"] == "bo" and np.array_equal(npz["X"], on_demand.X) and set(on_demand.y) == {1}
    assert "in two ways" in draft(tmp_path / "raw", "--paths", "{subject}/{label}_{take}_{stream}.csv", expect=2)
    assert "No file below" in draft(tmp_path / "raw", "--paths", "{subject}.csv", expect=2)


@pytest.mark.parametrize(
    ("stamps", "disagree"), [([0, 5], True), ([2000], True), ([0], False), ([0, 1005], False), ([0, 2000], False)]
)
def test_labels_that_all_lie_outside_the_episode_degrade_it(tmp_path, stamps, disagree):
    write_log(tmp_path / "e/log.csv", first=1000)
    write(tmp_path / "e/labels.csv", "t,label", [(t, "a") for t in stamps])
    spec = spec_with({"file": "labels.csv", "time": "t", "unit": "s", "field": "label", "classes": ["a"]})
    details = tensor_windows(open_episode(tmp_path / "e"), spec).info["details"]
    assert ("the streams run from 1,000 s to 1,019 s" in details.get("clocks_disagree:labels", "")) == disagree


def test_streams_that_barely_overlap_are_degraded_or_under_the_first_format_warned_of(built, tmp_path, caplog):
    for name, first in (("odd", 500), ("log", 0), ("more", 1)):
        write_log(tmp_path / f"raw/e/{name}.csv", first)
    spec = spec_with(
        streams={name: {"file": f"{name}.csv", "time": "t", "unit": "s"} for name in ("odd", "log", "more")}
    )
    dataset = built(tmp_path / "raw", spec, script=(script := Script()))
    assert dataset[0]["reasons"].split() == ["clocks_disagree:odd", "low_coverage:v"]
    assert any('"odd" runs from 500 s to 519 s, and "log" runs from 0 s to 19 s' in text for text in script.notices)
    with caplog.at_level(logging.WARNING, "tensormill"):
        dataset = built(tmp_path / "raw", spec | {"format": "channels/1"}, overwrite=True)
    assert dataset[0]["reasons"].split() == ["low_coverage:v", "unlabelled_windows"]
    assert '"odd" runs from 500 s' in caplog.text


def test_init_takes_the_columns_and_units_under_which_the_clocks_agree(draft, tmp_path):
    wall = 1_767_225_600
    write(tmp_path / "raw/e/fast.csv", "uptime,timestamp,x", [(k / 50, wall + k / 50, k % 7) for k in range(1000)])
    write(tmp_path / "raw/e/slow.csv", "time,y", [(wall + k, k % 3) for k in range(20)])
    write(tmp_path / "raw/e/labels.csv", "time,label", [(wall * 1000, "a"), (wall * 1000 + 9000, "b")])
    spec, said = draft(tmp_path / "raw")
    assert (spec["streams"]["fast"]["time"], spec["labels"]["unit"]) == ("timestamp", "ms")
    assert "In one episode they run from 2026-01-01" in said and "WARNING" not in said
    write(tmp_path / "raw/e/labels.csv", "time,label", [("2020-01-01 00:00:00", "a"), ("2020-01-01 00:00:09", "b")])
    assert "WARNING: degraded as clocks_disagree:labels" in draft(tmp_path / "raw")[1]


def test_init_gives_two_streams_and_their_intervals_one_unit(draft, tmp_path):
    for name, step in (("imu", 4000), ("position", 100_000)):
        write(tmp_path / f"raw/e/{name}.csv", "timestamp,x", [(t, t % 7) for t in range(0, 3_000_000, step)])
    write(tmp_path / "raw/e/labels.csv", "start,end,label", [(1_000_000, 1_500_000, "turn")])
    spec, _ = draft(tmp_path / "raw")
    assert {one["unit"] for one in [*spec["streams"].values(), spec["labels"]]} == {"us"}
    assert (spec["labels"]["end"], spec["labels"]["default"]) == ("end", "normal")


def test_init_leaves_out_a_labels_twin_and_says_so(draft, tmp_path):
    rows = [(k, np.sin(k).round(2), 5 + 2 * (k // 30 % 2), ["sit", "walk"][k // 30 % 2]) for k in range(200)]
    write(tmp_path / "raw/a.csv", "t,x,code,activity", rows)
    spec, said = draft(tmp_path / "raw", "--label", "activity")
    assert [c["name"] for c in spec["channels"]] == ["x"] and '"code" is left out: it changes exactly with' in said


def test_a_file_that_is_renamed_to_serve_another_stream_rebuilds_its_episode(built, tmp_path):
    for name in ("log", "left"):
        write_log(tmp_path / f"raw/e/{name}.csv")
    streams = {
        n: {"file": f"{n}.csv", "time": "t", "unit": "s", "required": n == "log"} for n in ("log", "left", "right")
    }
    spec = spec_with(streams=streams)
    spec["channels"] = [spec["channels"][0] | {"name": name, "stream": name} for name in streams]
    assert built(tmp_path / "raw", spec)[0]["mask"][:, 0].tolist() == [True, True, False]
    (tmp_path / "raw/e/left.csv").rename(tmp_path / "raw/e/right.csv")
    assert built(tmp_path / "raw")[0]["mask"][:, 0].tolist() == [True, False, True]


def test_a_class_added_at_the_end_rebuilds_only_the_episodes_that_were_skipped_for_it(built, tmp_path):
    for name, label in (("a", "sit"), ("b", "run"), ("c", "walk"), ("d", "jump")):
        write(tmp_path / f"raw/{name}.csv", "t,v,what", [(k, k, label) for k in range(9)])
    write(tmp_path / "raw/e.csv", "t,v,what", [(0, 0, "sit")])

    def build(*classes, **options):
        dataset = built(tmp_path / "raw", spec_with({"stream": "log", "field": "what", "classes": classes}), **options)
        names = [dataset.info["classes"][y] for y in dataset.column("y")]
        assert not dataset.stored.manifest.mixed
        return built.summary.items.built, dict(zip(dataset.column("episode_id"), names, strict=True))

    assert build("sit", "walk") == (2, {"a": "sit", "c": "walk"})
    assert build("sit", "walk", "run") == (1, {"a": "sit", "b": "run", "c": "walk"})
    assert build("sit", "walk", "run", "lie", "jump") == (1, {"a": "sit", "b": "run", "c": "walk", "d": "jump"})
    digest = built.summary.digest
    assert build("sit", "walk", "run", "lie", "jump", out_dir=tmp_path / "fresh")[0] == 4
    assert built.summary.digest == digest
    for options in ({}, {"keep_built": True}):
        with pytest.raises(tensormill.Refused, match="--overwrite"):
            build("walk", "sit", "run", "lie", "jump", **options)


def test_a_new_draft_keeps_the_numbers_of_the_classes_in_the_one_that_it_replaces(draft, tmp_path):
    for name, label, classes in (("a", "walk", ["walk"]), ("b", "run", ["walk", "run"])):
        write(tmp_path / f"raw/{name}.csv", "t,v,what", [(k, k % 3, label) for k in range(20)])
        assert draft(tmp_path / "raw", "--label", "what")[0]["labels"]["classes"] == classes


def episode_with(folder, labels, heading="time,x"):
    (folder / "store/one").mkdir(parents=True)
    rows = "".join(f"2026-03-14 09:{k:02}:00,{k % 7}.5\n" for k in range(60))
    (folder / "store/one/probe.csv").write_text(f"{heading}\n{rows}")
    (folder / "store/one/labels.csv").write_text(labels)
    return folder / "store"


def test_the_times_of_labels_are_never_drafted_as_their_classes(draft, tmp_path):
    store = episode_with(tmp_path, "what,time\nrest,2026-03-14 09:00:00\nrun,2026-03-14 09:30:00\n")
    assert draft(store)[0]["labels"]["classes"] == ["rest", "run"]
    (store / "one/labels.csv").write_text("time\n2026-03-14 09:00:00\n2026-03-14 09:30:00\n")
    assert "no column holds the classes" in draft(store, expect=2)


def test_a_zone_in_the_header_is_pointed_out_and_its_offset_aligns_the_labels(draft, built, tmp_path):
    labels = "time,label\n2026-03-14T09:00:00Z,rest\n2026-03-14T14:30:00Z,run\n"
    store = episode_with(tmp_path, labels, '"Date Time, GMT-05:00",x')
    spec, said = draft(store)
    assert 'add "utc_offset": "-05:00"' in said
    (stream,) = spec["streams"].values()
    stream["utc_offset"] = "-05:00"
    built(store, spec)
    minutes = tensormill.open_dataset(tmp_path / "out", window_s=3600, label_rule="points")[0]["y"]
    assert minutes.tolist() == [0] * 30 + [1] * 30
