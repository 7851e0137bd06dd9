"""The image or audio member of a sample in a shard, and the columns that its other members and its folders give."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tensormill import Field, Item, ItemError
from tensormill.media.folders import SKIPPED, levels_of
from tensormill.media.listing import SUFFIXES

if TYPE_CHECKING:
    from tensormill.toolkit import StoredDataset

_CLASS_NUMBER = re.compile(r"\s*[+-]?[0-9]{1,18}\s*")
_COLUMNS = {"cls": "label", "txt": "text", "json": "json"}
_NAMES_SHOWN = 6


class ShardSamples:
    """Turns a sample into the bytes to decode and the values of `fields`. `folders` is the value of --folders."""

    def __init__(self, kind: str, folders: str | None) -> None:
        self._kind, self._suffixes = kind, frozenset(SUFFIXES[kind].replace(".", "").split())
        levels = levels_of(folders) if folders is not None else []
        self._levels = {name: level for level, name in enumerate(levels) if name != SKIPPED}
        self._columns = {suffix: name for suffix, name in _COLUMNS.items() if name not in self._levels}
        self._unread: set[str] = set()
        self.fields = {"path": Field("string"), "label": Field("int64")}
        self.fields |= dict.fromkeys((*self._levels, "text", "json"), Field("string"))

    def content_and_cells(self, item: Item) -> tuple[bytes, list[Any]]:
        members = {suffix: content for suffix, content in item.value.items() if suffix != "__key__"}
        own = self._media_suffix(members)
        content = members.pop(own)
        if not content or os.path.isfile(content[:5000]):  # The decoders would take such bytes for a path.
            raise ItemError(f"the {own} member holds no {self._kind}")
        cells: dict[str, Any] = {"path": f"{item.key}.{own}"}
        # The suffix of dog.1.jpg is "1.jpg". Its label is in dog.1.jpg.cls, dog.1.cls or dog.cls: the longest wins.
        stem = own[: own.rfind(".") + 1]
        for ending, name in self._columns.items():
            for suffix in (f"{own}.{ending}", stem + ending, ending):
                if suffix in members:
                    text = _text(members.pop(suffix), suffix)
                    cells[name] = _class_number(text, suffix) if name == "label" else text
                    break
        for suffix in members:
            self._warn_of_unread(suffix.removeprefix(stem))
        folders = item.value["__key__"].split("/")[:-1]
        cells |= {name: folders[level] for name, level in self._levels.items() if level < len(folders)}
        return content, list(map(cells.get, self.fields))

    def remarks(self, stored: "StoredDataset") -> Iterator[str]:
        """Warn of rows without a label, unless no row has one and the samples have captions or metadata instead."""
        ranges = list(stored.ranges())
        missing = sum(stored.read(start, stop, ["label"]).columns["label"].null_count for start, stop in ranges)
        if not missing:
            return
        count = f"The label is null in {missing:,} of {len(stored):,} rows"
        if "label" in self._levels:
            yield f"{count}, whose members lie above that level of --folders."
            return
        others = stored.read(*ranges[0], ["text", "json"]).columns.values()
        if missing < len(stored) or all(column.null_count == len(column) for column in others):
            yield f"{count}, whose samples have no .cls member. If folders name the classes, give --folders label."

    def _media_suffix(self, members: Mapping[str, bytes]) -> str:
        found = [suffix for suffix in members if suffix.rpartition(".")[2] in self._suffixes]
        if len(found) == 1:
            return found[0]
        shown = ", ".join(list(members)[:_NAMES_SHOWN]) + ", ..." * (len(members) > _NAMES_SHOWN)
        cure = "A sample's name ends at the first dot: rename such files, or unpack them and give --inputs. "
        raise ItemError(
            f"the sample has {len(found):,} {self._kind} members among {shown}, and needs exactly one. "
            f"{cure * any('.' in suffix for suffix in found)}For other samples, use map --samples."
        )

    def _warn_of_unread(self, suffix: str) -> None:
        if suffix not in self._unread and len(self._unread) < _NAMES_SHOWN:
            self._unread.add(suffix)
            logging.getLogger("tensormill").warning(
                "Members that end in .%s are not stored. To keep them, use map --samples.", suffix
            )


def _class_number(text: str, suffix: str) -> int:
    if not _CLASS_NUMBER.fullmatch(text):
        raise ItemError(f"the {suffix} member is {text.strip()[:40]!r}, not a class number. Use map --samples for it.")
    return int(text)


def _text(content: bytes, suffix: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ItemError(f"the {suffix} member is not UTF-8. Convert it, or decode it with map --samples.") from None
