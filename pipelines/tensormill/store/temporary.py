"""Local folders for copies of what lies in buckets. One that a killed process left is deleted by the next."""

import atexit
import contextlib
import fcntl
import functools
import os
import shutil
import tempfile
from pathlib import Path

_PREFIX = "tensormill-process-"


def process_folder() -> Path:
    """A folder below $TMPDIR that lasts as long as this process."""
    return _folder_of(os.getpid())


@functools.cache
def _folder_of(pid: int) -> Path:
    """The process holds a lock on its folder, which the system takes back however the process ends."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), open(folder / "held", "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).absolute()
    fcntl.flock(os.open(folder / "new", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
    os.rename(folder / "new", folder / "held")
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == pid else None)
    return folder
