"""Ask a scheduler for a user's jobs, and read each job's state from its answer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class JobStatus:
    """The status of a job that the queue still lists. `state` is in its scheduler's own words."""

    running: bool
    state: str
    leaving: bool = False  # It has ended or was cancelled, and will soon be gone from the list.
    failed: bool = False  # The scheduler holds it after an error, until somebody cancels it.
    cure: str = ""  # If the job can never start, this names the keys of the profile that are at fault.


@dataclass(frozen=True)
class Listing:
    """A command that prints a line for each of a user's jobs, starting with the job's id.

    `state` selects the words of a line that give the job's state, and the next three are patterns for that state.
    `why_failed` is a command and a pattern that finds, in its answer, why a job has failed.
    """

    command: str
    state: slice
    running: str
    leaving: str
    failed: str = "(?!)"
    why_failed: tuple[str, str] | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    hopeless: Mapping[str, str] = field(default_factory=dict)

    def read(self, answer: str) -> dict[str, JobStatus]:
        jobs = {}
        for words in map(str.split, answer.splitlines()):
            if words and (job_id := re.match(r"\d+", words[0])):
                state = " ".join(words[self.state]).removesuffix(" (None)")
                state = self.names.get(state, state)
                running, leaving, failed = (bool(re.match(p, state)) for p in (self.running, self.leaving, self.failed))
                cure = next((keys for reason, keys in self.hopeless.items() if re.search(reason, state)), "")
                jobs[job_id[0]] = JobStatus(running, state, leaving, failed, cure)
        return jobs


_SLURM_HOPELESS = {  # Slurm accepts such jobs unless the site sets EnforcePartLimits or DenyOnLimit.
    r"PartitionTimeLimit|MaxWall\w*PerJob": "`walltime` and `queue`",
    # Until its scheduler has first looked at a job, Slurm gives this one reason for every limit of a partition.
    r"PartitionConfig": "`walltime`, `memory`, `workers_per_job`, `cores_per_worker`, `gpus` and `queue`",
    r"(QOS|Assoc)Max\w*Per(Job|Node)|QOSMin|MaxMemPerLimit|PartitionNodeLimit": (
        "`memory`, `workers_per_job`, `cores_per_worker`, `gpus` and `queue`"
    ),
    r"InvalidAccount|AccountNotAllowed": "`account`",
    r"InvalidQOS|QOSNotAllowed|BadConstraints|DependencyNeverSatisfied": "`directives`",
}
_CONDOR_STATES = ("Idle", "Running", "Removed", "Completed", "Held", "Transferring", "Suspended")

LISTINGS = {
    "slurm": Listing(
        "squeue --noheader --all --user {user} --format '%i %T (%r)'",
        slice(1, None),
        running="RUNNING",
        leaving="COMPLETING",
        failed=".*launch failed requeued held",
        hopeless=_SLURM_HOPELESS,
    ),
    "pbs": Listing("qstat -u {user}", slice(-2, -1), running="R", leaving="[CEF]"),
    "lsf": Listing("bjobs -noheader -u {user} -o 'jobid stat'", slice(1, 2), running="RUN", leaving="DONE|EXIT"),
    "sge": Listing(
        "qstat -u {user}",
        slice(4, 5),
        running="R?[rt]",
        leaving="d",
        failed="E",
        why_failed=("qstat -j {id}", r"error reason[\s\d]*:\s*(.+)"),
    ),
    "htcondor": Listing(
        "condor_q {user} -af:j JobStatus",
        slice(1, 2),
        running="Running",
        leaving="Removed|Completed",
        failed="Held",
        why_failed=("condor_q {id} -af HoldReason", r"(.+)"),
        names={str(number): name for number, name in enumerate(_CONDOR_STATES, start=1)},
    ),
}
