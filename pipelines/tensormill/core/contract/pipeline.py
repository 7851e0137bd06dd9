"""What a pipeline is. Built-in pipelines and users' own both subclass `Pipeline`, and get nothing more."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias, cast

from tensormill.core.contract.settings import make_settings
from tensormill.errors import ItemError, Refused, Skip

if TYPE_CHECKING:
    from tensormill.dataset.rows import Rows
    from tensormill.dataset.schema import Schema
    from tensormill.dataset.stored import StoredDataset
    from tensormill.drawing.sampling import Sample
    from tensormill.export.contract import AnyExport, Work
    from tensormill.training.dataset import Dataset


class Item(NamedTuple):
    """One unit of input. It is computed again when its `value` or the content of its `files` changes.

    `value` reaches the worker as MessagePack, so it is made of numbers, text, bytes, lists and dicts. If it
    only says where to find the input (a byte offset, a row id), give a `version` to compare in its place.
    """

    key: str
    value: Any = None
    files: Sequence[Path] = ()
    version: str | bytes | int | None = None


Row: TypeAlias = Mapping[str, Any]
Result: TypeAlias = Row | Iterable[Row] | Skip | BaseException | None
"""Of one item: a row, any number of rows, None or `Skip` to skip it, or an exception to fail it."""


@dataclass(frozen=True)
class Columns:
    """The results of a whole batch, a field at a time.

    Each of `values` has an entry for each row: a numpy or Arrow array, a list, or `Ragged`. `rejected` maps
    places in the batch to why they have no rows. Each other item has one row, or its entry in `counts`.
    With `done`, these are the results of only so many first items, at least one, and the rest come again.
    """

    values: Mapping[str, Any]
    rejected: Mapping[int, Skip | BaseException] = field(default_factory=dict)
    counts: Any = None
    done: int | None = None


@dataclass(frozen=True)
class Stage:
    """A share of the per-item work that can be redone alone.

    `made_with` is everything that its `fields` depend on, as JSON: settings, and `code_digest`s. A change to
    it, or to a stage that this one comes `after`, makes this stage stale.

    `extends` lists earlier values of `made_with` whose rows are still right, as when a class is added at the end of a
    list. Of the items that those left out, the ones whose reason starts with one of `retries` are computed again.
    """

    name: str
    made_with: Mapping[str, Any]
    fields: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    extends: Sequence[Mapping[str, Any]] = ()
    retries: tuple[str, ...] = ()


@dataclass(frozen=True)
class Combiner:
    """A stage that sees the whole dataset and adds fields to it.

    `run` is called on the driver and shares out its work through `Work`. It yields the new fields of all
    rows in order, some rows at a time. It is redone when the digest or `made_with` differs.
    """

    name: str
    schema: "Schema"
    run: Callable[["StoredDataset", "Work"], Iterable[Mapping[str, Any]]]
    made_with: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Batch:
    """Neighbouring items. Where a batch starts and ends varies, so no result may depend on that.

    `kept` holds these items' rows that need not be computed: the fields of stages that are not `stale`, and
    those of the `earlier` pipeline. The result includes them again.
    """

    items: Sequence[Item]
    stale: frozenset[str] = frozenset()
    kept: "Rows | None" = None
    timeout_s: float | None = None
    _on_begin: Callable[[int, int], None] = field(default_factory=lambda: lambda start, stop: None, init=False)
    _on_rest: Callable[[], None] = field(default_factory=lambda: lambda: None, init=False)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def columns(self) -> Mapping[str, Any]:
        """The values of items that come from a source of rows, a field at a time, with no Python work for each row."""
        if not hasattr(self.items, "columns"):
            raise TypeError("columns() needs a source of rows, samples or a dataset; these items have only `value`")
        return cast(Mapping[str, Any], self.items.columns())

    def source_fields(self, names: Sequence[str] | None = None, *, by_row: bool = False) -> Any:
        """The source's named fields, or all, to store unchanged beside the results. It keeps their number types.

        This is a dict for `Columns`; or a list with a dict for each item, if `by_row` or if each item has its own keys.
        The rows of a dataset also bring a hidden field, which keeps them on their side of a split.
        """
        if not hasattr(self.items, "source_fields"):
            raise TypeError("source_fields() needs a source of rows, samples or a dataset")
        return self.items.source_fields(names, by_row)

    def begin(self, place: int | None = None) -> float | None:
        """Say that work on one item (or again on all) starts: a crash is its own, and its time limit restarts.

        Returns the `time.monotonic()` at which that limit ends, for code that can enforce it more gently.
        """
        self._on_begin(*((0, len(self)) if place is None else (place, place + 1)))
        return None if self.timeout_s is None else time.monotonic() + self.timeout_s

    def rest(self) -> None:
        """Say that what follows until `begin`, such as restarting an engine, has no time limit and is no item's."""
        self._on_rest()


