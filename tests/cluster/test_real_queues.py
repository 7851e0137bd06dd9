"""Builds on real schedulers, with the driver and each node in a network namespace of its own.

Slurm is always tested. `make test-queues` adds the others, by naming them in TENSORMILL_TEST_QUEUES.
"""

import contextlib
import importlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from cluster.sites.network import Network
from commands import finished, wait_until
from made import episodes, files

pytestmark = pytest.mark.xdist_group("queues")

SCHEDULERS = os.environ.get("TENSORMILL_TEST_QUEUES", "slurm").split()

GATED = """
import os, re, socket, time
from pathlib import Path

from tensormill.episodes.pipeline import Episodes


class Gated(Episodes):
    '''Each episode but the first says which job has it, and when, and then waits for a file.'''

    def items(self):
        items = list(super().items())
        self.first = items[0].key
        return items

    def process_batch(self, batch):
        if batch.items[0].key != self.first or len(batch) > 1:
            job = os.environ["{job_variable}"]
            if os.path.isfile(job):
                job = re.search(r"(?m)^ClusterId = (\\d+)", Path(job).read_text())[1]
            print("printed by job", job)
            Path(f"holder-{{job}}-{{socket.gethostname()}}-{{time.time():.0f}}").touch()
            while not Path("go").exists():
                time.sleep(0.05)
        return super().process_batch(batch)
"""

TELLS_CORES = """
import logging, os, pyarrow

def load(path):
    logging.getLogger("tensormill").warning("cores: %s, %s", os.environ["SLURM_CPUS_PER_TASK"], pyarrow.cpu_count())
    return {"a": 1}
"""


@pytest.fixture(scope="module", params=SCHEDULERS)
def running_site(request):
    module = importlib.import_module(f"cluster.sites.{request.param}")
    with tempfile.TemporaryDirectory(prefix=f"{request.param}-") as folder, contextlib.ExitStack() as stack:
        Path(folder).chmod(0o755)
        yield module.Site(Network(stack, Path(folder), module.NODES))


@pytest.fixture
def site(running_site):
    yield running_site
    left = running_site.jobs()
    for job in left:
        running_site.cancel(job)
    assert left == []


def only(*schedulers):
    """Run a test on those of these schedulers that are being tested. With none, there is no test."""
    chosen = [one for one in SCHEDULERS if one in schedulers]
    return pytest.mark.parametrize("running_site", chosen, indirect=True) if chosen else lambda test: None


def tensormill(site, folder, *arguments, variables=None, **keys):
    """Start a command on the login node, with a profile of these keys in site.toml."""
    keys = {"scheduler": site.scheduler, "memory": "1GB"} | keys
    (folder / "site.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    variables = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s"} | (variables or {})  # the least that Dask takes
    through = getattr(site, "as_user", lambda folder: ())(folder)
    return site.network.python(1, "tensormill", *arguments, cwd=folder, variables=variables, through=through)


def check(site, folder, **keys):
    return finished(tensormill(site, folder, "cluster", "check", "site.toml", "--wait", 300, **keys))


def holders(folder):
    """The node and the clock of each job that has reached the gate."""
    names = (path.name.split("-") for path in folder.glob("holder-*"))
    return {job: (node, int(clock)) for _, job, node, clock in names}


def page(site, link):
    code = (
        "import sys, urllib.request as u; print(u.build_opener(u.ProxyHandler({})).open(sys.argv[1]).read().decode())"
    )
    return json.loads(site.network.run(1, sys.executable, "-c", code, f"{link}.json"))["builds"][0]


