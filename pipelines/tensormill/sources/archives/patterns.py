"""Find shards by a glob that may have braces, as in train-{000..127}.tar, which is how WebDataset names them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tensormill.core.changes.input_files import walk_files
from tensormill.store.bucket_path import path_of

_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tzst", ".tar.zst", ".tbz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".zip")
_BRACES = re.compile(r"\{(?:([0-9]+)\.\.([0-9]+)|([^{}]*,[^{}]*))\}")


def find_shards(pattern: str) -> Iterable[tuple[str, Path]]:
    """Each shard's path below the pattern's fixed prefix, and its whole path. All that braces name must be there."""
    braces = _BRACES.search(pattern)
    if not braces or _is_a_real_name(pattern, braces.end()):
        return walk_files(pattern, "--samples", suffixes=_SUFFIXES)
    found = (shard for one in _expanded(pattern) for shard in walk_files(one, "--samples", suffixes=_SUFFIXES))
    folder = pattern[: pattern.rfind("/", 0, braces.start()) + 1]
    if not glob.has_magic(folder):
        prefix = str(path_of(os.path.expanduser(folder)).absolute()).rstrip("/") + "/"
        found = ((str(path).removeprefix(prefix), path) for _, path in found)
    return sorted(dict(found).items())


def _is_a_real_name(pattern: str, after_braces: int) -> bool:
    """Whether a file or folder has these braces in its own name."""
    return os.path.exists(os.path.expanduser(pattern[:after_braces] + pattern[after_braces:].partition("/")[0]))


def _expanded(pattern: str) -> Iterator[str]:
    """As in a shell, numbers are padded to one width if either end has a leading zero."""
    if not (braces := _BRACES.search(pattern)):
        yield pattern
        return
    first, last, listed = braces.groups()
    words: Iterable[str]
    if listed:
        words = listed.split(",")
    else:
        width = max(len(first), len(last)) if any(end != str(int(end)) for end in (first, last)) else 0
        low, high = sorted((int(first), int(last)))
        words = (str(number).zfill(width) for number in range(low, high + 1))
    for word in words:
        yield from _expanded(pattern[: braces.start()] + word + pattern[braces.end() :])
