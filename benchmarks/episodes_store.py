"""The episodes benchmark's input: 600 s of a machine's telemetry, 45 channels in five JSONL streams, 19,000 rows."""

import json
from pathlib import Path

import numpy as np

from tensormill.episodes.synthetic import pack

DURATION_S = 600
CLASSES = ["idle", "warm", "busy", "cool"]
WORDS = ["ok", "sampled", "retry,", "queue", "drained", "/var/log/app.log", '"main"', "41 °C", "after", "timeout:"]
DISTINCT = 12
"""Streams are drawn this many times and then repeat under new ids, since writing JSON takes longer than the job."""

# Stream: rows a second, and its fields by the way that they are resampled.
STREAMS = {
    "proc": (10, {
        "counter": ["cpu.user", "cpu.system", "io.read_bytes", "io.write_bytes", "faults.minor", "faults.major"],
        "linear": ["mem.rss", "mem.vms", "mem.shared"],
        "previous": ["threads", "open_files"],
    }),
    "perf": (10, {
        "counter": ["cycles", "instructions", "cache.references", "cache.misses", "branch.taken", "branch.misses"],
        "mean": ["ipc", "frequency_ghz"],
    }),
    "net": (5, {
        "counter": ["rx.bytes", "rx.packets", "rx.drops", "tx.bytes", "tx.packets", "tx.drops"],
        "previous": ["sockets.tcp", "sockets.udp"],
        "linear": ["rtt_ms"],
    }),
    "disk": (5, {
        "counter": ["read.ops", "read.sectors", "write.ops", "write.sectors", "busy_ms"],
        "previous": ["queue"],
        "linear": ["latency_ms", "used_share"],
    }),
    "guest": (5 / 3, {
        "linear": ["load.0", "load.1", "load.2", "memory.free", "memory.cached", "temperature_c"],
        "previous": ["processes", "users"],
        "counter": ["interrupts"],
    }),
}  # fmt: skip


def make_store(folder, episodes, varied=False):
    """Write `folder/store` and `folder/channels.json`, and return those two paths.

    With `varied`, rows are as real logs have them: with text of varying length, nulls and optional keys.
    """
    store, channels = Path(folder) / "store", Path(folder) / "channels.json"
    drawn = [_draw(np.random.default_rng(seed), varied) for seed in range(min(episodes, DISTINCT))]
    for number in range(episodes):
        host, episode = f"host-{number % 4}", f"episode-{number:05d}"
        meta = {"format": "episode/1", "episode_id": episode, "host_id": host, "profile": "synthetic"}
        (store / host).mkdir(parents=True, exist_ok=True)
        packed = pack({"meta.json": json.dumps(meta).encode(), **drawn[number % DISTINCT]})
        (store / host / f"{episode}.tar.zst").write_bytes(packed)
    channels.write_text(json.dumps(spec(), indent=1))
    return store, channels


def spec():
    def table(name):
        return {"file": f"{name}.jsonl", "format": "jsonl", "time": "t_ns", "unit": "ns"}

    channels = [
        {"name": f"{name}.{field}", "stream": name, "field": field}
        | ({"kind": "counter"} if how == "counter" else {"kind": "gauge", "interp": how})
        | ({} if how == "mean" else {"max_gap_s": round(3 / hz, 1)})
        for name, (hz, fields) in STREAMS.items()
        for how in fields
        for field in fields[how]
    ]
    return {
        "format": "channels/1", "hz": 10, "window_s": 10, "stride_s": 5, "max_duration_s": 86400, "min_coverage": 0.5,
        "streams": {name: table(name) | {"required": True} for name in STREAMS},
        "labels": table("labels") | {"field": "phase", "classes": CLASSES},
        "channels": channels,
    }  # fmt: skip


def _draw(rng, varied):
    t0_ns = 1_767_225_600 * 10**9 + int(rng.integers(10**15))
    members = {}
    for name, (hz, fields) in STREAMS.items():
        count = round(DURATION_S * hz)
        t_ns = t0_ns + ((np.arange(count) + rng.uniform(0, 0.2, count)) / hz * 1e9).astype(np.int64)
        columns = {"t_ns": t_ns} | {field: _values(rng, how, count) for how in fields for field in fields[how]}
        outage = int(rng.integers(count))
        kept = np.delete(np.arange(count), np.s_[outage : outage + round(2 * hz)])
        rows = zip(*(values[kept].tolist() for values in columns.values()), strict=True)
        flat = (dict(zip(columns, row, strict=True)) for row in rows)
        members[f"{name}.jsonl"] = _lines(_nested(_varied(row, rng) if varied else row) for row in flat)
    starts_s = [0, *np.sort(rng.uniform(0, DURATION_S, 7)).tolist()]
    members["labels.jsonl"] = _lines(
        {"t_ns": t0_ns + int(start * 1e9), "phase": CLASSES[i % len(CLASSES)]} for i, start in enumerate(starts_s)
    )
    return members


def _values(rng, how, count):
    if how == "counter":
        return int(rng.integers(10**9)) + np.cumsum(rng.poisson(10 ** rng.uniform(-1.5, 5), count))
    if how == "previous":
        return 50 + np.cumsum(rng.choice([-1, 0, 1], count, p=[0.02, 0.96, 0.02]))
    return np.round(100 + np.cumsum(rng.normal(0, 0.2, count)), 3)


def _varied(row, rng):
    """Of the readings, 2% are null and 2% are left out. Each row gets a message, and one in ten an error as well."""
    stamp, *readings = row.items()
    row = dict([stamp], msg=" ".join(WORDS[k] for k in rng.integers(len(WORDS), size=rng.integers(12))))
    for (field, value), luck in zip(readings, rng.random(len(readings)), strict=True):
        if luck >= 0.02 or field[-1].isdigit():  # A list keeps its length.
            row[field] = value if luck >= 0.04 else None
    return row | ({"error.code": int(rng.integers(500)), "error.text": row["msg"]} if rng.random() < 0.1 else {})


def _nested(flat):
    row = {}
    for field, value in flat.items():
        outer, _, inner = field.partition(".")
        if not inner:
            row[outer] = value
        elif inner.isdigit():
            row.setdefault(outer, []).append(value)
        else:
            row.setdefault(outer, {})[inner] = value
    return row


def _lines(rows):
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()
