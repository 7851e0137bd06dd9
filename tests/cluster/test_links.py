import socket
from types import SimpleNamespace

import dask
import pytest

from tensormill.api.terminal import Terminal
from tensormill.core.contract.events import ClusterReady
from tensormill_cluster.dashboard.links import dashboard_link, page_link, tunnel

LINK = "http://127.0.0.1:8787/status"
SCHEDULER = SimpleNamespace(http_server=SimpleNamespace(address="127.0.0.1", port=8787))


@pytest.fixture(autouse=True)
def on_a_laptop(monkeypatch):
    for name in ("SSH_CONNECTION", "SLURM_SUBMIT_HOST", "PBS_O_HOST", "LSB_SUB_HOST", "SGE_O_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "node7")


def test_a_tunnel_is_offered_only_to_a_remote_login_for_a_dashboard_on_loopback(monkeypatch):
    assert tunnel(LINK) is None
    monkeypatch.setenv("SSH_CONNECTION", "127.0.0.1 50000 127.0.0.1 22")
    assert tunnel(LINK) == "ssh -L 8787:127.0.0.1:8787 -N ada@node7"
    assert tunnel("http://node7:8787/status") is None
    assert tunnel("/user/ada/proxy/8787/status") is None


def test_the_tunnel_to_a_driver_in_a_job_goes_through_the_login_node(monkeypatch):
    monkeypatch.setenv("SLURM_SUBMIT_HOST", "login1")
    assert tunnel(LINK) == "ssh -L 8787:127.0.0.1:8787 -N -J ada@login1 ada@node7"


def test_links_follow_jupyterhubs_template_where_it_fits(monkeypatch):
    with dask.config.set({"distributed.dashboard.link": "{JUPYTERHUB_SERVICE_PREFIX}proxy/{port}/status"}):
        monkeypatch.delenv("JUPYTERHUB_SERVICE_PREFIX", raising=False)
        assert dashboard_link(SCHEDULER) == LINK
        monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/ada/")
        assert page_link(dashboard_link(SCHEDULER)) == "/user/ada/proxy/8787/build"


def test_the_terminal_gives_both_addresses_and_the_tunnel(capsys, tmp_path):
    Terminal("info", tmp_path)(ClusterReady(2, LINK, page_link(LINK), "ssh -L 8787:127.0.0.1:8787 -N ada@node7"))
    said = capsys.readouterr().err
    assert f"2 workers, dashboard at {LINK} and progress at http://127.0.0.1:8787/build\n" in said
    assert "ssh -L 8787" in said
