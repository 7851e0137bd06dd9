"""The record of each export's files: which are ours, and what each was made from."""

import contextlib
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

import msgspec
import xxhash

from tensormill.dataset.manifest import Manifest
from tensormill.errors import Refused
from tensormill.store.contract import Store, Stored, overlapped, read_json, write_json

REPORT = "report.html"
REPORT_OPENING = b"<!doctype html><!-- made by tensormill report -->"


@dataclass(frozen=True)
class Output:
    """One exported file. Without `stored` it is only claimed: about to be written, or found damaged."""

    stamp: str = ""
    stored: Stored | None = None


@dataclass(frozen=True)
class Record:
    """`made_from` is empty until the export is complete. `files` has paths below the output folder."""

    made_from: str = ""
    settings: str = ""
    files: dict[str, Output] = field(default_factory=dict)
    released: bool = False  # the pipeline's settings no longer ask for it, so it is left as it is
    made_with: str = ""  # today's hash of its settings; `settings` may still be the one of format 1
    sharding: dict[str, Any] = field(default_factory=dict)  # a sharded export's options, which later builds keep


def dataset_stamp(manifest: Manifest) -> str:
    """Changes whenever anything that an export can read from the dataset changes."""
    stamps = [combined.stamp for combined in manifest.combined.values()]
    return "-".join([manifest.digest, manifest.items_digest, info_stamp(manifest), *stamps])


def info_stamp(manifest: Manifest) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode([manifest.info, manifest.schema], order="sorted"))


def read_records(store: Store) -> dict[str, Record]:
    def read(entry: str) -> Record | None:
        with contextlib.suppress(Refused):  # A damaged one's files count as someone else's, which is the safe side.
            return read_json(store, f"exports/{entry}", Record)
        return None

    entries = [entry for entry in store.names("exports") if entry.endswith(".json")]
    return {
        unquote(entry.removesuffix(".json")): record
        for entry, record in zip(entries, overlapped(store, read, entries), strict=True)
        if record and all(map(stays_inside, record.files))
    }


def write_record(store: Store, name: str, record: Record) -> None:
    write_json(store, _path(name), record)


def forget_record(store: Store, name: str) -> None:
    store.delete(_path(name))


def is_report(out: Store) -> bool:
    """Whether the output folder has a report.html that tensormill wrote."""
    opening = bytearray(len(REPORT_OPENING))
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        out.read_into(REPORT, 0, memoryview(opening))
    return opening == REPORT_OPENING


def stays_inside(path: str) -> bool:
    """Whether a relative path names a file below the output folder and outside the dataset."""
    words = path.split("/")
    return words[0] != "dataset" and "\0" not in path and not {"", ".", ".."}.intersection(words)


def _path(name: str) -> str:
    return f"exports/{quote(name, safe='')}.json"
