"""Angles that wrap round, clocks coarser than their rows, and labels that count from the start."""

import numpy as np
import pytest

from tensormill import Refused
from tensormill.episodes import load_spec, open_episode, tensor_windows
from tensormill.episodes.grid import resampling
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.readings import Readings
from tensormill.episodes.streams.samples import Samples

T0 = 1_700_000_000


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def spec_of(hz, window_s, **keys):
    channel = {"name": "v", "stream": "log", "field": "v", "kind": "gauge", "interp": "linear", "max_gap_s": 1} | keys
    streams = {"log": {"time": "t", "unit": "s"}}
    grid = {"hz": hz, "window_s": window_s, "stride_s": window_s}
    return {"format": "channels/2", **grid, "streams": streams, "channels": [channel]}


@pytest.mark.parametrize("low", [0, -180])
@pytest.mark.parametrize(("interp", "hz", "late_s"), [("linear", 25, 0), ("mean", 2, 0.2), ("resample", 2, 0)])
def test_a_turning_angle_stays_on_its_course_across_the_seam(tmp_path, monkeypatch, low, interp, hz, late_s):
    monkeypatch.setattr(resampling, "BLOCK_VALUES", 1)
    log = write(tmp_path / "a.csv", "t,v", [(k / 10, (3.5 * k - low) % 360 + low) for k in range(1001)])
    windows = tensor_windows(open_episode(log), spec_of(hz, 100, interp=interp, wrap=[low, low + 360]))
    values, valid = windows.X[0, 0], windows.mask[0, 0]
    error = (values - 35 * (np.arange(len(values)) / hz + late_s) + 180) % 360 - 180
    assert valid.mean() > 0.85 and np.abs(error[valid]).max() < 0.01
    assert low <= values.min() and values.max() <= low + 360


def test_an_angle_keeps_its_samples_and_its_gaps(tmp_path):
    log = write(tmp_path / "a.csv", "t,v", [(0, 360), (1, 10), (2, 350), (4, 20)])
    windows = tensor_windows(open_episode(log), spec_of(2, 4.5, wrap=[0, 360]))
    assert windows.X[0, 0].tolist() == [360, 5, 10, 0, 350, 0, 0, 0, 20]
    assert windows.mask[0, 0].tolist() == [True] * 5 + [False] * 3 + [True]


@pytest.mark.parametrize("wrap", [360, [360, 0], [0, "north"], [0, 1, 2]])
def test_a_wrong_wrap_is_refused(wrap):
    with pytest.raises(Refused, match=r'channel "v": "wrap" must be two rising numbers'):
        load_spec(spec_of(1, 2, wrap=wrap))


def test_init_drafts_wrap_for_angles_alone(draft, tmp_path):
    turn = np.arange(400) * 0.11
    saw = turn % (2 * np.pi) - np.pi
    columns = [np.arange(400), np.degrees(turn) % 360, saw, saw, saw, np.sin(turn), 200 + np.sin(turn)]
    write(tmp_path / "raw/a.csv", "time,Wind Direction,yaw,yaw_rate,level,roll,heading", zip(*columns, strict=True))
    wraps = {one["name"]: one["wrap"] for one in draft(tmp_path / "raw")[0]["channels"] if "wrap" in one}
    assert wraps == {"Wind Direction": [0, 360], "yaw": [-np.pi, np.pi], "heading": [0, 360]}


@pytest.mark.parametrize("names", ["qw,qx,qy,qz", "q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []", "q[0],q[1],q[2],q[3]"])
def test_a_quaternion_whose_sign_flips_stays_a_rotation(draft, tmp_path, names):
    half = np.arange(400) * 0.02
    q = np.stack([np.cos(half), *np.outer([0.8, 0.48, 0.36], np.sin(half))], axis=1) * np.sign(np.cos(half))[:, None]
    log = write(tmp_path / "raw/a.csv", f"time,{names}", [(k, *row) for k, row in enumerate(q)])
    windows = tensor_windows(open_episode(log), draft(tmp_path / "raw", "--hz", 2)[0])
    np.testing.assert_allclose(np.linalg.norm(windows.X, axis=1), 1, atol=1e-5)


def test_a_table_without_rows_is_refused_as_such(draft, tmp_path):
    write(tmp_path / "raw/a.csv", "time,v", [])
    assert "a.csv: it has a header and no rows" in draft(tmp_path / "raw", expect=2)


