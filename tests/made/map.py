"""A table of documents, and a batched function that misbehaves when a row's text tells it to."""

from made.tables import documents, write_table

FUNCTION = """
import ctypes
import os
import time

import numpy as np


def measure(batch, pause_s=0.0):
    if isinstance(batch, list):
        texts = [path.read_text() for path in batch]
    else:
        texts = [text.decode() if isinstance(text, bytes) else text for text in batch["text"]]
    if "raise" in texts:
        raise ValueError("bad text")
    if "segfault" in texts:
        ctypes.string_at(0)
    if "exit" in texts:
        os._exit(7)
    if "hang" in texts:
        ctypes.PyDLL(None).sleep(10_000)  # PyDLL keeps the GIL
    hoard = []
    while "swell" in texts and len(hoard) < 400:
        hoard.append(np.ones(10_000_000, np.uint8))
        time.sleep(0.01)
    time.sleep(pause_s * len(texts))
    return {"words": [text.split() for text in texts], "codes": np.array([[len(text), ord(text[0])] for text in texts])}
"""


def settings(folder):
    (folder / "my.py").write_text(FUNCTION)
    table = write_table(folder / "docs.parquet", documents(12))
    return {"rows": str(table), "key": "id", "function": f"{folder / 'my.py'}:measure", "batch_size": 5, "keep": "id"}
