"""The options of `open_dataset` and of the exports, and splits by time."""

import json
import pickle

import h5py
import numpy as np
import pytest

import tensormill
from scripted import scripted_build
from tensormill import Refused, open_dataset
from tensormill.api.building import export
from tensormill.report.page import write_report

LENGTHS = (60, 45, 50)
LABELS = [(3, 1), (9, 2), (11, 2), (12, 0), (30, 1), (43, 1)]
PER_POINT = np.array([max([(-1, -1), *(one for one in LABELS if one[0] <= k)])[1] for k in range(60)])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """At 1 Hz, channel "a" of episode e is 100 e + k at point k, and "b" is its negative."""
    folder = tmp_path_factory.mktemp("views")
    for number, length in enumerate(LENGTHS):
        (episode := folder / f"raw/e{number}").mkdir(parents=True)
        rows = (f"{k},{100 * number + k},{-100 * number - k}\n" for k in range(length))
        (episode / "log.csv").write_text("t,a,b\n" + "".join(rows))
        (episode / "labels.csv").write_text("t,label\n" + "".join(f"{t},{label}\n" for t, label in LABELS))
    clock, kind = {"time": "t", "unit": "s"}, {"kind": "gauge", "interp": "linear", "max_gap_s": 1}
    spec = {"format": "channels/2", "hz": 1, "window_s": 6, "stride_s": 2, "streams": {"log": clock}}
    spec["labels"] = {"file": "labels.csv", **clock, "field": "label", "classes": [0, 1, 2]}
    spec["channels"] = [{"name": name, "stream": "log", "field": name, **kind} for name in "ab"]
    (folder / "c.json").write_text(json.dumps(spec))
    return {"store": folder / "raw", "channels": folder / "c.json"}


@pytest.fixture(scope="module")
def out(store):
    scripted_build("episodes", folder := store["store"].parent / "out", **store)
    return folder


@pytest.mark.parametrize(
    ("rule", "of_points"),
    [
        ("centre", lambda y: y[3]),
        ("last", lambda y: y[-1]),
        ("any", max),
        ("majority", lambda y: np.bincount(y + 1).argmax() - 1),
        ("points", list),
    ],
)
def test_each_label_rule_equals_its_plain_form(out, rule, of_points):
    expected = [of_points(PER_POINT[start : start + 6]) for length in LENGTHS for start in range(0, length - 5, 2)]
    dataset = pickle.loads(pickle.dumps(open_dataset(out, label_rule=rule)))
    order = np.random.default_rng(0).permutation(len(dataset))
    assert np.array_equal(dataset[order]["y"], np.array(expected)[order])


def test_a_window_is_centred_on_every_label_and_masked_outside_its_episode(out):
    rows = open_dataset(out, around="labels", window_s=8, only_channels=["b"])[6:12]
    points = np.array([t for t, _ in LABELS])[:, None] + np.arange(-4, 4)
    assert np.array_equal(rows["mask"][:, 0], (points >= 0) & (points < 45))
    assert np.array_equal(rows["X"][:, 0], (-100 - points) * rows["mask"][:, 0])
    assert list(zip(rows["t_center"], rows["y"], strict=True)) == LABELS


def test_statistics_of_targets_leave_out_what_lies_past_the_end(out):
    statistics = open_dataset(out, targets=["a"], horizon_s=5).statistics(["target"])["target"]
    assert (statistics.min.tolist(), statistics.max.tolist()) == ([6], [249])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_rule": "most"}, "label_rule cannot be"),
        ({"only_channels": ["c"]}, 'no channel "c"'),
        ({"targets": ["a"]}, "go together"),
        ({"targets": ["a"], "horizon_s": 0.5}, "multiple of 1 s"),
        ({"around": "peaks"}, 'Give "labels"'),
    ],
)
def test_a_wrong_option_is_refused(out, options, message):
    with pytest.raises(Refused, match=message):
        open_dataset(out, **options)


def points_used(side):
    rows = side[:]
    return set(rows["X"][:, 0][rows["mask"][:, 0]].tolist()) | set(rows["target"][rows["target_mask"]].tolist())


