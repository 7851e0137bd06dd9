"""Find input files, and tell whether they have changed."""

import contextlib
import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

import xxhash

from tensormill.dataset.export_records import REPORT, read_records
from tensormill.errors import Refused
from tensormill.store import disk
from tensormill.store.contract import Store

NO_FILES, MISSING = 0, 1
"""Stamps with a meaning. Any other is a hash."""


_own_output: ContextVar[frozenset[str]] = ContextVar("own_output", default=frozenset())


@contextlib.contextmanager
def leaving_out(store: Store) -> Iterator[None]:
    """An output folder may lie among the inputs. In this block, no pattern matches a dataset or its exports."""
    out_dir = os.path.realpath(str(store.at("..")))
    names = ["dataset", REPORT, *(path for record in read_records(store).values() for path in record.files)]
    token = _own_output.set(frozenset(f"{out_dir}/{name}" for name in names))
    try:
        yield
    finally:
        _own_output.reset(token)


def find_files(pattern: str, flag: str, *, suffixes: tuple[str, ...] = ()) -> list[tuple[str, Path]]:
    """(key, path) for a file, a folder or a glob, sorted. A key is the path below the pattern's fixed prefix.

    In a folder only names with one of the lower-case `suffixes` count, if any are given. Hidden files count
    only where the pattern spells out their dot.
    """
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(pattern):
        return [(Path(pattern).name, Path(pattern).absolute())]
    if os.path.isdir(pattern):
        base, rest = Path(pattern).absolute(), "**/*"
    else:
        words = Path(pattern).parts
        fixed = next((i for i, word in enumerate(words) if glob.has_magic(word)), None)
        if fixed is None:
            raise Refused(f"{flag} {pattern}: no such file or folder.")
        base, rest, suffixes = Path(*words[:fixed]).absolute(), os.path.join(*words[fixed:]), ()
    try:
        keys = sorted(set(_matches(str(base), Path(rest).parts, "", ())))
    except PermissionError as error:
        raise Refused(f"{flag} {pattern}: {error.filename} cannot be read. Allow that, or leave it out.") from None
    found = [(key, base / key) for key in keys if not suffixes or key.lower().endswith(suffixes)]
    if not found:
        wanted = f" ({', '.join(suffixes)})" if suffixes else ""
        raise Refused(f"{flag} {pattern}: no files{wanted} match below {base}. Check the path, and quote a glob.")
    return found


def _matches(folder: str, words: tuple[str, ...], below: str, above: tuple[str, ...]) -> Iterator[str]:
    """As `glob` does, but a folder that cannot be read is an error, and a link to one further up is not followed."""
    if (real := os.path.realpath(folder)) in above or not os.path.isdir(folder):
        return
    word, rest = words[0], words[1:]
    if not glob.has_magic(word):
        path = f"{folder}/{word}"
        if rest:
            yield from _matches(path, rest, f"{below}{word}/", ())
        elif os.path.lexists(path) and not os.path.isdir(path):
            yield below + word
        return
    if word == "**":
        yield from _matches(folder, rest or ("*",), below, above)
        rest = words
    matches = re.compile(("" if word.startswith(".") else r"(?!\.)") + fnmatch.translate(word)).match
    with os.scandir(folder) as entries:
        found = [(e.name, os.path.isdir(e) if e.is_symlink() else e.is_dir()) for e in entries if matches(e.name)]
    ours = _own_output.get()
    for name, is_folder in (entry for entry in found if f"{real}/{entry[0]}" not in ours):
        if is_folder and rest:
            yield from _matches(f"{folder}/{name}", rest, f"{below}{name}/", (*above, real))
        elif not is_folder and not rest:
            yield below + name


def stamp_of(paths: Iterable[os.PathLike[str] | str | bytes]) -> int:
    """A hash of the files' paths, sizes and mtimes, or MISSING if one of them is not there."""
    seen = []
    for path in map(os.fsencode, paths):
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            if disk.is_outage(error):
                raise
            return MISSING
        seen.append(b"%b\0%d\0%d" % (path, status.st_size, status.st_mtime_ns))
    return xxhash.xxh3_64_intdigest(b"\0".join(seen)) if seen else NO_FILES


def content_of(paths: Iterable[Path]) -> int:
    """A hash of the files' bytes. One that cannot be read counts by its error, which its item will report."""
    seen = []
    for path in paths:
        try:
            seen.append(disk.inspect(path).checksum if path.is_file() else "not a file")
        except (OSError, ValueError) as error:
            if disk.is_outage(error):
                raise
            seen.append(type(error).__name__)
    return xxhash.xxh3_64_intdigest(" ".join(seen).encode()) if seen else NO_FILES
