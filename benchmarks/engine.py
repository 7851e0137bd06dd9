"""What the engine itself costs: starting, finding nothing to do, and sharing out small items."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import engine_jobs
from benchmarks.measure import ROOT, Figure, at_most, footprint, python, tensormill
from tensormill.core import build as engine
from tensormill.core.contract.options import Options
from tensormill.files.pipeline import Files
from tensormill_cluster.execution.in_process import InProcessExecutor


def make_files(folder, count):
    for number in range(count):
        if not number % 1000:
            (below := folder / f"{number // 1000:03}").mkdir(parents=True)
        (below / f"{number:06}.txt").write_text("x" * (number % 100))
    return folder


def build(raw, function, out, *, fresh=True):
    if fresh:
        shutil.rmtree(out, ignore_errors=True)
    code = f"{ROOT / 'benchmarks' / 'engine_jobs.py'}:{function}"
    return tensormill("build", "files", "--inputs", raw, "--function", code, "--out-dir", out, "--workers", 2)


def run(folder, scale):
    yield at_most("tensormill --help", min(tensormill("--help").wall_s for _ in range(5)), 0.3, unit=" s")
    yield from small_build(folder)
    yield from against_pool(folder, round(8_000 * scale))
    yield from many_inputs(folder, round(70_000 * scale))
    yield tracking(folder / "five")


def growth(folder, scale):
    raw = make_files(folder / "raw", round(700_000 * scale))
    yield footprint(f"{700_000 * scale:,.0f} small files", build(raw, "quick", folder / "out"), folder / "out")


def tracking(raw):
    """The same items in this process, with the files that they open tracked and not. CPU time, in turns."""

    def cpu_s(tracked):
        pipeline = Files(inputs=raw, function=engine_jobs.quick)
        pipeline._runs_user_code = tracked
        with tempfile.TemporaryDirectory() as out:
            start = time.process_time()
            count = engine.build(pipeline, Path(out), Options(), executors=InProcessExecutor).rows
            return (time.process_time() - start) / count

    without, tracked = (
        statistics.median(times) for times in zip(*((cpu_s(False), cpu_s(True)) for _ in range(5)), strict=True)
    )
    how = f"an item takes {1e6 * tracked:.0f} and {1e6 * without:.0f} us beside its function"
    return at_most("tracking opened files, as a share of a 5 ms item", 100 * (tracked - without) / 0.005, 3, how, "%")


def small_build(folder):
    raw = make_files(folder / "ten", 10)
    ours = min(build(raw, "quick", folder / "out").wall_s for _ in range(3))
    bare = min(python("-m", "benchmarks.engine_jobs", "cluster").wall_s for _ in range(3))
    yield at_most("ten small items, over a bare LocalCluster", ours / bare, 2, f"{ours:.2f} s and {bare:.2f} s")


def against_pool(folder, count):
    """Each is timed from its first item's start until its output is whole: the table, or the manifest."""
    raw, table, out = make_files(folder / "five", count), folder / "pool.parquet", folder / "out"
    python("-m", "benchmarks.engine_jobs", "pool", raw, table)
    build(raw, "five_ms", out)
    theirs, ours = pq.read_table(table), pq.read_table(out / "dataset/rows")
    assert theirs["size"].equals(ours["size"])
    pool_s = table.stat().st_mtime - min(theirs["began"].to_pylist())
    ours_s = (out / "dataset/manifest.json").stat().st_mtime - min(ours["began"].to_pylist())
    how = f"{count:,} items in {ours_s:.2f} s and {pool_s:.2f} s"
    yield at_most("5 ms items once started, over multiprocessing.Pool", ours_s / pool_s, 1.05, how)


def many_inputs(folder, count):
    few, many, out = make_files(folder / "few", count // 10), make_files(folder / "many", count), folder / "out"
    small, large = build(few, "quick", out), build(many, "quick", out)
    how = f"{count // 10:,} in {small.wall_s:.1f} s, {count:,} in {large.wall_s:.1f} s"
    yield at_most("time for 10 times the items", large.wall_s / small.wall_s, 11, how)
    how = (
        f"{small.worker_mb:.0f} and {large.worker_mb:.0f} MB; driver {small.driver_mb:.0f} and {large.driver_mb:.0f} MB"
    )
    yield Figure("worker memory for 10 times the items", f"{large.worker_mb / small.worker_mb:.2f}x", how)
    again = build(many, "quick", out, fresh=False)
    assert "dashboard" not in again.stderr and not again.worker_mb, "a cluster was started"
    yield at_most(f"nothing to do, {count:,} inputs", again.wall_s, 5, "no cluster started", " s")
