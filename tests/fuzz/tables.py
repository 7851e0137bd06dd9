"""Rows, numbers and time stamps of the shared table reader."""

import contextlib

from tensormill import Refused
from tensormill.core.contract.table_columns import carried_fields, carried_values
from tensormill.tables.reader import open_table

SEEDS = [
    b'name,x,when\na,1.5,2026-03-14 09:00:00\n"b,\n""c",-2e3,2026-03-15T21:30:00.123+01:00\n',
    "Title\r\n\r\nname;x;when\r\né;1.234,5;14.03.2026 9:00\r\nb;2,5;15 Mar 26 9:30 PM\r\n".encode("cp1252"),
    "name\tx\twhen\na\t1\t3/14/2026\n".encode("utf-16"),
    b'{"name": "a", "x": 1e400, "in": {"when": "March 3, 2026"}}\n{"name": null, "x": [1]}\n',
]
PIECES = [*(bytes([c]) for c in b',;\t\n\r" .-+:e0199{}[]\\\0\xff\xc3'), b"\\ud800", b"9" * 30, b"\xef\xbb\xbf", b"nan"]


def once(rng):
    content = bytearray(rng.choice(SEEDS))
    for _ in range(rng.randint(1, 8)):
        at, start = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        content[at : at + rng.choice([0, 0, 1, 1, 9])] = rng.choice(
            [rng.choice(PIECES), content[start : start + 12], b""]
        )
    with contextlib.suppress(Refused):
        table = open_table(bytes(content), expect=rng.choice([(), ("name",)]))
        chunk = table.read()
        for name, field in carried_fields(table, table.columns).items():
            assert len(carried_values(chunk, name, field)) == len(chunk)
            for parse in (chunk.numbers, chunk.integers, chunk.stamps):
                with contextlib.suppress(Refused):
                    assert len(parse(name).values) == len(chunk)
