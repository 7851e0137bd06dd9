"""Job scripts are read as text here, and the schedulers' commands are stand-ins."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tensormill_cluster.jobqueue.commands import QueueCommands
from tensormill_cluster.jobqueue.listing import JobStatus
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.jobqueue.scripts import make_job
from tensormill_cluster.jobqueue.site import command_environment, environment_script
from tensormill_cluster.request import JobRefused

SITE = Profile(
    "slurm",
    queue="short",
    account="lab",
    walltime="1-02:30:00",
    memory="3GiB",
    gpus=2,
    setup=("module load python",),
    python="python3",
    scratch="/local/$USER",
    interface="ib0",
)
ADDRESS = "tls://127.0.0.1:8786"

DIRECTIVES = {
    "slurm": [
        *("#SBATCH -p short", "#SBATCH -A lab", "#SBATCH -t 26:30:00", "#SBATCH --cpus-per-task=4"),
        *("#SBATCH --mem=12288M", "#SBATCH --gres=gpu:2", "#SBATCH --own"),
    ],
    "pbs": [
        *("#PBS -q short", "#PBS -A lab", "#PBS -l walltime=26:30:00"),
        *("#PBS -l select=1:ncpus=4:mem=12GB:ngpus=2", "#PBS --own"),
    ],
    "lsf": [
        *("#BSUB -q short", '#BSUB -P "lab"', "#BSUB -W 26:30", "#BSUB -n 4", '#BSUB -R "span[hosts=1]"'),
        *("#BSUB -M 12885", '#BSUB -R "rusage[mem=12885]"', '#BSUB -gpu "num=2"', "#BSUB --own"),
    ],
    "sge": [
        *("#$ -q short", "#$ -P lab", "#$ -l h_rt=26:30:00", "#$ -pe smp 4", "#$ -l h_vmem=5120M,gpu=0.5"),
        *("#$ -S /bin/bash", "#$ --own"),
    ],
    "htcondor": [
        *("accounting_group = lab", "allowed_execute_duration = 95400", "MY.DaskWorkerCores = 4", "request_gpus = 2"),
        *(f"MY.DaskWorkerMemory = {12 << 30}", "Executable = /bin/bash", "own = (a == 1)", "Queue"),
    ],
}

ANSWERS = {  # the submitting command and what it prints, then the listing command and what it prints
    "pbs": (
        ("qsub", "41.server.example"),
        (
            "qstat",
            "Job ID Username Queue Jobname SessID NDS TSK Memory Time S Time\n"
            "41.server me short tensormill 7 1 4 12gb 26:30 R 00:01\n"
            "42.server me short tensormill -- 1 4 12gb 26:30 Q --\n"
            "43.server me short tensormill 7 1 4 12gb 26:30 C 00:01",
        ),
        "Q",
    ),
    "lsf": (
        ("bsub", "You have 300 hours left.\nJob <41> is submitted to queue <short>."),
        ("bjobs", "41 RUN\n42 PEND\n43 EXIT"),
        "PEND",
    ),
    "sge": (
        ("qsub", 'Your job 41 ("tensormill") has been submitted'),
        (
            "qstat",
            "job-ID prior name user state submit/start at queue slots\n-----\n"
            " 41 0.5 tensormill me r 01/02/2026 10:00:00 short@node1 4\n"
            " 42 0.0 tensormill me qw 01/02/2026 10:00:00 4\n"
            " 43 0.0 tensormill me Eqw 01/02/2026 10:00:00 4",
        ),
        "qw",
    ),
    "htcondor": (
        ("condor_submit", "Submitting job(s).\n1 job(s) submitted to cluster 41."),
        ("condor_q", "41.0 2\n42.0 1\n43.0 5"),
        "Idle",
    ),
}


def job_of(profile):
    return make_job(profile, ADDRESS, "job1", 4, ["--needs", "/a b/it's"])


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Makes commands that print a given answer, on a PATH that holds no real scheduler's."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def make(name, answer, code=0):
        (tmp_path / name).write_text(f"#!/bin/sh\n/bin/cat > {name}.stdin\necho '{answer}' >&{1 + code}\nexit {code}")
        (tmp_path / name).chmod(0o755)

    monkeypatch.chdir(tmp_path)
    return make


@pytest.mark.parametrize("scheduler", DIRECTIVES)
def test_a_job_script_asks_for_what_the_profile_says(scheduler, tmp_path, monkeypatch):
    (tmp_path / "lsf.conf").write_text('LSF_UNIT_FOR_LIMITS="MB"\n')
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path))
    own = "own = (a == 1)" if scheduler == "htcondor" else "--own"
    job = job_of(replace(SITE, scheduler=scheduler, directives=(own,)))
    script = job.setup + job.text
    assert [line for line in DIRECTIVES[scheduler] if line not in script.splitlines()] == []
    in_order = ["module load python", "/local/$USER", f"python3 -P -m tensormill_cluster.worker.job_main {ADDRESS}"]
    assert sorted(in_order, key=script.index) == in_order
    for words in ("--nthreads 1", "--memory-limit 3.00GiB", "--nworkers 4", "--interface ib0"):
        assert words in script


def test_a_sites_own_parallel_environment_replaces_smp():
    script = job_of(replace(SITE, scheduler="sge", directives=("-pe shared 4",))).text
    assert [line for line in script.splitlines() if "-pe" in line.split()] == ["#$ -pe shared 4"]


def test_htcondor_leaves_command_substitution_to_the_shell():
    job = job_of(replace(SITE, scheduler="htcondor", python="$(which python)", setup=("# why", "export A=$(nproc)")))
    assert "\n# why\nexport A=$(nproc)\n" in job.setup
    assert ". ./setup.sh; $(DOLLAR)(which python) -P" in job.text


def test_paths_reach_the_worker_as_they_are(tmp_path, monkeypatch):
    (home := tmp_path / "my $HOME; 'here'").mkdir()
    monkeypatch.chdir(home)
    show = "import json, os, sys; print(json.dumps([os.getcwd(), os.environ['TMPDIR'], *sys.argv[1:]]))"
    (home / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -c "{show}" "$@"')
    (home / "python").chmod(0o755)
    profile = Profile("slurm", python=str(home / "python"), scratch=f'{tmp_path}/"fast" $NODE', setup=("NODE=7",))
    ran = subprocess.run(["bash"], input=job_of(profile).text, text=True, capture_output=True, cwd="/")
    folder, scratch, *arguments = json.loads(ran.stdout)
    assert (folder, scratch) == (str(home), f'{tmp_path}/"fast" 7')
    assert arguments[-2:] == ["--needs", "/a b/it's"]
    assert (tmp_path / '"fast" 7').is_dir()


@pytest.mark.parametrize("scheduler", ANSWERS)
def test_a_schedulers_answers_are_understood(scheduler, stand_in, tmp_path):
    submit, listing, waiting = ANSWERS[scheduler]
    stand_in(*submit)
    stand_in(*listing)
    queue, job = QueueCommands(scheduler), job_of(replace(SITE, scheduler=scheduler))
    assert queue.submit(job, tmp_path / "job1") == "41"
    assert (tmp_path / "job1" / f"{submit[0]}.stdin").read_text() == (job.text if scheduler == "lsf" else "")
    listed = queue.listed()
    assert (listed["41"].running, listed["42"]) == (True, JobStatus(False, waiting))
    assert listed["43"].leaving or listed["43"].failed


def test_a_refusal_is_passed_on_in_the_schedulers_words(stand_in, tmp_path):
    stand_in("bsub", "short: No such queue. Job not submitted.", code=1)
    with pytest.raises(JobRefused, match=r"No such queue.*\nCheck `queue` in the profile"):
        QueueCommands("lsf").submit(job_of(replace(SITE, scheduler="lsf")), tmp_path / "job1")


def test_a_machine_without_the_scheduler_says_so(stand_in, tmp_path):
    with pytest.raises(JobRefused, match="sbatch is not on the PATH"):
        QueueCommands("slurm").submit(job_of(SITE), tmp_path / "job1")
    assert QueueCommands("slurm").listed() is None


def test_a_job_on_another_slurm_cluster_is_listed_and_cancelled_there(stand_in, tmp_path):
    stand_in("sbatch", "Submitted batch job 41 on cluster east")
    (tmp_path / "squeue").write_text('#!/bin/sh\ncase "$*" in *=east) echo "CLUSTER: east"; echo 41 PENDING;; esac')
    (tmp_path / "scancel").write_text('#!/bin/sh\necho "$*" >> cancelled')
    for name in ("squeue", "scancel"):
        (tmp_path / name).chmod(0o755)
    queue = QueueCommands("slurm")
    job_id = queue.submit(job_of(replace(SITE, directives=("--clusters=east,west",))), tmp_path / "job1")
    assert queue.listed() == {job_id: JobStatus(False, "PENDING")}
    assert (queue.cancel([job_id]), (tmp_path / "cancelled").read_text()) == ("", "--clusters=east 41\n")


def test_a_sites_sbatch_defaults_hold_unless_the_profile_says_otherwise(monkeypatch):
    for name in ("ACCOUNT", "PARTITION", "QOS", "RESERVATION", "GRES", "TIMELIMIT"):
        monkeypatch.setenv(f"SBATCH_{name}", "x")
    kept = command_environment(job_of(replace(SITE, account="", directives=("-qlong",))).text)
    assert {name for name in kept if name.startswith("SBATCH_")} == {"SBATCH_ACCOUNT", "SBATCH_RESERVATION"}


def test_a_job_gets_the_drivers_variables_but_keeps_its_own(monkeypatch):
    for name, value in {"ODD": "it's $HOME\n`x`", "OWN": "driver", "TMPDIR": "/driver"}.items():
        monkeypatch.setenv(name, value)
    script = environment_script() + 'echo "$ODD|$OWN|$TMPDIR"'
    shown = subprocess.check_output(["/bin/bash"], input=script, env={"OWN": "job"}, text=True)
    assert shown == "it's $HOME\n`x`|job|\n"


@pytest.mark.parametrize(
    ("scheduler", "line"),
    [
        ("slurm", "#SBATCH --cpus-per-task=12"),
        ("pbs", "ncpus=12"),
        ("lsf", "#BSUB -n 12"),
        ("sge", "#$ -pe smp 12"),
        ("htcondor", "MY.DaskWorkerCores = 12"),
    ],
)
def test_a_job_asks_for_each_workers_cores_and_gives_it_one_thread(scheduler, line):
    job = job_of(replace(SITE, scheduler=scheduler, cores_per_worker=3))
    assert line in job.text and "OMP_NUM_THREADS=3" in job.setup + job.text
    assert job.text.rpartition("--nthreads ")[2].startswith("1 ")
