"""Find the episodes in a store, without opening any."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tensormill import Refused
from tensormill.episodes.store import companions, forms
from tensormill.toolkit import printable

DEFAULT_HOST = "default"
"""Of episodes that lie in the store itself."""


_DOCUMENTS = re.compile(r"(?i)(readme|licen[cs]e|copying|notice).*|.*\.(md|rst|pdf|py|pyc|ipynb)")


@dataclass(frozen=True)
class EpisodeLocation:
    """Under `paths`, it has the `parts` of its path, and may have its files as `members`. See `Episode` for `group`."""

    host_id: str
    episode_id: str
    path: Path
    is_table: bool = False
    members: Mapping[str, Path] = field(default_factory=dict)
    parts: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None

    @property
    def key(self) -> str:
        return f"{self.host_id}/{self.episode_id}"

    def order(self) -> tuple[str, str, Path]:
        return self.host_id, self.episode_id, self.path


def find_episodes(store: Path, files: Collection[str], suffixes: tuple[str, ...] = ()) -> list[EpisodeLocation]:
    """Archives, lone tables, and folders that hold meta.json or one of these `files`; by host, then by id.

    The folders above an episode name its host, joined with "-" where there are several. Files with one of the
    `suffixes` count as tables too.
    """

    def is_file(name: str) -> bool:
        return bool(forms.suffix_of(name)) or (name.lower().endswith(suffixes) and not _DOCUMENTS.fullmatch(name))

    store = forms.absolute(store)
    if store.is_file() and is_file(store.name):
        return [_found(store, (), is_folder=False)]
    marks = {forms.likeness(file) for file in (forms.META, *files)}
    finder = _Finder(is_file, lambda folder: _is_marked(folder, marks))
    found = sorted(finder.walk(store, (), {store.resolve()}), key=EpisodeLocation.order)
    if len(files) > 1 and all(one.is_table and one.path.parent == store for one in found) and _is_marked(store, marks):
        return [_found(store, (), is_folder=True)]
    return found


def find_recordings(store: Path, files: Collection[str], *, any_file: bool = False) -> list[EpisodeLocation]:
    """Recordings, or for a user's reader `any_file`; ROS 2 folders; and folders and archives that hold these `files`.

    Where two recordings differ only in their suffixes, those stay in their ids.
    """
    store, marks = forms.absolute(store), {forms.likeness(file) for file in files}

    def is_file(name: str) -> bool:
        if any_file:
            return not _DOCUMENTS.fullmatch(name)
        return forms.is_recording(name) or (bool(files) and forms.suffix_of(name) in forms.ARCHIVES)

    def is_folder(folder: Path) -> bool:
        return forms.is_ros_folder(folder) or (bool(marks) and _is_marked(folder, marks))

    if store.is_file() or forms.is_ros_folder(store):
        return [_found(store, (), is_folder=store.is_dir())]
    found = list(_Finder(is_file, is_folder).walk(store, (), {store.resolve()}))
    if files and all(one.path.parent == store and one.path.is_file() for one in found) and is_folder(store):
        return [_found(store, (), is_folder=True)]
    segments = {path for one in found if one.path.suffix == forms.WFDB for path in companions.segments_of(one.path)}
    keys = Counter(one.key for one in found)
    found = [one if keys[one.key] == 1 else replace(one, episode_id=printable(one.path.name)) for one in found]
    return sorted((one for one in found if one.path not in segments), key=EpisodeLocation.order)


def no_episodes(store: Path) -> Refused:
    kinds = ", ".join((*forms.ARCHIVES, *forms.PLAIN_TABLES))
    return Refused(
        f"{store} holds no episode. One is a file ({kinds}), or a folder of the spec's files. "
        f'For a spec whose streams have a "topic", it is a recording ({", ".join(forms.RECORDINGS)}).'
    )


def is_component(name: str) -> bool:
    """Whether an id can be one component of a path."""
    return name not in ("", ".", "..") and not any(character in name for character in "/\\\0")


@dataclass(frozen=True)
class _Finder:
    """Walks a store, given which names are those of episodes' files, and which folders are episodes."""

    is_file: Callable[[str], bool]
    is_folder: Callable[[Path], bool]

    def walk(self, folder: Path, hosts: tuple[str, ...], above: set[Path]) -> Iterator[EpisodeLocation]:
        for entry in _entries(folder):
            path = entry if isinstance(entry, Path) else Path(entry.path)
            if not entry.is_dir():
                if self.is_file(entry.name) and entry.name.lower() not in ("validation.csv", "validation.parquet"):
                    yield _found(path, hosts, is_folder=False)
            elif self.is_folder(path):
                yield _found(path, hosts, is_folder=True)
            elif path.resolve() not in above and not _is_output(path):
                yield from self.walk(path, (*hosts, entry.name), above | {path.resolve()})


def _is_marked(folder: Path, marks: set[str]) -> bool:
    """A folder of archives is a host, whatever else lies in it."""
    names = [entry.name for entry in _entries(folder)]
    if any(forms.suffix_of(name) in forms.ARCHIVES for name in names):
        return False
    names = forms.files_below(folder) if any("/" in mark for mark in marks) else names
    return not marks.isdisjoint(map(forms.likeness, names))


def _is_output(folder: Path) -> bool:
    """A dataset built into the store has tables too."""
    return (folder / "dataset" / "ledgers").is_dir() or (folder.name == "dataset" and (folder / "ledgers").is_dir())


def _entries(folder: Path) -> list[os.DirEntry[str] | Path]:
    if forms.is_in_bucket(folder):
        return [entry for entry in folder.iterdir() if not forms.is_clutter(entry.name)]
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not forms.is_clutter(entry.name) and entry.name != "lost+found"]
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise Refused(f"{folder}: {error.strerror}. The store must be a folder that can be listed.") from None


def _found(path: Path, hosts: tuple[str, ...], *, is_folder: bool) -> EpisodeLocation:
    suffix = "" if is_folder else forms.any_suffix_of(path.name)
    host_id, episode_id = "-".join(hosts) or DEFAULT_HOST, path.name[: len(path.name) - len(suffix)]
    is_table = not is_folder and suffix not in forms.ARCHIVES and not forms.is_recording(path.name)
    return EpisodeLocation(printable(host_id), printable(episode_id), path, is_table)
