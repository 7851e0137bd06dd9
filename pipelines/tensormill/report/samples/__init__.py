"""A few real rows, drawn in the way that suits their pipeline."""

import importlib

from tensormill.report.markup import Html
from tensormill.report.sampling import Sample

_DRAWN = ("episodes", "positions", "media")


def draw_samples(sample: Sample) -> list[Html]:
    """Each module here has `draw(sample)`, and is imported only for its own pipeline."""
    pipeline = sample.dataset.stored.manifest.pipeline
    return list(importlib.import_module(f"{__name__}.{pipeline if pipeline in _DRAWN else 'rows'}").draw(sample))
