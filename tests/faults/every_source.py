"""Poison rows and random kills for `map`, over every source.

The tests run the poison rows for one source. For everything:
PYTHONPATH=tests python tests/faults/every_source.py [KILLS [SOURCE ...]]
"""

import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from commands import cli, started, wait_until
from made.map import FUNCTION
from made.tables import documents, members_of, write_shard, write_table

SOURCES = ("parquet", "jsonl", "csv", "tar", "tar.gz", "zip", "dataset", "files")
POISON = {7: "raise", 400: "segfault", 1200: "exit", 1500: "hang", 1999: "swell"}
REASONS = ("ValueError: bad text", "crashed its worker", "ended its worker process", "timed out", "outgrew the")


def arguments(folder, source, rows):
    """Write the rows in a source's form, and return the command that maps over them."""
    folder.mkdir(exist_ok=True)
    (folder / "my.py").write_text(f"{FUNCTION}\n\ndef same(batch):\n    return batch\n")
    if source == "files":
        for row in rows:
            (folder / f"{row['n']:05}.txt").write_text(row["text"])
        flags = ["--files", folder / "*.txt"]
    elif source in ("tar", "tar.gz", "zip"):
        flags = ["--samples", write_shard(folder / f"a.{source}", members_of(rows))]
    else:
        flags = ["--rows", write_table(folder / f"t.{'parquet' if source == 'dataset' else source}", rows)]
    if source == "dataset":
        cli(
            "build", "map", *flags, "--function", f"{folder}/my.py:same", "--batch-size", 999, "--out-dir", folder / "a"
        )
        flags = ["--dataset", folder / "a"]
    return ["build", "map", *flags, "--function", f"{folder}/my.py:measure", "--workers", 2, "--json"]


def poison(folder, source):
    rows = [row | {"text": POISON.get(row["n"], row["text"])} for row in documents(2000)]
    flags = ["--batch-size", 1000, "--item-timeout", 8, "--memory-limit", "500MB", "--out-dir", folder / "out"]
    ran = cli(*arguments(folder, source, rows), *flags, expect=3)
    assert ran.json["items"] == {"total": 2000, "built": 1995, "reused": 0, "skipped": 0, "failed": 5}
    found = cli("failures", folder / "out", "--json").json
    assert all(item["reason"].startswith(reason) for item, reason in zip(found, REASONS, strict=True)), found


def kill(folder, source, kills, seed):
    """Kill one build again and again, at first while it starts and lists, and then while it computes."""
    command, rng = [*arguments(folder, source, documents(600)), "--batch-size", 10], random.Random(seed)
    command += ["--set", "pause_s=0.01"]
    expected = cli(*command, "--out-dir", folder / "whole").json["digest"]
    for number in range(kills):
        ledgers = set(folder.glob("out/dataset/ledgers/*"))
        with started(*command, "--out-dir", folder / "out") as process:
            if number:
                wait_until(lambda: set(folder.glob("out/dataset/ledgers/*")) - ledgers or process.poll() is not None)  # noqa: B023
            time.sleep(rng.random() * (0.5 if number else 2))
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            assert process.wait() in (0, -signal.SIGKILL)
    assert cli(*command, "--out-dir", folder / "out").json["digest"] == expected
    return expected


if __name__ == "__main__":
    for name in sys.argv[2:] or SOURCES:
        with tempfile.TemporaryDirectory() as temporary:
            began = time.monotonic()
            poison(Path(temporary, "poison"), name)
            digest = kill(Path(temporary, "kill"), name, int(sys.argv[1]) if sys.argv[1:] else 3, seed=len(name))
            print(
                f"{name}: 5 poison rows failed alone; resumed to {digest}; {time.monotonic() - began:.0f} s", flush=True
            )
