"""Mutated FENs and lines of EPD, through the parser, the heuristics and the planes."""

from made.positions import FENS
from tensormill.positions.fen import parse_fens
from tensormill.positions.fen_fields import split_operations
from tensormill.positions.heuristics import heuristics
from tensormill.positions.planes import encode

_SEEDS = [
    *FENS,
    "r3k2r/8/8/3pP3/8/8/8/R3K2R w KQkq d6 0 9",
    "rk2r3/8/8/8/8/8/8/1R1K1RR1 w FBea - 4 20",
    '1k1r4/8/8/8/8/8/PPP5/2K5 b - - bm Rd1+; id "one; two"; hmvc 3;',
]
_PIECES = [*'PNBRQKpnbrqk12345678/ wb-acehAH09;"\t\n\0é٣\udcff', "KQkq", "e3", "d6", "999999999", "hmvc ", "8/"]


def mutated_fen(rng):
    text = rng.choice(_SEEDS)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(text) + 1)
        new = rng.choice([rng.choice(_PIECES)] * 6 + ["", rng.choice(_PIECES) * rng.choice([3, 4000])])
        text = text[:start] + new + text[start + rng.choice([0, 1, 1, 1, 3, 80]) :]
    return text


def once(rng):
    fens = [mutated_fen(rng) for _ in range(rng.choice([1, 50]))]
    boards, problems = parse_fens(fens)
    valid = [place for place in range(len(fens)) if place not in problems]
    heuristics(boards.take(valid))
    encode(boards.take(valid), rng.choice([1, 2, 3, 4, 5, 132, 133]), rng.choice(["fen_only", "always", "no"]))
    assert not parse_fens([split_operations(fens[place])[0] for place in valid])[1]
