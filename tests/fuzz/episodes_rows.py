"""Mutated JSON lines and CSV, through the readers of .tar.zst streams and through their plain twins."""

import json

from made.episodes import as_plain, plain_csv, plain_jsonl
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.archive_csv import read_native_csv
from tensormill.episodes.streams.jsonl import read_jsonl

SCRAPS = [
    *(bytes([byte]) for byte in b'019-+.eEx,:"\\{}[] \t\r\n\0\xff'),
    *b"null true false NaN -Infinity inf nan 1e999 1.e3 0x1F 00 -0 1_0 9223372036854775808".split(),
    *b'"t":1, \\" \\u0041 }{'.split(),
    "é".encode(),
    b"9" * 400,
]


def once(rng):
    unit = rng.choice(["ns", "ms", "s"])
    if rng.random() < 0.7:
        stream = Stream(
            "s", "t", unit, fields=("a.b", "q.1", "c", "note", "absent"), label=rng.choice([None, "note", "c"])
        )
        data = mutated(rng, json_rows(rng))
        assert as_plain(read_jsonl(data, stream)) == plain_jsonl(data, stream), data
    else:
        stream = Stream("s", "t", unit, fields=("a b", "c", "absent"))
        rows = "".join(f"{stamp(rng, k)},{number(rng)},{k % 3}\n" for k in range(rng.choice([3, 40])))
        data = b't,"a b",c\n' + mutated(rng, rows.encode())
        assert as_plain(read_native_csv(data, stream)) == plain_csv(data, stream), data


def json_rows(rng):
    separators, end, note = (
        rng.choice([(",", ":"), (", ", ": ")]),
        rng.choice(["\n", "\r\n"]),
        rng.choice(["ok", "a,b", ""]),
    )
    whole, second_kind = rng.random() < 0.6, rng.random() < 0.2
    rows = [
        {
            "t": k * 7 if whole else stamp(rng, k),
            "a": {"b": number(rng), "x.e": []},
            "q": [k, -k],
            "c": k % 3,
            "note": note,
        }
        for k in range(rng.choice([5, 60, 120]))
    ]
    rows = [{"c": 1.5, "t": row["t"]} if second_kind and k % 2 else row for k, row in enumerate(rows)]
    return "".join(json.dumps(row, separators=separators) + end for row in rows).encode()


def stamp(rng, k):
    return rng.choice([k, k + rng.random(), 1_767_225_600_123_456_789 + k, -k - 0.5, 9_223_372_036 + k % 2])


def number(rng):
    return rng.choice([0, rng.randrange(-(10**12), 10**12), rng.random(), rng.gauss(0, 1) * 10 ** rng.randint(-30, 30)])


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 2, 8])):
        start = rng.randrange(len(data) + 1)
        if rng.random() < 0.5:  # at a value, where most can go wrong
            start = data.find(b":", start) + 1
        data[start : start + rng.choice([0, 0, 1, 1, 2, 5])] = rng.choice([b"", *SCRAPS])
    return bytes(data)
