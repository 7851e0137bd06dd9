"""An episode's series as the rows that are stored. `schema.py` describes them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tensormill import Columns, Ragged
from tensormill.episodes.grid.series import Series
from tensormill.episodes.grid.windows import centres_s
from tensormill.episodes.spec.model import Spec


def rows_of(series: Series, strings: Mapping[str, str], spec: Spec) -> Columns:
    windows = np.arange(len(series.y))
    lengths = np.diff(windows * spec.windowing.stride_points, append=len(series.values))  # The last row holds the rest.
    texts = {**strings, "reasons": "\n".join(series.faults)}
    values = {name: pa.repeat(text, len(windows)) for name, text in texts.items()} | {
        "t0_ns": np.full(len(windows), series.t0_ns),
        "window": windows,
        "y": series.y,
        "t_center": centres_s(windows, spec.windowing),
        "series": Ragged(series.values, lengths),
    }
    for name, whole in {"phases": series.phases, **({"events": series.events} if spec.is_extended else {})}.items():
        values[name] = Ragged(whole, np.where(windows == 0, len(whole), 0))
    if spec.is_extended:
        details = "\n".join(" ".join(found.split()) for found in series.faults.values())
        values["details"] = pa.array([details, ""]).take(np.minimum(windows, 1))
    return Columns(values, counts=[len(windows)])
