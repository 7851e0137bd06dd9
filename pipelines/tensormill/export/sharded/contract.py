"""What a sharded export is: a file format, and the options that say which rows go into which shard."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tensormill.dataset.schema import Field
from tensormill.export.sharded.reading import Piece

SHARD_BYTES = 256_000_000


@dataclass(frozen=True)
class Sharding:
    """The user's options. An export's record keeps them, so that later builds split in the same way."""

    split: tuple[tuple[str, float], ...] = ()  # Names and fractions, in order; without any, all rows are "train".
    split_by: str | None = None
    split_seed: int = 0
    shard_bytes: int = SHARD_BYTES
    images: tuple[str, ...] | None = None  # None leaves it to the arrays' types and shapes.


@dataclass(frozen=True)
class Layout:
    """What all shards have in common. In `fields`, an axis has a size if it has that size in every row."""

    fields: dict[str, Field]
    images: tuple[str, ...]
    optional: tuple[str, ...]  # The arrays that some rows lack.
    channels_first: tuple[str, ...]  # The images that are [channels, height, width].


@dataclass(frozen=True)
class Shard:
    """`path` is below the export's folder. `nbytes` is about the size of the rows in memory."""

    path: str
    rows: int
    nbytes: int


@dataclass(frozen=True)
class Contents:
    """What the files that describe an export can say about it."""

    title: str
    pipeline: str
    digest: str
    info: Mapping[str, Any]
    layout: Layout
    classes: dict[str, list[str]]  # For a column of class numbers, the names of the classes.
    splits: dict[str, list[Shard]]


@dataclass(frozen=True)
class ShardedExport:
    """The rows that `open_dataset(**open_options)` gives, in shards below `folder` that workers write.

    `write(path, pieces, layout)` writes one shard from pieces of rows. Only `depends(layout)`
    and those rows decide whether a shard is written again.

    `describe` gives the text of each of the files named in `descriptions`. The first of them lists the shards and is
    written before them, so that a reader of an unfinished export finds that a shard is missing. The others come last.
    """

    folder: str
    shard_name: str  # A template with {split} and {number}.
    descriptions: tuple[str, ...]
    write: Callable[[Path, Iterable[Piece], Layout], None]
    depends: Callable[[Layout], Any]
    describe: Callable[[Contents], tuple[str, ...]]
    open_options: Mapping[str, Any] = field(default_factory=dict)
    sharding: Sharding = Sharding()

    @property
    def made_with(self) -> dict[str, Any]:
        return {"view": dict(self.open_options), "sharding": asdict(self.sharding)}

    @property
    def paths(self) -> tuple[str, ...]:
        """Globs for all that it may write."""
        shards = self.shard_name.format(split="*", number="[0-9]*")
        return tuple(f"{self.folder}/{name}" for name in (shards, *self.descriptions))
