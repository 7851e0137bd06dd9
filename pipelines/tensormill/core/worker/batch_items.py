"""The items of a batch whose values a source reads. They become Python objects only if the pipeline asks for them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tensormill.core.changes.opened_files import paused
from tensormill.core.contract.pipeline import Item
from tensormill.core.contract.source import Block, Source, Values
from tensormill.core.contract.timing import timed


class SourceItems(Sequence[Item]):
    def __init__(self, source: Source, block: Block, start: int, listed: Any) -> None:
        self._source, self._block, self._start, self._listed = source, block, start, listed

    def __len__(self) -> int:
        return len(self._listed)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Any:
        return iter(self._items)

    def columns(self) -> Mapping[str, Any]:
        return self.values.batch()

    def source_fields(self, names: Sequence[str] | None, by_row: bool) -> Any:
        return self.values.fields(names, by_row)

    @cached_property
    def values(self) -> Values:
        with timed("read"), paused():
            return self._source.read(self._block, self._start, self._listed)

    @cached_property
    def _items(self) -> list[Item]:
        return list(map(Item, self._listed["key"].to_pylist(), self.values.each()))
