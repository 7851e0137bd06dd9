"""Episodes against the plain script, on 600 episodes of 600 s with 45 channels in five JSONL streams."""

import multiprocessing
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.episodes_store import make_store
from benchmarks.measure import Figure, at_least, at_most, footprint, python, quickest_runs, tensormill
from tensormill.episodes import load_spec, open_episode
from tensormill.episodes.streams.reading import read_stream
from tensormill_cluster.backends.fork_server import WORKER_ENVIRONMENT, environment

EPISODES, WORKERS = 600, 2


def run(folder, scale):
    episodes = max(4, round(EPISODES * scale))
    store, channels = make_store(folder, episodes)
    script = partial(python, "-m", "benchmarks.episodes_plain", store, channels, folder / "plain", WORKERS)
    plain, ours, floor = quickest_runs(
        {
            folder / "plain": script,
            folder / "ours": partial(build, store, channels, folder / "ours"),
            folder / "floor": partial(parse_all, store, channels),
        }
    )
    plain_bytes, our_bytes = compare(folder / "plain", folder / "ours", episodes)

    times = f"{ours.wall_s:.1f} s against {plain.wall_s:.1f} s; {episodes} episodes, {WORKERS} workers; the aim is 7x"
    yield at_least("faster than the plain script, whole process", plain.wall_s / ours.wall_s, 5, times)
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