def test_episodes_have_their_local_digest_although_jobs_and_nodes_are_lost(site, build, tmp_path):
    settings = episodes.settings(tmp_path)
    local = build("episodes", tmp_path / "local", **settings)
    (tmp_path / "gated.py").write_text(GATED.format(job_variable=site.job_variable))
    (tmp_path / "recipe.json").write_text(json.dumps(settings, default=str))
    flags = ["--config", "recipe.json", "--out-dir", "out", "--cluster", "site.toml", "--workers", 3, "--json"]
    driver = tensormill(site, tmp_path, "build", "gated.py:Gated", *flags, setup=["# a comment", "true"])
    link = re.search(r"http://\S+/build", next(line for line in driver.stderr if "dashboard" in line))[0]
    first = wait_until(lambda: len(found := holders(tmp_path)) == 3 and found)
    wait_until(lambda: {job["id"] for job in page(site, link)["jobs"] if job["state"][0] in "Rr"} == set(site.jobs()))
    lost = sorted(first, key=first.get)[: 2 if site.scheduler == "slurm" else 1]
    site.cancel(lost[0])
    if site.scheduler == "slurm":
        assert [node for node, _ in sorted(first.values())] == ["node2", "node3", "node4"]
        (late,) = tmp_path.glob("holder-*-node4-*")
        assert round((late.stat().st_mtime - int(late.name.rpartition("-")[2])) / 60) == 2
        site.network.ip(1, "link set to3 down")  # The other tests make do with two nodes.
    wait_until(lambda: {job["id"] for job in page(site, link)["jobs"] if job["state"] == "lost"} == set(lost))
    wait_until(lambda: len(holders(tmp_path)) > 3)
    (tmp_path / "go").touch()
    ran = finished(driver)
    assert ran.code == 0, ran.stderr
    assert (ran.json["digest"], ran.json["items"]["built"]) == (local.digest, local.items.built)
    assert all(f"job {job} was lost, and another takes its place" in ran.stderr for job in lost)
    logs = Path(re.search("logs are kept in (.*)", ran.stderr)[1])
    assert any(f"printed by job {lost[0]}" in path.read_text() for path in logs.glob("*/*"))


@only("slurm")
def test_a_job_that_can_never_start_is_refused_although_slurm_accepts_it(site, tmp_path):
    ran = check(site, tmp_path, queue="short")
    assert ran.code == 2, ran.stdout
    assert re.search(r"can never start: it is PENDING \(Partition(TimeLimit|Config)\). Check `walltime`", ran.stderr)


@only("slurm")
def test_slurms_variables_neither_hide_nor_change_jobs_and_a_good_build_leaves_no_logs(site, tmp_path):
    files.settings(tmp_path)
    variables = {"SQUEUE_STATES": "F", "SBATCH_PARTITION": "short", "SBATCH_WAIT": "1", "SCANCEL_STATE": "PENDING"}
    keys = {"queue": "test", "directives": ["--mem-per-cpu=700"], "cores_per_worker": 2, "workers": 1}
    (tmp_path / "my.py").write_text(TELLS_CORES)
    ran = finished(
        tensormill(site, tmp_path, *files.arguments(tmp_path), "--cluster", "site.toml", variables=variables, **keys)
    )
    assert (ran.code, ran.stderr.count("cores: 2, 2")) == (0, 1), ran.stderr
    assert not Path(re.search(r"prints? goes to the jobs' logs in ([^,]+)", ran.stderr)[1]).parent.exists()


@only("sge")
def test_grid_engine_gives_a_job_of_several_slots_its_gpus_once_and_refuses_what_cannot_run(site, tmp_path):
    assert "ok: workers arrive" in check(site, tmp_path, workers_per_job=3, gpus=2).stdout
    ran = check(site, tmp_path, walltime="48h")
    assert (ran.code, "no suitable queues" in ran.stderr) == (2, True), ran.stderr


@only("sge", "htcondor")
def test_the_schedulers_reason_for_holding_a_job_is_shown(site, tmp_path):
    directive = {"sge": "-i /no/such/input", "htcondor": "hold = True"}[site.scheduler]
    ran = check(site, tmp_path, directives=[directive])
    assert ran.code == 1
    assert re.search("stopped by the scheduler. It says:\n.*(/no/such/input|submitted on hold)", ran.stderr), ran.stderr
