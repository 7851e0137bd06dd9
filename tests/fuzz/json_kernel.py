"""Generated and mutated JSON lines, through the compiled kernel and through its plain twin, which parses each line."""

import json
import math
import struct
from decimal import Decimal, localcontext
from unittest import mock

import numpy as np

from fuzz.episodes_rows import SCRAPS
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams import json_columns
from tensormill.episodes.streams.jsonl import read_jsonl

KEYS = ["a", "b", "ab", "0", "1", "10", "", "é", 'q"', "a\\", "\ud800", "a_rather_long_key_of_over_32_letters"]
TEXTS = ["", "ok", "a,b}", "é€😀", '"\\/\b\n', "\ud800", "\0", "null", "x" * 70]
WORDS = ["null", "true", "false", "NaN", "Infinity", "-Infinity"]
BAD_UTF8 = [
    b"\xc0\x80",
    b"\xe0\x9f\x80",
    b"\xed\xa0\x80",
    b"\xf0\x8f\x80\x80",
    b"\xf4\x90\x80\x80",
    b"\xe2\x82",
    b"\xf0",
]
MORE_SCRAPS = [
    *SCRAPS,
    *BAD_UTF8,
    b"\\u",
    b"\\u12",
    b"\\x",
    b"[" * 70,
    b'{"a":' * 70,
    b"\x0b",
    b"e99999",
    b"-Inf",
    b"tru",
]


def once(rng):
    stream = any_stream(rng)
    shapes = [shape(rng) for _ in range(rng.randint(1, 3))]
    lines = [line(rng, stream, rng.choice(shapes)) for _ in range(rng.choice([1, 2, 12]))]
    check(b"".join(mutated(rng, one) + rng.choice([b"\n", b"\n", b"\r\n"]) for one in lines), stream)


def check(data, stream):
    """The bytes get an allocation of just their size, so that a sanitizer sees any read past either end."""
    fast = read_jsonl(np.frombuffer(data, np.uint8).copy().data, stream)
    with mock.patch.object(json_columns, "Scanner", None):
        plain = read_jsonl(data, stream)
    assert exactly(fast) == exactly(plain), (data, stream)
    return fast


def exactly(readings):
    values = [[value.hex() for value in row] for row in readings.values.tolist()]
    return readings.t_ns.tolist(), values, readings.labels and readings.labels.to_pylist(), readings.faults


def any_stream(rng):
    def path():
        return ".".join(rng.choices(KEYS[: rng.choice([2, 5, len(KEYS)])], k=rng.choice([1, 1, 2, 3])))

    fields = dict.fromkeys(rng.choice([path(), path(), path(), "t"]) for _ in range(rng.randrange(12)))
    unit = rng.choice(["ns", "us", "ms", "s", "iso"])
    return Stream("s", "t", unit, fields=tuple(fields), label=rng.choice([None, path(), "t"]))


def shape(rng, depth=0):
    """An object is a tuple of (key, shape), which may repeat a key; a list is a list; None is any plain value."""
    kind = rng.random() if depth else 0
    if kind < 0.25 and depth < 3:
        keys = (rng.choices if rng.random() < 0.1 else rng.sample)(
            KEYS[: rng.choice([4, len(KEYS)])], k=rng.randrange(5)
        )
        return tuple((key, shape(rng, depth + 1)) for key in keys)
    return [shape(rng, depth + 1) for _ in range(rng.choice([0, 2, 11]))] if kind < 0.35 and depth < 3 else None


def line(rng, stream, pairs):
    space = rng.choice(["", "", " ", " \t\r"])

    def spelled(shape):
        if isinstance(shape, tuple):
            members = (f"{string(rng, key)}{space}:{space}{spelled(inner)}" for key, inner in shape)
            return "{" + space + f"{space},{space}".join(members) + space + "}"
        if isinstance(shape, list):
            return "[" + space + f"{space},{space}".join(map(spelled, shape)) + space + "]"
        if shape:
            return shape
        kind = rng.random()
        return number(rng) if kind < 0.7 else rng.choice(WORDS) if kind < 0.85 else string(rng, rng.choice(TEXTS))

    pairs = [pair for pair in pairs if rng.random() < 0.9]
    pairs.insert(rng.choice([0, len(pairs)]), ("t", stamp(rng, stream.unit) if rng.random() < 0.9 else None))
    return (space + spelled(tuple(pairs)) + space).encode("utf-8", "surrogatepass")


def string(rng, text):
    if rng.random() < 0.05:
        return '"' + "".join(f"\\u{ord(c):04X}" if ord(c) < 0x10000 else c for c in text) + '"'
    return json.dumps(text, ensure_ascii=rng.random() < 0.5)


def stamp(rng, unit):
    if unit == "iso":
        return string(rng, f"2026-01-{rng.randint(1, 33):02}T10:00:00" + rng.choice(["", "Z", ".25+01:00", "é"]))
    near = rng.choice([0, 1_767_225_600, 2**63, 2**63 // 10**3, 2**63 // 10**6, 2**63 // 10**9, 2**53, 10**18])
    return repr(rng.choice([1, 1, -1]) * (near + rng.choice([0, -1, 1, 0.5, rng.random(), rng.randrange(10**6)])))


def number(rng):
    """Integers, shortest floats, any digits at any power, and decimals at or beside the tie between two floats."""
    kind, sign = rng.randrange(5), rng.choice(["", "", "-"])
    if kind == 0:
        return sign + str(rng.choice([0, 2**53, 2**63, 2**64, 10**19, 1]) + rng.randrange(10 ** rng.randrange(22)))
    if kind == 1:
        return sign + repr(round(rng.random() * 10 ** rng.randint(-5, 9), rng.choice([1, 3, 30])))
    if kind == 2:
        fraction = "0" * rng.choice([0, 0, 3, 25]) + str(rng.randrange(10 ** rng.randint(1, 21)))
        power = rng.choice(["", f"e{rng.randint(-30, 30)}", f"E{rng.randint(-345, 320):+04}"])
        return f"{sign}{rng.choice([0, rng.randrange(1000)])}.{fraction}{power}"
    (value,) = struct.unpack("d", struct.pack("Q", rng.randrange(0x7FE << 52)))
    if kind == 3:
        return sign + repr(value)
    value = rng.choice([value, float(rng.randrange(2**51, 2**63))])
    with localcontext(prec=60):
        tie = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
    return f"{sign}{tie:.{rng.choice([16, 17, 18, 18, 30])}e}"


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        start = rng.randrange(len(data) + 1)
        scrap = rng.choice([b"", rng.randbytes(1), rng.choice(MORE_SCRAPS), rng.choice(MORE_SCRAPS)])
        data[start : start + rng.choice([0, 0, 1, 2, len(data)])] = scrap
    return bytes(data)
