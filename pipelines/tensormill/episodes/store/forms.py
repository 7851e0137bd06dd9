"""The forms that an episode takes on disk, and which of its files holds a stream."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from tensormill.episodes.spec.stream import Stream
from tensormill.tables import folded, plain_path
from tensormill.toolkit import path_of

META = "meta.json"
NATIVE = ".tar.zst"
ARCHIVES = (NATIVE, ".tar", ".tar.gz", ".tgz", ".zip")
PLAIN_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
TABLES = tuple(table + packing for table in PLAIN_TABLES for packing in ("", ".gz", ".zst"))
WFDB, HDF5, ROS_METADATA = ".hea", (".h5", ".hdf5"), "metadata.yaml"
RECORDINGS = {
    ".ulg": "ulog", ".mcap": "mcap_file", ".bag": "ros_bag", ".db3": "ros_folder", ".edf": "edf", ".bdf": "edf",
    WFDB: "wfdb_record", ".npz": "arrays", **dict.fromkeys(HDF5, "arrays"),
}  # fmt: skip
"""Each suffix of a file with topics, and the module in `readers` that reads it."""


def suffix_of(name: str) -> str:
    """In lower case, or "" if the file is neither an archive nor a table."""
    lower = name.lower()
    return next((suffix for suffix in (*ARCHIVES, *TABLES) if lower.endswith(suffix)), "")


def any_suffix_of(name: str) -> str:
    return suffix_of(name) or PurePosixPath(name).suffix


def is_recording(name: str) -> bool:
    return name.lower().endswith(tuple(RECORDINGS))


def is_ros_folder(folder: Path) -> bool:
    return (folder / ROS_METADATA).is_file() and any(
        path.name.endswith((".db3", ".mcap", ".zstd")) for path in folder.iterdir()
    )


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
    relative = (path.relative_to(folder).as_posix() for path in _walk(folder))
    return sorted(name for name in relative if not is_clutter(name))


def _walk(folder: Path) -> Iterator[Path]:
    if is_in_bucket(folder):
        return (path for entry in folder.iterdir() for path in (_walk(entry) if entry.is_dir() else [entry]))
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def find_member(names: Collection[str], file: str | None, labels_file: str | None = None) -> str | None:
    """The name that is `file`, or else the only one like it. Without a `file`, the only table but the labels."""
    if file is None:
        alike = [name for name in names if is_table(name) and likeness(name) != likeness(labels_file or "")]
    elif file in names:
        return file
    else:
        alike = [name for name in names if likeness(name) == likeness(file)]
    return alike[0] if len(alike) == 1 else None


def member_for(names: Collection[str], stream: Stream, labels_file: str | None) -> str | None:
    """The name that holds a stream. Without a `file`, that is the only recording, or the only table of its suffix."""
    if stream.file or not (stream.topic or stream.suffixes):
        return find_member(names, stream.file, labels_file)
    others = [name for name in names if name != META and likeness(name) != likeness(labels_file or "")]
    if stream.topic:
        fitting = [name for name in others if is_recording(name)] or others
    else:
        fitting = [name for name in others if is_table(name) or name.lower().endswith(stream.suffixes)]
    return fitting[0] if len(fitting) == 1 else None


def absolute(path: str | os.PathLike[str]) -> Path:
    """As `os.path.abspath`, for a local path or a URL."""
    return given if is_in_bucket(given := path_of(path)) else Path(os.path.abspath(given))


def is_in_bucket(path: Path) -> bool:
    return "://" in str(path)
