"""`map` over a Parquet table beside Hugging Face datasets and Daft, as whole processes on 2 workers.

The rivals need an environment of their own, whose Python is named in RIVALS_PYTHON.
"""

import os
import subprocess
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.engine import make_files
from benchmarks.episodes import RIVALS_PYTHON
from benchmarks.mapping_jobs import BATCH_ROWS, WORKERS
from benchmarks.measure import ROOT, Figure, at_most, median_runs, python, tensormill
from tensormill import open_dataset
from tensormill_cluster.backends.fork_server import WORKER_ENVIRONMENT, environment

ROWS, MANY_ROWS, MANY_FILES, ROUNDS = 2_000_000, 50_000_000, 1_000_000, 3
JOBS = ROOT / "benchmarks" / "mapping_jobs.py"
_GROUP_ROWS = 1 << 20  # Arrow's default


def write_table(path, count, edit=""):
    """Texts of 3 to 20 words. `edit` is added to the text of the middle row."""
    rng = np.random.default_rng(0)
    words = pa.array(["".join(rng.choice(list("abcdefghijklmnop"), rng.integers(2, 9))) for _ in range(5_000)])
    with pq.ParquetWriter(path, pa.schema({"id": "int64", "text": "string", "score": "float64"})) as writer:
        for start in range(0, count, _GROUP_ROWS):
            ids = np.arange(start, min(count, start + _GROUP_ROWS))
            offsets = np.append(0, np.cumsum(rng.integers(3, 21, len(ids))))
            texts = pc.binary_join(
                pa.ListArray.from_arrays(offsets, words.take(rng.integers(0, 5_000, offsets[-1]))), " "
            )
            texts = pc.binary_join_element_wise(texts, pc.if_else(ids == count // 2, edit, ""), "")
            writer.write_table(pa.table({"id": ids, "text": texts, "score": rng.random(len(ids))}))
    return path


def build(table, out):
    flags = ("--rows", table, "--key", "id", "--function", f"{JOBS}:light", "--batch-size", BATCH_ROWS, "--keep", "id")
    return tensormill("build", "map", *flags, "--out-dir", out, "--workers", WORKERS)


def run(folder, scale):
    count, out = round(ROWS * scale), folder / "ours"
    table = write_table(folder / "rows.parquet", count)
    rivals = [name for name in ("datasets", "daft") if is_installed(name, folder)]
    commands = {out: partial(build, table, out)} | {
        folder / n: partial(rival, "mapping_jobs", n, table, folder / n) for n in rivals
    }
    ours, *theirs = median_runs(commands, ROUNDS)
    for name in rivals:
        _compare(folder / name, open_dataset(out).table())
    again = [build(table, out) for _ in range(ROUNDS)]
    assert not any(one.worker_mb for one in again), "a cluster was started"
    edited = [build(write_table(table, count, " more" * (n + 1)), out) for n in range(ROUNDS)]
    assert all(" 1 built" in one.stderr for one in edited)
    again_s, edited_s = (median(one.wall_s for one in runs) for runs in (again, edited))

    how = f"driver {ours.driver_mb:.0f} MB, worker {ours.worker_mb:.0f} MB; nothing to do {again_s:.2f} s"
    yield Figure(f"{count:,} rows", f"{ours.wall_s:.1f} s", f"{how}; one row edited {edited_s:.1f} s")
    if "datasets" not in rivals:
        yield Figure("datasets", "not run", "set RIVALS_PYTHON to a Python that has it")
    for name, other in zip(rivals, theirs, strict=True):
        how = f"{ours.wall_s:.1f} s and {other.wall_s:.1f} s; median of {ROUNDS}"
        if name == "daft":
            yield Figure("time over Daft", f"{ours.wall_s / other.wall_s:.2f}x", how)
        else:
            yield at_most("time over datasets", ours.wall_s / other.wall_s, 1, how)
            yield at_most("nothing to do, over datasets' build", again_s / other.wall_s, 0.1)
            yield at_most("one row edited, over datasets' build", edited_s / other.wall_s, 0.33)


def growth(folder, scale):
    count = round(MANY_ROWS * scale)
    ran = build(write_table(folder / "rows.parquet", count), folder / "rows")
    yield at_most(f"driver memory, {count:,} rows", ran.driver_mb, 500, _rest(ran), " MB")
    count = round(MANY_FILES * scale)
    flags = ("--files", make_files(folder / "raw", count), "--function", f"{JOBS}:size", "--workers", WORKERS)
    for what in ("small files", "small files, nothing to do"):
        ran = tensormill("build", "map", *flags, "--out-dir", folder / "files")
        yield at_most(f"driver memory, {count:,} {what}", ran.driver_mb, 300, _rest(ran), " MB")


def _rest(ran):
    return f"{ran.wall_s:.1f} s, worker {ran.worker_mb:.0f} MB"


def _offline(folder):
    switches = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK")
    daft = {"DAFT_ANALYTICS_ENABLED": "0", "SCARF_NO_ANALYTICS": "true", "DAFT_PROGRESS_BAR": "0"}
    return WORKER_ENVIRONMENT | dict.fromkeys(switches, "1") | daft | {"HF_HOME": str(folder / "huggingface")}


def is_installed(name, folder):
    """This also reads the package from disk, so that no timed run is the first to."""
    command = [RIVALS_PYTHON, "-c", f"import {name}"]
    return not subprocess.run(command, env=os.environ | _offline(folder), capture_output=True).returncode


def rival(jobs, *arguments):
    """The last argument is the folder that it writes."""
    with environment(_offline(arguments[-1].parent)):
        return python("-m", f"benchmarks.{jobs}", *arguments, executable=RIVALS_PYTHON)


def rival_rows(folder):
    tables = [*map(pq.read_table, folder.glob("*.parquet"))]
    tables += [pa.ipc.open_stream(pa.memory_map(str(path))).read_all() for path in folder.glob("result*.arrow")]
    return pa.concat_tables(tables).sort_by("id")


def _compare(folder, ours):
    theirs = rival_rows(folder)
    assert all(theirs[name].equals(ours[name]) for name in ours.column_names)
