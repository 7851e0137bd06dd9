"""Tiny episodes in every form, and plain twins of the fast readers."""

import csv
import io
import json
import math
import tarfile
import zipfile

from tensormill.episodes import make_demo_store
from tensormill.episodes.synthetic import pack

T0_S = 1_767_225_600


def settings(folder):
    store, channels = make_demo_store(folder, episodes=8)
    return {"store": store, "channels": channels}


def spec(**changes):
    """For `members`: 1 Hz, with windows of 4 points, 2 apart."""
    return {
        "format": "channels/1", "hz": 1, "window_s": 4, "stride_s": 2, "max_duration_s": 100, "min_coverage": 0.5,
        "streams": {
            "proc": {"file": "proc.jsonl", "format": "jsonl", "time": "t", "unit": "s", "required": True},
            "net": {"file": "net.csv", "format": "csv", "time": "t_ms", "unit": "ms", "required": False},
        },
        "labels": {"file": "labels.jsonl", "time": "t", "unit": "s", "field": "phase", "classes": ["calm", "busy"]},
        "channels": [
            {"name": "rss", "stream": "proc", "field": "mem.rss", "kind": "gauge", "interp": "linear", "max_gap_s": 2},
            {"name": "load", "stream": "proc", "field": "load.1", "kind": "gauge", "interp": "mean"},
            {"name": "rx", "stream": "net", "field": "rx bytes", "kind": "counter", "max_gap_s": 2},
        ],
    } | changes  # fmt: skip


def members(episode_id="a", seconds=10):
    """At second k, rss is k + 0.5, load is 2k and rx rises by 100. The phase turns busy at second 5."""
    proc = [{"t": T0_S + k, "mem": {"rss": k + 0.5}, "load": [0, 2 * k]} for k in range(seconds)]
    return {
        "meta.json": json.dumps({"episode_id": episode_id, "profile": "made"}).encode(),
        "proc.jsonl": json_lines(proc),
        "net.csv": ("t_ms,rx bytes\n" + "".join(f"{(T0_S + k) * 1000},{100 * k}\n" for k in range(seconds))).encode(),
        "labels.jsonl": json_lines([{"t": T0_S, "phase": "calm"}, {"t": T0_S + 5, "phase": "busy"}]),
    }


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write_episode(path, files):
    """In the form that the path's suffix names, or as a folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.name.endswith(".tar.zst"):
        path.write_bytes(pack(files))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif path.suffix:
        with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as tar:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def plain_stamp(value, unit):
    """int64 ns, or None."""
    scale = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}[unit]
    if type(value) is float and math.isfinite(value):
        ns = math.floor(value) * scale + round((value - math.floor(value)) * scale)
    elif type(value) is int:
        ns = value * scale
    else:
        return None
    return ns if -(2**63) <= ns < 2**63 else None


def plain_jsonl(data, stream):
    """The good rows as (stamp, values), with None for no sample, and whether there was a bad row."""
    rows = []
    for line in _lines(data):
        try:
            row = json.loads(line.decode())
        except ValueError:
            row = None
        row = row if isinstance(row, dict) else {}
        rows.append((plain_stamp(_at(row, stream.time), stream.unit), [_sample(_at(row, f)) for f in stream.fields]))
    return _good(rows)


def plain_csv(data, stream):
    """As `plain_jsonl`, for a table whose header is sound."""
    header, *below = (_cells(line, stream.delimiter) for line in _lines(data))
    rows = []
    for cells in below:
        row = dict(zip(header, map(_cell_value, cells), strict=True)) if len(cells) == len(header) else {}
        rows.append((plain_stamp(row.get(stream.time), stream.unit), [_sample(row.get(f)) for f in stream.fields]))
    return _good(rows)


def as_plain(readings):
    """`Readings` in the form that the plain twins give."""
    values = [[_sample(value) for value in row] for row in readings.values.T.tolist()]
    return list(zip(readings.t_ns.tolist(), values, strict=True)), bool(readings.faults)


def _lines(data):
    return [line.removesuffix(b"\r") for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n") if line.strip()]


def _good(rows):
    return [row for row in rows if row[0] is not None], any(row[0] is None for row in rows)


def _at(value, path):
    for part in path.split("."):
        if isinstance(value, list) and part.isdigit() and int(part) < len(value):
            value = value[int(part)]
        else:
            value = value.get(part) if isinstance(value, dict) else None
    return value


def _sample(value):
    try:
        return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
    except OverflowError:
        return None


def _cells(line, delimiter):
    try:
        return (
            next(csv.reader([line.decode()], delimiter=delimiter)) if b'"' in line else line.decode().split(delimiter)
        )
    except (UnicodeDecodeError, csv.Error):
        return []


def _cell_value(cell):
    for convert in (int, float) if cell.strip().isascii() and "_" not in cell else ():
        try:
            return convert(cell)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(cell.strip().lower())
