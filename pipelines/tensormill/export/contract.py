"""What an export is, and what it may ask of the cluster."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from tensormill.dataset.rows import Rows
    from tensormill.dataset.stored import StoredDataset
    from tensormill.export.sharded.contract import ShardedExport

A = TypeVar("A")
R = TypeVar("R")


class Work(Protocol):
    """The cluster, as exports and combining stages see it."""

    @property
    def scratch(self) -> Path:
        """A folder that the driver and the workers share. It is deleted when the command ends."""

    def map(self, name: str, function: Callable[[A], R], arguments: Sequence[A]) -> Iterator[R]:
        """Call a function on the workers, as Dask delayed calls named `name`, and yield results in order.

        A call may run twice if a worker is lost. It should write large results to `scratch` under a name of its
        own, and return that name.
        """


@dataclass(frozen=True)
class Export:
    """Files made from the whole dataset.

    `write(dataset, folder, work)` runs on the driver and fills an empty folder, whose files then move into the
    output folder. `paths` are globs for all that it may write. It is redone when the dataset or `made_with`
    differs. An `always` export is written whatever --export says. With `reads_arrays=False`, the arrays' checksums
    are not checked first.
    """

    write: Callable[["StoredDataset", Path, Work], None]
    paths: tuple[str, ...]
    made_with: Mapping[str, Any] = field(default_factory=dict)
    always: bool = False
    reads_arrays: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class ItemExport:
    """One file for each built item, written by the workers, and redone or deleted with its item.

    `path(key)` is below the output folder. `encode(rows, info)` gives the file's bytes, in pieces.
    """

    path: Callable[[str], str]
    encode: Callable[["Rows", Mapping[str, Any]], Iterable[Any]]
    made_with: Mapping[str, Any] = field(default_factory=dict)


AnyExport: TypeAlias = "Export | ItemExport | ShardedExport"
