"""Where items come from: files, rows of tables, samples in archives, and rows of another dataset.

Give one of these to `tensormill.map`, or name it as the `source` of a pipeline. Nothing is opened until a build starts.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names
from tensormill.store.urls import text_of
from tensormill.tables.dialect import Dialect

if TYPE_CHECKING:
    from tensormill.core.contract.source import Source
    from tensormill.sources.settings import SourceSettings

__all__ = ["SourceSettings", "dataset", "files", "rows", "samples"]

__getattr__ = lazy_names(__name__)


def files(glob: str | os.PathLike[str]) -> "Source":
    """Each file that a glob or a folder holds. An item's key is the path below the glob's fixed prefix."""
    from tensormill.sources.file_source import FileSource

    return FileSource(text_of(glob))


def rows(
    glob: str | os.PathLike[str],
    key: str | None = None,
    *,
    column_names: Sequence[str] | None = None,
    text_columns: Sequence[str] | None = None,
    **dialect: str | None,
) -> "Source":
    """Each row of Parquet, JSON lines or CSV files. A row is known by its `key` column, or else by its content.

    `delimiter`, `decimal`, `encoding` and `date_order` settle what a text file leaves ambiguous. `column_names` are
    for delimited text without a header; with one name, each line is a row. The `text_columns` of delimited text stay
    text even if they look like numbers or dates.
    """
    from tensormill.sources.tabular.source import RowSource

    names, texts = _names(column_names or ()), _names(text_columns or ())
    return RowSource(text_of(glob), key, Dialect(**dialect), column_names=names, text_columns=texts)


def samples(glob: str | os.PathLike[str]) -> "Source":
    """Each sample of tar or zip shards: the members that share a name up to the first dot, as in WebDataset."""
    from tensormill.sources.archives.source import SampleSource

    return SampleSource(text_of(glob))


def dataset(out_dir: str | os.PathLike[str], fields: Sequence[str] | None = None) -> "Source":
    """Each row of a built dataset. A row counts as changed only if one of its `fields`, by default all, has."""
    from tensormill.sources.dataset_source import DatasetSource

    return DatasetSource(text_of(out_dir), None if fields is None else _names(fields))


def _names(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
