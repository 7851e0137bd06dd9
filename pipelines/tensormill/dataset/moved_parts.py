"""A store for readers, which finds a part's files whether they are live or have moved aside."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from tensormill.dataset.parts import OLD
from tensormill.store.contract import Store


@dataclass(frozen=True)
class _Following:
    inner: Store

    def __str__(self) -> str:
        return str(self.inner)

    def __reduce__(self) -> tuple[Any, ...]:
        return following_moves, (self.inner,)

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.inner, name)
        return partial(_wherever, method) if name in ("read", "read_into", "mapped", "stat") else method


def following_moves(store: Store) -> Store:
    return cast(Store, _Following(store))


def _wherever(method: Callable[..., Any], path: str, *arguments: Any) -> Any:
    """The live place is tried twice, since a restore may move the file back between the first two tries."""
    for place in (path, f"{OLD}/{path}"):
        try:
            if (found := method(place, *arguments)) is not None:
                return found
        except FileNotFoundError:
            continue
    return method(path, *arguments)
