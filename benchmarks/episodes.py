"""Episodes against a plain script and a Polars one, on 600 episodes of 600 s with 45 channels in 5 JSONL streams."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.episodes_store import make_store
from benchmarks.measure import Figure, at_least, at_most, footprint, median_runs, python, tensormill
from tensormill.episodes import load_spec, open_episode
from tensormill.episodes.streams import json_columns
from tensormill.episodes.streams.reading import read_stream
from tensormill_cluster.backends.fork_server import WORKER_ENVIRONMENT, environment

EPISODES, WORKERS, ROUNDS = 600, 2, 3
RIVALS_PYTHON = os.environ.get("RIVALS_PYTHON", sys.executable)


def run(folder, scale):
    episodes = max(4, round(EPISODES * scale))
    yield Figure(
        "JSON lines are read by", "the compiled kernel" if json_columns.Scanner else "msgspec, the slower path"
    )
    for name, varied in {"regular rows": False, "text, nulls and optional keys": True}.items():
        for figure in store_figures(folder / "one", episodes, varied):
            yield replace(figure, what=f"{name}: {figure.what}")
        shutil.rmtree(folder / "one")


def store_figures(folder, episodes, varied):
    """All commands take turns for the same number of rounds, and each is given by its median."""
    store, channels = make_store(folder, episodes, varied)

    def script(name, executable=sys.executable):
        module = f"benchmarks.episodes_{name}"
        return python("-m", module, store, channels, folder / name, WORKERS, executable=executable)

    commands = {
        folder / "plain": partial(script, "plain"),
        folder / "ours": partial(build, store, channels, folder / "ours"),
        folder / "floor": partial(parse_all, store, channels),
    }
    if has_polars := not subprocess.run([RIVALS_PYTHON, "-c", "import polars"], capture_output=True).returncode:
        commands[folder / "polars"] = partial(script, "polars", RIVALS_PYTHON)
    plain, ours, floor, *polars = median_runs(commands, ROUNDS)
    plain_bytes, our_bytes = compare(folder / "plain", folder / "ours", episodes)

    def times(other):
        return f"{ours.wall_s:.1f} s against {other.wall_s:.1f} s; {episodes} episodes, median of {ROUNDS}"

    what, speed = "faster than the plain script, whole process", plain.wall_s / ours.wall_s
    yield Figure(what, f"{speed:.2f}x", times(plain)) if varied else at_least(what, speed, 8, times(plain))
    if has_polars:
        compare(folder / "polars", folder / "ours", episodes)
        yield Figure("faster than the Polars script", f"{polars[0].wall_s / ours.wall_s:.2f}x", times(polars[0]))
    else:
        yield Figure("the Polars script", "not run", "set RIVALS_PYTHON to a Python with polars and zstandard")
    sizes = f"{our_bytes / 1e6:,.0f} MB against {plain_bytes / 1e6:,.0f} MB"
    yield at_most("size of the npz files, against numpy's", our_bytes / plain_bytes, 1.1, sizes)
    memory = f"driver {ours.driver_mb:,.0f} MB, worker {ours.worker_mb:,.0f} MB"
    yield at_most("largest process", ours.peak_mb, 1000, memory, unit=" MB")
    how = f"{floor.wall_s:.1f} s to decompress and parse with our own readers, in a Pool, writing nothing"
    yield Figure("time over the floor", f"{ours.wall_s / floor.wall_s:.2f}x", how)


def growth(folder, scale):
    """Ten times the episodes. With their dataset and npz files they take 13 GB, so a smaller disk gets fewer."""
    episodes = max(4, min(round(10 * EPISODES * scale), int(0.8 * shutil.disk_usage(folder).free / 2.2e6)))
    store, channels = make_store(folder, episodes)
    yield footprint(f"{episodes:,} episodes", build(store, channels, folder / "ours"), folder / "ours")


def build(store, channels, out_dir):
    flags = ("--store", store, "--channels", channels, "--out-dir", out_dir, "--workers", WORKERS)
    return tensormill("build", "episodes", *flags)


def compare(plain_dir, our_dir, episodes):
    """Check that the npz files of two folders agree, and return the size of each folder's."""
    names = sorted(path.relative_to(plain_dir) for path in plain_dir.glob("host=*/*.npz"))
    assert len(names) == episodes
    for name in names:
        with np.load(plain_dir / name) as plain, np.load(our_dir / name) as ours:
            assert sorted(plain) == sorted(ours)
            np.testing.assert_allclose(ours["X"], plain["X"], rtol=1e-6, atol=1e-9, strict=True)
            assert all(np.array_equal(ours[key], plain[key]) for key in plain if key != "X"), name
    return [sum((folder / name).stat().st_size for name in names) for folder in (plain_dir, our_dir)]


def parse_all(store, channels):
    with environment(WORKER_ENVIRONMENT):
        return python("-m", "benchmarks.episodes", store, channels)


def parse_only(path, spec):
    episode = open_episode(path)
    for stream in spec.tables:
        read_stream(episode, stream, spec)


def run_floor(store, channels):
    with multiprocessing.Pool(WORKERS) as pool:
        pool.map(partial(parse_only, spec=load_spec(channels)), sorted(Path(store).glob("*/*.tar.zst")), chunksize=4)


if __name__ == "__main__":
    run_floor(*sys.argv[1:])
