"""Decide whose input each file is that the code opens.

A file whose name holds an item's stem, or whose path is among an item's values, is that item's input: a label file
beside an image, say. Any other counts as code for all items, since a model that is loaded on first use is opened
while one item runs but shapes the rows of every later one.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from tensormill.core.changes.input_files import CHANGING, content_of, stamp_of_opened
from tensormill.core.changes.opened_files import recording
from tensormill.core.contract.pipeline import Item
from tensormill.core.contract.timing import timed
from tensormill.core.worker.messages import Run
from tensormill.dataset.manifest import OpenedFile
from tensormill.store.bucket_path import path_of
from tensormill.store.copies import absolute
from tensormill.store.urls import is_url

_MOST_SHARED = 1_000
_MOST_REMEMBERED = 10_000


class FileTracker:
    """One for each copy of a pipeline on a worker. `shared` is every file that this copy has opened for all items."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.shared: dict[str, OpenedFile] = {}
        self._opened: dict[str, tuple[str, int]] = {}  # since the last look: each path as given, and its stamp
        self._by_value: dict[str, tuple[str, int]] = {}  # files that an item named, which the code may have cached
        self._own: frozenset[str] = frozenset()

    def watching(self, own_files: Sequence[Path] = ()) -> AbstractContextManager[None]:
        self._own = frozenset(map(absolute, own_files))
        return recording(self._note, only_user_code=not self._run.tracks_all, known=self._own)

    def _note(self, given: str) -> None:
        path = absolute(given)
        known = path in self._own or path in self._opened or path in self._run.known_files
        if not known and not os.path.realpath(path).startswith(self._run.output_paths):
            # The driver checks the file later, so a relative path must mean the same there.
            name = given if os.getcwd() == self._run.cwd and not is_url(path) else path
            self._opened[path] = name, stamp_of_opened([path])

    def inherit(self, item: Item, names: Sequence[str]) -> None:
        """Count the files that an item's earlier entry names as opened again."""
        for name in names:
            self._note(name if is_url(name) else os.path.join(item.files[0].parent if item.files else "", name))

    def assign(self, items: Sequence[Item], *, missed_one: bool = False) -> dict[int, dict[str, tuple[str, int]]]:
        """Share out the files that were opened since the last call. Returns those of single items, by their index.

        `missed_one` says that the one item failed for want of a file. That file is then its input alone, so the item is
        tried again when the file appears, and the items that did not need it stand.
        """
        opened, self._opened = self._opened, {}
        owned: dict[int, dict[str, tuple[str, int]]] = {}
        if not opened and not self._by_value:
            return owned
        by_word: dict[str, list[str]] = {}
        for path in opened:
            for word in _words_in(os.path.basename(path)):
                by_word.setdefault(word, []).append(path)
        claimed = set()
        for index, item in enumerate(items):
            named = {_named(text) for text in _texts_in(item.value)}
            # An item's own version stands for whatever it reads from the file that it was listed from.
            covered = set() if item.version is None else opened.keys() & (named | self._run.listed_files)
            claimed |= covered
            paths = {
                p: opened.get(p) or self._by_value[p] for p in named - covered if p in opened or p in self._by_value
            }
            if len(self._by_value) < _MOST_REMEMBERED:
                self._by_value |= paths
            stems = {file.stem for file in item.files} | {file.name.partition(".")[0] for file in item.files}
            paths |= {
                p: opened[p]
                for stem in stems or [Path(item.key).stem]
                for p in by_word.get(stem, ())
                if p not in covered
            }
            paths |= {path: opened[path] for path in opened if missed_one and _is_missing(path)}
            if paths:
                owned[index] = paths
                claimed |= paths.keys()
        for path, (given, stamp) in opened.items():
            if path in claimed or given in self.shared:
                continue
            if len(self.shared) < _MOST_SHARED or not items:
                self.shared[given] = _as_it_was(path, stamp, self._run.cwd)
            else:
                for index in range(len(items)):
                    owned.setdefault(index, {})[path] = given, stamp
        return owned


def _named(text: str) -> str:
    """The file that one of an item's values would name. Most values are no path, and some are URLs of the web."""
    return text if is_url(text) else os.path.abspath(text)


def _is_missing(path: str) -> bool:
    return not (path_of(path).exists() if is_url(path) else os.path.lexists(path))


def _as_it_was(path: str, stamp: int, cwd: str) -> OpenedFile:
    below = os.pardir + os.sep if is_url(path) else os.path.relpath(path, cwd)
    with timed("hash inputs"):
        content = content_of([path])
    if stamp_of_opened([path]) != stamp:
        stamp = content = CHANGING
    return OpenedFile(stamp, content, None if below.startswith(os.pardir + os.sep) else below)


def _words_in(name: str) -> set[str]:
    """The stretches of a file's name that are not part of a longer word or number: "a1" is not in "data10.json".

    One of one or two characters counts only at the start, or "model-v1.0.bin" would be the input of an item "0.txt".
    """
    starts = [0, *(match.end() for match in re.finditer(r"[\W_]", name))]
    stops = [*(start - 1 for start in starts[1:]), len(name)]
    return {name[start:stop] for start in starts for stop in stops if stop - start > (2 if start else 0)}


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if 0 < len(value) < 4096 and "\0" not in value:
            yield value
    elif isinstance(value, list | tuple | Mapping):
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(one)