def test_rows_under_a_clock_of_whole_seconds_are_all_kept(draft, tmp_path):
    values = np.sin(np.arange(1000) / 17).round(4)
    log = write(tmp_path / "raw/a.csv", "time,v", [(T0 + k // 20, value) for k, value in enumerate(values)])
    spec, said = draft(tmp_path / "raw", "--window-s", 50)
    windows = tensor_windows(open_episode(log), spec)
    assert spec["hz"] == 20 and "About 20 rows share each stamp" in said and windows.info["status"] == "accepted"
    np.testing.assert_allclose(windows.X[0, 0], values, atol=1e-6)


@pytest.mark.parametrize("value", [lambda k: 10 * (k % 4) + np.sin(k / 50), lambda k: np.sin(k // 4 / 9)])
def test_simultaneous_or_repeated_rows_are_not_spread(draft, tmp_path, value):
    write(tmp_path / "raw/a.csv", "time,v", [(T0 + k // 4, value(k)) for k in range(800)])
    spec, said = draft(tmp_path / "raw")
    assert "stamp_step_s" not in spec["streams"]["data"] and "WARNING: about 4 rows share each stamp" in said


@pytest.mark.parametrize("rows", [1, 2, 3, 8])
def test_spreading_does_not_depend_on_where_pieces_end(rows):
    samples, t_ns = (
        Samples(Stream("log", "t", "ns", fields=("v",), stamp_step_ns=12)),
        np.repeat([0, 12, 36], [3, 4, 1]),
    )
    for first in range(0, 8, rows):
        samples.add(Readings(t_ns, np.ones((1, 8))).take(np.arange(first, min(8, first + rows))))
    samples.finish()
    assert samples.between(0, 99).t_ns.tolist() == [0, 4, 8, 12, 15, 18, 21, 36] and not samples.faults


@pytest.mark.parametrize(
    ("file", "header", "flags"),
    [
        ("labels.csv", "label,start,end", []),
        ("groundTruth.csv", "evento, inicio, fim", []),
        ("events.csv", "kind,begin,stop", ["--label", "kind"]),
    ],
)
def test_intervals_that_count_from_the_start_label_the_right_windows(draft, built, tmp_path, file, header, flags):
    for name, first in (("a", T0), ("b", T0 + 5000)):
        write(tmp_path / f"raw/{name}/acc.csv", "time,v", [(first + k, np.sin(k)) for k in range(100)])
        write(tmp_path / f"raw/{name}/{file}", header, [("brake", 10.5, 20.5), ("brake", 60, 70)])
    spec, said = draft(tmp_path / "raw", "--window-s", 2, "--stride-s", 1, *flags)
    assert [one["field"] for one in spec["channels"]] == ["v"] and "from each episode's start" in said
    rows = built(tmp_path / "raw")[:]
    t = rows["t_center"]
    assert len(t) == 198 and rows["y"].tolist() == (((t > 10.5) & (t < 20.5)) | ((t >= 60) & (t < 70))).tolist()
    del spec["labels"]["origin"]
    details = tensor_windows(open_episode(tmp_path / "raw/a"), spec).info["details"]
    assert '"origin": "episode"' in details["clocks_disagree:labels"]


def test_a_shared_table_may_count_from_the_start(draft, built, tmp_path):
    write(tmp_path / "raw/a.csv", "time,v", [(T0 + k, np.sin(k)) for k in range(100)])
    notes = write(tmp_path / "notes.csv", "episode,time,label", [("a", 0, "sit"), ("a", 40, "walk")])
    draft(tmp_path / "raw", "--labels", notes, "--window-s", 2, "--stride-s", 1)
    rows = built(tmp_path / "raw")[:]
    assert rows["y"].tolist() == (rows["t_center"] >= 40).tolist()


@pytest.mark.parametrize(("lengths", "by"), [((40, 70, 55, 90), "column_1"), ((64, 64, 64, 20), None)])
def test_units_whose_cycles_start_again_are_episodes(draft, tmp_path, lengths, by):
    rows = [f"{unit} {k + 1} {np.sin(k + unit):.3f}" for unit, length in enumerate(lengths) for k in range(length)]
    write(tmp_path / "raw/engines.txt", rows[0], [[row] for row in rows[1:]])
    assert draft(tmp_path / "raw", "--rate", 1)[0].get("episode_by") == by


def test_a_packet_number_is_no_channel_and_a_doubtful_clock(draft, tmp_path):
    write(tmp_path / "raw/a.csv", "Packet number,v", [(2 * k + k % 2, np.sin(k)) for k in range(300)])
    assert "if it only numbers the rows, give --rate" in draft(tmp_path / "raw")[1]
    assert [one["field"] for one in draft(tmp_path / "raw", "--rate", 256)[0]["channels"]] == ["v"]


def test_wfdb_annotations_of_any_suffix_can_be_the_labels(draft, tmp_path):
    wfdb = pytest.importorskip("wfdb")
    (folder := tmp_path / "raw").mkdir()
    wfdb.wrsamp("r", 100, ["mV"], ["II"], np.sin(np.arange(1000.0))[:, None], fmt=["16"], write_dir=str(folder))
    wfdb.wrann("r", "sqrs", np.array([0, 500]), ["N", "V"], write_dir=str(folder))
    assert '"sqrs": if that file holds annotations, --label' in draft(folder)[1]
    windows = tensor_windows(open_episode(folder / "r.hea"), draft(folder, "--label", "sqrs")[0])
    assert windows.y.tolist() == (windows.t_center >= 5).tolist()
