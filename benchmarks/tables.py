"""One table of 300,000 rows to windows, in CPU time, against a script that uses pandas and numpy.

Both sides read the file, interpolate every channel onto the grid, mask the gaps, and return X and the mask as arrays
of their own. Their results are compared before anything is timed.
"""

import csv
import time
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.measure import at_most
from tensormill.episodes import load_spec, open_episode, tensor_windows

ROWS, CHANNELS, ROUNDS = 300_000, 6, 9
HZ, WINDOW_POINTS, STRIDE_POINTS, MAX_GAP_S = 100, 200, 100, 0.05
GERMAN_TIME = "%d.%m.%Y %H:%M:%S.%f"


def run(folder, scale):
    rng, rows = np.random.default_rng(0), max(1000, int(ROWS * scale))
    t_ms = np.arange(rows) * 10 + np.append(0, rng.integers(0, 4, rows - 1))
    names = [f"sensor {number}" for number in range(CHANNELS)]
    numbers = pd.DataFrame({"time": t_ms / 1000} | {name: rng.normal(20, 5, rows).round(4) for name in names})
    dates = numbers.assign(time=pd.Timestamp("2026-03-14") + pd.to_timedelta(t_ms, "ms"))
    german = {"sep": ";", "decimal": ","}
    tables = {
        "CSV": (numbers, {}, {}, None),
        "CSV with a quoted header": (numbers, {"quoting": csv.QUOTE_NONNUMERIC}, {}, None),
        "CSV with ISO dates": (dates, {}, {}, "ISO8601"),
        "Parquet": (numbers, None, None, None),
        "CSV with every cell quoted": (numbers, {"quoting": csv.QUOTE_ALL}, {}, None),
        "CSV with German dates and decimal commas": (dates, german | {"date_format": GERMAN_TIME}, german, GERMAN_TIME),
    }
    for what, (frame, writing, reading, date_format) in tables.items():
        path = folder / ("table.parquet" if writing is None else "table.csv")
        if writing is None:
            frame.to_parquet(path, index=False)
        else:
            frame.to_csv(path, index=False, **writing)
        yield _compared(what, path, names, reading, date_format)


def plain_windows(path, names, reading, date_format):
    frame = pd.read_parquet(path) if reading is None else pd.read_csv(path, **reading)
    t = frame["time"]
    if date_format:
        t = pd.to_datetime(t, format=date_format)
        t = (t - t.iloc[0]).dt.total_seconds()
    t = t.to_numpy()
    grid = np.arange(int((t[-1] - t[0]) * HZ + 1e-6) + 1) / HZ + t[0]
    after = np.searchsorted(t, grid).clip(1, len(t) - 1)
    series = np.stack([np.interp(grid, t, frame[name].to_numpy()) for name in names]).astype(np.float32)
    mask = np.isfinite(series) & (t[after] - t[after - 1] <= MAX_GAP_S)
    return _cut(np.where(mask, series, 0)), _cut(mask)


def _cut(series):
    windows = np.lib.stride_tricks.sliding_window_view(series, WINDOW_POINTS, axis=1)[:, ::STRIDE_POINTS]
    return windows.transpose(1, 0, 2).copy()


def _compared(what, path, names, reading, date_format):
    channel = {"stream": "data", "kind": "gauge", "interp": "linear", "max_gap_s": MAX_GAP_S}
    spec = load_spec(
        {
            "hz": HZ,
            "window_s": WINDOW_POINTS / HZ,
            "stride_s": STRIDE_POINTS / HZ,
            "streams": {"data": {"time": "time", "unit": "iso" if date_format else "s"}},
            "channels": [channel | {"name": name, "field": name} for name in names],
        }
    )

    def ours():
        return tensor_windows(open_episode(path), spec)

    def theirs():
        return plain_windows(path, names, reading, date_format)

    found, (windows, mask) = ours(), theirs()
    np.testing.assert_allclose(found.X, windows, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(found.mask, mask)
    rounds = [(_cpu_s(ours), _cpu_s(theirs)) for _ in range(ROUNDS)]
    ours_s, theirs_s = map(median, zip(*rounds, strict=True))
    how = f"{ours_s:.3f} s against {theirs_s:.3f} s of CPU time, medians of {ROUNDS} rounds in turns"
    return at_most(f"{what}, against pandas and numpy", ours_s / theirs_s, 1, how)


def _cpu_s(call):
    start = time.process_time()
    call()
    return time.process_time() - start
