"""A `Store` that is a folder on a local or shared file system."""

import contextlib
import errno
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from tensormill.store import disk
from tensormill.store.contract import Listed, Stored

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)  # as on exFAT and on some FUSE file systems


@dataclass(frozen=True)
class Folder:
    root: Path

    is_remote: ClassVar[bool] = False

    def __str__(self) -> str:
        return str(self.root)

    def at(self, folder: str) -> Self:
        return type(self)(self.root.parent if folder == ".." else self.root / folder)

    def snapshot(self) -> Self:
        return self

    def for_lock_holder(self) -> Self:
        return self

    def putting_together(self) -> contextlib.AbstractContextManager[Self]:
        return contextlib.nullcontext(self)

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def read_into(self, path: str, start: int, buffer: memoryview) -> int:
        with open(f"{self.root}/{path}", "rb") as file:
            file.seek(start)
            return file.readinto(buffer)

    def mapped(self, path: str) -> Any:
        return disk.map_file(self.root / path)

    def put(self, path: str, pieces: Iterable[Any], *, sync: bool = True) -> Stored:
        return disk.write(self.root / path, pieces, sync=sync)

    def staging(self) -> Path:
        return self.root

    def put_file(self, path: str, finished: Path) -> None:
        disk.publish(finished, self.root / path)
        disk.uncache(self.root / path)

    def put_if_absent(self, path: str, data: bytes) -> bool:
        """A hard link gives the whole file its name in one step, and fails if the name is taken, on NFS too."""
        target = self.root / path
        whole = target.with_name(f".{disk.token()}.tmp")
        try:
            disk.write(whole, [data])
            try:
                os.link(whole, target)
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                with open(target, "xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        except (FileExistsError, FileNotFoundError):  # The holder of the lock sweeps up temporary files.
            return False
        finally:
            disk.remove(whole)
        self.sync_names([path])
        return True

    def sync_names(self, paths: Iterable[str]) -> None:
        for folder in {parent for path in paths for parent in Path(path).parents}:
            disk.sync_folder(self.root / folder)

    def move(self, moves: Mapping[str, str]) -> None:
        for path, to in moves.items():
            source, target = self.root / path, self.root / to
            if source.is_dir() and target.is_dir():  # A move in a bucket was cut short, and the dataset copied here.
                self.move({f"{path}/{name}": f"{to}/{name}" for name in self.names(path)})
                source.rmdir()
            else:
                disk.publish(source, target, sync=False)

    def touch(self, path: str, data: bytes) -> None:
        if self.read(path) == data:
            os.utime(self.root / path)

    def stat(self, path: str) -> Listed | None:
        try:
            status = os.stat(f"{self.root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return Listed(-1, "a broken link", 0.0) if os.path.islink(f"{self.root}/{path}") else None
        return Listed(status.st_size, str(status.st_mtime_ns), status.st_mtime)

    def names(self, folder: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self.root / folder))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def delete(self, path: str) -> None:
        disk.remove(self.root / path)

    def matching(self, pattern: str) -> list[str]:
        return [path.relative_to(self.root).as_posix() for path in self.root.glob(pattern) if not path.is_dir()]

    def discard(self, paths: Iterable[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                (self.root / path).unlink()
            with contextlib.suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (self.root / parent).rmdir()
