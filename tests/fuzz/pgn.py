"""Mutated PGN, through the reader and the board."""

import msgspec

from tensormill.core.contract.pipeline import Item
from tensormill.positions.planes import encode
from tensormill.positions.sources.games import Games

_SEED = b"""[Event "One"]
[WhiteElo "1500"]

1. e4 {a comment
of two lines} d5 (1... e5 (1... c5) 2. Nf3) 2. e5 f5 $1 3. exf6 Nc6 4. fxg7 Be6 5. gxh8=Q Qd6 ; to the end
6. Nf3 O-O-O 7. Bb5 a6 8. O-O!? 1-0

[Variant "Chess960"]
[FEN "rk2r3/1P6/8/8/8/8/p7/1R1K1RR1 w FBea - 4 20"]

20. O-O-O a1=N 21. bxa8=R+ Kxa8 22. Rfe1 Nb3+ *
"""
_PIECES = [
    *(bytes([byte]) for byte in b'{}()[]";%\\\n\r $.*-=/0128abehxKQRNPO\0\xff'),
    *(b"1-0", b"O-O", b"e1g1", b"Ke1h1", b"a8", b"h1=Q", b"--", b'[FEN "', b'[Event "x"]\n', b"\n\n", "½".encode()),
]


def once(rng):
    text = _SEED
    for _ in range(rng.choice([1, 1, 2, 8])):
        start = rng.randrange(len(text) + 1)
        new = rng.choice(_PIECES) * rng.choice([0, 1, 1, 1, 1, 1, 2, 3000])
        text = text[:start] + new + text[start + rng.choice([0, 1, 1, 2, 40]) :]
    games = Games(text, None)
    items = [Item(item.key, msgspec.msgpack.decode(msgspec.msgpack.encode(item.value))) for item in games.items()]
    if items:
        loaded = games.load(items)
        assert sorted({*loaded.owners.tolist(), *loaded.rejected}) == list(range(len(items)))
        encode(loaded.boards, rng.choice([1, 3, 5]))
