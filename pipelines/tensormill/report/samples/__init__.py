"""A few real rows, drawn in the way that suits their pipeline."""

import importlib
from collections.abc import Iterable, Sequence
from typing import Protocol, cast

from tensormill.report.markup import Html
from tensormill.report.sampling import Sample

_DRAWN = ("episodes", "positions", "corpus", "simulate", "media")


class Drawing(Protocol):
    """Each module here is one."""

    BOOKKEEPING: Sequence[str]
    """Fields that the rest of the report leaves out: they only number a row, or `draw` shows them."""

    def draw(self, sample: Sample) -> Iterable[Html]: ...


def drawing_for(pipeline: str) -> Drawing:
    """Imported on demand, so that a report loads no pipeline but its own."""
    return cast(Drawing, importlib.import_module(f"{__name__}.{pipeline if pipeline in _DRAWN else 'rows'}"))
