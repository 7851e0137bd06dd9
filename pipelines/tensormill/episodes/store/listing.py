"""Find the episodes in a store, without opening any."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tensormill import Refused
from tensormill.episodes.spec.model import Spec
from tensormill.episodes.store import forms
from tensormill.toolkit import printable

DEFAULT_HOST = "default"
"""Of episodes that lie in the store itself."""


class EpisodeLocation(NamedTuple):
    host_id: str
    episode_id: str
    path: Path
    is_table: bool = False

    @property
    def key(self) -> str:
        return f"{self.host_id}/{self.episode_id}"


def episodes_for(store: Path, spec: Spec) -> list[EpisodeLocation]:
    """Lone tables are not episodes where the spec needs several files and the store has episodes of that kind."""
    found = find_episodes(store, [table.file for table in spec.tables if table.file])
    if sum(table.required for table in spec.tables) > 1:
        found = [one for one in found if not one.is_table] or found
    seen: dict[str, EpisodeLocation] = {}
    for one in found:
        if (other := seen.setdefault(one.key, one)) is not one:
            raise Refused(f'{other.path} and {one.path} are both the episode "{one.key}". Move or rename one of them.')
    return found


def find_episodes(store: Path, files: Collection[str]) -> list[EpisodeLocation]:
    """Archives, lone tables, and folders that hold meta.json or one of these `files`; by host, then by id.

    The folders above an episode name its host, joined with "-" where there are several.
    """
    store = Path(os.path.abspath(store))
    if store.is_file() and forms.suffix_of(store.name):
        return [_found(store, (), is_folder=False)]
    marks = {forms.likeness(file) for file in (forms.META, *files)}
    found = sorted(_walk(store, (), marks, {store.resolve()}))
    if len(files) > 1 and all(one.is_table and one.path.parent == store for one in found) and _is_marked(store, marks):
        return [_found(store, (), is_folder=True)]
    return found


def no_episodes(store: Path) -> Refused:
    kinds = ", ".join((*forms.ARCHIVES, *forms.PLAIN_TABLES))
    return Refused(f"{store} holds no episode. One is a file ({kinds}), or a folder of the spec's files.")


def is_component(name: str) -> bool:
    """Whether an id can be one component of a path."""
    return name not in ("", ".", "..") and not any(character in name for character in "/\\\0")


def _walk(folder: Path, hosts: tuple[str, ...], marks: set[str], above: set[Path]) -> Iterator[EpisodeLocation]:
    for entry in _entries(folder):
        path = Path(entry.path)
        if not entry.is_dir():
            if forms.suffix_of(entry.name) and entry.name.lower() not in ("validation.csv", "validation.parquet"):
                yield _found(path, hosts, is_folder=False)
        elif _is_marked(path, marks):
            yield _found(path, hosts, is_folder=True)
        elif path.resolve() not in above and not _is_output(path):
            yield from _walk(path, (*hosts, entry.name), marks, above | {path.resolve()})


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


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not forms.is_clutter(entry.name) and entry.name != "lost+found"]
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise Refused(f"{folder}: {error.strerror}. The store must be a folder that can be listed.") from None


def _found(path: Path, hosts: tuple[str, ...], *, is_folder: bool) -> EpisodeLocation:
    host_id, episode_id = "-".join(hosts) or DEFAULT_HOST, path.name if is_folder else forms.stem_of(path.name)
    return EpisodeLocation(printable(host_id), printable(episode_id), path, not is_folder and forms.is_table(path.name))
