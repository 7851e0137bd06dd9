"""Read the settings of a site that change what a job script must say."""

import contextlib
import functools
import os
import re
import shlex
import subprocess
from pathlib import Path

_SBATCH_OPTIONS = {  # The variables that a site may set as defaults, with the options that they would override.
    "SBATCH_ACCOUNT": "-A|--account",
    "SBATCH_CLUSTERS": "-M|--clusters?",
    "SBATCH_PARTITION": "-p|--partition",
    "SBATCH_QOS": "-q|--qos",
    "SBATCH_CONSTRAINT": "-C|--constraint",
}
_ALWAYS_OURS = re.compile(
    r"SQUEUE_|SCANCEL_|SBATCH_(ARRAY_INX|ERROR|INPUT|JOB_NAME|MEM_PER_\w+|OUTPUT|REQUEUE|TIMELIMIT|WAIT)$"
)
_OF_ONE_MACHINE = re.compile(r"_|BASH|(SHELLOPTS|PWD|OLDPWD|SHLVL|HOSTNAME|TMPDIR|CUDA_VISIBLE_DEVICES)$")


def command_environment(script: str = "") -> dict[str, str]:
    """Return our environment without the variables that would hide jobs from Slurm's commands or override `script`."""

    def overrides(name: str) -> bool:
        option = _SBATCH_OPTIONS.get(name, name.replace("SBATCH_", "--").replace("_", "-").lower())
        pattern = rf"^#SBATCH(.*\s)?({option})(\b|(?<=\s-\w))"
        return name.startswith("SBATCH_") and bool(re.search(pattern, script, re.MULTILINE))

    return {name: value for name, value in os.environ.items() if not (_ALWAYS_OURS.match(name) or overrides(name))}


def environment_script(prefixes: tuple[str, ...] | None = None) -> str:
    """Return shell lines that give a job our variables, or those with these prefixes, unless it has its own.

    Sites may forbid HTCondor's `getenv`.
    """
    names = [name for name in os.environ if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)]
    names = [name for name in names if name.startswith(prefixes or "")]
    exports = {name: f"export {name}={shlex.quote(os.environ[name])}\n" for name in names}
    kept = [f'[ -n "${name}" ] || {line}' for name, line in exports.items() if not _OF_ONE_MACHINE.match(name)]
    return "".join([exports.get("PATH", ""), *kept])


def lsf_unit() -> str:
    """Return the first letter of the unit in which LSF reads memory. dask-jobqueue fails on a quoted value."""
    folder = os.environ.get("LSF_ENVDIR") or os.environ.get("LSF_CONFDIR") or "/etc"
    with contextlib.suppress(OSError):
        text = Path(folder, "lsf.conf").read_text(errors="replace")
        if units := re.findall(r"""^\s*LSF_UNIT_FOR_LIMITS\s*=\s*["']?([KMGTkmgt])""", text, re.MULTILINE):
            return str(units[-1]).lower()
    return "k"


@functools.cache
def sge_counts_by_slot(resource: str) -> bool:
    """Return whether Grid Engine multiplies a request for this resource by the job's slots, as it usually does."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        table = subprocess.run(["qconf", "-sc"], capture_output=True, errors="replace", timeout=20).stdout
        for words in map(str.split, table.splitlines()):
            if len(words) > 5 and resource in words[:2]:
                return words[5] == "YES"
    return True
