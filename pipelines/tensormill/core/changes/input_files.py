"""Find input files, and tell whether they have changed."""

import contextlib
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

import xxhash

from tensormill.core.changes.opened_files import paused
from tensormill.dataset.export_records import REPORT, is_report, read_records
from tensormill.errors import Refused
from tensormill.store import disk, globs
from tensormill.store.bucket_path import BucketPath, in_bucket, path_of
from tensormill.store.client import require_reachable
from tensormill.store.contract import Store
from tensormill.store.copies import absolute
from tensormill.store.listings import listings_kept
from tensormill.store.urls import is_url, split_url

NO_FILES, MISSING, CHANGING = 0, 1, 2
"""Stamps with a meaning; any other is a hash. CHANGING marks files that changed while they were read."""


_own_output: ContextVar[frozenset[str]] = ContextVar("own_output", default=frozenset())


@contextlib.contextmanager
def leaving_out(store: Store) -> Iterator[None]:
    """An output folder may lie among the inputs. In this block, no pattern matches a dataset or its exports."""
    out_dir = _real(str(store.at("..")))
    names = ["dataset", *(path for record in read_records(store).values() for path in record.files)]
    token = _own_output.set(frozenset(f"{out_dir}/{name}" for name in names + [REPORT] * is_report(store.at(".."))))
    try:
        with listings_kept():
            yield
    finally:
        _own_output.reset(token)


def is_own_output(path: str) -> bool:
    """Whether, inside `leaving_out`, this is the folder of the dataset that is being built, or one of its exports."""
    return _real(path) in _own_output.get()


