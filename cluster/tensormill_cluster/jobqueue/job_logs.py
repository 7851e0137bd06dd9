"""Read the logs of a job that gave no workers, and say what to change."""

import re
from pathlib import Path

from tensormill_cluster.jobqueue.commands import quoted
from tensormill_cluster.worker.job_main import UNFIT_NODE_PREFIX

_TAIL_BYTES = 16_384

_CURES = {
    re.escape(UNFIT_NODE_PREFIX): "",  # The preflight check's message already names its cure.
    r"No module named|ImportError": "Its Python lacks a package. Mend `python` or `setup` in the profile.",
    r"Unknown option: -P": "Its Python is older than 3.11. Mend `python` or `setup` in the profile.",
    r"not a valid network interface": "Set `interface` in the profile to one that the nodes have.",
    r"oom.kill|out.of.memory|memory limit|MemoryError": "Raise `memory` in the profile.",
    r"TIME LIMIT|walltime": "Raise `walltime` in the profile.",
    r"No such file|not found|Permission denied": "Mend `python` or `setup` in the profile.",
    r"CANCELLED|PREEMPT": "It was stopped from outside. Run the same command again.",
    r"": "Check `python`, `setup` and `interface` in the profile.",
}


def why_no_workers(folder: Path) -> str:
    """Quote the end of the logs in a job's folder, and suggest a cure."""
    logs = [path for path in folder.glob("*") if path.name != "job.sh" and path.suffix != ".log"]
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
