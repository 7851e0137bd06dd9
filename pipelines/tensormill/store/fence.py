"""A store that changes nothing once its writer has lost the lock."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from tensormill.store.contract import Store

_CHANGES = frozenset({"put", "put_file", "put_if_absent", "move", "delete", "discard"})


@dataclass(frozen=True)
class _Fenced:
    inner: Store
    confirm: Callable[[], None]

    def __str__(self) -> str:
        return str(self.inner)

    def __reduce__(self) -> tuple[Any, ...]:
        return fenced, (self.inner, self.confirm)

    def __getattr__(self, name: str) -> Any:
        if name in _CHANGES:
            self.confirm()
        return getattr(self.inner, name)

    def snapshot(self) -> Store:
        return fenced(self.inner.snapshot(), self.confirm)

    def at(self, folder: str) -> Store:
        return fenced(self.inner.at(folder), self.confirm)


def fenced(store: Store, confirm: Callable[[], None]) -> Store:
    """The same store, but `confirm` is called before each change, and raises if the change must not be made."""
    return cast(Store, _Fenced(store, confirm))


def confirm_lock(store: Store) -> None:
    """Raise if this store is fenced and its writer has lost the lock."""
    if isinstance(store, _Fenced):
        store.confirm()


def unfenced(store: Store) -> Store:
    return store.inner if isinstance(store, _Fenced) else store
