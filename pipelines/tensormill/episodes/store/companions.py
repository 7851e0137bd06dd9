"""The files that belong to a recording beside the one that names it. A change to any of them rebuilds the episode."""

import contextlib
import glob
from collections.abc import Collection
from pathlib import Path

from tensormill.episodes.store import forms

_HEADER_BYTES = 4 << 20
_UNREADABLE = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def files_of(recording: Path, topics: Collection[str]) -> list[Path]:
    if recording.is_dir():
        return [recording / name for name in forms.files_below(recording)]
    if recording.suffix.lower() != forms.WFDB:
        return [recording]
    annotations = (recording.with_name(f"{recording.stem}.{topic}") for topic in sorted(topics) if topic.isalnum())
    segments = [path for header in segments_of(recording) for path in (header, *_signal_files(header))]
    return [recording, *(segments or _signal_files(recording)), *(path for path in annotations if path.is_file())]


def segments_of(header: Path) -> list[Path]:
    """The headers of a WFDB record's segments, which are no episodes of their own."""
    record, *named = _first_words(header) or [""]
    return [header.with_name(Path(name).name + forms.WFDB) for name in named] if "/" in record else []


def annotation_files(header: Path) -> list[str]:
    """The suffixes of the files beside a WFDB header that have its name and are not its signals."""
    beside = set(header.parent.glob(f"{glob.escape(header.stem)}.*")) - {header, *_signal_files(header)}
    return sorted(path.suffix[1:] for path in beside if path.stem == header.stem)


def _signal_files(header: Path) -> list[Path]:
    return [header.parent / Path(name).name for name in _first_words(header)[1:]]


def _first_words(header: Path) -> list[str]:
    """Of each line that is no comment, without repeats: the record's name, and then its files or segments."""
    with contextlib.suppress(*_UNREADABLE), header.open(encoding="utf-8", errors="replace") as file:
        lines = (line.split() for line in file.readlines(_HEADER_BYTES))
        return list(dict.fromkeys(words[0] for words in lines if words and words[0][0] not in "#~"))
    return []
