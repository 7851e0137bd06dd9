import os

import dask
import pytest
from hypothesis import HealthCheck, settings

import servers
import tensormill
from scripted import scripted_build
from tensormill_cluster.backends.local import WORKER_CONFIG

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# These are set before any worker starts, so that no test can reach a bucket anywhere but on this machine.
_reserved = servers.reserved_port()
for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
    del os.environ[name]
os.environ.update(servers.variables(_reserved.getsockname()[1]))


@pytest.fixture
def caplog(caplog):
    """This leaves out the records of the shared cluster, which logs whenever it likes, as when a worker restarts."""
    background = ("distributed", "dask", "tornado", "asyncio", "bokeh")
    with caplog.filtering(lambda record: record.name.partition(".")[0] not in background):
        yield caplog


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The port of an S3 server: MinIO where it is installed, and else moto."""
    with servers.s3_server(tmp_path_factory.mktemp("s3"), _reserved) as port:
        yield port


@pytest.fixture
def bucket(s3, tmp_path, monkeypatch):
    """The URL of a new, empty bucket."""
    monkeypatch.setenv("TENSORMILL_CACHE", str(tmp_path / "cache"))
    return servers.new_bucket(s3)


@pytest.fixture(scope="session")
def client():
    """Two worker processes that tests share, since starting a cluster costs more than most builds."""
    from distributed import Client, LocalCluster

    config = WORKER_CONFIG | {"distributed.deploy.lost-worker-timeout": "1h"}
    with dask.config.set(config):
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=False,  # Silencing would raise the level of pytest's own handlers for the session.
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def build(client, tmp_path):
    """`tensormill.build` on the shared workers, into `tmp_path / "out"` unless `out_dir` says otherwise."""

    def run(pipeline, out_dir=tmp_path / "out", **settings):
        return tensormill.build(pipeline, out_dir, client, **settings)

    return run


@pytest.fixture
def quick(tmp_path):
    """A build in this process, on a scripted executor, into `tmp_path / "out"` unless `out_dir` says otherwise."""

    def run(pipeline, script=None, out_dir=tmp_path / "out", **settings):
        return scripted_build(pipeline, out_dir, script, **settings)

    return run


def pytest_unconfigure():
    _reserved.close()
