"""Local copies of inputs that lie in buckets, for code that needs a path.

The copies lie in a tree of the same shape as their bucket. Code often looks beside its file, for a label say, and must
not find nothing there merely because that has not been fetched. So whenever Python opens, stats or lists a path in the
tree, what the bucket holds at that path is fetched first.
"""

import contextlib
import functools
import os
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tensormill.errors import Outage
from tensormill.store import disk
from tensormill.store.client import client_for
from tensormill.store.contract import REQUESTS_AT_ONCE, Listed
from tensormill.store.listings import children_of, file_at, is_folder_at
from tensormill.store.temporary import process_folder
from tensormill.store.urls import SCHEMES, is_url, joined, split_url, text_of

COPIES = "/copies-"
"""Every copy has this in its path."""

_MOST_FOLDER_BYTES = 1 << 30

_trees: dict[str, "Copies"] = {}  # by their root, which ends in a slash
_current: ContextVar["Copies | None"] = ContextVar("copies", default=None)


class _ThreadState(threading.local):
    is_fetching = False  # Our own calls must not be taken for those of the code that is served.


_thread = _ThreadState()


class Copies:
    """One tree of copies. A file is fetched once, and stays as it was until it is dropped."""

    def __init__(self) -> None:
        self.root = f"{process_folder()}{COPIES}{disk.token()}/"
        self._files: dict[str, Future[Listed | None]] = {}
        self._listed_folders: set[str] = set()
        self._pool = ThreadPoolExecutor(REQUESTS_AT_ONCE, "tensormill-fetch", _mark_as_fetching)
        _trees[self.root] = self
        _install_hooks()

    def place_of(self, url: str) -> Path:
        return Path(self.root + url.replace("://", "/", 1))

    def start(self, url: str) -> Future[Listed | None]:
        """Begin to fetch a file. The result is None if there is none."""
        if url not in self._files:
            self._files[url] = self._pool.submit(self._download, url)
        return self._files[url]

    def fetch(self, url: str) -> Listed | None:
        with _as_outage():
            return self.start(url).result()

    def has(self, url: str) -> bool:
        return url in self._files

    def provide(self, url: str) -> Path:
        """The place of a file, which is then there, or of a folder, whose files come when they are asked for."""
        is_new = not self.has(url)
        if not self.fetch(url) and is_new:
            with _as_outage():
                if is_folder_at(*split_url(url)):
                    self.place_of(url).mkdir(parents=True, exist_ok=True)
        return self.place_of(url)

    def provide_folder(self, url: str) -> None:
        if url in self._listed_folders:
            return
        with _as_outage():
            children = children_of(*split_url(url))
            if sum(listed.size for listed in children.values() if listed) > _MOST_FOLDER_BYTES:
                raise Outage(
                    f"The code lists {url}, which takes a local copy of all its files, and they are larger than "
                    f"{_MOST_FOLDER_BYTES >> 30} GiB. Open the files that it needs by their names",
                    lasting=True,
                )
            for name in (name for name, listed in children.items() if not listed):
                self.place_of(joined(url, name)).mkdir(parents=True, exist_ok=True)
            for file in [self.start(joined(url, name)) for name, listed in children.items() if listed]:
                file.result()
        self._listed_folders.add(url)

    def drop(self, urls: Iterable[str]) -> None:
        """Delete copies, unless the code has seen them in the listing of their folder."""
        for url in urls:
            if url.rpartition("/")[0] not in self._listed_folders and url in self._files:
                del self._files[url]
                with contextlib.suppress(OSError):
                    os.unlink(self.place_of(url))

    def clear(self) -> None:
        """Delete every copy. Paths into the tree stay good, since their files are fetched again."""
        for file in [file for file in self._files.values() if not file.cancel()]:
            file.exception()
        self._files, self._listed_folders = {}, set()
        with _fetching():
            shutil.rmtree(self.root, ignore_errors=True)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """In this block, a `BucketPath` is read from its copy here if it has one."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def _download(self, url: str) -> Listed | None:
        bucket, key = split_url(url)
        partial = Path(self.root, f"partial-{disk.token()}{disk.token()}")
        partial.parent.mkdir(exist_ok=True)
        try:
            listed = client_for(bucket).download(key, partial) if key else None
        except FileNotFoundError:
            return None
        if listed:
            os.utime(partial, (listed.modified_s, listed.modified_s))
            disk.publish(partial, self.place_of(url), sync=False)
        return listed


def copies_of_thread() -> Copies:
    """Those of the tasks that this thread runs, one after another."""
    return _copies_of(os.getpid(), threading.get_ident())


def copy_of(url: str) -> Path:
    """A local copy of a file or a folder. Outside a task it lasts, and is renewed here if the file has changed."""
    if not (copies := _current.get()):
        copies = _copies_of(os.getpid(), None)
        with _as_outage():
            if copies.has(url) and (copies.start(url).exception() or copies.fetch(url) != file_at(*split_url(url))):
                copies.drop([url])
    return copies.provide(url)


def copies_holding(url: str) -> Copies | None:
    return copies if (copies := _current.get()) and copies.has(url) else None


def absolute(path: str | os.PathLike[str]) -> str:
    """As `os.path.abspath`, but a file in a bucket and its local copy both give the file's URL."""
    text = text_of(path)
    if is_url(text):
        return joined(*split_url(text))
    text = os.path.abspath(text)
    return found[1] if _trees and (found := _locate(text)) else text


