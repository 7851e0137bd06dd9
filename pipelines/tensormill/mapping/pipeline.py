"""One function over files, rows of tables, samples in shards, or rows of another dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensormill import Refused, setting, sources
from tensormill.mapping.function import FunctionPipeline, FunctionSettings
from tensormill.toolkit import StoredDataset, TableSettings

_SOURCES = ("files", "rows", "samples", "dataset")
_ONLY_WITH = {"fields": "dataset"} | dict.fromkeys(("key", "delimiter", "decimal", "encoding", "date_order"), "rows")


@dataclass(frozen=True)
class SourceSettings:
    files: str | None = setting(None, kind="selection", metavar="GLOB", help="an item is a file")
    rows: str | None = setting(
        None, kind="selection", metavar="GLOB", help="an item is a row of Parquet, JSON lines or CSV"
    )
    key: str | None = setting(
        None, kind="selection", metavar="COLUMN", help="names each of the --rows (default: a hash of its content)"
    )
    samples: str | None = setting(
        None, kind="selection", metavar="GLOB", help="an item is a sample in a tar or zip shard, as in WebDataset"
    )
    dataset: str | None = setting(None, kind="selection", metavar="OUT", help="an item is a row of this dataset")
    fields: tuple[str, ...] | None = setting(
        None, kind="selection", metavar="NAME", help="those of the --dataset that are read (default: all)"
    )


@dataclass(frozen=True)
class MapSettings(TableSettings, FunctionSettings, SourceSettings):
    pass


class Map(FunctionPipeline):
    """One function over files, rows of tables, samples in shards, or rows of another dataset."""

    name = "map"
    Settings = MapSettings
    settings: MapSettings

    def check(self) -> None:
        settings = self.settings
        given = [name for name in _SOURCES if getattr(settings, name) is not None]
        if len(given) != 1:
            instead = f", not {' and '.join(f'--{name}' for name in given)}" if given else ""
            raise Refused(f"give one of --files, --rows, --samples and --dataset{instead}.")
        for name, source in _ONLY_WITH.items():
            if getattr(settings, name) is not None and given != [source]:
                raise Refused(f"--{name.replace('_', '-')} goes with --{source}, not with --{given[0]}.")
        self.load_function(over_files=given == ["files"])

    def source(self) -> Any:
        settings = self.settings
        if settings.rows is not None:
            found = sources.rows(settings.rows, settings.key, **vars(settings.dialect))
        elif settings.samples is not None:
            found = sources.samples(settings.samples)
        elif settings.dataset is not None:
            found = sources.dataset(settings.dataset, settings.fields)
        else:
            found = sources.files(settings.files or "")
        return found.requiring(self._keep or ())

    def remarks(self, stored: StoredDataset) -> Iterator[str]:
        """JSON rows and samples each have keys of their own, so a misspelt name shows only at the end."""
        for name in self._keep or ():
            if name in stored.schema and stored.schema[name].dtype == "string":
                columns = (stored.read(start, stop, [name]).columns[name] for start, stop in stored.ranges())
                if all(column.null_count == len(column) for column in columns):
                    yield f'--keep: no row has a value for "{name}". Check its spelling.'
