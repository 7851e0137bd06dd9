"""The script that tensormill replaces: python -m benchmarks.episodes_plain STORE CHANNELS OUT WORKERS

It trusts its input, so it validates nothing, and it keeps no record of what it has done.
"""

import io
import json
import multiprocessing
import sys
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import zstandard


def read_members(path):
    with open(path, "rb") as file:
        packed = zstandard.ZstdDecompressor().stream_reader(file).read()
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def read_columns(data, time, fields):
    """A stream's stamps, and its fields by name."""
    rows = _rows(data)
    return np.array([row[time] for row in rows]), {field: _column(rows, field) for field in fields}


def episode_arrays(path, spec, read=read_columns):
    """What one episode's npz holds. `spec` is the parsed channels.json."""
    members = read_members(path)
    meta = json.loads(members["meta.json"])
    stamps, columns = {}, {}
    for name, stream in spec["streams"].items():
        fields = [channel["field"] for channel in spec["channels"] if channel["stream"] == name]
        stamps[name], columns[name] = read(members[stream["file"]], stream["time"], fields)
    t0, t_end = min(t[0] for t in stamps.values()), max(t[-1] for t in stamps.values())
    hz = spec["hz"]
    step = 10**9 // hz
    grid = np.arange(0, t_end - t0 + 1, step)
    series = np.empty((len(spec["channels"]), len(grid)), np.float32)
    for index, channel in enumerate(spec["channels"]):
        values = columns[channel["stream"]][channel["field"]]
        has = np.isfinite(values)
        series[index] = _resampled(stamps[channel["stream"]][has] - t0, values[has], grid, step, channel)

    width, stride = spec["window_s"] * hz, spec["stride_s"] * hz
    starts = np.arange(0, len(grid) - width + 1, stride)
    windows = np.stack([series[:, start : start + width] for start in starts])
    mask = np.isfinite(windows)
    labels = spec["labels"]
    changes = _rows(members[labels["file"]])
    classes = np.array([-1, *(labels["classes"].index(row[labels["field"]]) for row in changes)])
    changes_ns = np.array([row[labels["time"]] for row in changes]) - t0
    return {
        "X": np.where(mask, windows, np.float32(0)),
        "mask": mask,
        "y": classes[np.searchsorted(changes_ns, (2 * starts + width) * step // 2, "right")],
        "t_center": (starts + width / 2) / hz,
        **{key: np.array(meta.get(key) or "") for key in ("episode_id", "host_id", "profile")},
        **{key: np.array(meta.get(key) or "") for key in ("sample_name", "sample_kind")},
        "channel_names": np.array([channel["name"] for channel in spec["channels"]]),
    }


def build_episode(path, spec, out_dir, read=read_columns):
    """Write one episode's npz, and return its path."""
    arrays = episode_arrays(path, spec, read)
    target = Path(out_dir) / f"host={arrays['host_id']}" / f"{arrays['episode_id']}.npz"
    target.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(target, **arrays)
    return target


def _rows(data):
    return [json.loads(line) for line in data.decode().splitlines()]


def _column(rows, field):
    values = rows
    for part in field.split("."):
        key = int(part) if part.isdigit() else part
        try:
            values = [value[key] for value in values]
        except (KeyError, TypeError):  # Only a stream with optional keys pays for looking.
            values = [value.get(key) if value else None for value in values]
    return np.array(values, np.float64)


def _resampled(t, v, grid, step, channel):
    how = channel.get("interp", "counter")
    if how == "mean":
        counts = np.bincount(t // step, minlength=len(grid))
        return np.where(counts > 0, np.bincount(t // step, v, len(grid)) / np.maximum(counts, 1), np.nan)
    gap = round(channel["max_gap_s"] * 1e9)
    if how == "previous":
        a = np.searchsorted(t, grid, "right") - 1
        return np.where((a >= 0) & (grid - t[a] <= gap), v[a], np.nan)
    b = np.searchsorted(t, grid).clip(1, len(t) - 1)
    a = b - 1
    between = (t[a] < grid) & (grid <= t[b]) & (t[b] - t[a] <= gap)
    if how == "linear":
        return np.where(between | (t[a] == grid) | (t[b] == grid), np.interp(grid, t, v), np.nan)
    return np.where(between & (v[b] >= v[a]), (v[b] - v[a]) / ((t[b] - t[a]) / 1e9), np.nan)


def main(store, channels, out_dir, workers, read=read_columns):
    work = partial(build_episode, spec=json.loads(Path(channels).read_text()), out_dir=out_dir, read=read)
    with multiprocessing.Pool(int(workers)) as pool:
        pool.map(work, sorted(Path(store).glob("*/*.tar.zst")), chunksize=4)


if __name__ == "__main__":
    main(*sys.argv[1:])
