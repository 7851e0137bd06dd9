"""One episode's windows, without a build. Nothing here imports Dask, Zarr or HDF5."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.grid.series import series_of
from tensormill.episodes.grid.windows import Windowing, centres_s, cut_windows
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.spec.loading import SpecSource, channel_names, load_spec, with_windows
from tensormill.episodes.spec.model import Spec
from tensormill.episodes.store.episode import Episode, open_episode
from tensormill.episodes.store.locating import as_the_spec_sees
from tensormill.episodes.streams.label_tables import SharedLabels

Number = float | str | Fraction


class TensorWindows(NamedTuple):
    """X and mask are [windows, channels, window points]; y and t_center, in seconds after t0, are [windows]."""

    X: NDArray[np.float32]
    y: NDArray[np.int64]
    t_center: NDArray[np.float64]
    mask: NDArray[np.bool_]
    info: dict[str, Any]


def tensor_windows(
    episode: Episode,
    spec: SpecSource,
    window_s: Number | None = None,
    stride_s: Number | None = None,
    hz: Number | None = None,
) -> TensorWindows:
    """The arrays of the episode's npz. The keywords override the spec.

    `info` has the `status` and `reasons`. A rejected episode has no windows; one without labels is only degraded.
    """
    spec = with_windows(load_spec(spec), window_s=window_s, stride_s=stride_s, hz=hz)
    warnings = []
    try:
        episode = as_the_spec_sees(episode, spec)
        series = series_of(_with_shared_labels(episode, spec), spec, needs_labels=False)
        warnings = list(series.warnings.values())
        values, y, t0_ns, details = series.values, series.y, series.t0_ns, dict(series.faults)
        status = "degraded" if details else "accepted"
    except Rejected as rejection:
        values, y, t0_ns = np.empty((0, len(spec.channels)), np.float32), np.empty(0, np.int64), None
        status, details = "rejected", {rejection.reason: rejection.detail}
    info = {"status": status, "reasons": list(details), "details": details, "t0_ns": t0_ns, **episode.strings}
    info |= {"channel_names": channel_names(spec), "classes": list(spec.classes)}
    info |= ({"warnings": warnings} if warnings else {}) | dict(episode.parts if spec.paths else {})
    windows, mask = cut_windows(values, spec.windowing)
    return TensorWindows(windows.copy(), y, centres_s(np.arange(len(y)), spec.windowing), mask.copy(), info)


def episode_arrays(path: str | os.PathLike[str], spec: SpecSource) -> dict[str, NDArray[Any]]:
    """What a build writes into this episode's npz. X and mask are views, in which windows overlap."""
    episode, spec = open_episode(path), load_spec(spec)
    series = series_of(episode, spec)
    return _npz_arrays(series.values, series.y, spec.windowing, episode.strings, channel_names(spec))


def _with_shared_labels(episode: Episode, spec: Spec) -> Episode:
    """For inference the table of labels need not be there."""
    if not (table := spec.labelling.shared) or not (spec.folder / (table.file or "")).is_file():
        return episode
    return replace(episode, labels=SharedLabels(spec, [spec.folder]).of(episode))


def _npz_arrays(
    values: NDArray[np.float32],
    y: NDArray[np.int64],
    windowing: Windowing,
    strings: Mapping[str, str],
    channels: Sequence[str],
) -> dict[str, NDArray[Any]]:
    windows, mask = cut_windows(values, windowing)
    arrays = {"X": windows, "mask": mask, "y": y, "t_center": centres_s(np.arange(len(y)), windowing)}
    return arrays | {key: np.array(text) for key, text in strings.items()} | {"channel_names": np.array(channels)}
