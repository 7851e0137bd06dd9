"""Decide whether 1.620 is a little over one or over a thousand, from the other numbers of a stream's tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tensormill.episodes.streams.readings import mask_of
from tensormill.tables import Chunk, plain_numbers

_CELLS = 300


@dataclass
class DecimalMarks:
    """`shown` maps each mark that a column shows to the evidence. `open_cell` is from a column that shows none."""

    shown: dict[str, str] = field(default_factory=dict)
    open_cell: str | None = None
    may_be_european: bool = False

    @property
    def needed(self) -> str | None:
        """The mark to write into the spec, where a column would otherwise be read with the wrong one, or with none."""
        if not self.open_cell or len(self.shown) != 1:
            return None
        return "comma" if "comma" in self.shown else "point" if "," in self.open_cell else None

    def add(self, chunk: Chunk) -> None:
        if chunk.table.content.delimiter is None or chunk.table.dialect.decimal:
            return
        self.may_be_european |= chunk.table.content.delimiter == ";"
        for column in chunk.table.columns:
            text = chunk.text(column).drop_null()
            marked = [np.flatnonzero(mask_of(pc.match_substring(text, mark))) for mark in ".,"]
            if len(marked[0]) or len(marked[1]):
                rows = [
                    *(some[:: len(some) // _CELLS + 1] for some in marked),
                    np.arange(0, len(text), len(text) // _CELLS + 1),
                ]
                self._add_column(column, text.take(np.unique(np.concatenate(rows))))

    def in_words(self) -> list[str]:
        if mark := self.needed:
            return [f'The decimal mark is taken to be the {mark}, also in "{self.open_cell}": {self.shown[mark]}.']
        is_doubtful = "comma" in self.shown or (self.may_be_european and not self.shown)
        if is_doubtful and self.open_cell and "." in self.open_cell:
            whole = self.open_cell.replace(".", "")
            return [f'"{self.open_cell}" is read with a decimal point. If it means {whole}, add --decimal comma.']
        return []

    def _add_column(self, column: str, text: Any) -> None:
        point, comma = (mask_of(plain_numbers(text, mark).is_valid()) for mark in ("point", "comma"))
        if (point | comma).mean() < 0.5:
            return
        for mark, alone in (("point", point & ~comma), ("comma", comma & ~point)):
            if alone.any():
                self.shown.setdefault(mark, f'"{column}" has "{text[int(alone.argmax())]}"')
        if (point != comma).any():
            return

        def first(pattern: str) -> str | None:
            found = text.filter(pc.match_substring_regex(text, pattern))
            return str(found[0]) if len(found) else None

        self.open_cell = self.open_cell or first(r"^[-+]?\d+[.,]\d{3}$")
        # A program that writes 1.620 for 1.62 also writes 980.000, and one that writes 980 drops the zero of 1.620.
        padded, bare = first(r"^-?\d+\.\d\d0$"), first(r"^-?[1-9]\d\d$")
        if padded and bare and not first(r"^-?\d{4,}$"):
            self.shown.setdefault("comma", f'"{column}" has both "{bare}" and "{padded}"')
