"""An npz for each episode, and one HDF5 file of all windows."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Export, ItemExport
from tensormill.episodes.grid.windows import Windowing, cut_windows, windowing_of
from tensormill.episodes.on_demand import npz_arrays
from tensormill.episodes.schema import STRINGS
from tensormill.toolkit import LazyArray, Rows, StoredDataset, Work, arrays_of, compressed_npz, write_hdf5

_HDF5_NAME = "windows.h5"


def _npz_path(key: str) -> str:
    return f"host={key}.npz"


def _encode_npz(rows: Rows, info: Mapping[str, Any]) -> Iterator[bytes]:
    strings = {name: rows.columns[name][0].as_py() for name in STRINGS}
    values, y = rows.arrays["series"].values, rows.columns["y"].to_numpy()
    return compressed_npz(npz_arrays(values, y, windowing_of(info), strings, info["channel_names"]))


def _write_windows(stored: StoredDataset, folder: Path, work: Work) -> None:
    info, windowing = stored.info, windowing_of(stored.info)
    shape = (len(stored), len(info["channel_names"]), windowing.window_points)
    arrays = [
        LazyArray("X", np.dtype(np.float32), shape, partial(_windows, stored, 0)),
        LazyArray("mask", np.dtype(bool), shape, partial(_windows, stored, 1)),
        *arrays_of(stored, ["y", "t_center", *STRINGS]),
        *(_names(key, np.array(info[key], str)) for key in ("channel_names", "classes")),
    ]
    points = {"window_points": windowing.window_points, "stride_points": windowing.stride_points}
    write_hdf5(folder / _HDF5_NAME, arrays, work, {"hz": float(windowing.hz), **points})


def _names(key: str, names: NDArray[np.str_]) -> LazyArray:
    return LazyArray(key, names.dtype, names.shape, lambda start, stop: names[start:stop])


def _windows(stored: StoredDataset, which: int, start: int, stop: int) -> NDArray[Any]:
    """X (0) or mask (1) of these rows. A window starts where its row does, and runs on through the rows after it."""
    windowing = windowing_of(stored.info)
    series = stored.read(start, stop + windowing.window_points // windowing.stride_points, ["series"]).arrays["series"]
    from_each_point = cut_windows(series.values, Windowing(windowing.hz, windowing.window_points, 1))[which]
    return np.asarray(from_each_point[series.offsets[: stop - start]])


NPZ = ItemExport(_npz_path, _encode_npz)
HDF5 = Export(_write_windows, (_HDF5_NAME,))
