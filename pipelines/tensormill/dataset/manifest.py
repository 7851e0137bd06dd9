"""The manifest, which says what a finished dataset is, and the journal of a build that has not finished."""

import contextlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from tensormill.dataset.parts import Part
from tensormill.dataset.reasons import Reason
from tensormill.dataset.schema import Field
from tensormill.errors import Refused
from tensormill.store.bucket import Bucket
from tensormill.store.client import require_reachable
from tensormill.store.contract import Damaged, Store, decode_json
from tensormill.store.folder import Folder
from tensormill.store.urls import is_url, split_url

FORMAT_VERSION = 2
MANIFEST, JOURNAL = "manifest.json", "journal.json"

Recipe: TypeAlias = dict[str, dict[str, Any]]
"""For each stage, its data settings and the hashes of its code."""

T = TypeVar("T", "Manifest", "Journal")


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
class OpenedFile:
    """A file that the code opened for all items, such as a model, as it was then."""

    stamp: int
    content: int
    below_cwd: str | None = None  # its path below the current folder, by which it is found if the project moves


@dataclass(frozen=True)
class Recipes:
    """The recipes that ledgers name by id. Rows made by a `kept` one stay; those of a `retired` one may go."""

    current: str
    known: dict[str, Recipe]
    kept: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()
    opened: dict[str, dict[str, OpenedFile]] = field(default_factory=dict)  # by id, and by the path as it was given
    details: dict[str, dict[str, str]] = field(default_factory=dict)  # what each code hash covers, for messages
    format1: tuple[str, ...] = ()  # the ids of recipes that still hold the code hashes of format 1


@dataclass(frozen=True)
class Combined:
    """The fields that a combining stage added, in parts of their own below `folder`."""

    stamp: str
    folder: str
    schema: dict[str, Field]
    parts: list[Part]
    made_from: str = ""  # the hash of all that the stage depends on; format 1 has only `stamp`


@dataclass(frozen=True)
class Manifest:
    """One version of a dataset. The fields that have defaults are missing from a manifest of format 1."""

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
    version: int = 1
    write_id: str = ""
    made_by: str = "build"  # or "restore of N", or "clean"
    keep_versions: int = 2  # how many untagged versions before this one are kept
    reasons: list[Reason] = field(default_factory=list)  # the commonest, of skipped and of failed items
    input_folder: str | None = None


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
    forced: tuple[tuple[int, tuple[str, ...] | None], ...] = ()  # the run that --force began in, and its keys or None


@dataclass(frozen=True)
class _Versioned:
    format_version: int


def dataset_store(out_dir: str | os.PathLike[str]) -> Store:
    """The store of the dataset in a build's output folder, which may be given as a URL."""
    if is_url(out_dir):
        bucket, folder = split_url(out_dir)
        require_reachable(bucket, folder)
        return Bucket(bucket, folder).at("dataset")
    return Folder(Path(out_dir).absolute() / "dataset")


def version_path(number: int) -> str:
    return f"versions/{number:06d}.json"


def version_numbers(store: Store) -> list[int]:
    return sorted(int(stem) for name in store.names("versions") if (stem := name.removesuffix(".json")).isdecimal())


def read_version(store: Store, number: int) -> Manifest | None:
    return read_manifest_file(store, version_path(number))


def read_manifest_file(store: Store, path: str) -> Manifest | None:
    """One manifest, or None if it is missing or damaged."""
    with contextlib.suppress(Damaged):
        return _read(store, path, Manifest)
    return None


def read_manifest(store: Store) -> Manifest | None:
    """The current version. That is `manifest.json`, unless it is lost or a build was killed before copying it."""
    published = read_manifest_file(store, MANIFEST)
    newer = (number for number in reversed(version_numbers(store)) if not published or number > published.version)
    return next(filter(None, (read_version(store, number) for number in newer)), published)


def read_journal(store: Store) -> Journal | None:
    """The journal, or None if it is missing or damaged. The ledgers hold what a build needs to resume without it."""
    with contextlib.suppress(Damaged):
        return _read(store, JOURNAL, Journal)
    return None


def require_manifest(store: Store) -> Manifest:
    if manifest := read_manifest(store):
        return manifest
    out = store.at("..")
    if read_journal(store):
        raise Refused(f"{out}: the first build here has not finished. Run it again to finish it.")
    if store.names("ledgers"):
        raise Refused(
            f"{store}/{MANIFEST} is missing or damaged. Run the build again, which takes up the intact parts."
        )
    raise Refused(f"{out}: no dataset here. Give the folder that was a build's --out-dir.")


def _read(store: Store, path: str, kind: type[T]) -> T | None:
    try:
        data = store.read(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    versioned = decode_json(data, _Versioned, f"{store}/{path}")
    if versioned.format_version > FORMAT_VERSION:
        raise NewerFormat(
            f"{store}/{path}: format version {versioned.format_version} is newer than this tensormill reads "
            f"(version {FORMAT_VERSION}). Upgrade tensormill."
        )
    found = decode_json(data, kind, f"{store}/{path}")
    if found.format_version == 1:
        return replace(found, recipes=replace(found.recipes, format1=tuple(found.recipes.known)))
    return found
