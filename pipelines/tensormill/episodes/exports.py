"""An npz for each episode, and one HDF5 file of all windows. Both take the options of `open_dataset`."""

import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Export, ItemExport
from tensormill.episodes.grid.windows import Windowing, cut_windows, windowing_of
from tensormill.episodes.schema import STRINGS
from tensormill.episodes.view import Indices, View, events_field, names_in, split_mask, view_of
from tensormill.toolkit import (
    LazyArray,
    Rows,
    StoredDataset,
    Work,
    arrays_of,
    compressed_npz,
    release_pages,
    sharded_exports,
    write_hdf5,
    write_npz,
)

_HDF5_NAME = "windows.h5"

HELD_BYTES = 256 << 20
_CUT_VALUES = 2 << 20

Options = Mapping[str, Any]
_Cuts = dict[tuple[str, str], tuple[tuple[int, ...] | None, int, int]]
"""For the names of an array and its mask: the channels, its start within a window, and its length."""


def exports_with(options: Options) -> dict[str, Any]:
    return {
        **sharded_exports(**options),
        "npz": ItemExport(_npz_path, partial(_encode_npz, options), options),
        "hdf5": Export(partial(_write_windows, options), (_HDF5_NAME,), options),
    }


def _npz_path(key: str) -> str:
    return f"host={key}.npz"


def _encode_npz(options: Options, rows: Rows, info: Mapping[str, Any]) -> Iterator[bytes]:
    view, series = view_of(info, **options), rows.arrays["series"].values
    events = rows.arrays[events_field(rows.arrays) if view.around_labels else "phases"].values
    starts, classes = view.windows_of(len(series), events)
    length = view.windowing.window_points
    cuts: _Cuts = {("X", "mask"): (view.channels, 0, length)}
    cuts |= {("target", "target_mask"): (view.targets, length, view.horizon_points)} if view.targets else {}
    if classes is None or view.label_rule != "centre":
        classes = view.labels(rows.arrays["phases"].values, starts, len(series))
    rest = {"y": classes, "t_center": view.centres_s(starts)}
    rest |= {name: np.array(rows.columns[name][0].as_py()) for name in _strings(info)}
    rest |= {key: np.array(names) for key, names in names_in(view, info).items()}
    if max(2 * series.nbytes, 5 * len(starts) * series.shape[1] * (length + view.horizon_points)) > HELD_BYTES:
        return _large_npz(series, starts, cuts, rest)
    arrays = dict[str, NDArray[Any]]()
    for names, (channels, skip, points) in cuts.items():
        chosen = series if channels is None else series[:, channels]
        is_even = not (skip or view.around_labels)
        arrays |= zip(
            names, cut_windows(chosen, view.windowing) if is_even else _cut(chosen, starts + skip, points), strict=True
        )
    return compressed_npz(arrays | rest)


def _large_npz(
    series: NDArray[np.float32], starts: Indices, cuts: _Cuts, rest: Mapping[str, NDArray[Any]]
) -> Iterator[bytes]:
    """Uncompressed, and cut a few windows at a time, so that any size fits in memory."""

    def read(
        channels: tuple[int, ...] | None, skip: int, points: int, which: int, first: int, stop: int
    ) -> NDArray[Any]:
        pieces, step = [], max(1, _CUT_VALUES // (points * series.shape[1]))
        for at in range(first, stop, step):
            found = _cut(series, starts[at : min(at + step, stop)] + skip, points)[which]
            pieces.append(found if channels is None else found[:, channels])
            release_pages(series)
        return np.concatenate(pieces)

    with tempfile.TemporaryDirectory(prefix="tensormill-") as folder:
        arrays = []
        for names, (channels, skip, points) in cuts.items():
            shape = (len(starts), series.shape[1] if channels is None else len(channels), points)
            for which, (name, dtype) in enumerate(zip(names, ("float32", "bool"), strict=True)):
                arrays.append(LazyArray(name, np.dtype(dtype), shape, partial(read, channels, skip, points, which)))
        write_npz(path := Path(folder, "large.npz"), arrays)
        with zipfile.ZipFile(path, "a") as archive:
            for name, array in rest.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        with open(path, "rb") as file:
            yield from iter(partial(file.read, 16 << 20), b"")


def _cut(series: NDArray[np.float32], starts: Indices, length: int) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Values and mask, [starts, channels, length], of windows that may reach outside the series."""
    places = starts[:, None] + np.arange(length)
    values = np.ascontiguousarray(series.take(places, axis=0, mode="clip").swapaxes(1, 2))
    np.copyto(values, np.nan, where=((places < 0) | (places >= len(series)))[:, None])
    return split_mask(values)


def _write_windows(options: Options, stored: StoredDataset, folder: Path, work: Work) -> None:
    info, view = stored.info, view_of(stored.info, **options)
    windowing, names = view.windowing, names_in(view, info) | {"classes": info["classes"]}
    if view == View(windowing_of(info)):
        shape = (len(stored), len(info["channel_names"]), windowing.window_points)
        arrays = [
            LazyArray("X", np.dtype(np.float32), shape, partial(_windows, stored, 0)),
            LazyArray("mask", np.dtype(bool), shape, partial(_windows, stored, 1)),
            *arrays_of(stored, ["y", "t_center", *_strings(info)]),
        ]
    else:
        arrays = _viewed_arrays(stored, options)
    attributes = {"hz": float(windowing.hz), "window_points": windowing.window_points}
    attributes |= {} if view.around_labels else {"stride_points": windowing.stride_points}
    arrays += [_whole(key, np.array(texts, str)) for key, texts in names.items()]
    write_hdf5(folder / _HDF5_NAME, arrays, work, attributes)


def _strings(info: Mapping[str, Any]) -> list[str]:
    return [*STRINGS, *info.get("episode_columns", ())]


def _whole(key: str, array: NDArray[Any]) -> LazyArray:
    return LazyArray(key, array.dtype, array.shape, lambda start, stop: array[start:stop])


def _windows(stored: StoredDataset, which: int, start: int, stop: int) -> NDArray[Any]:
    """X (0) or mask (1) of these rows. A window starts where its row does, and runs on through the rows after it."""
    windowing = windowing_of(stored.info)
    series = stored.read(start, stop + windowing.window_points // windowing.stride_points, ["series"]).arrays["series"]
    from_each_point = cut_windows(series.values, Windowing(windowing.hz, windowing.window_points, 1))[which]
    return np.asarray(from_each_point[series.offsets[: stop - start]])


def _viewed_arrays(stored: StoredDataset, options: Options) -> list[LazyArray]:
    from tensormill.episodes.dataset import Windows

    dataset, arrays = Windows(stored, **options), []
    for name in ("X", "mask", "target", "target_mask", "y", "t_center", *_strings(stored.info)):
        if field := dataset.schema.get(name):
            dtype = np.dtype(str if field.dtype == "string" else field.dtype)
            shape = (len(dataset), *(size or 0 for size in field.shape))
            arrays.append(LazyArray(name, dtype, shape, partial(_viewed, stored, options, name)))
    return arrays


def _viewed(stored: StoredDataset, options: Options, name: str, start: int, stop: int) -> NDArray[Any]:
    """Each call opens the dataset anew, so that what it maps does not add up."""
    from tensormill.episodes.dataset import Windows

    return np.asarray(Windows(stored, [name], **options)[start:stop][name])
