"""Any files, through a function of yours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensormill import Item, Pipeline, Refused, setting
from tensormill.toolkit import find_files, load_name


@dataclass(frozen=True)
class FilesSettings:
    inputs: str = setting(kind="selection", metavar="GLOB", help="a quoted glob such as 'raw/**/*.bin', or a folder")
    function: str | Callable[[Path], Any] = setting(
        kind="code",
        metavar="FILE.py:NAME",
        help="takes a path; returns a dict (one row), yields dicts (several) or returns None (skipped)",
    )


class Files(Pipeline):
    """Any files, through a function of yours."""

    name = "files"
    Settings = FilesSettings
    settings: FilesSettings
    _runs_user_code = True

    def check(self) -> None:
        self._function: Callable[[Path], Any] = load_name(self.settings.function, "--function")
        if not callable(self._function):
            raise Refused(f"--function {self.settings.function} is not a function.")

    def items(self) -> Iterator[Item]:
        return (Item(key, files=(path,)) for key, path in find_files(self.settings.inputs, "--inputs"))

    def process(self, item: Item) -> Any:
        return self._function(item.files[0])
