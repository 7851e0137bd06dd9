"""Read a bucket in a forked process, such as a DataLoader's worker.

obstore waits for threads of its own, which a fork leaves behind, so there it would hang. Arrow's clients need none.
"""

import errno
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from pyarrow import fs

from tensormill.errors import Refused
from tensormill.store.bucket_errors import bucket_error
from tensormill.store.client import Client
from tensormill.store.contract import Listed
from tensormill.store.urls import joined

T = TypeVar("T")

_TRIES = 10


class ForkedClient(Client):
    """It knows no ETags and cannot write, so it serves readers of datasets but no build."""

    def __init__(self, bucket: str) -> None:
        super().__init__(bucket)
        self._scheme, _, self._name = bucket.partition("://")
        self._open_files: dict[str, Any] = {}  # Opening a file asks for its size, which each range would pay again.

    def read(self, key: str) -> Any:
        return self._asked(key, lambda path: self._files.open_input_file(path).read())

    def read_range(self, key: str, start: int, stop: int) -> Any:
        def read(path: str) -> Any:
            file = self._open_files.pop(path, None) or self._files.open_input_file(path)
            self._open_files[path] = file
            try:
                return file.read_at(min(stop, file.size()) - start, start) if start < min(stop, file.size()) else b""
            except OSError:  # If the file has moved, opening it again says so.
                self._open_files.pop(path, None)
                return self._files.open_input_file(path).read_at(stop - start, start)

        return self._asked(key, read)

    def stat(self, key: str) -> Listed | None:
        return _listed(self._asked(key, self._files.get_file_info))

    def walk(self, folder: str, *, patient: bool = True) -> Iterator[tuple[str, Listed]]:
        found = self._listing(folder, recursive=True)
        return ((path, listed) for path, listed in sorted(found.items(), key=lambda pair: pair[0]) if listed)

    def children(self, folder: str) -> dict[str, Listed | None]:
        return self._listing(folder, recursive=False)

    def _listing(self, folder: str, *, recursive: bool) -> dict[str, Listed | None]:
        def ask(path: str) -> dict[str, Listed | None]:
            found = self._files.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
            return {info.path[len(path) + 1 :]: _listed(info) for info in found}

        return self._asked(folder, ask)

    def _asked(self, key: str, request: Callable[[str], T]) -> T:
        url = joined(self.bucket, key)
        try:
            return request(joined(self._name, key))
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
        except OSError as error:
            raise bucket_error(f"{url}: {error}") from None

    def _tried(self, key: str, request: Callable[[], T], *, patient: bool = True) -> T:
        raise Refused(
            f"{self.bucket}: this process was forked from one that had used a bucket, so it can only read datasets. "
            'Start it with multiprocessing\'s "spawn" method.'
        )

    @cached_property
    def _files(self) -> Any:
        """Arrow reads the clouds' variables itself, except for these."""
        variables = os.environ
        if self._scheme == "gs":
            return fs.GcsFileSystem()
        if self._scheme == "az":
            account, key = variables["AZURE_STORAGE_ACCOUNT_NAME"], variables.get("AZURE_STORAGE_ACCOUNT_KEY")
            return fs.AzureFileSystem(account, account_key=key, sas_token=variables.get("AZURE_STORAGE_SAS_TOKEN"))
        return fs.S3FileSystem(
            endpoint_override=variables.get("AWS_ENDPOINT_URL") or variables.get("AWS_ENDPOINT"),
            region=variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION") or "us-east-1",
            anonymous=variables.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1"),
            tls_ca_file_path=variables.get("AWS_CA_BUNDLE"),
            request_timeout=self._timeout_s,
            retry_strategy=fs.AwsStandardS3RetryStrategy(_TRIES),
        )


def _listed(info: Any) -> Listed | None:
    return Listed(info.size, str(info.mtime_ns), info.mtime_ns / 1e9) if info.is_file else None
