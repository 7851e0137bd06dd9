"""A mutated parameter file is either refused, or gives samples within its bounds."""

import tempfile
from pathlib import Path

import numpy as np

from tensormill import Refused
from tensormill.simulate import read_parameters
from tensormill.simulate.design import Design, grid_size_of

LINES = """\
name;min;max;domain;role_Net;weight_Net;distribution;steps;unit
a;0.5;1.25;in;feature;0;;;mm
b;1e-3;10;in;feature;0;log-uniform;4;
c;-3;4;in;ignore;0;integer;;
d;-1;1;more;target;1;normal;;
y;0.0;0.0;out;target;2.5;;;s
""".splitlines()
CELLS = [
    "", " ", "0", "-0", "1", "2", "1,5", "1,234", "1.234,5", "1e308", "-1e308", "1e999", "5e-324", "nan", "inf",
    "9007199254740993", "true", '"', '"a;b"', "name", "role_", "role_Net", "weight_Other", "integer", "normal",
    "log-uniform", "target", "in", "IN", "../x", "__x", "sample_idx", "\0", "é", "x" * 300, "\n", ";", "{0}", "%s",
]  # fmt: skip


def once(rng):
    rows = [line.split(";") for line in LINES]
    for _ in range(rng.randint(1, 4)):
        row = rng.choice(rows)
        row[rng.randrange(len(row))] = rng.choice([*CELLS, *rng.choice(rows)])
    content = bytearray("\n".join(map(rng.choice(";;;,\t|").join, rows)).encode(rng.choice(["utf-8"] * 5 + ["utf-16"])))
    for _ in range(rng.choice([0, 0, 0, 1, 5])):
        at = rng.randrange(len(content) + 1)
        content[at : at + rng.choice([0, 1, 9, 200])] = rng.randbytes(rng.randint(0, 2))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "p.csv")).write_bytes(content)
        try:
            parameters = read_parameters(path)
        except Refused:
            return
    if grid_size_of(parameters) < 10**8:
        values = Design(parameters, rng.choice(["uniform", "lhs"]), 0, 40).values(np.arange(40))
        for parameter, column in zip(parameters, values, strict=True):
            assert parameter.min <= column.min() <= column.max() <= parameter.max, parameter
