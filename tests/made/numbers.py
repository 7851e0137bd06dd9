"""A pipeline whose items are numbers, and which logs its calls to a file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tensormill


@dataclass(frozen=True)
class Settings:
    values: tuple[int, ...] = tensormill.setting(tuple(range(40)), kind="selection")
    keys: tuple[str, ...] = tensormill.setting((), kind="selection")
    scale: int = 1
    batch: int = tensormill.setting(1, kind="run")
    log: Path | None = tensormill.setting(None, kind="run")


class Numbers(tensormill.Pipeline):
    """The value -1 is skipped and -2 raises. Any other gives one or two rows."""

    Settings = Settings

    def check(self):
        self.batch_size = self.settings.batch

    def items(self):
        keys = self.settings.keys or [f"n{place}" for place in range(len(self.settings.values))]
        return [tensormill.Item(key, value) for key, value in zip(keys, self.settings.values, strict=True)]

    def process(self, item):
        if self.settings.log:
            with open(self.settings.log, "a") as log:
                log.write(item.key + "\n")
        if item.value == -2:
            raise ValueError("a bad number")
        row = {"n": item.value * self.settings.scale, "x": np.arange(item.value % 3)}
        return None if item.value == -1 else [row] * (1 + item.value % 2)


def calls(log):
    """The keys that were processed since the last look, sorted."""
    keys = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(keys)
