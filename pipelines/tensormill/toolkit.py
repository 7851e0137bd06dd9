"""What pipeline authors may use of the engine, beside the names in `tensormill` and `tensormill.tables`.

docs/toolkit.md describes each name. The built-in pipelines import nothing else. A name's module is imported when the
name is first used, so importing the toolkit loads neither Dask, Zarr nor HDF5.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill.core.changes.code_hash import released_form
    from tensormill.core.changes.input_files import content_of, find_files, walk_files
    from tensormill.core.changes.opened_files import user_code
    from tensormill.core.changes.recipe import compared
    from tensormill.core.changes.user_code import load_file, load_name
    from tensormill.core.contract.pipeline import Drawing
    from tensormill.core.contract.table_columns import carried_fields, carried_names, carried_values
    from tensormill.core.contract.table_settings import TableSettings
    from tensormill.dataset.digest import mix
    from tensormill.dataset.paged import paged_array, release_pages
    from tensormill.dataset.rows import Rows, offsets_of
    from tensormill.dataset.schema import arrow_type, name_problem
    from tensormill.dataset.stored import StoredDataset
    from tensormill.drawing.charts import bars, colour, dots, line, stretched
    from tensormill.drawing.markup import card, counted, number, percent, shown, table, tag
    from tensormill.drawing.pictures import heat_map, thumbnail
    from tensormill.drawing.sampling import Sample
    from tensormill.errors import nearest
    from tensormill.export.arrays import LazyArray, arrays_of
    from tensormill.export.contract import Work
    from tensormill.export.hdf5 import write_hdf5
    from tensormill.export.npz import write_npz
    from tensormill.export.npz_deflated import compressed_npz
    from tensormill.export.parquet import table_of
    from tensormill.export.standard import sharded_exports
    from tensormill.store.bucket_path import path_of
    from tensormill.store.disk import is_outage
    from tensormill.text import harmless, printable
    from tensormill.training.batches import Order, read_ahead
    from tensormill.training.dataset import Dataset
    from tensormill_cluster.worker.cores import worker_cores

__all__ = [
    "Dataset", "Drawing", "LazyArray", "Order", "Rows", "Sample", "StoredDataset", "TableSettings", "Work", "arrays_of",
    "arrow_type", "bars", "card", "carried_fields", "carried_names", "carried_values", "colour", "compared",
    "compressed_npz", "content_of", "counted", "dots", "find_files", "harmless", "heat_map", "is_outage", "line",
    "load_file", "load_name", "mix", "name_problem", "nearest", "number", "offsets_of", "paged_array", "path_of",
    "percent", "printable", "read_ahead", "release_pages", "released_form", "sharded_exports", "shown", "stretched",
    "table", "table_of", "tag", "thumbnail", "user_code", "walk_files", "worker_cores", "write_atomically",
    "write_hdf5", "write_npz",
]  # fmt: skip

__getattr__ = lazy_names(__name__)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that it appears whole or not at all, even if the process or the machine stops."""
    from tensormill.store import disk

    disk.write(path, [content])
