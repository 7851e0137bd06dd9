"""A small store of made-up recordings: machines that idle, compute and transfer files. The same every time."""

import io
import json
import os
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

_HOSTS, _DURATION_S, _HZ, _PHASE_S = 3, 120, 10, 20
_CLASSES = ("idle", "compute", "transfer")
_TYPICAL = np.array([[5, 200, 2, 2e3], [90, 420, 8, 6e3], [25, 260, 4, 9e5]])
"""[classes, 4]: CPU ticks a second, memory in MB, tasks, and bytes received a second."""

_SPEC = {
    "format": "channels/1",
    "hz": _HZ,
    "window_s": 5,
    "stride_s": 2.5,
    "max_duration_s": 3600,
    "min_coverage": 0.8,
    "streams": {
        "proc": {"file": "proc.jsonl", "format": "jsonl", "time": "t_ns", "unit": "ns", "required": True},
        "net": {"file": "net.csv", "format": "csv", "time": "t", "unit": "s", "required": False},
    },
    "labels": {"file": "labels.jsonl", "time": "t_ns", "unit": "ns", "field": "phase", "classes": _CLASSES},
    "channels": [
        {"name": "cpu_per_s", "stream": "proc", "field": "cpu.ticks", "kind": "counter", "max_gap_s": 0.5},
        {"name": "rss_mb", "stream": "proc", "field": "rss_mb", "kind": "gauge", "interp": "linear", "max_gap_s": 0.5},
        {"name": "tasks", "stream": "proc", "field": "tasks", "kind": "gauge", "interp": "previous", "max_gap_s": 1},
        {"name": "rx_per_s", "stream": "net", "field": "rx_bytes", "kind": "counter", "max_gap_s": 1.5},
    ],
}


def make_demo_store(folder: str | os.PathLike[str], episodes: int = 24) -> tuple[Path, Path]:
    """Write `folder/store` and `folder/channels.json`, and return those two paths. Every eighth episode is degraded.

    Raises `FileExistsError` rather than replace a file that holds something else.
    """
    store, channels = Path(folder) / "store", Path(folder) / "channels.json"
    _write(channels, json.dumps(_SPEC, indent=1).encode() + b"\n")
    for number in range(episodes):
        host_id, episode_id = f"machine-{number % _HOSTS}", f"run-{number:03d}"
        meta = {"format": "episode/1", "episode_id": episode_id, "host_id": host_id, "profile": "demo"}
        members = {"meta.json": json.dumps(meta), **_record(np.random.default_rng(number), number)}
        if number % 8 == 7:
            del members["net.csv"]
        _write(store / host_id / f"{episode_id}.tar.zst", pack({name: text.encode() for name, text in members.items()}))
    return store, channels


def pack(members: Mapping[str, bytes]) -> bytes:
    """A .tar.zst archive of these files."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return zstandard.ZstdCompressor(write_checksum=True).compress(packed.getvalue())


def _record(rng: np.random.Generator, number: int) -> dict[str, str]:
    t0_ns, count = (1_767_225_600 + 3600 * number) * 10**9, _DURATION_S * _HZ
    phases = np.concatenate([rng.permutation(len(_CLASSES)) for _ in range(_DURATION_S // _PHASE_S // len(_CLASSES))])
    t_ns = t0_ns + np.arange(count) * 10**9 // _HZ + rng.integers(10**7, size=count)
    noisy = _TYPICAL[phases.repeat(_PHASE_S * _HZ)] * rng.lognormal(0, 0.2, 4) * rng.lognormal(0, 0.3, (count, 4))
    ticks, received = (np.cumsum(noisy[:, column] / _HZ).astype(np.int64) for column in (0, 3))
    proc = _rows(t_ns, ticks, noisy[:, 1].round(1), noisy[:, 2].round().astype(np.int64))
    net = _rows(t_ns[::_HZ] / 1e9, received[::_HZ])
    changes = enumerate(phases.tolist())
    return {
        "proc.jsonl": _lines({"t_ns": t, "cpu": {"ticks": c}, "rss_mb": m, "tasks": n} for t, c, m, n in proc),
        "net.csv": "t,rx_bytes\n" + "".join(f"{t:.3f},{total}\n" for t, total in net),
        "labels.jsonl": _lines({"t_ns": t0_ns + i * _PHASE_S * 10**9, "phase": _CLASSES[c]} for i, c in changes),
    }


def _rows(*columns: NDArray[Any]) -> Iterable[tuple[Any, ...]]:
    return zip(*(column.tolist() for column in columns), strict=True)


def _lines(rows: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def _write(path: Path, content: bytes) -> None:
    """A file that an earlier call left whole stays untouched, and one that it left cut short is finished."""
    found = path.read_bytes() if path.exists() else b""
    if not content.startswith(found):
        raise FileExistsError(f"{path} exists, and is not the demo's")
    if found != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
