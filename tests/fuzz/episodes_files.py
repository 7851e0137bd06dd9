"""Mutated archives, tables and specs, from opening to windows. Only `Rejected` and `Refused` may be raised."""

import contextlib
import json
import tempfile
from pathlib import Path

import zstandard

from fuzz.episodes_rows import mutated
from made.episodes import members, spec, write_episode
from tensormill import Refused
from tensormill.episodes import Rejected, open_episode, tensor_windows

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    0.3,
    2,
    "",
    "1/0",
    "1/3",
    "1e999999",
    "iso",
    "net",
    "mem",
    "\0",
    [],
    {},
    [[]],
    float("nan"),
]


def once(rng):
    files, document, form = members(), spec(), rng.choice([".tar.zst", ".tar", ".tar.gz", ".zip", ""])
    target = rng.choice(["member", "member", "archive", "spec"])
    if target == "member":
        name = rng.choice(list(files))
        files[name] = mutated(rng, files[name])
    elif target == "spec":
        spoil(rng, document)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Rejected, Refused):
        path = write_episode(Path(folder) / f"a{form}", files)
        if target == "archive" and form:
            content, inner = path.read_bytes(), form == ".tar.zst" and rng.random() < 0.5
            path.write_bytes(
                zstandard.compress(flipped(rng, zstandard.decompress(content))) if inner else flipped(rng, content)
            )
        (Path(folder) / "spec.json").write_text(json.dumps(document))
        X, y, t_center, mask, _ = tensor_windows(open_episode(path), Path(folder) / "spec.json")
        assert len(X) == len(y) == len(t_center) and (X[~mask] == 0).all() and (abs(X) < float("inf")).all()


def flipped(rng, content):
    content = bytearray(content[: rng.choice([len(content)] * 4 + [1 + rng.randrange(len(content))])])
    for _ in range(rng.randrange(4)):
        content[rng.randrange(min(len(content), 4096))] = rng.randrange(256)
    return bytes(content)


def spoil(rng, container):
    key = rng.choice(list(container) if isinstance(container, dict) else range(len(container)))
    if isinstance(container[key], dict | list) and rng.random() < 0.8:
        spoil(rng, container[key])
    elif rng.random() < 0.2:
        del container[key]
    else:
        container[key] = rng.choice(ODD_VALUES)
