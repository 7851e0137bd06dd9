"""Requests to one bucket, through obstore. Those that fail for a passing reason are tried again for a while."""

import contextlib
import errno
import functools
import importlib.util
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from tensormill.errors import Outage, Refused, Unfinished
from tensormill.store.bucket_errors import BucketError, bucket_error, explained
from tensormill.store.contract import REQUESTS_AT_ONCE, Listed
from tensormill.store.urls import joined

T = TypeVar("T")

TIMEOUT = "TENSORMILL_BUCKET_TIMEOUT"

_CHUNK_BYTES, _MOST_CHUNKS, _CHUNKS_AT_ONCE = 16 << 20, 5_000, 6
_LONGEST_COPY_BYTES = 4 << 30  # S3 copies at most 5 GB in one request.
_FEWEST_TRIES = 4
_AWS_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_SKIP_SIGNATURE",
)  # fmt: skip

_runtime_pid: list[int] = []  # the process in which obstore started its threads


class Client:
    """Keys count from the bucket's top. A missing one raises FileNotFoundError, and any other failure `BucketError`."""

    def __init__(self, bucket: str) -> None:
        self.bucket, self._timeout_s = bucket, timeout_s()
        self._store: Any = None

    def read(self, key: str) -> Any:
        return self._tried(key, lambda: self._store.get(key).bytes())

    def read_range(self, key: str, start: int, stop: int) -> Any:
        """Fewer bytes come back if the file ends before `stop`."""
        try:
            return self._tried(key, lambda: self._store.get_range(key, start=start, end=stop)) if start < stop else b""
        except BucketError as error:
            if error.status != 416:
                raise
            return b""

    def read_version(self, key: str, start: int, stop: int, listed: Listed) -> Any:
        """A range of a file, which must still be the one that was listed."""
        from obstore.exceptions import PreconditionError

        def read() -> Any:
            with contextlib.suppress(PreconditionError):
                return self._store.get(key, options={"range": (start, stop), "if_match": f'"{listed.version}"'}).bytes()
            raise Outage(f"{joined(self.bucket, key)} changed while the build was reading it", lasting=True)

        return self._tried(key, read) if start < stop else b""

    def download(self, key: str, to: Path) -> Listed:
        def stream() -> Listed:
            answer = self._store.get(key)
            listed = _listed(answer.meta)
            with open(to, "wb") as file:
                file.writelines(answer.stream(min_chunk_size=4 << 20))
            return listed

        return self._tried(key, stream)

    def stat(self, key: str) -> Listed | None:
        with contextlib.suppress(FileNotFoundError):
            return _listed(self._tried(key, lambda: self._store.head(key))) if key else None
        return None

    def walk(self, folder: str, *, patient: bool = True) -> Iterator[tuple[str, Listed]]:
        """Every file below a folder, by its path from there, a page at a time. A broken listing is resumed."""
        pages, last = None, None

        def next_page() -> Sequence[Mapping[str, Any]]:
            nonlocal pages
            mine, pages = pages or iter(self._store.list(folder or None, offset=last, chunk_size=1000)), None
            page: Sequence[Mapping[str, Any]] = next(mine, ())
            pages = mine
            return page

        while page := self._tried(folder, next_page, patient=patient):
            last = page[-1]["path"]
            yield from self._files_among(folder, page)

    def children(self, folder: str) -> dict[str, Listed | None]:
        """The files in a folder, and with None its folders."""
        found = self._tried(folder, lambda: self._store.list_with_delimiter(folder or None))
        files = dict(self._files_among(folder, found["objects"]))
        return {**files, **{_below(folder, path): None for path in found["common_prefixes"]}}

    def put(self, key: str, content: bytes | bytearray | Path) -> None:
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        how = {"chunk_size": max(_CHUNK_BYTES, size // _MOST_CHUNKS), "max_concurrency": _CHUNKS_AT_ONCE}
        self._tried(key, lambda: self._store.put(key, content, **how))

    def put_if(self, key: str, data: bytes, etag: str | None) -> bool:
        """Write a file only if it has this ETag now, or with None only if it is not there."""
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        def put() -> bool:
            with contextlib.suppress(AlreadyExistsError, PreconditionError):
                return bool(self._store.put(key, data, mode={"e_tag": etag} if etag else "create"))
            return False

        return self._tried(key, put)

    def copy(self, key: str, to: str, size: int) -> None:
        if size <= _LONGEST_COPY_BYTES:
            self._tried(key, lambda: self._store.copy(key, to))
            return
        chunk_bytes = max(_CHUNK_BYTES, size // _MOST_CHUNKS)
        chunks = functools.partial(map, lambda start: self.read_range(key, start, start + chunk_bytes))
        self._tried(to, lambda: self._store.put(to, chunks(range(0, size, chunk_bytes)), chunk_size=chunk_bytes))

    def delete(self, keys: Sequence[str]) -> None:
        try:
            if keys:
                self._tried(keys[0], lambda: self._store.delete(keys))
        except FileNotFoundError:  # Unlike S3, the other clouds stop at a key that is not there.
            for key in keys if len(keys) > 1 else ():
                self.delete([key])

    def _files_among(self, folder: str, found: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Listed]]:
        """Consoles mark a folder with an empty file whose key ends in a slash. obstore lists that without the slash."""
        markers: set[str] = set()
        if empty := [one["path"] for one in found if not one["size"] and one["path"] != folder]:
            with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
                markers = {key for key, listed in zip(empty, pool.map(self.stat, empty), strict=True) if not listed}
        markers.add(folder)
        return ((_below(folder, one["path"]), _listed(one)) for one in found if one["path"] not in markers)

    def _tried(self, key: str, request: Callable[[], T], *, patient: bool = True) -> T:
        """obstore repeats a request a few times itself, but not a write that timed out or an answer that broke off."""
        from obstore.exceptions import BaseError

        url, deadline = joined(self.bucket, key), time.monotonic() + 2 * self._timeout_s
        for tries in itertools.count(1):
            try:
                self._store = self._store or _connect(self.bucket, self._timeout_s)
                return request()
            except FileNotFoundError as error:
                if error.errno:  # A local file is missing.
                    raise
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
            except BaseError as error:
                problem = explained(url, str(error))
            has_tried_enough = tries >= _FEWEST_TRIES and time.monotonic() > deadline
            if not problem.passing or has_tried_enough or (problem.misconfigured and not patient):
                break
            time.sleep(min(0.05 * 2**tries, self._timeout_s / 6))
        raise problem


def client_for(bucket: str) -> Client:
    """One for each process and bucket, so that connections are kept. New variables make a new one."""
    keys = (os.environ.get(name) for name in ("AWS_ENDPOINT_URL", "AWS_SECRET_ACCESS_KEY", TIMEOUT, *_AWS_CREDENTIALS))
    return _client(bucket, os.getpid(), *keys)


def require_reachable(bucket: str, folder: str) -> None:
    """Refuse a wrong bucket, key or endpoint before any work. Once this has passed, the same errors are outages."""
    if importlib.util.find_spec("obstore") is None:
        raise Refused(f"{bucket} needs obstore. In a clone of tensormill's repository, run: pip install '.[cloud]'")
    try:
        next(client_for(bucket).walk(joined(folder, ".nothing"), patient=False), None)
    except BucketError as error:
        text = str(error).replace("/.nothing", "", 1)
        raise (Refused if error.misconfigured else Unfinished)(text) from None


def timeout_s() -> float:
    """How long a request may stay silent."""
    text = os.environ.get(TIMEOUT) or "30"
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise Refused(f"{TIMEOUT} must be a number of seconds above 0, not {text!r}.")
    return float(text)


@functools.lru_cache(maxsize=32)
def _client(bucket: str, pid: int, *variables: str | None) -> Client:
    if _runtime_pid and pid != _runtime_pid[0]:
        from tensormill.store.forked_client import ForkedClient

        return ForkedClient(bucket)
    _runtime_pid.append(pid)
    return Client(bucket)


def _connect(bucket: str, silence_s: float) -> Any:
    from obstore.store import from_url

    options: Any = {"allow_http": True, "read_timeout": timedelta(seconds=silence_s), "timeout": "1d"}
    if bucket.startswith("s3:"):
        _check_aws_variables(bucket)
        if bundle := os.environ.get("AWS_CA_BUNDLE"):
            options["root_certificate"] = Path(bundle).read_bytes()
    # Hashing each upload for its signature would cost both sides more CPU time than sending it.
    more: Any = {"unsigned_payload": True} if bucket.startswith("s3:") else {}
    return from_url(bucket, client_options=options, retry_config={"max_retries": 3}, **more)


def _check_aws_variables(bucket: str) -> None:
    """obstore panics at an endpoint that is no URL, and does not know the variable that turns instance metadata off."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL", os.environ.get("AWS_ENDPOINT"))
    if endpoint is not None and not re.fullmatch(r"https?://([\w.-]+|\[[\w:]+\])(:\d+)?(/[\w./-]*)?", endpoint):
        text = "AWS_ENDPOINT_URL must be a plain URL, such as https://storage.example.org:9000, or be unset."
        raise bucket_error(f"{bucket}: {text}", misconfigured=True)
    has_credentials = any(os.environ.get(name) for name in _AWS_CREDENTIALS)
    if not has_credentials and os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        text = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for a public bucket AWS_SKIP_SIGNATURE=true."
        raise bucket_error(f"{bucket}: no credentials were found. {text}", misconfigured=True)


def _below(folder: str, key: str) -> str:
    return key[len(folder) + 1 :] if folder else key


def _listed(meta: Mapping[str, Any]) -> Listed:
    """Some servers quote an ETag in an answer but not in a listing."""
    modified = meta["last_modified"]
    return Listed(meta["size"], (meta["e_tag"] or modified.isoformat()).strip('"'), modified.timestamp())
