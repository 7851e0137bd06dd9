"""The exports that every dataset has."""

from dataclasses import replace
from typing import Any

from tensormill.export.arrays import arrays_of
from tensormill.export.contract import AnyExport, Export
from tensormill.export.hdf5 import write_hdf5
from tensormill.export.npz import write_npz
from tensormill.export.parquet import write_parquet
from tensormill.export.sharded.huggingface import HUGGINGFACE
from tensormill.export.sharded.webdataset import WEBDATASET
from tensormill.export.single_zarr import write_zarr


def sharded_exports(**open_options: Any) -> dict[str, AnyExport]:
    """The webdataset and huggingface exports of the rows that `open_dataset` gives with these options."""
    return {one.folder: replace(one, open_options=open_options) for one in (WEBDATASET, HUGGINGFACE)}


STANDARD_EXPORTS: dict[str, AnyExport] = {
    "npz": Export(lambda data, folder, work: write_npz(folder / "data.npz", arrays_of(data)), ("data.npz",)),
    "hdf5": Export(lambda data, folder, work: write_hdf5(folder / "data.h5", arrays_of(data), work), ("data.h5",)),
    "parquet": Export(lambda data, folder, work: write_parquet(folder / "data.parquet", data), ("data.parquet",)),
    "zarr": Export(
        lambda data, folder, work: write_zarr(folder / "data.zarr", arrays_of(data), work),
        ("data.zarr/**/*",),
    ),
    **sharded_exports(),
}
