"""Submit, list and cancel jobs. The commands are run here, as dask-jobqueue gives them no time limit."""

import contextlib
import getpass
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensormill_cluster.jobqueue.listing import LISTINGS, JobStatus
from tensormill_cluster.jobqueue.site import command_environment
from tensormill_cluster.request import JobRefused

SETUP_FILE = "setup.sh"
_COMMAND_S = 45


class JobScript(NamedTuple):
    """A job's script, with the scheduler's commands that submit and cancel it.

    HTCondor's script is no shell script, so its shell lines are in `setup`, which is saved beside it as SETUP_FILE.
    """

    text: str
    submit_command: str
    cancel_command: str
    setup: str = ""


class QueueCommands:
    """Runs one scheduler's commands to submit, list and cancel jobs.

    A job that Slurm's `--clusters` sent elsewhere has an id such as "41@east", since each cluster counts for itself.
    """

    def __init__(self, scheduler: str) -> None:
        self._scheduler, self._listing = scheduler, LISTINGS[scheduler]
        self._cancel_command: list[str] = []
        self._clusters: set[str] = set()

    def submit(self, job: JobScript, folder: Path) -> str:
        """Submit a job from a new folder and return its id, or raise JobRefused with the scheduler's message."""
        folder.mkdir()
        (folder / "job.sh").write_text(job.text, "utf-8", "surrogateescape")
        if job.setup:
            (folder / SETUP_FILE).write_text(job.setup, "utf-8", "surrogateescape")
        self._cancel_command = shlex.split(job.cancel_command)
        command = shlex.split(job.submit_command)
        if self._scheduler == "slurm" and "%" in str(folder):  # Slurm expands % even in a folder's name.
            literal = str(folder).replace("%", "%%")
            command += [f"--output={literal}/job.out", f"--error={literal}/job.err"]
        by_stdin = self._scheduler == "lsf"  # bsub reads directives only from stdin.
        try:
            ran = _run(command if by_stdin else [*command, "job.sh"], folder, job.text, by_stdin=by_stdin)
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
        self._clusters.add(job_id.partition("@")[2])
        return job_id

    def listed(self) -> dict[str, JobStatus] | None:
        """Return the user's jobs by id, or None if the scheduler does not answer."""
        jobs = {}
        for cluster in sorted(self._clusters) or [""]:
            try:
                command = [word.replace("{user}", getpass.getuser()) for word in shlex.split(self._listing.command)]
                ran = _run([*command, *_on(cluster)])
            except (OSError, KeyError, subprocess.TimeoutExpired):
                return None
            if ran.returncode and "No unfinished job" not in ran.stderr:  # LSF reports an empty list as an error.
                return None
            for number, status in self._listing.read(ran.stdout).items():
                jobs[f"{number}@{cluster}" if cluster else number] = status
        return jobs

    def why_failed(self, job_id: str) -> str:
        """Return the scheduler's reason for holding a failed job, or nothing. Ask before the job is cancelled."""
        if self._listing.why_failed:
            command, pattern = self._listing.why_failed
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                if found := re.search(pattern, _run(command.format(id=job_id).split()).stdout):
                    return found[1].strip()
        return ""

    def cancel(self, job_ids: Sequence[str]) -> str:
        """Cancel jobs, and return the scheduler's complaint, if any. It may only be that a job has ended already."""
        complaints = []
        for cluster in sorted({job_id.partition("@")[2] for job_id in job_ids}):
            numbers = [number for number, _, home in (one.partition("@") for one in job_ids) if home == cluster]
            try:
                ran = _run([*self._cancel_command, *_on(cluster), *numbers])
                complaints.append(ran.stderr + ran.stdout if ran.returncode else ran.stderr)
            except (OSError, subprocess.TimeoutExpired) as error:
                complaints.append(str(error))
        return "\n".join(complaints).strip()


def quoted(output: str, most_lines: int = 15) -> str:
    """Return the last lines of a program's output, indented as a quotation."""
    return "\n".join(f"  | {line[:500]}" for line in output.strip().splitlines()[-most_lines:])


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _run(
    command: Sequence[str], folder: Path | None = None, script: str = "", *, by_stdin: bool = False
) -> subprocess.CompletedProcess[str]:
    # A session of its own keeps Ctrl-C from ending a submission before its job's id is known.
    return subprocess.run(
        command,
        cwd=folder,
        env=command_environment(script),
        input=script if by_stdin else "",
        capture_output=True,
        errors="replace",
        timeout=_COMMAND_S,
        start_new_session=True,
    )


def _job_id(output: str) -> str | None:
    """Find the job's id. Sites add notices that may hold numbers, so the schedulers' own sentences come first."""
    sentence = r"(?:Submitted batch job |Job <|Your job |submitted to cluster )(\d+)(?: on cluster (\S+))?"
    found = re.search(sentence, output) or re.search(r"^(\d+)(?:;(\S+)|\.\S*)?$", output, re.MULTILINE)
    return "@".join(filter(None, found.groups())) if found else None


def _cure(complaint: str) -> str:
    """Name the keys of the profile that a scheduler's error message is likely to be about."""
    keys = {
        "no suitable queue": "`memory`, `walltime`, `workers_per_job`",
        "partition|queue": "`queue`",
        "account|project|group": "`account`",
        "time": "`walltime`",
        "memory|node configuration": "`memory`, `workers_per_job`",
        "gres|gpu": "`gpus`",
        "option|parallel environment|unknown resource": "`directives`",
    }
    named = [key for pattern, key in keys.items() if re.search(pattern, complaint, re.IGNORECASE)]
    return f"Check {', '.join(named or keys.values())} in the profile."
