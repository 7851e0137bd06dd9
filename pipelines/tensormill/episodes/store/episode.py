"""Open one episode: its files, its meta.json and its names."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tensormill import Refused
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.episodes.store import archives, forms
from tensormill.episodes.store.forms import META
from tensormill.tables import limits, read_text
from tensormill.toolkit import load_name, printable

MAX_UNPACKED_BYTES = 2 << 30
SMALL_BYTES = 8 << 20
"""A larger table is left on disk until it is needed."""
SAMPLE_STRINGS = ("profile", "sample_name", "sample_kind")

Members = Mapping[str, archives.Content | Path]


@dataclass(frozen=True)
class Episode:
    """`members` are its files by name: their content, or in a folder their paths. `form` is its suffix, or "".

    `group` is its value of `episode_by`, and `parts` are those of its path. `labels` are its rows of a table of labels
    for all episodes. A `reader` is the user's function that reads it.
    """

    episode_id: str
    host_id: str
    meta: Mapping[str, Any]
    members: Members = field(repr=False)
    form: str = forms.NATIVE
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES
    path: Path | None = field(default=None, compare=False)
    group: str | None = None
    parts: Mapping[str, str] = field(default_factory=dict)
    labels: Sequence[Any] = field(default=(), repr=False)
    reader: Callable[[Path], Any] | None = None

    @property
    def strings(self) -> dict[str, str]:
        """The five strings of its npz, with "" for those that are unknown."""
        samples = {key: _as_text(self.meta.get(key)) for key in SAMPLE_STRINGS}
        return {"episode_id": self.episode_id, "host_id": self.host_id, **samples}

    def read(self, name: str) -> bytes:
        """A member's content. Outside a .tar.zst archive, it is unpacked if it is gzip or zstd."""
        content = _content(self.members[name], self.max_unpacked_bytes)
        return content if self.form == forms.NATIVE else archives.unpacked(content, name, self.max_unpacked_bytes)


def open_episode(
    path: str | os.PathLike[str],
    host_id: str | None = None,
    *,
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
    group: str | int | None = None,
    reader: Callable[[Path], Any] | str | None = None,
) -> Episode:
    """Open an archive, folder, table or recording. Raises `Rejected` if it is unreadable or its meta.json is wrong.

    Without a `host_id`, the host is the one in meta.json, or else the name of the folder that holds the episode.
    `group` chooses one of the episodes that the spec's `episode_by` makes of a file. `reader` is as `--reader`.
    """
    path = forms.absolute(path)
    form = "" if path.is_dir() else forms.suffix_of(path.name) or path.suffix or ".csv"
    episode_id = printable(path.name[: -len(form)] if form and path.name.lower().endswith(form.lower()) else path.name)
    is_whole = reader is not None and bool(form) and form not in forms.ARCHIVES
    members = _unread(path) if is_whole else _members(path, form, max_unpacked_bytes)
    meta = _meta(members, path.name, native=form == forms.NATIVE)
    if (stated := _as_text(meta.get("episode_id", episode_id))) != episode_id:
        raise Rejected("id_mismatch", f'{path.name} holds a {META} whose episode_id is "{stated:.100}". Mend either.')
    host_id = host_id or _as_text(meta.get("host_id")) or printable(path.parent.name)
    episode = Episode(episode_id, host_id, meta, members, form, max_unpacked_bytes, path)
    return replace(episode, group=None if group is None else str(group), reader=load_name(reader, "reader"))


def _members(path: Path, form: str, limit: int) -> Members:
    if _is_read_in_pieces(path, form):
        return _unread(path)
    if not form:
        return {name: path / name for name in forms.files_below(path)}
    content = _content(path, limit)
    if form == forms.NATIVE:
        return _below_root(archives.zstd_tar_members(content, path.name, limit), by_meta=True)
    if form not in forms.ARCHIVES:
        return {path.name: content}
    members = (archives.zip_members if form == ".zip" else archives.tar_members)(content, path.name, limit)
    members = {name: content for name, content in members.items() if not forms.is_clutter(name)}
    return _below_root(members, by_meta=any(name.partition("/")[2] == META for name in members))


def _is_read_in_pieces(path: Path, form: str) -> bool:
    if not form:
        return forms.is_ros_folder(path)
    is_large = form not in forms.ARCHIVES and _size(path) > SMALL_BYTES
    return is_large or forms.is_recording(path.name)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # Reading it says what is wrong.
        return 0


def _unread(path: Path) -> Members:
    if not path.exists():
        raise Rejected(UNREADABLE, f"{path}: No such file or directory.")
    return {path.name: path}


def _below_root(members: Members, *, by_meta: bool) -> Members:
    """Archives often wrap their files in one folder: the one that holds meta.json, or else all of them."""
    tops = {name.partition("/")[:2] for name in members if not by_meta or name.partition("/")[2] == META}
    if META in members or len(tops) != 1 or not (root := "".join(tops.pop())).endswith("/"):
        return members
    return {name.removeprefix(root): content for name, content in members.items() if name.startswith(root)}


def _content(member: archives.Content | Path, limit: int) -> bytes:
    if not isinstance(member, Path):
        return bytes(member)
    try:
        archives.check_size(member.stat().st_size, member.name, limit)
        if not member.is_file():
            raise Rejected(UNREADABLE, f"{member} is not a regular file.")
        return member.read_bytes()
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise Rejected(UNREADABLE, f"{member}: {error.strerror}.", isinstance(error, PermissionError)) from error


def _meta(members: Members, name: str, *, native: bool) -> Mapping[str, Any]:
    if META not in members:
        if native:
            raise Rejected("bad_meta", f"{name} holds no {META}.")
        return {}
    source = member if isinstance(member := members[META], Path) else bytes(member)
    try:
        meta = json.loads(read_text(source, "utf-8" if native else None, META, most_bytes=limits.DOCUMENT_BYTES))
    except (Refused, ValueError, RecursionError) as error:
        raise Rejected("bad_meta", f"{name}: {META} is not valid JSON ({error}).") from None
    if not isinstance(meta, dict) or (native and not isinstance(meta.get("episode_id"), str)):
        raise Rejected("bad_meta", f'{name}: {META} must be an object with an "episode_id" in quotes.')
    return meta


def _as_text(value: Any) -> str:
    return "" if value is None else printable(value if isinstance(value, str) else json.dumps(value))
