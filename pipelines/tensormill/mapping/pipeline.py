"""One function over files, rows of tables, samples in shards, or rows of another dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensormill.mapping.function import FunctionPipeline, FunctionSettings
from tensormill.sources import SourceSettings
from tensormill.toolkit import StoredDataset


@dataclass(frozen=True)
class MapSettings(FunctionSettings, SourceSettings):
    pass


class Map(FunctionPipeline):
    """One function over files, rows of tables, samples in shards, or rows of another dataset."""

    name = "map"
    Settings = MapSettings
    settings: MapSettings

    def check(self) -> None:
        self.settings.source()
        self.load_function(over_files=self.settings.files is not None)

    def source(self) -> Any:
        return self.settings.source(self._keep or ())

    def remarks(self, stored: StoredDataset) -> Iterator[str]:
        """JSON rows and samples each have keys of their own, so a misspelt name shows only at the end."""
        for name in self._keep or ():
            if name in stored.schema and stored.schema[name].dtype == "string":
                columns = (stored.read(start, stop, [name]).columns[name] for start, stop in stored.ranges())
                if all(column.null_count == len(column) for column in columns):
                    yield f'--keep: no row has a value for "{name}". Check its spelling.'
