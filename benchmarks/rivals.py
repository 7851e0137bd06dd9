"""datatrove and Hugging Face datasets doing our builds' jobs on 2 workers, timed as whole processes.

Each runs the plain function, which shows what a user gains, and then our kernel, which leaves only the engines to
differ. Install them with tensormill in an environment of their own, and name its Python in RIVALS_PYTHON.
"""

import itertools
import os
import shutil
import subprocess
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import episodes
from benchmarks.episodes import RIVALS_PYTHON, ROUNDS
from benchmarks.episodes_store import make_store
from benchmarks.measure import Figure, median_runs, python, tensormill
from benchmarks.media_files import LARGE, make_photos
from benchmarks.rivals_jobs import WORKERS
from tensormill import open_dataset
from tensormill_cluster.backends.fork_server import WORKER_ENVIRONMENT, environment

IMAGES, EPISODES = 2400, 400
ENGINES = {"datatrove": "datatrove", "datasets": "Hugging Face datasets"}
KERNELS = {"plain": "the plain function", "ours": "our kernel"}
RIVALS = list(itertools.product(ENGINES, KERNELS))


def run(folder, scale):
    # This also reads both from disk, so that no timed run is the first to.
    imports = [RIVALS_PYTHON, "-c", "import datasets, datatrove.executor, datatrove.pipeline.writers, tensormill"]
    if subprocess.run(imports, env=os.environ | _offline(folder), capture_output=True).returncode:
        yield Figure("datatrove and datasets", "not run", "set RIVALS_PYTHON to a Python with both and tensormill")
        return
    yield from image_figures(folder / "images", max(8, round(IMAGES * scale)))
    shutil.rmtree(folder / "images")
    yield from episode_figures(folder / "episodes", max(4, round(EPISODES * scale)))


def image_figures(folder, count):
    folder.mkdir()
    manifest, _ = make_photos(folder / "photos", count, LARGE)
    flags = ("--manifest", manifest, "--kind", "image", "--size", "224x224", "--workers", WORKERS, "--export", "none")
    build = partial(tensormill, "build", "media", *flags, "--out-dir", folder / "ours")
    our_s, their_s = race(folder, build, "images", manifest, [*RIVALS, ("floor", "ours")])
    for engine, kernel in RIVALS:
        compare_images(folder / f"{engine}-{kernel}", open_dataset(folder / "ours"), 1 if kernel == "plain" else 0)
        yield _figure(f"{count:,} large JPEGs", engine, kernel, our_s, their_s[engine, kernel])
    floor_s = their_s["floor", "ours"]
    how = f"{our_s:.1f} s against {floor_s:.1f} s to decode with our kernel in a Pool, writing nothing"
    yield Figure(f"{count:,} large JPEGs, time over the floor", f"{our_s / floor_s:.2f}x", how)


def episode_figures(folder, count):
    """All write an npz for each episode. Our build writes its dataset too."""
    build = partial(episodes.build, *make_store(folder, count), folder / "ours")
    our_s, their_s = race(folder, build, "episodes", folder, RIVALS)
    for engine, kernel in RIVALS:
        episodes.compare(folder / f"{engine}-{kernel}", folder / "ours", count)
        yield _figure(f"{count:,} episodes", engine, kernel, our_s, their_s[engine, kernel])


def race(folder, build, job, source, rivals):
    """The median seconds of our build, and of each (engine, kernel). All take turns, for the same number of rounds."""
    commands = {folder / "ours": build}
    for engine, kernel in rivals:
        out = folder / f"{engine}-{kernel}"
        commands[out] = partial(run_rival, engine, job, kernel, source, out)
    ours, *theirs = median_runs(commands, ROUNDS)
    return ours.wall_s, {rival: run.wall_s for rival, run in zip(rivals, theirs, strict=True)}


def run_rival(engine, job, kernel, source, out):
    with environment(_offline(out.parent)):
        return python("-m", "benchmarks.rivals_jobs", engine, job, kernel, source, out, executable=RIVALS_PYTHON)


def compare_images(folder, ours, most_difference):
    """Every image is there once, with our label, and within this mean difference of ours."""
    places = {os.path.basename(path): place for place, path in enumerate(ours.column("path"))}
    tables = [*map(pq.read_table, folder.glob("*.parquet"))]
    tables += [pa.ipc.open_stream(pa.memory_map(str(path))).read_all() for path in folder.glob("*.arrow")]
    for batch in (batch for table in tables for batch in table.to_batches(64)):
        expected = ours[[places.pop(os.path.basename(path)) for path in batch["path"].to_pylist()]]
        images = np.frombuffer(b"".join(batch["image"].to_pylist()), np.uint8).reshape(expected["image"].shape)
        assert np.abs(images.astype(np.int16) - expected["image"]).mean(axis=(1, 2, 3)).max() <= most_difference
        assert batch["label"].to_pylist() == expected["label"].tolist()
    assert not places


def _offline(folder):
    switches = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY")
    # Theirs get the thread and allocator settings that our workers do.
    return WORKER_ENVIRONMENT | dict.fromkeys(switches, "1") | {"HF_HOME": str(folder / "huggingface")}


def _figure(job, engine, kernel, our_s, their_s):
    what = f"{job}, speed against {ENGINES[engine]} with {KERNELS[kernel]}"
    return Figure(what, f"{their_s / our_s:.2f}x", f"{our_s:.1f} s against {their_s:.1f} s; median of {ROUNDS}")