def _real(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def find_files(pattern: str, flag: str, *, suffixes: tuple[str, ...] = ()) -> list[tuple[str, Path]]:
    """(key, path) for a file, a folder or a glob, sorted. A key is the path below the pattern's fixed prefix.

    In a folder only names with one of the lower-case `suffixes` count, if any are given. Hidden files count
    only where the pattern spells out their dot.
    """
    return list(walk_files(pattern, flag, suffixes=suffixes))


def walk_files(pattern: str, flag: str, *, suffixes: tuple[str, ...] = ()) -> Iterator[tuple[str, Path]]:
    """As `find_files`, but it holds only the names of the folders that it is in."""
    pattern = str(path_of(pattern)) if is_url(pattern) else os.path.expanduser(pattern)
    given = path_of(pattern).absolute()
    if is_url(pattern):
        require_reachable(*split_url(re.sub(r"/[^/]*[*?[].*", "", pattern)))
    if (kind := _kind_of(pattern)) == stat.S_IFREG:
        yield given.name, given
        return
    if kind == stat.S_IFDIR:
        base, rest = given, "**/*"
    else:
        words = Path(pattern).parts
        fixed = next((i for i, word in enumerate(words) if glob.has_magic(word)), None)
        if fixed is None:
            raise Refused(f"{flag} {pattern}: no such file or folder.")
        base, rest, suffixes = path_of(Path(*words[:fixed])).absolute(), os.path.join(*words[fixed:]), ()
    words, found = Path(rest).parts + ("*",) * rest.endswith("**"), False
    try:
        for key, path in _in_bucket(base, words) if isinstance(base, BucketPath) else _in_folder(base, words):
            if not suffixes or key.lower().endswith(suffixes):
                found = True
                yield key, path
    except PermissionError as error:
        raise Refused(f"{flag} {pattern}: {error.filename} cannot be read. Allow that, or leave it out.") from None
    if not found:
        wanted = f" ({', '.join(suffixes)})" if suffixes else ""
        raise Refused(f"{flag} {pattern}: no files{wanted} match below {base}. Check the path, and quote a glob.")


def _in_bucket(base: BucketPath, words: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    ours = _own_output.get()
    datasets = tuple(f"{path}/" for path in ours if path.endswith("/dataset"))
    for key, path in base.files(deep=len(words) > 1):
        is_ours = str(path) in ours or str(path).startswith(datasets)
        if not is_ours and globs.matches(words, key.split("/")) and path.is_file():
            yield key, path


def _in_folder(base: Path, words: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    keys = _matches(str(base), {words}, "", ()) if _kind_of(str(base)) == stat.S_IFDIR else ()
    return ((key, base / key) for key in keys)


def _matches(folder: str, patterns: set[tuple[str, ...]], below: str, above: tuple[str, ...]) -> Iterator[str]:
    """The paths below a folder that match any of these lists of words, in sorted order.

    Unlike in `glob`, a folder that cannot be read is an error, and a link to one further up is not followed.
    """
    if (real := os.path.realpath(folder)) in above:
        return
    while skipped := {words[1:] for words in patterns if words[0] == "**"} - patterns:
        patterns = patterns | skipped
    kinds: dict[str, bool] = {}  # whether each name is a folder's
    if any(glob.has_magic(words[0]) for words in patterns):
        with os.scandir(folder) as entries:
            kinds = {e.name: _kind_of(e.path) == stat.S_IFDIR if e.is_symlink() else e.is_dir() for e in entries}
    for name in (words[0] for words in patterns if not glob.has_magic(words[0])):
        if (kind := _kind_of(f"{folder}/{name}")) or os.path.islink(f"{folder}/{name}"):
            kinds[name] = kind == stat.S_IFDIR
    tests = [(globs.word_matcher(words[0]), words if words[0] == "**" else words[1:]) for words in patterns]
    ours = _own_output.get()
    for name in sorted(kinds, key=lambda name: name + "/" * kinds[name]):
        rests = {rest for matches, rest in tests if matches(name) and f"{real}/{name}" not in ours}
        if kinds[name] and (rests := rests - {()}):
            yield from _matches(f"{folder}/{name}", rests, f"{below}{name}/", () if name == ".." else (*above, real))
        elif not kinds[name] and () in rests:
            yield below + name


def _kind_of(path: str) -> int | None:
    """A path's file type, or None if nothing is there. Unlike `os.path.isdir`, this lets an outage through."""
    try:
        return stat.S_IFMT((path_of(path).stat() if is_url(path) else os.stat(path)).st_mode)
    except (OSError, ValueError) as error:
        if disk.is_outage(error):
            raise
        return None


def stamp_of(paths: Iterable[os.PathLike[str] | str | bytes]) -> int:
    """A hash of the files' paths, sizes and mtimes or ETags, or MISSING if one of them is not there."""
    seen = []
    for given in paths:
        if remote := in_bucket(given):
            if not (listed := remote.listed()):
                return MISSING
            seen.append(f"{remote}\0{listed.size}\0{listed.version}".encode())
            continue
        try:
            status = os.stat(path := os.fsencode(given))
        except (OSError, ValueError) as error:
            if disk.is_outage(error):
                raise
            return MISSING
        seen.append(b"%b\0%d\0%d" % (path, status.st_size, status.st_mtime_ns))
    return xxhash.xxh3_64_intdigest(b"\0".join(seen)) if seen else NO_FILES


def stamp_of_opened(paths: Iterable[str]) -> int:
    """A stamp that also tells which of the files are missing, since one may appear later."""
    return xxhash.xxh3_64_intdigest(repr([stamp_of([absolute(path)]) for path in paths]).encode())


def content_of_all(path: Path) -> str:
    """A hash of a file's bytes, or of the names and bytes of all the files below a folder."""
    found = list(walk_files(str(path), "--depends")) if path.is_dir() else [("", path)]
    return xxhash.xxh3_64_hexdigest(ascii([(key, content_of([file])) for key, file in found]).encode())


def content_of(paths: Iterable[Path | str]) -> int:
    """A hash of the files' bytes. One that cannot be read counts by its error, which its item will report."""
    seen = []
    for path in paths:
        try:
            seen.append(_checksum(path))
        except (OSError, ValueError) as error:
            if disk.is_outage(error):
                raise
            seen.append(type(error).__name__)
    return xxhash.xxh3_64_intdigest(" ".join(seen).encode()) if seen else NO_FILES


def _checksum(given: Path | str) -> str:
    if not (path := path_of(given)).is_file():
        return "not a file"
    if not isinstance(path, BucketPath):
        return disk.inspect(path).checksum
    checksum = xxhash.xxh3_64()
    with paused(), path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()
