"""Text files of numbers, and a function that logs its calls and misbehaves when a file tells it to."""

LOADER = """
import ctypes
import os
import time
from pathlib import Path

import numpy as np


def load(path):
    home = next(folder for folder in path.parents if folder.name == "raw").parent
    with open(home / "calls.log", "a") as log:
        log.write(path.name + "\\n")
    word, *numbers = path.read_text().split()
    if word == "skip":
        return None
    if word == "raise":
        raise ValueError("bad <b>bytes</b>")
    if word == "segfault":
        ctypes.string_at(0)
    if word == "exit":
        os._exit(7)
    if word == "hang":
        ctypes.PyDLL(None).sleep(10_000)  # PyDLL keeps the GIL
    if word == "swell":
        hoard = []
        for _ in range(400):
            hoard.append(np.ones(10_000_000, np.uint8))
            time.sleep(0.01)
    if word == "slow":
        time.sleep(0.02)
    while word == "wait" and not (home / "go").exists():
        time.sleep(0.02)
    values = np.array(numbers, np.float32)
    row = {"name": path.stem, "total": float(values.sum()), "values": values, "ends": values[[0, -1]]}
    return [row, row | {"total": -1.0}] if word == "twice" else row
"""


def write(folder, number, word="plain", salt=0):
    path = folder / "raw" / f"{number:04}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(" ".join([word, *(str(number + salt + step) for step in range(1 + number % 4))]))
    return path


def settings(folder, count=12, word="plain", **words):
    """`words` gives some files another first word, as in `skip=[3, 4]`."""
    special = {number: name.strip("_") for name, numbers in words.items() for number in numbers}
    for number in range(count):
        write(folder, number, special.get(number, word))
    (folder / "my.py").write_text(LOADER)
    return {"inputs": str(folder / "raw" / "*.txt"), "function": f"{folder / 'my.py'}:load"}


def arguments(folder, out="out"):
    """The command line for what `settings` wrote."""
    flags = ["--inputs", folder / "raw" / "*.txt", "--function", f"{folder / 'my.py'}:load"]
    return ["build", "files", *flags, "--out-dir", folder / out, "--dashboard-address", "127.0.0.1:0"]


def was_called(folder, number):
    """Use this while a build runs. `calls` deletes the log, and would lose a line that is written meanwhile."""
    log = folder / "calls.log"
    return log.exists() and f"{number:04}.txt" in log.read_text()


def calls(folder):
    """The numbers of the files that the function was called for since the last look, sorted."""
    log = folder / "calls.log"
    names = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(int(name[:4]) for name in names)
