"""The manifest, which says what a finished dataset is, and the journal of a build that has not finished."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from tensormill.dataset.parts import Part
from tensormill.dataset.schema import Field
from tensormill.errors import Refused
from tensormill.store import disk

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
    pardoned: tuple[tuple[int, str], ...] = ()  # (run, kind) of the failures that stopped a build
    damaged: tuple[str, ...] = ()  # names of parts and combining stages


@dataclass(frozen=True)
class _Versioned:
    format_version: int


def dataset_folder(out_dir: Path | str) -> Path:
    return Path(out_dir).absolute() / "dataset"


def read_manifest(folder: Path, name: str = MANIFEST) -> Manifest | None:
    return _read(folder / name, Manifest)


def read_journal(folder: Path) -> Journal | None:
    return _read(folder / JOURNAL, Journal)


def require_manifest(folder: Path) -> Manifest:
    manifest = read_manifest(folder)
    if manifest:
        return manifest
    if read_journal(folder):
        raise Refused(f"{folder.parent}: the first build here has not finished. Run it again to finish it.")
    raise Refused(f"{folder.parent}: no dataset here. Give the folder that was a build's --out-dir.")


def _read(path: Path, kind: type[T]) -> T | None:
    versioned = disk.read_json(path, _Versioned)
    if versioned and versioned.format_version > FORMAT_VERSION:
        raise NewerFormat(
            f"{path}: format version {versioned.format_version} is newer than this tensormill reads "
            f"(version {FORMAT_VERSION}). Upgrade tensormill."
        )
    return disk.read_json(path, kind)