def is_among_copies(path: str) -> bool:
    return path.startswith(tuple(_trees))


def with_urls(text: str) -> str:
    """A message, with the paths of copies replaced by the URLs of their files."""
    for root in list(_trees):
        for scheme in SCHEMES:
            text = text.replace(f"{root}{scheme}/", f"{scheme}://")
    return text


@functools.cache
def _copies_of(pid: int, thread: int | None) -> Copies:
    return Copies()


def _locate(path: str) -> tuple[Copies, str] | None:
    for root, copies in list(_trees.items()):
        if path.startswith(root):
            scheme, _, rest = os.path.normpath(path)[len(root) :].partition("/")
            return (copies, f"{scheme}://{rest}") if scheme in SCHEMES and rest else None
    return None


def _before_use(path: Any, *, to_list: bool = False) -> None:
    if _thread.is_fetching or not isinstance(path, str | bytes | Path):
        return
    text = os.fsdecode(path) if isinstance(path, bytes) else str(path)
    if COPIES in text and (found := _locate(text)):
        copies, url = found
        if not os.access(text, os.F_OK):
            copies.provide(url)
        if to_list:
            copies.provide_folder(url)


@functools.cache
def _install_hooks() -> None:
    """Python raises an audit event before it opens or lists, but none before `os.stat`, which is therefore wrapped."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.listdir", "os.scandir"):
            _before_use(arguments[0], to_list=True)
        elif event == "open" and not arguments[2] & os.O_WRONLY:
            _before_use(arguments[0])

    def wrap(name: str) -> None:
        plain = getattr(os, name)

        @functools.wraps(plain)
        def stat(path: Any, **options: Any) -> Any:
            _before_use(path)
            return plain(path, **options)

        setattr(os, name, stat)
        for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            functions.update([stat] if plain in functions else [])

    sys.addaudithook(hear)
    wrap("stat")
    wrap("lstat")
    os.register_at_fork(after_in_child=_mark_as_fetching)  # A forked child has no threads to fetch with.


def _mark_as_fetching() -> None:
    _thread.is_fetching = True


@contextlib.contextmanager
def _fetching() -> Iterator[None]:
    before, _thread.is_fetching = _thread.is_fetching, True
    try:
        yield
    finally:
        _thread.is_fetching = before


@contextlib.contextmanager
def _as_outage() -> Iterator[None]:
    """`os.path.exists` would take an OSError to mean that the file is not there."""
    try:
        with _fetching():
            yield
    except OSError as error:
        raise Outage(with_urls(str(error))) from error
