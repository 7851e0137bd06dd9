"""The image or audio member of a sample in a shard, and the columns that WebDataset's usual suffixes give."""

import os
from collections.abc import Mapping
from typing import Any

from tensormill import Field, Item, ItemError
from tensormill.media.listing import SUFFIXES

FIELDS = {"path": Field("string"), "label": Field("int64"), "text": Field("string"), "json": Field("string")}


def content_and_cells(item: Item, kind: str) -> tuple[bytes, list[Any]]:
    """The member to decode, and the values of `FIELDS`."""
    members = {suffix: content for suffix, content in item.value.items() if suffix != "__key__"}
    found = [suffix for suffix in members if f".{suffix.rpartition('.')[2]}" in SUFFIXES[kind].split()]
    if len(found) != 1:
        raise ItemError(
            f"the sample has {len(found)} {kind} members among {', '.join(members)}, and needs exactly one. "
            "For other samples, use map --samples."
        )
    content = members[found[0]]
    if not content or os.path.isfile(content[:5000]):  # The decoders would take such bytes for a path.
        raise ItemError(f"the {found[0]} member holds no {kind}")
    return content, [f"{item.key}.{found[0]}", _label(members), _text(members, "txt"), _text(members, "json")]


def _label(members: Mapping[str, bytes]) -> int | None:
    text = _text(members, "cls")
    try:
        return None if text is None else int(text)
    except ValueError:
        raise ItemError(f'the cls member is "{text:.40}", not a class number. Use map --samples for it.') from None


def _text(members: Mapping[str, bytes], suffix: str) -> str | None:
    try:
        return members[suffix].decode("utf-8-sig") if suffix in members else None
    except UnicodeDecodeError:
        raise ItemError(f"the {suffix} member is not UTF-8") from None
