"""How keys and credentials reach jobs when the output is in a bucket."""

import os
import stat

import pytest

import servers
from tensormill_cluster.jobqueue.job_files import job_files
from tensormill_cluster.jobqueue.keys import temporary_security
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.jobqueue.scripts import make_job
from tensormill_cluster.request import Request
from tensormill_cluster.worker.job_main import FILES


@pytest.mark.parametrize("scheduler", ["slurm", "lsf", "pbs", "sge", "htcondor"])
def test_no_secret_is_in_a_script_or_outlasts_the_build(scheduler, tmp_path):
    request = Request(tmp_path / "driver", print, print, relay_topic="crumbs")
    with job_files(Profile(scheduler), request, temporary_security(), tmp_path) as (profile, arguments):
        job = make_job(profile, "tls://127.0.0.1:1", "a", 1, arguments)
        assert not any(secret in job.text + job.setup for secret in (servers.SECRET, "PRIVATE KEY", FILES))
        if scheduler in ("slurm", "lsf"):
            assert FILES in os.environ and os.listdir(tmp_path) == []
        else:
            (private,) = tmp_path.iterdir()
            assert stat.S_IMODE(private.stat().st_mode) == 0o700 and str(private) in job.text
            assert servers.SECRET in (private / "environment.sh").read_text()
    assert FILES not in os.environ and os.listdir(tmp_path) == []
