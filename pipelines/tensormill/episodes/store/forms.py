"""The forms that an episode takes on disk, and which of its files holds a stream."""

import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from tensormill.tables import folded, plain_path

META = "meta.json"
NATIVE = ".tar.zst"
ARCHIVES = (NATIVE, ".tar", ".tar.gz", ".tgz", ".zip")
PLAIN_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
TABLES = tuple(table + packing for table in PLAIN_TABLES for packing in ("", ".gz", ".zst"))


def suffix_of(name: str) -> str:
    """In lower case, or "" if the file is neither an archive nor a table."""
    lower = name.lower()
    return next((suffix for suffix in (*ARCHIVES, *TABLES) if lower.endswith(suffix)), "")


def stem_of(name: str) -> str:
    return name[: len(name) - len(suffix_of(name))]


def is_table(name: str) -> bool:
    return suffix_of(name) in TABLES


def is_clutter(path: str) -> bool:
    """Hidden files, and what macOS and Excel leave behind."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in PurePosixPath(path).parts)


def likeness(name: str) -> str:
    """Equal for names that differ only in letter case, spaces or the table's format."""
    return folded(stem_of(plain_path(name)) if is_table(name) else plain_path(name))


def files_below(folder: Path) -> list[str]:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    relative = (Path(path).relative_to(folder).as_posix() for path in paths)
    return sorted(name for name in relative if not is_clutter(name))


def find_member(names: Collection[str], file: str | None, labels_file: str | None = None) -> str | None:
    """The name that is `file`, or else the only one like it. Without a `file`, the only table but the labels."""
    if file is None:
        alike = [name for name in names if is_table(name) and likeness(name) != likeness(labels_file or "")]
    elif file in names:
        return file
    else:
        alike = [name for name in names if likeness(name) == likeness(file)]
    return alike[0] if len(alike) == 1 else None
