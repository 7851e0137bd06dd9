"""The manifest, which says what a finished dataset is, and the journal of a build that has not finished."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from tensormill.dataset.parts import Part
from tensormill.dataset.schema import Field
from tensormill.errors import Refused
from tensormill.store.contract import Store, read_json
from tensormill.store.folder import Folder

FORMAT_VERSION = 1
MANIFEST, JOURNAL = "manifest.json", "journal.json"

Recipe: TypeAlias = dict[str, dict[str, Any]]
"""For each stage, its data settings and the hashes of its code."""

T = TypeVar("T")


class NewerFormat(Refused):
    """No flag allows writing over a dataset that this release cannot read."""


@dataclass(frozen=True)
class Counts:
    """`built` is the latest run's work; the others include earlier runs."""

    total: int = 0
    built: int = 0
    reused: int = 0
    skipped: int = 0
    failed: int = 0


@dataclass(frozen=True)
class Recipes:
    """The recipes that ledgers name by id. Rows made by a `kept` one stay; those of a `retired` one may go."""

    current: str
    known: dict[str, Recipe]
    kept: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()


@dataclass(frozen=True)
class Combined:
    """The fields that a combining stage added, in parts of their own below `folder`."""

    stamp: str
    folder: str
    schema: dict[str, Field]
    parts: list[Part]


@dataclass(frozen=True)
class Manifest:
    format_version: int
    pipeline: str
    settings: dict[str, Any]
    info: dict[str, Any]
    schema: dict[str, Field]
    items: Counts
    rows: int
    digest: str
    items_digest: str  # of every item's key and outcome, which exports may show
    mixed: bool
    recipes: Recipes
    run: int
    listing_stamp: str | None
    finished_at: str
    versions: dict[str, str]
    seconds: dict[str, float]  # workers' time in each step, over all runs
    parts: list[Part]
    combined: dict[str, Combined] = field(default_factory=dict)


@dataclass(frozen=True)
class Journal:
    """Exists from a build's first write until it commits, and after `verify --repair` found damage."""

    format_version: int
    pipeline: str
    run: int
    recipes: Recipes
    items: Counts = Counts()
    rows: int = 0
    stage: str = ""
    pardoned: tuple[tuple[int, str], ...] = ()  # (run, kind) of failures that stopped a build, and so are ignored
    damaged: tuple[str, ...] = ()  # names of parts and combining stages


@dataclass(frozen=True)
class _Versioned:
    format_version: int


def dataset_store(out_dir: Path | str) -> Store:
    """The store of the dataset in a build's output folder."""
    return Folder(Path(out_dir).absolute() / "dataset")


def read_manifest(store: Store, name: str = MANIFEST) -> Manifest | None:
    return _read(store, name, Manifest)


def read_journal(store: Store) -> Journal | None:
    return _read(store, JOURNAL, Journal)


def require_manifest(store: Store) -> Manifest:
    manifest = read_manifest(store)
    if manifest:
        return manifest
    if read_journal(store):
        raise Refused(f"{store.at('..')}: the first build here has not finished. Run it again to finish it.")
    raise Refused(f"{store.at('..')}: no dataset here. Give the folder that was a build's --out-dir.")


def _read(store: Store, path: str, kind: type[T]) -> T | None:
    versioned = read_json(store, path, _Versioned)
    if versioned and versioned.format_version > FORMAT_VERSION:
        raise NewerFormat(
            f"{store}/{path}: format version {versioned.format_version} is newer than this tensormill reads "
            f"(version {FORMAT_VERSION}). Upgrade tensormill."
        )
    return read_json(store, path, kind)
