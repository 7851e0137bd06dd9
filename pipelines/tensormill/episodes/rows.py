"""An episode's series as the rows that are stored. `schema.py` describes them."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from tensormill import Columns, Ragged
from tensormill.episodes.grid.series import Series
from tensormill.episodes.grid.windows import centres_s
from tensormill.episodes.spec.model import Spec

_PIECE_VALUES, _PIECE_ROWS = 4 << 20, 1 << 17


def all_rows(series: Series, strings: Mapping[str, str], spec: Spec) -> Columns:
    return _rows(series, strings, spec, 0, len(series.y))


def rows_in_pieces(series: Series, strings: Mapping[str, str], spec: Spec) -> Iterator[Columns]:
    step = min(_PIECE_ROWS, max(1, _PIECE_VALUES // (len(spec.channels) * spec.windowing.stride_points)))
    for first in range(0, len(series.y), step):
        yield _rows(series, strings, spec, first, min(first + step, len(series.y)))


def _rows(series: Series, strings: Mapping[str, str], spec: Spec, first: int, stop: int) -> Columns:
    windows, stride = np.arange(first, stop), spec.windowing.stride_points
    end = series.values.points if stop == len(series.y) else stop * stride
    texts = {**strings, "reasons": "\n".join(series.faults)}
    values = {name: pa.repeat(text, len(windows)) for name, text in texts.items()} | {
        "t0_ns": np.full(len(windows), series.t0_ns),
        "window": windows,
        "y": series.y[first:stop],
        "t_center": centres_s(windows, spec.windowing),
        "series": Ragged(series.values.read(first * stride, end), np.diff(windows * stride, append=end)),
    }
    for name, whole in {"phases": series.phases, **({"events": series.events} if spec.is_extended else {})}.items():
        values[name] = Ragged(whole[: 0 if first else None], np.where(windows == 0, len(whole), 0))
    if spec.is_extended:
        details = "\n".join(" ".join(found.split()) for found in series.faults.values())
        values["details"] = pa.array([details, ""]).take(np.minimum(windows, 1))
    return Columns(values, counts=[len(windows)])