@pytest.mark.parametrize("gap_s", [0, 2.5])
def test_no_window_or_horizon_of_a_split_by_time_shares_a_point_with_another_side(out, gap_s):
    dataset = open_dataset(out, stride_s=1, window_s=3, targets=["a"], horizon_s=2)
    sides = dataset.split({"train": 0.6, "validation": 0.2, "test": 0.2}, by="time", gap_s=gap_s)
    gap = int(np.ceil(gap_s))
    first = [sorted(point for point in points_used(side) if point < 100) for side in sides.values()]
    assert first == [[*range(36)], [*range(36 + gap, 48)], [*range(48 + gap, 60)]]
    assert sum(len(points_used(side)) for side in sides.values()) == len(set().union(*map(points_used, sides.values())))
    for train, test in dataset.folds(3, by="time", gap_s=gap_s):
        assert np.abs(np.subtract.outer([*points_used(train)], [*points_used(test)])).min() == gap + 1
    with pytest.warns(UserWarning, match='no window fits in the split "test"'):
        dataset.split({"train": 0.9, "test": 0.1}, by="time", gap_s=10)


def test_folds_test_each_group_once_and_leave_no_side_empty(out):
    dataset = open_dataset(out)
    pairs = [[set(side.column("episode_id")) for side in pair] for pair in dataset.folds(3)]
    assert sorted(min(test) for _, test in pairs) == ["e0", "e1", "e2"]
    assert all(len(test) == 1 and train == {"e0", "e1", "e2"} - test for train, test in pairs)
    with pytest.raises(Refused, match="too few for 2 folds"):
        dataset.folds(2, by="host_id")


@pytest.mark.parametrize(
    "options",
    [
        {"window_s": 4, "label_rule": "points", "only_channels": ["b"], "targets": ["a", "b"], "horizon_s": 7},
        {"around": "labels", "window_s": 9, "targets": ["b"], "horizon_s": 2},
    ],
)
def test_exports_hold_what_open_dataset_gives(store, quick, tmp_path, options):
    quick("episodes", **store, export="npz,hdf5", **options)
    rows = (dataset := tensormill.open_dataset(tmp_path / "out", **options))[:]
    files = [np.load(tmp_path / f"out/host=default/e{number}.npz") for number in range(3)]
    with h5py.File(tmp_path / "out/windows.h5") as hdf5:
        for name in ("X", "mask", "y", "t_center", "target", "target_mask"):
            assert np.array_equal(np.concatenate([npz[name] for npz in files]), rows[name]), name
            assert np.array_equal(hdf5[name], rows[name]), name
        assert hdf5["episode_id"].asstr()[:].tolist() == rows["episode_id"].tolist()
        for key in ("channel_names", "target_names"):
            assert hdf5[key].asstr()[:].tolist() == files[0][key].tolist() == dataset.info[key]


def test_later_builds_keep_the_options_that_export_was_given(store, quick, client, tmp_path):
    quick("episodes", **store, limit=2)
    export(tmp_path / "out", "npz", client, targets=["a"], horizon_s=3)
    quick("episodes", **store)
    for number in (0, 2):
        assert np.load(tmp_path / f"out/host=default/e{number}.npz")["target"].shape[1:] == (1, 3)
    with pytest.raises(Refused, match='no channel "c"'):
        export(tmp_path / "out", "npz", client, targets=["c"])
    assert quick("episodes", **store).items.reused == 3
    page = write_report(tmp_path / "out").path.read_text()
    for text in ("Targets in default/e0", "Classes by episode_id"):
        assert text in page


def test_the_report_names_degraded_episodes_and_draws_every_channel_by_its_whole_name(draft, built, tmp_path):
    names = [f"{'a very long name of a channel ' * 4}{number}" for number in range(20)]
    rows = [",".join(map(str, [k, *np.sin(k + np.arange(20))])) for k in range(40)]
    (tmp_path / "raw").mkdir()
    for name, own in (("sound", rows), ("torn", [*rows, "40,1"])):
        (tmp_path / f"raw/{name}.csv").write_text("\n".join([",".join(["time_s", *names]), *own]))
    draft(tmp_path / "raw")
    built(tmp_path / "raw")
    page = write_report(tmp_path / "out").path.read_text()
    assert all(page.count(f">{name}<") >= 2 for name in names) and "The other 8 channels" in page
    assert "<td>default/torn</td>" in page and "torn.csv, line 42" in page and "<td>default/sound</td>" not in page
