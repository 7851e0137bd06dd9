"""Turn raw data into training datasets on Dask."""

from typing import TYPE_CHECKING

from tensormill import moved  # noqa: F401 (it makes the module names of old pickles importable)
from tensormill.errors import ItemError, Outage, Refused, Skip, Unfinished
from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill import sources
    from tensormill.api.building import build
    from tensormill.api.conformance import check_pipeline
    from tensormill.api.mapping import map as map
    from tensormill.api.opening import open_dataset
    from tensormill.core.changes.code_hash import code_digest
    from tensormill.core.changes.opened_files import depends
    from tensormill.core.contract.pipeline import Batch, Columns, Combiner, Item, Pipeline, Stage
    from tensormill.core.contract.settings import setting
    from tensormill.core.contract.timing import timed
    from tensormill.dataset.rows import Ragged
    from tensormill.dataset.schema import Field
    from tensormill.export.contract import Export, ItemExport

__version__ = "0.1.0"
__all__ = [
    "Batch", "Columns", "Combiner", "Export", "Field", "Item", "ItemError", "ItemExport", "Outage", "Pipeline",
    "Ragged", "Refused", "Skip", "Stage", "Unfinished", "build", "check_pipeline", "code_digest", "depends",
    "open_dataset", "setting", "sources", "timed",
]  # fmt: skip

# `map` is not in `__all__`, since `from tensormill import *` would then hide Python's own.
__getattr__ = lazy_names(__name__, "map")
