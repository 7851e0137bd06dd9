"""Read the logs of a job that gave no workers, and say what to change; and keep logs after a failure."""

import contextlib
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tensormill_cluster.jobqueue.commands import quoted
from tensormill_cluster.request import JobRefused, Request
from tensormill_cluster.worker.job_main import UNFIT_NODE_PREFIX

_TAIL_BYTES = 16_384

_CURES = {
    re.escape(UNFIT_NODE_PREFIX): "",  # The preflight check's message already names its cure.
    r"No module named|ImportError": "Its Python lacks a package. Mend `python` or `setup` in the profile.",
    r"Unknown option: -P": "Its Python is older than 3.11. Mend `python` or `setup` in the profile.",
    r"not a valid network interface": "Set `interface` in the profile to one that the nodes have.",
    # A site's epilogue often lists every job's walltime and memory limit, so those words alone prove nothing.
    r"oom.kill|out.of.memory|MemoryError|TERM_MEMLIMIT|(exceeded|over).{0,20}memory limit|job killed: v?mem": (
        "Raise `memory` in the profile."
    ),
    r"failed to map segment|Cannot allocate memory|can't start new thread": "Raise `memory` in the profile.",
    r"DUE TO TIME LIMIT|job killed: walltime|TERM_RUNLIMIT": "Raise `walltime` in the profile.",
    r"No such file|not found|Permission denied": "Mend `python` or `setup` in the profile.",
    r"CANCELLED|PREEMPT": "It was stopped from outside. Run the same command again.",
    r"": "Check `python`, `setup` and `interface` in the profile.",
}


@contextlib.contextmanager
def log_folder(kept: str, request: Request, had_trouble: Callable[[], bool]) -> Iterator[Path]:
    """Make the folder for a build's jobs. It stays after a failure, or if the profile names a `kept` folder."""
    parent = Path(kept).expanduser().absolute() if kept else request.log_folder or request.shared_folder
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))
    except OSError as error:
        raise JobRefused(
            f"The jobs' logs cannot go to {parent}: {error.strerror}. Set `logs` in the profile."
        ) from None
    if kept or request.log_folder:
        fate = "" if kept else ", which stay if anything fails"
        request.say(f"what workers print goes to the jobs' logs in {folder}{fate}")
    failed = False
    try:
        yield folder
    except Exception as error:
        failed = not isinstance(error, JobRefused)
        raise
    finally:
        if not kept and request.log_folder and (failed or had_trouble() or request.has_failures()):
            request.warn(f"the jobs' logs are kept in {folder}")
        elif not kept:
            shutil.rmtree(folder, ignore_errors=True)
            if request.log_folder:
                with contextlib.suppress(OSError):  # It may hold the logs of earlier builds.
                    parent.rmdir()


def why_no_workers(folder: Path) -> str:
    """Quote the end of the logs in a job's folder, and suggest a cure."""
    logs = [path for path in folder.glob("*") if path.suffix not in (".sh", ".log")]
    if not logs:
        return (
            f"It left no log in {folder}. Either it was cancelled while it waited, or its node cannot write "
            "there: --out-dir, and `logs` in the profile, must be on a file system that every node has."
        )
    text = "".join(_tail(path) for path in sorted(logs, key=lambda path: path.suffix == ".err"))
    cure = next(cure for pattern, cure in _CURES.items() if re.search(pattern, text, re.IGNORECASE))
    return (f"It wrote:\n{quoted(text)}\n{cure}" if text.strip() else f"It wrote nothing. {cure}").rstrip()


def _tail(path: Path) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace")
