"""Submit, list and cancel jobs. The commands are run here, as dask-jobqueue gives them no time limit."""

import getpass
import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tensormill_cluster.request import JobRefused

_COMMAND_S = 45


class JobScript(NamedTuple):
    """A job's script, with the scheduler's commands that submit and cancel it."""

    text: str
    submit_command: str
    cancel_command: str


@dataclass(frozen=True)
class JobStatus:
    """The status of a job that is in the queue. `state` is in its scheduler's own words."""

    running: bool
    state: str


@dataclass(frozen=True)
class _ListCommand:
    """A command that prints a line for each of a user's jobs, starting with the job's id.

    `state` selects the words of a line that give the job's state. `running` and `over` are patterns for that state.
    """

    command: str
    state: slice
    running: str
    over: str | None = None


_LIST_COMMANDS = {
    "slurm": _ListCommand("squeue --noheader --all --user {user} --format '%i %T (%r)'", slice(1, None), "RUNNING"),
    "pbs": _ListCommand("qstat -u {user}", slice(-2, -1), "R", "[CF]"),
    "lsf": _ListCommand("bjobs -noheader -u {user} -o 'jobid stat'", slice(1, 2), "RUN", "DONE|EXIT"),
    "sge": _ListCommand("qstat -u {user}", slice(4, 5), "R?[rt]", "E"),
    "htcondor": _ListCommand("condor_q {user} -af:j JobStatus", slice(1, 2), "2", "[345]"),
}
_FIRST_NUMBER = re.compile(r"\d+")


class QueueCommands:
    """Runs one scheduler's commands to submit, list and cancel jobs."""

    def __init__(self, scheduler: str) -> None:
        self._scheduler = scheduler
        self._cancel_command: list[str] = []

    def submit(self, job: JobScript, folder: Path) -> str:
        """Submit a job from a new folder and return its id, or raise JobRefused with the scheduler's message."""
        folder.mkdir()
        (folder / "job.sh").write_text(job.text, "utf-8", "surrogateescape")
        self._cancel_command = shlex.split(job.cancel_command)
        command = shlex.split(job.submit_command)
        if self._scheduler == "slurm" and "%" in str(folder):  # Slurm expands % even in a folder's name.
            literal = str(folder).replace("%", "%%")
            command += [f"--output={literal}/job.out", f"--error={literal}/job.err"]
        by_stdin = self._scheduler == "lsf"  # bsub reads directives only from stdin.
        try:
            ran = _run(command if by_stdin else [*command, "job.sh"], folder, job.text if by_stdin else "")
        except FileNotFoundError:
            raise JobRefused(
                f"{command[0]} is not on the PATH. Run this on a login node of a {self._scheduler} cluster, "
                "or change `scheduler` in the profile."
            ) from None
        except subprocess.TimeoutExpired:
            raise JobRefused(f"{command[0]} gave no answer in {_COMMAND_S} s. Is the queue down?") from None
        if ran.returncode or not (job_id := _job_id(ran.stdout)):
            raise JobRefused(
                f"{command[0]} did not accept the job:\n{quoted(ran.stderr + ran.stdout)}\n{_cure(ran.stderr)}"
            )
        return job_id

    def listed(self) -> dict[str, JobStatus] | None:
        """Return the user's waiting and running jobs by id, or None if the scheduler does not answer."""
        listing = _LIST_COMMANDS[self._scheduler]
        try:
            ran = _run([word.replace("{user}", getpass.getuser()) for word in shlex.split(listing.command)])
        except (OSError, KeyError, subprocess.TimeoutExpired):
            return None
        if ran.returncode and "No unfinished job" not in ran.stderr:  # LSF reports an empty list as an error.
            return None
        jobs = {}
        for words in map(str.split, ran.stdout.splitlines()):
            state = " ".join(words[listing.state]).removesuffix(" (None)")
            over = listing.over and re.match(listing.over, state)
            if words and (job_id := _FIRST_NUMBER.match(words[0])) and not over:
                jobs[job_id[0]] = JobStatus(bool(re.match(listing.running, state)), state)
        return jobs

    def cancel(self, job_ids: Sequence[str]) -> bool:
        """Cancel jobs, and return whether the scheduler was reached. An error about an ended job is harmless."""
        try:
            _run([*self._cancel_command, *job_ids])
        except (OSError, subprocess.TimeoutExpired):
            return False
        return True


def quoted(output: str, most_lines: int = 15) -> str:
    """Return the last lines of a program's output, indented as a quotation."""
    return "\n".join(f"  | {line[:500]}" for line in output.strip().splitlines()[-most_lines:])


def _run(command: Sequence[str], folder: Path | None = None, stdin: str = "") -> subprocess.CompletedProcess[str]:
    # A session of its own keeps Ctrl-C from ending a submission before its job's id is known.
    return subprocess.run(
        command,
        cwd=folder,
        input=stdin,
        capture_output=True,
        errors="replace",
        timeout=_COMMAND_S,
        start_new_session=True,
    )


def _job_id(output: str) -> str | None:
    """Find the job's id. Sites add notices that may hold numbers, so the schedulers' own sentences come first."""
    sentence = r"(?:Submitted batch job |Job <|Your job |submitted to cluster )(\d+)"
    found = re.search(sentence, output) or re.search(r"^(\d+)(?:[.;]\S*)?$", output, re.MULTILINE)
    return found[1] if found else None


def _cure(complaint: str) -> str:
    """Name the keys of the profile that a scheduler's error message is likely to be about."""
    keys = {
        "partition|queue": "`queue`",
        "account|project|group": "`account`",
        "time": "`walltime`",
        "memory|node configuration": "`memory`, `workers_per_job`",
        "gres|gpu": "`gpus`",
        "option": "`directives`",
    }
    named = [key for pattern, key in keys.items() if re.search(pattern, complaint, re.IGNORECASE)]
    return f"Check {', '.join(named or keys.values())} in the profile."
