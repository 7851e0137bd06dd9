"""Any files, through a function of yours. This is `map --files` under its first name."""

from collections.abc import Iterator
from dataclasses import dataclass

from tensormill import Item, setting, sources
from tensormill.mapping.function import FunctionPipeline, FunctionSettings
from tensormill.toolkit import walk_files


@dataclass(frozen=True)
class FilesSettings(FunctionSettings):
    inputs: str = setting(kind="selection", metavar="GLOB", help="a quoted glob such as 'raw/**/*.bin', or a folder")


class Files(FunctionPipeline):
    """Any files, through a function of yours."""

    name = "files"
    Settings = FilesSettings
    settings: FilesSettings

    def check(self) -> None:
        self.load_function(over_files=True)
        sources.files(self.settings.inputs).requiring(self._keep or ())

    def items(self) -> Iterator[Item]:
        return (Item(key, files=(path,)) for key, path in walk_files(self.settings.inputs, "--inputs"))
