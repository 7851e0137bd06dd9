"""Positions through Maia, beside inference alone and a script that takes one position at a time."""

import contextlib
import itertools
import shutil
import sqlite3

import chess
import h5py
import numpy as np
import pyarrow.parquet as pq

from benchmarks import positions_plain as plain
from benchmarks.measure import ROOT, Figure, at_most, best_s, cluster_start_s, footprint, python, tensormill
from tensormill.positions import input_planes
from tensormill.positions.fen import parse_fens
from tensormill.positions.heuristics import heuristics
from tensormill.positions.planes import encode

REAL = ROOT.parent / "shared" / "positions"
NET, DB, PROBE = REAL / "maia-1500.onnx", REAL / "positions.sqlite", "/block5/conv2/relu"
COUNT, WORKERS, REPEATS = 20_000, 2, 3
_READY_ROWS, _BATCH_ROWS, _EXPANDED_ROWS = 256, 4096, 32


def run(folder, scale):
    count = min(COUNT, max(_READY_ROWS, round(COUNT * scale)))
    fens = [row[1] for row in _real_rows()[:count]]
    yield _kernels(fens)
    np.save(folder / "planes.npy", input_planes(fens[:_READY_ROWS]))
    rounds = [_round(folder, folder / "round", count) for _ in range(REPEATS)]
    cluster_s, floor_s, heads_s, probe_s = np.min(rounds, axis=0).tolist()
    script = _plain("script", NET, DB, count, folder / "script", PROBE)
    _check(folder)
    yield Figure("floor: batched inference alone", f"{floor_s:.1f} s", f"{count:,} positions, {WORKERS} processes")
    for what, wall_s, target in (("build / floor", heads_s, 1.25), ("with a probe / floor", probe_s, 1.5)):
        how = f"{wall_s:.1f} s, less {cluster_s:.1f} s for the cluster's start"
        yield at_most(what, (wall_s - cluster_s) / floor_s, target, how)
    how = f"{script.wall_s:.1f} s and {probe_s:.1f} s, whole processes"
    yield Figure("one-at-a-time script / build, with a probe", f"{script.wall_s / probe_s:.2f}x", how)


def growth(folder, scale):
    count = round(10 * COUNT * scale)
    rows = ((number, *row[1:]) for number, row in zip(range(count), itertools.cycle(_real_rows())))
    with contextlib.closing(sqlite3.connect(folder / "many.sqlite")) as database, database:
        database.execute("CREATE TABLE sampled_positions (id INTEGER PRIMARY KEY, fen, source, rating, opening)")
        database.executemany("INSERT INTO sampled_positions VALUES (?, ?, ?, ?, ?)", rows)
    built = _build(folder / "many.sqlite", folder / "out", "--probes", PROBE)
    yield footprint(f"{count:,} positions with a probe", built, folder / "out")
    yield at_most("largest process", built.peak_mb, 1500, unit=" MB")


def _round(folder, out, count):
    """Seconds for the cluster's start, the floor, a build, and a build with a probe."""
    shutil.rmtree(out, ignore_errors=True)
    return (
        cluster_start_s(out / "scratch"),
        _plain("floor", NET, folder / "planes.npy", count, WORKERS, folder / "wdl.npy").wall_s,
        _build(DB, out / "heads", "--limit", count).wall_s,
        _build(DB, out / "probe", "--limit", count, "--probes", PROBE).wall_s,
    )


def _real_rows():
    with contextlib.closing(sqlite3.connect(f"{DB.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute("SELECT id, fen, source, rating, opening FROM sampled_positions ORDER BY id").fetchall()


def _kernels(fens):
    def ours():
        for start in range(0, len(fens), _BATCH_ROWS):
            boards, _ = parse_fens(fens[start : start + _BATCH_ROWS])
            heuristics(boards)
            planes = encode(boards)
            for row in range(0, len(planes), _EXPANDED_ROWS):
                planes.expand(row, row + _EXPANDED_ROWS)

    ours_s, theirs_s = best_s(ours), best_s(lambda: [plain.heuristics(chess.Board(fen)) for fen in fens], 1)
    how = f"{1e6 * ours_s / len(fens):.1f} and {1e6 * theirs_s / len(fens):.0f} us a position"
    return at_most("FEN to planes and heuristics / python-chess's parse and heuristics", ours_s / theirs_s, 0.1, how)


def _build(db, out_dir, *flags):
    where = ("--workers", WORKERS, "--dashboard-address", "127.0.0.1:0", "--out-dir", out_dir)
    return tensormill("build", "positions", "--db", db, "--onnx", NET, *where, *flags)


def _plain(*arguments):
    return python("-m", "benchmarks.positions_plain", *arguments)


def _check(folder):
    theirs = pq.read_table(folder / "script" / "rows.parquet")
    assert (
        pq.read_table(folder / "round/probe" / "parquet", columns=theirs.column_names).to_pydict() == theirs.to_pydict()
    )
    with (
        h5py.File(folder / "script" / "tensors.h5") as script,
        h5py.File(folder / "round/probe" / "tensors.h5") as probed,
        h5py.File(folder / "round/heads" / "tensors.h5") as heads,
    ):
        pairs = [(script[name], file[name]) for name in ("policy", "wdl") for file in (probed, heads)]
        for expected, found in (*pairs, (script["probe"], probed["probe_block5_conv2_relu"])):
            np.testing.assert_allclose(found[::17], expected[::17], atol=1e-3)
        np.testing.assert_allclose(heads["wdl"][:_READY_ROWS], np.load(folder / "wdl.npy")[:_READY_ROWS], atol=1e-5)
