"""HDF5 and npz files. A topic is a group, and its fields are the arrays below it that have one length."""

import contextlib
import json
import math
import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.readers import contract
from tensormill.episodes.readers.contract import CLOCK, NOT_ASKED, Piece, Request, rate_clock

ROOT = "/"
_RATE_NAMES = ("rate_hz", "rate", "sampling_rate", "sample_rate", "fs", "fps", "hz", "control_freq")
_TIME_NAMES = ("t", "time", "times", "timestamp", "timestamps")
_EPISODE_WORDS = ("demo", "ep", "traj", "trial", "run", "rollout", "session", "seq", "rec", "subject", "take")


def read(path: Path, request: Request) -> Iterator[Piece]:
    with (_open_npz if path.suffix.lower() == ".npz" else _open_hdf5)(path, request.group) as (arrays, stated):
        numbers = {name: array[()] for name, array in arrays.items() if array.shape in ((), (1,))}
        arrays = {name: array for name, array in arrays.items() if array.shape and name not in numbers}
        groups = {ROOT, *(name[:at] for name in arrays for at, letter in enumerate(name) if letter == "/")}
        topics = _surveyed(arrays) if request.fields is None else {t: _below(arrays, t) for t in request.fields}
        yield {} if request.fields is None else dict.fromkeys(sorted(groups), NOT_ASKED)
        for topic, members in topics.items():
            if members:
                yield from _pieces(topic, members, _stated_rate({**stated, **numbers}, topic), request)


def groups_matching(path: Path, pattern: str) -> list[str]:
    """The HDF5 groups that a pattern such as "data/*" names, with demo_2 before demo_10."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        groups = [file]
        for word in pattern.strip("/").split("/"):
            inside = [group.get(name) for group in groups for name in group if fnmatchcase(name, word)]
            groups = [one for one in inside if isinstance(one, h5py.Group)]
        names = [group.name.lstrip("/") for group in groups]
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def guess_episode_groups(path: Path) -> str | None:
    """A pattern for numbered groups that hold the same names, such as robomimic's data/demo_0 and data/demo_1."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        for parent in [file, *(one for one in file.values() if isinstance(one, h5py.Group))]:
            groups = {name: one for name, one in parent.items() if isinstance(one, h5py.Group)}
            stems = {name.rstrip("0123456789") for name in groups}
            is_numbered = len(stems) == 1 and all(name[-1].isdigit() for name in groups)
            is_named_so = any(word in stem.lower() for stem in stems for word in _EPISODE_WORDS) or stems == {""}
            if is_numbered and is_named_so:
                return posixpath.join(parent.name, "*").lstrip("/")
    return None


def _pieces(topic: str, members: Mapping[str, Any], rate_hz: Fraction | None, request: Request) -> Iterator[Piece]:
    widths = {name: math.prod(array.shape[1:]) for name, array in members.items()}
    unread = {name: why for name in members if (why := request.leaves_out(topic, name, widths[name]))}
    lengths = Counter(array.shape[0] for name, array in members.items() if name not in unread)
    rows = max(lengths, key=lambda length: (lengths[length], length), default=0)
    for name, array in members.items():
        if name not in unread and array.shape[0] != rows:
            unread[name] = f"it has {array.shape[0]:,} rows, where the rest of its topic has {rows:,}"
    wanted = {name: array for name, array in members.items() if name not in unread}
    step = max(1, contract.PIECE_BYTES // (8 * (1 + sum(widths[name] for name in wanted))))
    for first in range(0, rows or 1, step):
        columns: dict[str, Any] = dict(unread)
        for name, array in wanted.items():
            values = array[first : first + step]
            columns |= {f"{name}.{part}": values[part] for part in values.dtype.names or ()} or {name: values}
        if rate_hz:
            columns[CLOCK] = rate_clock(first, min(step, rows - first), rate_hz)
        yield {topic: columns}


def _below(arrays: Mapping[str, Any], topic: str) -> dict[str, Any]:
    prefix = f"{topic.strip('/')}/".lstrip("/")
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _surveyed(arrays: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A group joins the topic above it if their arrays have the same length and it has no times of its own."""
    own: dict[str, dict[str, Any]] = {}
    for name, array in arrays.items():
        own.setdefault(posixpath.dirname(name), {})[name] = array
    lengths = {group: Counter(one.shape[0] for one in own[group].values()).most_common(1)[0][0] for group in own}
    topics: dict[str, dict[str, Any]] = {}
    for group in sorted(own):
        has_times = any(posixpath.basename(name).lower() in _TIME_NAMES for name in own[group])
        above = (
            top for top in topics if f"{group}/".startswith(f"{top}/".lstrip("/")) and lengths[top] == lengths[group]
        )
        topics.setdefault(group if has_times else next(above, group), {}).update(own[group])
    return {group or ROOT: _below(members, group) for group, members in topics.items()}


def _stated_rate(stated: Mapping[str, Any], topic: str) -> Fraction | None:
    """From an attribute or a single number of the topic's group, or else of the nearest group above it."""
    group = topic.strip("/")
    for name in _RATE_NAMES:
        value = np.ravel(stated.get(posixpath.join(group, name), []))
        if len(value) == 1 and value.dtype.kind in "iuf" and 0 < value[0] <= 1e9:
            return Fraction(str(value[0]))
    return _stated_rate(stated, posixpath.dirname(group)) if group else None


@contextlib.contextmanager
def _open_hdf5(path: Path, group: str | None) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The arrays and the attributes below the episode's group, by their paths. It inherits the attributes above it."""
    import h5py

    arrays, stated = {}, {}

    def note(name: str, found: Any) -> None:
        if isinstance(found, h5py.Dataset):
            arrays[name] = found
            return
        stated.update({posixpath.join(name, key): found.attrs[key] for key in _RATE_NAMES if key in found.attrs})
        with contextlib.suppress(KeyError, TypeError, ValueError):  # where robomimic states its rate
            stated["control_freq"] = json.loads(found.attrs["env_args"])["env_kwargs"]["control_freq"]

    with h5py.File(path, "r", locking=False) as file:
        note("", root := file)
        for word in group.split("/") if group else ():
            note("", root := root[word])
        root.visititems(note)
        yield arrays, stated


@contextlib.contextmanager
def _open_npz(path: Path, group: str | None) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    with zipfile.ZipFile(path) as archive:
        arrays = {name[:-4]: _NpyMember(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
        yield {name: array for name, array in arrays.items() if not array.dtype.hasobject}, {}


class _NpyMember:
    """An array in an npz file, of which slices are read without unpacking all of it."""

    def __init__(self, member: IO[bytes]) -> None:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        self.shape, self._is_by_column, self.dtype = read_header(member)
        self._member, self._start = member, member.tell()
        self._whole: NDArray[Any] | None = None

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        if self._is_by_column or not isinstance(rows, slice):
            if self._whole is None:
                self._member.seek(0)
                self._whole = np.lib.format.read_array(self._member)
            return np.asarray(self._whole[rows])
        first, stop, _ = rows.indices(self.shape[0])
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._member.seek(self._start + first * row_bytes)
        content = self._member.read((stop - first) * row_bytes)
        return np.frombuffer(content, self.dtype).reshape(stop - first, *self.shape[1:])
