"""A shard directory under the names that Stoicheia's users know."""

import os
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from tensormill.corpus.planes import PLANES, Ints
from tensormill.corpus.shards import Shard


class ShardSet:
    """The five planes are [letters] and read-only, and `punct` is None if absent. The other arrays are [rows]."""

    _opened: ClassVar[dict[Path, "ShardSet"]] = {}

    def __init__(self, path: str | os.PathLike[str]) -> None:
        shard = self._shard = Shard.get(path)
        self.chars, self.boundary, self.dia, self.cap, punct = (shard.planes[name] for name in PLANES)
        self.punct = punct if shard.has_punct else None
        self.offset, self.length, self.clean, self.dup = shard.offset, shard.length, shard.clean, shard.dup
        self.region_id, self.century_id = shard.region_id, shard.century_id

    @classmethod
    def get(cls, path: str | os.PathLike[str]) -> "ShardSet":
        """The same object for the same directory, for as long as its files stay as they are."""
        shard = Shard.get(path)
        if shard.path not in cls._opened or cls._opened[shard.path]._shard is not shard:
            cls._opened[shard.path] = cls(path)
        return cls._opened[shard.path]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.get, (self._shard.path,)

    @property
    def tier(self) -> NDArray[Any]:
        """The name of each record's tier."""
        return self._shard.tier

    def eligible(
        self, min_clean: float, drop_dup: float, tier_filter: str | None = None, exclude_holdout: bool = True
    ) -> Ints:
        """Ascending rows. This holdout is MultiTierLoader's: every row whose number is a multiple of HOLDOUT_MOD."""
        return self._shard.eligible(min_clean, drop_dup, tier_filter, exclude_holdout)
