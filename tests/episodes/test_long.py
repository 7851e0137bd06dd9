"""Filtering before decimation, stamps near the grid, and episodes that are long in time or in rows."""

import logging
from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import resample_poly

from tensormill.episodes import open_episode, tensor_windows
from tensormill.episodes.grid import resampling
from tensormill.episodes.grid.filtering import resample
from tensormill.episodes.grid.windows import grid_ns
from tensormill.episodes.readers import contract
from tensormill.episodes.streams import reading, samples


def filtered(t_s, values, hz, max_gap_s=0.05):
    grid = grid_ns(int(t_s[-1] * hz) + 2, Fraction(hz))
    return resample(np.rint(t_s * 1e9).astype(np.int64), values[None], grid, int(max_gap_s * 1e9), Fraction(hz))[0]


@pytest.mark.parametrize(("rate", "hz"), [(1000, 50), (360, 50), (128, 100), (50, 200)])
def test_resample_equals_resample_poly_wherever_it_is_valid(rate, hz):
    values = 100 + np.random.default_rng(0).normal(size=8 * rate)
    found = filtered(np.arange(len(values)) / rate, values, hz)
    valid, reach = ~np.isnan(found), 10 * max(1, hz // rate)
    assert valid[reach : -reach - 4].all() and not valid[:reach].any()
    assert np.allclose(found[valid], resample_poly(values, hz, rate)[: len(found)][valid], rtol=1e-9)


@pytest.mark.parametrize(("rate", "late_s", "jitter"), [(500, 0, 0), (360, 0.0123, 0), (1000, 0.3, 0.1), (997.3, 0, 0)])
def test_fast_tones_are_removed_and_slow_ones_are_not_delayed(rate, late_s, jitter):
    t = late_s + (np.arange(int(6 * rate)) + np.random.default_rng(0).uniform(0, jitter, int(6 * rate))) / rate
    for tone_hz in (30, 60, 110):
        assert np.nanmax(abs(filtered(t, np.sin(2 * np.pi * tone_hz * t + 1), 50))) < 0.01
    slow = filtered(t, np.sin(2 * np.pi * 5 * t), 50)
    assert np.nanmax(abs(slow - np.sin(2 * np.pi * 5 * np.arange(len(slow)) / 50))) < 0.005


def test_a_stream_at_the_grids_rate_is_moved_onto_it():
    t = 0.007 + np.arange(300) / 50
    found = filtered(t, np.sin(2 * np.pi * 3 * t), 50)
    assert np.nanmax(abs(found - np.sin(2 * np.pi * 3 * np.arange(len(found)) / 50))) < 0.005


def test_nothing_is_filtered_across_a_gap():
    t = np.r_[np.arange(1000), np.arange(1100, 2000)] / 500
    found = filtered(t, np.where(t < 2.1, 0.0, 100.0), 50)
    assert set(found[~np.isnan(found)].round(6)) == {0, 100} and np.isnan(found[100:110]).all()


def spec_of(hz, interp, max_gap_s, **keys):
    channel = {"name": "v", "stream": "log", "field": "v", "kind": "gauge", "interp": interp, "max_gap_s": max_gap_s}
    seconds = str(10 / Fraction(hz))
    spec = {"format": "channels/2", "hz": hz, "window_s": seconds, "stride_s": seconds, "channels": [channel]}
    return spec | {"streams": {"log": {"time": "t", "unit": "s"}}} | keys


def write_log(path, t, values):
    path.parent.mkdir(exist_ok=True)
    path.write_text("t,v\n" + "".join(f"{stamp!s},{value}\n" for stamp, value in zip(t, values, strict=True)))
    return path


def test_init_drafts_resample_for_a_slow_grid_and_a_build_warns_of_linear(draft, built, tmp_path, caplog):
    write_log(tmp_path / "raw/a.csv", np.arange(2000) / 500, np.sin(np.arange(2000)))
    assert draft(tmp_path / "raw", "--hz", 50)[0]["channels"][0]["interp"] == "resample"
    with caplog.at_level(logging.WARNING, "tensormill"):
        built(tmp_path / "raw")
        assert not caplog.text
        built(tmp_path / "raw", spec_of(50, "linear", 1), overwrite=True)
    assert 'a tone above 25 Hz in "v" would pass for a slower one' in caplog.text


def test_float32_stamps_within_the_tolerance_count_as_on_the_grid(tmp_path):
    episode = open_episode(write_log(tmp_path / "a.csv", np.float32(np.arange(900) / 30), range(900)))
    assert tensor_windows(episode, spec_of(30, "previous", 1, tolerance_s=0.001)).X.ravel().tolist() == [*range(900)]
    assert tensor_windows(episode, spec_of(30, "previous", 1)).X.ravel()[:100].tolist() != [*range(100)]


def test_an_episode_may_last_decades_but_a_stray_stamp_is_still_too_long(tmp_path):
    days = np.arange(15_000)
    episode = open_episode(write_log(tmp_path / "a.csv", days * 86_400, days))
    assert np.array_equal(tensor_windows(episode, spec_of("1/86400", "linear", 86_400)).X.ravel(), days)
    stray = open_episode(write_log(tmp_path / "b.csv", [0, *range(10**9, 10**9 + 50)], range(51)))
    assert "with only 51 rows" in tensor_windows(stray, spec_of(1, "linear", 1)).info["details"]["too_long"]


@pytest.mark.parametrize("form", ["npz", "csv"])
def test_an_episode_that_is_read_in_pieces_equals_one_that_is_held_whole(built, tmp_path, monkeypatch, form):
    rng = np.random.default_rng(0)
    t = np.cumsum(rng.choice([1, 1, 1, 1, 2, 0, 40], 9000, p=[0.24, 0.24, 0.24, 0.24, 0.029, 0.01, 0.001]))
    t[3000:3050], t[7000:7050] = t[7000:7050].copy(), t[3000:3050].copy()
    columns = {"t": t, "v": np.where(rng.random(9000) < 0.02, np.nan, rng.normal(size=9000)), "n": t % 4000}
    columns["phase"] = t // 700 % 3
    (tmp_path / "raw").mkdir()
    if form == "npz":
        np.savez(tmp_path / "raw/a.npz", **columns)
    else:
        np.savetxt(
            tmp_path / "raw/a.csv", np.array([*columns.values()]).T, "%.12g", ",", header="t,v,n,phase", comments=""
        )
    spec = spec_of(400, "linear", 0.005, labels={"stream": "log", "field": "phase", "classes": [0, 1, 2]})
    spec["streams"] = {"log": {"time": "t", "unit": "ms", **({"topic": "/"} if form == "npz" else {})}}
    spec["channels"] += [
        spec["channels"][0] | {"name": name, "interp": name} for name in ("previous", "mean", "resample")
    ]
    spec["channels"] += [{"name": "n", "stream": "log", "field": "n", "kind": "counter", "max_gap_s": 0.005}]
    whole = built(tmp_path / "raw", spec, export="npz")[:]
    monkeypatch.setattr(contract, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(reading, "_WHOLE_BYTES", 0)
    monkeypatch.setattr("tensormill.episodes.store.episode.SMALL_BYTES", 0)
    monkeypatch.setattr(samples, "HELD_BYTES", 30_000)
    monkeypatch.setattr(resampling, "BLOCK_VALUES", 1)
    monkeypatch.setattr(resampling, "HELD_VALUES", 1)
    monkeypatch.setattr("tensormill.episodes.exports.HELD_BYTES", 0)
    monkeypatch.setattr("tensormill.dataset.paged.SLICE_BYTES", 5000)
    monkeypatch.setattr("tensormill.dataset.part_reader.PAGED_BYTES", 5000)
    pieces = built(tmp_path / "raw", out_dir=tmp_path / "pieces", export="npz")[:]
    assert whole["reasons"][0].split() == ["counter_reset:n", "duplicate_stamps:log", "out_of_order:log"]
    for name in ("mask", "y", "reasons", "window", "t_center"):
        assert np.array_equal(whole[name], pieces[name]), name
    assert np.allclose(whole["X"], pieces["X"], atol=1e-6)
    first, second = (np.load(tmp_path / f"{out}/host=default/a.npz") for out in ("out", "pieces"))
    assert list(first) == list(second) and np.array_equal(second["X"], pieces["X"])