@dataclass(frozen=True)
class Drawing:
    """How the report shows a pipeline's rows. Assign one to `drawing` in the pipeline's class.

    `draw` gets a sample of a dataset that has rows, and yields the markup of the report's Samples section. The fields
    in `leave_out` get no class balance or distribution, for example because they only number the rows.
    """

    draw: Callable[["Sample"], Iterable[str]]
    leave_out: Sequence[str] = ()


@dataclass(frozen=True)
class NoSettings:
    pass


class Pipeline:
    """Write `items` or name a `source`, and write `process` or `process_batch`. The rest is optional.

    The instance is pickled for the workers after `check` and `items` have run on the driver.
    """

    name: ClassVar[str] = ""
    Settings: ClassVar[type[Any]] = NoSettings
    version: ClassVar[int] = 1
    """Of an installed pipeline, whose source is not compared: raise it when its rows change."""

    batch_size: int = 1
    """The most items in a batch. The engine gives fewer while they are slow."""

    batch_step: int = 1
    """Batches are whole multiples of this where they can be, for work that costs as much for fewer items."""

    most_workers: int | None = None
    """If set, its tasks go to no more workers than this, as when each takes a licence seat."""

    drawing: ClassVar[Any]
    """A `Drawing` for the report. It has no default and any other value is ignored, so that a subclass or a mixin
    may use this name for something of its own.
    """

    settings: Any = NoSettings()

    def __init__(self, **settings: Any) -> None:
        self.settings = make_settings(self.Settings, settings)

    # On the driver

    @classmethod
    def answer(cls, given: Mapping[str, Any]) -> str | None:
        """Text to print in place of building, if the flags as given only ask a question."""
        return None

    def check(self) -> None:
        """Read and check small inputs (a spec, a model's header) before any work, or raise `Refused`."""

    def items(self) -> Iterable[Item]:
        """Every item, in the dataset's order. Cheap: the real work belongs in `process`."""
        raise Refused(f"{type(self).__name__} must define items(), which lists the work, or source().")

    def listed_from(self) -> Sequence[Path]:
        """Files that, with the settings, settle the list of items, none of which may have `files` of its own.

        While their sizes and mtimes stay the same, a finished dataset is up to date without calling `items`.
        """
        return ()

    def schema(self) -> "Schema | None":
        """The rows' fields, or None to take them from the first item that yields rows."""
        return None

    def info(self) -> Mapping[str, Any]:
        """JSON for the manifest: what exports and readers need to know without the inputs."""
        return {}

    def stages(self) -> Sequence[Stage] | None:
        """The stages, each after those it reads; None for one, made with every data and code setting."""
        return None

    def combiners(self) -> Sequence[Combiner]:
        """The stages that need the rows of all items, such as finding duplicates."""
        return ()

    def earlier(self) -> "Pipeline | None":
        """A pipeline to build first, for per-item work that follows a combining stage.

        Its items are then this one's, and its rows arrive as `Batch.kept`.
        """
        return None

    # On each worker

    def setup(self) -> None:
        """Load a model or start an engine, once a worker. An error here is an outage, and no item's fault."""

    def process(self, item: Item) -> Result:
        """The rows of one item. Define this or `process_batch`."""
        raise ItemError(f"{type(self).__name__} must define process(item) or process_batch(batch).")

    def process_batch(self, batch: Batch) -> Sequence[Result] | Columns:
        """A result for each item. If this raises, each item is tried again alone."""
        return [self.process(item) for item in batch]

    def note_of(self, item: Item) -> Mapping[str, Any] | None:
        """JSON to keep with an item that hung or crashed its worker, such as its inputs."""
        return None

    def teardown(self) -> None:
        """Called when a build ends or stops, unless it is killed."""

    # From a finished dataset. These have the settings, but `check` has not run and the inputs may be gone.

    def exports(self) -> "Mapping[str, AnyExport]":
        """Exports of its own, beside or in place of the standard ones."""
        return {}

    def usual_exports(self) -> Sequence[str]:
        """The names of the exports that a build writes when --export is not given."""
        return ()

    def remarks(self, stored: "StoredDataset") -> Iterable[str]:
        """Warnings to end a build with, if it built anything."""
        return ()

    @classmethod
    def open(cls, stored: "StoredDataset", **options: Any) -> "Dataset":
        """What `open_dataset` returns."""
        from tensormill.training.dataset import Dataset

        return Dataset(stored, **options)


def name_of(pipeline: Pipeline) -> str:
    return pipeline.name or type(pipeline).__name__
