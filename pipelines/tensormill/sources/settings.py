"""The flags with which a pipeline lets its user choose a source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tensormill import sources
from tensormill.core.contract.settings import flag_of, setting
from tensormill.core.contract.table_settings import TableSettings
from tensormill.errors import Refused

if TYPE_CHECKING:
    from tensormill.core.contract.source import Source

_SOURCES = ("files", "rows", "samples", "dataset")
_ONLY_WITH = {"fields": "dataset"} | dict.fromkeys(
    ("key", "column_names", "text_columns", "delimiter", "decimal", "encoding", "date_order"), "rows"
)


@dataclass(frozen=True)
class SourceSettings(TableSettings):
    """A base class for settings, with the flags of `map` that name a source."""

    files: str | None = setting(None, kind="selection", metavar="GLOB", help="an item is a file")
    rows: str | None = setting(
        None, kind="selection", metavar="GLOB", help="an item is a row of Parquet, JSON lines or CSV"
    )
    key: str | None = setting(
        None, kind="selection", metavar="COLUMN", help="names each of the --rows (default: a hash of its content)"
    )
    column_names: tuple[str, ...] | None = setting(
        None, kind="selection", metavar="NAME", help="of the --rows, if they are CSV, TSV or lines without a header"
    )
    text_columns: tuple[str, ...] | None = setting(
        None, kind="selection", metavar="NAME", help="of the --rows in CSV that stay text, such as the version 1.10"
    )
    samples: str | None = setting(
        None, kind="selection", metavar="GLOB", help="an item is a sample in a tar or zip shard, as in WebDataset"
    )
    dataset: str | None = setting(None, kind="selection", metavar="OUT", help="an item is a row of this dataset")
    fields: tuple[str, ...] | None = setting(
        None, kind="selection", metavar="NAME", help="those of the --dataset that are read (default: all)"
    )

    def source(self, keep: Sequence[str] = ()) -> "Source":
        """The one source that these settings name. It refuses inputs that lack one of the fields in `keep`."""
        given = [name for name in _SOURCES if getattr(self, name) is not None]
        if len(given) != 1:
            instead = f", not {' and '.join(map(flag_of, given))}" if given else ""
            raise Refused(f"give one of --files, --rows, --samples and --dataset{instead}.")
        for name, source in _ONLY_WITH.items():
            if getattr(self, name) is not None and given != [source]:
                raise Refused(f"{flag_of(name)} goes with --{source}, not with --{given[0]}.")
        if self.rows is not None:
            return sources.rows(
                self.rows,
                self.key,
                column_names=self.column_names,
                text_columns=self.text_columns,
                **vars(self.dialect),
            ).requiring(keep)
        if self.samples is not None:
            return sources.samples(self.samples).requiring(keep)
        if self.dataset is not None:
            return sources.dataset(self.dataset, self.fields).requiring(keep)
        return sources.files(self.files or "").requiring(keep)
