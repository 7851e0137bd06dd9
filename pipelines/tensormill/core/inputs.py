"""Find input files, and tell whether they have changed."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

import xxhash

from tensormill.dataset import storage
from tensormill.errors import Refused

NO_FILES, MISSING = 0, 1
"""Stamps with a meaning. Any other is a hash."""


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
    keys = sorted(set(glob.iglob(rest, root_dir=base, recursive=True)))
    found = [
        (key, base / key)
        for key in keys
        if (not suffixes or key.lower().endswith(suffixes)) and not os.path.isdir(f"{base}/{key}")
    ]
    if not found:
        wanted = f" ({', '.join(suffixes)})" if suffixes else ""
        raise Refused(f"{flag} {pattern}: no files{wanted} match below {base}. Check the path, and quote a glob.")
    return found


def stamp_of(paths: Iterable[os.PathLike[str] | str | bytes]) -> int:
    """A hash of the files' paths, sizes and mtimes, or MISSING if one of them is not there."""
    seen = []
    for path in map(os.fsencode, paths):
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            if storage.is_outage(error):
                raise
            return MISSING
        seen.append(b"%b\0%d\0%d" % (path, status.st_size, status.st_mtime_ns))
    return xxhash.xxh3_64_intdigest(b"\0".join(seen)) if seen else NO_FILES


def content_of(paths: Iterable[Path]) -> int:
    """A hash of the files' bytes. One that cannot be read counts by its error, which its item will report."""
    seen = []
    for path in paths:
        try:
            seen.append(storage.inspect(path).checksum if path.is_file() else "not a file")
        except (OSError, ValueError) as error:
            if storage.is_outage(error):
                raise
            seen.append(type(error).__name__)
    return xxhash.xxh3_64_intdigest(" ".join(seen).encode()) if seen else NO_FILES
