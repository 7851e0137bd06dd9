"""A profile as a dask-jobqueue job, in the words of its scheduler."""

import math
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from dask.utils import parse_bytes

from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.worker.job_main import STARTED

# Importing it would turn Ctrl-C into a silent exit with status 0, and would fail outside the main thread.
with mock.patch("signal.signal"):
    from dask_jobqueue import htcondor, lsf, pbs, sge, slurm

_JOB_NAME = "tensormill"


def make_job(profile: Profile, address: str, name: str, workers: int, arguments: Sequence[str]) -> Any:
    """A job of some workers, each with one thread and these further command-line `arguments`.

    Submit it from a folder of its own: its logs go there, which spares five schedulers the quoting of a path.
    """
    return _SCHEDULERS[profile.scheduler](
        profile,
        scheduler=address,
        name=name,
        job_name=_JOB_NAME,
        cores=workers,
        processes=workers,
        memory=workers * parse_bytes(profile.memory),
        python=f"{_python(profile)} -P",  # so that no file in the current folder stands in for a library
        worker_command="tensormill_cluster.worker.job_main",
        worker_extra_args=[shlex.quote(argument) for argument in ("--nworkers", str(workers), *arguments)],
        interface=profile.interface,
        job_script_prologue=_prologue(profile),
        log_directory=".",
    )


def _python(profile: Profile) -> str:
    """A path is quoted. Anything else is the user's own shell words, such as a container's command."""
    python = profile.python or sys.executable
    return shlex.quote(python) if Path(python).is_file() else python


def _prologue(profile: Profile) -> list[str]:
    # Backticks, since $(...) is a macro to HTCondor.
    lines = [f"export {STARTED}=`date +%s`", f"cd {shlex.quote(str(Path.cwd()))}", *profile.setup]
    if profile.scratch:
        expanded_on_the_node = re.sub(r'(["`\\])', r"\\\1", re.sub(r"^~(?=/|$)", "$HOME", profile.scratch))
        lines += [f'export TMPDIR="{expanded_on_the_node}"', 'mkdir -p "$TMPDIR"']
    return lines


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _slurm(profile: Profile, **job: Any) -> Any:
    gpus = [f"--gres=gpu:{profile.gpus}"] if profile.gpus else []
    return slurm.SLURMJob(
        queue=profile.queue or None,
        account=profile.account or None,
        walltime=_clock(profile.walltime_s),
        job_mem=f"{math.ceil(job['memory'] / 2**20)}M",
        job_extra_directives=["--no-requeue", *gpus, *profile.directives],
        **job,
    )


def _pbs(profile: Profile, **job: Any) -> Any:
    chunk = f"select=1:ncpus={job['cores']}:mem={pbs.pbs_format_bytes_ceil(job['memory'])}"
    return pbs.PBSJob(
        queue=profile.queue or None,
        account=profile.account or None,
        walltime=_clock(profile.walltime_s),
        resource_spec=chunk + (f":ngpus={profile.gpus}" if profile.gpus else ""),
        job_extra_directives=list(profile.directives),
        **job,
    )


def _lsf(profile: Profile, **job: Any) -> Any:
    hours, minutes = divmod(math.ceil(profile.walltime_s / 60), 60)
    gpus = [f'-gpu "num={profile.gpus}"'] if profile.gpus else []
    return lsf.LSFJob(
        queue=profile.queue or None,
        project=profile.account or None,
        walltime=f"{hours:02}:{minutes:02}",
        job_extra_directives=[*gpus, *profile.directives],
        **job,
    )


def _sge(profile: Profile, **job: Any) -> Any:
    """SGE counts memory by the slot, and each site names its own parallel environments."""
    resources = f"h_vmem={math.ceil(parse_bytes(profile.memory) / 2**20)}M"
    slots = [f"-pe smp {job['cores']}"] if job["cores"] > 1 else []
    if any(directive.startswith("-pe ") for directive in profile.directives):
        slots = []
    return sge.SGEJob(
        queue=profile.queue or None,
        project=profile.account or None,
        walltime=_clock(profile.walltime_s),
        resource_spec=resources + (f",gpu={profile.gpus}" if profile.gpus else ""),
        job_extra_directives=["-S /bin/bash", *slots, *profile.directives],
        **job,
    )


def _htcondor(profile: Profile, **job: Any) -> Any:
    commands = {
        "should_transfer_files": "NO",
        "getenv": "True",
        "allowed_execute_duration": profile.walltime_s,
        "accounting_group": profile.account,
        "request_gpus": profile.gpus,
    }
    pairs = (directive.partition("=") for directive in profile.directives)
    commands = {key: value for key, value in commands.items() if value} | {k.strip(): v.strip() for k, _, v in pairs}
    job["job_script_prologue"] = [line.replace("$(", "$(DOLLAR)(") for line in job["job_script_prologue"]]
    made = htcondor.HTCondorJob(
        disk="1GB", job_extra_directives=commands, job_directives_skip=["Stream_Output", "Stream_Error"], **job
    )
    made.executable = "/bin/bash"
    return made


_SCHEDULERS: dict[str, Callable[..., Any]] = {
    "slurm": _slurm,
    "pbs": _pbs,
    "lsf": _lsf,
    "sge": _sge,
    "htcondor": _htcondor,
}
