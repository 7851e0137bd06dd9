"""Files as items."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

from tensormill.core.changes.input_files import walk_files
from tensormill.core.contract.pipeline import Item
from tensormill.core.planning.item_source import ItemSource
from tensormill.errors import Refused


class FileSource(ItemSource):
    """An item has one file, and no value. The driver walks the folders, and holds the names of one at a time."""

    def __init__(self, glob: str) -> None:
        super().__init__(partial(_items, glob))
        self.glob = glob

    def settings(self) -> Mapping[str, Any]:
        return {"files": self.glob}

    def requiring(self, names: Sequence[str]) -> Self:
        for name in set(names) - {"path"}:
            raise Refused(f'--keep: a file has no field "{name}". Its only field is "path".')
        return self


def _items(glob: str) -> Iterator[Item]:
    return (Item(key, files=(path,)) for key, path in walk_files(glob, "--files"))
